"""Callers' identity, events, pausing and feeds."""

import os

import xport
from rig import FAR, NEAR, PATIENCE, TestCase, setUpModule  # noqa: F401


class Services(TestCase):
    def next_event(self, ep):
        self.assertRaises(xport.EventPending, ep.recv, PATIENCE)
        return ep.next_event()

    def test_a_service_knows_its_caller(self):
        far = self.endpoint(node=FAR)
        far.send(f"{NEAR}:{self.b.address.port}", b"")
        sender = self.b.recv(PATIENCE)[1]
        self.assertEqual(sender.user, os.geteuid())
        self.assertTrue(self.b.matches(f"{FAR}:{far.address.port}", sender))
        self.assertFalse(self.b.matches(f"{FAR}:1", sender))

    def test_a_service_keeps_others_out(self):
        service = self.endpoint(allow=str(os.geteuid() + 4321))
        with self.assertRaises(PermissionError):
            self.a.send(service.address, b"")
            self.a.flush(timeout=PATIENCE)

    def test_a_watched_peer_is_reported_gone(self):
        ep = self.endpoint(events=xport.EventType.GONE)
        self.assertIsNone(ep.next_event())
        ep.watch(self.a.address)
        ep.watch(self.b.address)
        ep.unwatch(self.a.address)
        port = self.b.address.port
        self.a.close()
        self.b.close()
        event = self.next_event(ep)
        self.assertEqual((event.type, event.address.port), (xport.EventType.GONE, port))

    def test_a_failure_is_an_event_with_its_error(self):
        ep = self.endpoint(events=xport.EventType.FAILED | xport.EventType.WRITABLE, connect_timeout=0.02)
        ep.send("local:7999", b"")
        event = self.next_event(ep)
        self.assertIs(event.type, xport.EventType.FAILED)
        self.assertIsInstance(event.error, ConnectionRefusedError)

    def test_a_paused_sender_waits(self):
        self.a.send(self.to_b, b"held")
        sender = self.b.peek(PATIENCE)[1]
        self.b.pause(sender)
        self.endpoint().send(self.to_b, b"other")
        self.assertEqual(self.b.recv(PATIENCE)[0], b"other")
        self.b.resume(sender)
        self.assertEqual(self.b.recv(PATIENCE)[0], b"held")
