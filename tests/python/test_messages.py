"""Sending and receiving, addresses, options and errors."""

import array
import os
import pickle
import random
import select
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np

import xport
from rig import BIG, FAR, NEAR, PATIENCE, UNBOUND, TestCase, setUpModule  # noqa: F401


def recv_by_view(ep):
    memory, _ = ep.view(PATIENCE)
    with memory:
        return bytes(memory)


def recv_by_parts(ep):
    size, _ = ep.peek(PATIENCE)
    parts = [bytearray(size // 3), bytearray(size - size // 3)]
    ep.recvv_into(parts)
    return b"".join(parts)


def recv_by_buffer(ep):
    buffer = bytearray(400000)
    return buffer[:ep.recv_into(buffer, PATIENCE)[0]]


def send_by_reservation(ep, to, data):
    with ep.reserve(to, len(data)) as buffer:
        buffer[:] = data


class Messages(TestCase):
    def test_any_way_of_sending_suits_any_way_of_receiving(self):
        seed = int(os.environ.get("SEED", 1))
        rng = random.Random(seed)
        sends = [xport.Endpoint.send, send_by_reservation, lambda ep, to, data: ep.sendv(to, [data[:5], data[5:]])]
        receives = [lambda ep: ep.recv(PATIENCE)[0], lambda ep: next(ep)[0], recv_by_buffer, recv_by_parts,
                    recv_by_view, lambda ep: ep.recv_batch(1, PATIENCE)[0][0]]
        far = self.endpoint(node=FAR)
        for receiver, to in (self.b, self.to_b), (far, f"{FAR}:{far.address.port}"):
            for _ in range(300):
                data = rng.randbytes(max(0, rng.choice([0, 1024, 4096, 65536, 300000]) + rng.randint(-1, 1)))
                rng.choice(sends)(self.a, to, data)
                self.assertTrue(rng.choice(receives)(receiver) == data, f"SEED={seed}")

    def test_a_reply_reaches_the_sender(self):
        self.a.send(to=self.to_b, data=b"ping", timeout=None)
        data, sender = self.b.recv(timeout=PATIENCE)
        self.assertEqual((data, sender.port), (b"ping", self.a.address.port))
        self.b.send(sender, b"pong")
        self.assertEqual(self.a.recv(PATIENCE)[0], b"pong")

    def test_a_batch_keeps_the_order_of_small_and_large(self):
        sent = [bytes([i]) * (5000 if i % 40 == 7 else i) for i in range(150)]
        for data in sent:
            self.a.send(self.to_b, data)
        self.a.flush()
        batches = []
        while sum(map(len, batches)) < len(sent):
            batches.append(self.b.recv_batch(20, PATIENCE))
        self.assertEqual([data for batch in batches for data, _ in batch], sent)
        self.assertEqual(max(map(len, batches)), 20)

    def test_contiguous_buffers_go_as_they_lie(self):
        matrix = np.arange(12.0).reshape(3, 4)
        for buffer, wanted in [(matrix, matrix.tobytes()), (matrix.T, matrix.tobytes()), (np.empty(0), b""),
                               (np.array([7], "datetime64[s]"), np.int64(7).tobytes()),
                               (np.zeros(1, [("Open", "f4")]), bytes(4)),
                               (array.array("H", [1, 1]), b"\1\0\1\0"), (memoryview(b"abcd")[1:3], b"bc")]:
            self.a.send(self.to_b, buffer)
            self.assertEqual(self.b.recv(PATIENCE)[0], wanted)

    def test_an_array_is_not_copied_on_either_side(self):
        sent, got = np.arange(1 << 20), np.empty(1 << 20, int)
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        self.a.send(self.to_b, sent)
        self.assertEqual(self.b.recv_into(got, PATIENCE)[0], sent.nbytes)
        self.assertLess(tracemalloc.get_traced_memory()[1], 10000)
        np.testing.assert_array_equal(got, sent)

    def test_a_message_that_does_not_fit_stays(self):
        self.a.send(self.to_b, b"12345")
        with self.assertFails("EMSGSIZE"):
            self.b.recv_into(bytearray(4), PATIENCE)
        self.assertEqual(self.b.discard()[0], 5)
        self.assertRaises(TimeoutError, self.b.peek, 0)

    def test_no_reference_leaks(self):
        data = bytes(5000)

        def exchange():
            for receive in self.b.recv, self.b.recv_batch, self.b.view, self.b.discard:
                self.a.sendv(self.to_b, [data])
                receive(timeout=PATIENCE)
                self.assertRaises(TimeoutError, receive, timeout=0)
            send_by_reservation(self.a, self.to_b, b"x")
            pickle.dumps(self.b.recv_into(bytearray(1), PATIENCE))
            self.a.flow_state(self.to_b)

        for rounds in 100, 1000:
            before = sys.getallocatedblocks(), sys.getrefcount(data), sys.getrefcount(self.b)
            for _ in range(rounds):
                exchange()
        self.assertLess(sys.getallocatedblocks() - before[0], 500)
        self.assertEqual((sys.getrefcount(data), sys.getrefcount(self.b)), before[1:])

    def test_the_descriptor_fires_for_a_message(self):
        self.b.fileno()
        self.assertRaises(TimeoutError, self.b.recv, 0)
        self.a.send(self.to_b, b"x")
        self.assertEqual(select.select([self.b], [], [], PATIENCE)[0], [self.b])

    def test_the_example_streams_arrays_between_nodes(self):
        example = Path(__file__).parents[2] / "python/examples/stream_arrays.py"
        sender, receiver = self.python(example, f"{FAR}:7000"), self.python(example, "7000", node=FAR)
        self.assertIn("sent 200 arrays", sender.communicate(timeout=PATIENCE)[0])
        self.assertIn("received 200 arrays, whose means add up to 19900\n", receiver.communicate(timeout=PATIENCE))


class Errors(TestCase):
    def test_bad_arguments_are_named(self):
        a, to = self.a, self.to_b
        for error, words, call in [
            (BufferError, "not contiguous", lambda: a.send(to, np.arange(8)[::2])),
            (BufferError, "not contiguous", lambda: a.sendv(to, [b"", memoryview(b"abcd")[::2]])),
            (BufferError, "Python objects", lambda: a.send(to, np.array(["text"], object))),
            (BufferError, "Python objects", lambda: a.recv_into(np.empty(2, "i4,O"), 0)),
            (BufferError, "read-only", lambda: a.recv_into(b"abc", 0)),
            (TypeError, "bytes-like", lambda: a.send(to, "text")),
            (TypeError, "an address is a str", lambda: a.send(("local", 7000), b"")),
            (TypeError, "missing the argument 'data'", lambda: a.send(to)),
            (TypeError, "at most 1", lambda: a.recv(1, 2)),
            (TypeError, "two values", lambda: a.recv(1, timeout=2)),
            (TypeError, "keyword argument 'time'", lambda: a.recv(time=2)),
            (TypeError, "real number", lambda: a.recv("1")),
            (TypeError, "integer", lambda: a.reserve(to, None)),
            (ValueError, "'node2' is not", lambda: a.send("node2", b"")),
            (ValueError, "null", lambda: xport.Address("local:1\0")),
            (ValueError, "timeout must be", lambda: a.recv(-1)),
            (ValueError, "timeout must be", lambda: a.recv(float("nan"))),
            (ValueError, "port must be 0 to 65535", lambda: xport.Endpoint(65536 + 7000)),
            (ValueError, "size must be", lambda: a.reserve(to, xport.MESSAGE_MAX + 1)),
            (ValueError, "bytes of an address", lambda: xport.Address.from_bytes(b"short")),
        ]:
            with self.subTest(words), self.assertRaisesRegex(error, words):
                call()

    def test_opening_fails_with_the_cause(self):
        self.assertRaisesRegex(FileNotFoundError, "xportd is not running", xport.Endpoint, socket_path=Path("/no/such"))
        with self.assertFails("EADDRINUSE"):
            xport.Endpoint(self.a.address.port)

    def test_timeouts_are_in_seconds(self):
        for timeout in 0, 1e-9, 0.05:
            start = time.monotonic()
            self.assertRaises(TimeoutError, self.a.recv, timeout)
            self.assertTrue(timeout <= time.monotonic() - start < 10)
        self.a.send(self.to_b, b"x", float("inf"))
        self.b.recv(1e9)

    def test_a_full_flow_times_out_and_loses_nothing(self):
        ep = self.narrow_endpoint()
        for _ in range(2):
            ep.send(UNBOUND, bytes(BIG))
        self.assertRaises(TimeoutError, ep.send, UNBOUND, b"r" * BIG, 0.02)
        self.assertRaises(TimeoutError, ep.flush, UNBOUND, 0)
        receiver = self.receiver_of_unbound()
        self.assertTrue(receiver.recv(PATIENCE)[0] == receiver.recv(PATIENCE)[0] == bytes(BIG))
        ep.flush(UNBOUND, PATIENCE)
        self.assertEqual(ep.flow_state(UNBOUND), (2, 2, 0, None))

    def test_a_failed_flow_names_its_address_until_reset(self):
        ep = self.endpoint(connect_timeout=0.02)
        ep.send("local:7999", b"x")
        self.assertRaisesRegex(ConnectionRefusedError, "local:7999", ep.flush, "local:7999", PATIENCE)
        self.assertIsInstance(ep.flow_state("local:7999").error, ConnectionRefusedError)
        receiver = self.endpoint(7999, message_max=10, spin=0)
        ep.reset("local:7999")
        ep.send("local:7999", b"y")
        self.assertEqual(receiver.recv(PATIENCE)[0], b"y")
        with self.assertFails("EMSGSIZE"):
            ep.send("local:7999", bytes(11))
            ep.flush(timeout=PATIENCE)

    def test_a_closed_endpoint_says_so(self):
        with self.a as a:
            self.assertFalse(a.closed)
        self.assertTrue(a.closed)
        self.assertEqual(list(a), [])
        for call in a.recv, a.view, a.flush, a.fileno, a.next_event, lambda: a.address, lambda: a.reset(self.to_b):
            self.assertRaisesRegex(OSError, "the endpoint is closed", call)


class Addresses(TestCase):
    def test_they_are_values(self):
        address = xport.Address("10.0.0.2:7000")
        self.assertEqual((str(address), address.port, address.user, address.topic), ("10.0.0.2:7000", 7000, None, None))
        self.assertEqual(eval(repr(address)), address)
        self.assertEqual(len({address, xport.Address("10.0.0.2:7000"), xport.Address("10.0.0.2:7001")}), 2)
        self.assertLess(address, xport.Address("10.0.0.2:7001"))
        self.assertNotEqual(address, "10.0.0.2:7000")
        self.assertEqual(xport.Address("1234@local:1").user, 1234)

    def test_a_sender_survives_pickling_and_a_trip_to_another_node(self):
        self.a.send(self.to_b, b"")
        sender = self.b.recv(PATIENCE)[1]
        self.assertEqual(pickle.loads(pickle.dumps(sender)), sender)
        exported = xport.Address.from_bytes(bytes(self.b.export(sender)))
        self.assertEqual(str(exported).rpartition("@")[2], f"{NEAR}:{sender.port}")
        self.endpoint(node=FAR).send(exported, b"from afar")
        self.assertEqual(self.a.recv(PATIENCE)[0], b"from afar")
