"""Callers' identity, events, pausing and feeds."""

import os
import pickle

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


class Feeds(TestCase):
    def test_every_subscriber_gets_every_message(self):
        feed = self.a.publish(5, max_lag=None)
        self.assertEqual(feed.topic, 5)
        far = self.endpoint(node=FAR)
        names = {self.b: self.b.subscribe(feed, timeout=PATIENCE),
                 far: far.subscribe(f"{NEAR}:{feed.port}/5", timeout=PATIENCE)}
        self.assertEqual(self.a.await_subscribers(feed, 2, PATIENCE), 2)
        self.assertIn(self.b.address.port, [each.address.port for each in self.a.subscribers(feed, PATIENCE)])
        for number in range(100):
            self.a.send(feed, bytes([number]) * 100 * number)
        for ep, name in names.items():
            for number in range(100):
                self.assertEqual(ep.recv(PATIENCE), (bytes([number]) * 100 * number, name))
            self.assertEqual(ep.subscription_state(name), (100, 0, 0, True, None))
            ep.unsubscribe(name)
        self.a.unpublish(feed)
        with self.assertFails("ENOTCONN"):
            self.b.subscription_state(feed)

    def test_a_gap_is_raised_once_with_its_size(self):
        for topic, receive in enumerate([self.b.recv, self.b.view, self.b.recv_batch, self.b.peek], 1):
            feed = self.a.publish(topic, log_bytes=65536, max_lag=0)
            self.b.subscribe(feed, resume="oldest", timeout=PATIENCE)
            for number in range(1000):
                self.a.send(feed, number.to_bytes(1000, "little"))
            with self.assertRaises(xport.FeedGap) as caught:
                receive(timeout=PATIENCE)
            gap = pickle.loads(pickle.dumps(caught.exception))
            self.assertEqual((gap.feed, gap.missed), (feed, int.from_bytes(self.b.recv(PATIENCE)[0], "little")))
            self.b.unsubscribe(feed)

    def test_a_late_subscriber_may_start_from_the_oldest(self):
        feed = self.a.publish(1)
        self.a.send(feed, b"early")
        self.assertRaisesRegex(ValueError, "'newest' or 'oldest'", self.b.subscribe, feed, start="first")
        self.b.subscribe(feed, start="oldest", timeout=PATIENCE)
        self.assertEqual(self.b.recv(PATIENCE)[0], b"early")

    def test_a_subscriber_waits_for_its_publisher(self):
        name = f"local:{self.a.address.port}/9"
        self.assertRaises(TimeoutError, self.b.subscribe, name, timeout=0.03)
        self.a.publish(9)
        self.assertEqual(self.b.subscribe(name, timeout=PATIENCE), xport.Address(name))
