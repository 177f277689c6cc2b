"""Views and reservations: no use after release, and no order of closing that crashes."""

import gc
import itertools
import os

import numpy as np

import xport
from rig import PATIENCE, TestCase, setUpModule  # noqa: F401


class Views(TestCase):
    def view(self, data=b"12345678"):
        self.a.send(self.to_b, data)
        return self.b.view(PATIENCE)[0]

    def test_a_view_is_read_only_and_ends_with_its_block(self):
        with self.view() as memory:
            exporter = memory.obj
            self.assertEqual((memory, memory.readonly), (b"12345678", True))
            with self.assertFails("EBUSY"):
                self.b.recv(0)
        self.assertRaises(ValueError, bytes, memory)
        self.assertRaises(BufferError, memoryview, exporter)
        self.assertRaises(TimeoutError, self.b.recv, 0)

    def test_an_array_keeps_its_view(self):
        with self.view() as memory:
            array = np.frombuffer(memory, np.uint8)
        self.assertRaisesRegex(OSError, "slice or array", self.b.recv, 0)
        self.assertEqual(array.tobytes(), b"12345678")
        del array
        self.assertRaises(TimeoutError, self.b.recv, 0)

    def test_a_forked_child_can_read_a_view(self):
        for size in 0, 8, 100000:
            data = os.urandom(size)
            with self.view(data) as memory, self.b.reserve(self.a.address, 4) as room:
                room[:] = b"mine"
                if not (child := os.fork()):
                    same = memory == data and room == b"mine"
                    room[:] = b"ours"
                    memory.release()
                    self.b.close()
                    os._exit(0 if same else 1)
                self.assertEqual(os.waitpid(child, 0)[1], 0)
            self.assertEqual(self.a.recv(PATIENCE)[0], b"mine")

    def test_any_order_of_ending_is_safe_and_frees_the_port(self):
        for order in itertools.permutations(["close", "endpoint", "view", "slice", "reservation"]):
            ep = xport.Endpoint(7100)
            self.a.send(ep.address, b"12345678")
            held = {"endpoint": ep, "view": ep.view(PATIENCE)[0], "reservation": ep.reserve(self.to_b, 8)}
            held["slice"] = held["view"][4:]
            held["close"] = ep.close
            del ep
            for step in order:
                if step == "close":
                    held[step]()
                del held[step]
                if "slice" in held:
                    self.assertEqual(held["slice"], b"5678")
                if "reservation" in held:
                    held["reservation"].buffer[:] = b"abcdefgh"
        self.assertRaises(TimeoutError, self.b.recv, 0)

    def test_a_view_in_a_cycle_is_collected(self):
        cycle = [self.view()]
        cycle.append(cycle)
        del cycle
        gc.collect()
        self.assertRaises(TimeoutError, self.b.recv, 0)


class Reservations(TestCase):
    def test_part_may_be_committed(self):
        reservation = self.a.reserve(self.to_b, 100)
        with reservation as buffer:
            buffer[:3] = b"abc"
            self.assertRaises(ValueError, reservation.commit, 101)
            reservation.commit(3)
        self.assertEqual(self.b.recv(PATIENCE)[0], b"abc")
        self.assertRaises(ValueError, buffer.__setitem__, 0, 0)
        self.assertRaisesRegex(ValueError, "has ended", reservation.commit)

    def test_an_exception_cancels(self):
        with self.assertRaises(KeyError), self.a.reserve(self.to_b, 8):
            raise KeyError
        self.a.send(self.to_b, b"next")
        self.assertEqual(self.b.recv(PATIENCE)[0], b"next")

    def test_nothing_that_an_array_can_still_change_is_sent(self):
        reservation = self.a.reserve(self.to_b, 16)
        array = np.frombuffer(reservation.buffer)
        array[:] = 1.5
        self.assertRaisesRegex(BufferError, "delete it", reservation.commit)
        del array
        reservation.commit()
        self.assertEqual(list(np.frombuffer(self.b.recv(PATIENCE)[0])), [1.5, 1.5])

    def test_a_commit_after_close_fails(self):
        with self.assertFails("EBADF"), self.a.reserve(self.to_b, 8) as buffer:
            self.a.close()
            buffer[:] = bytes(8)
