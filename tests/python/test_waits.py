"""Waits among threads, signals and processes."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import xport
from rig import BIG, PATIENCE, UNBOUND, TestCase, eventually, is_asleep, setUpModule  # noqa: F401


def echo_once(to):
    with xport.Endpoint() as ep:
        ep.send(to, b"hello")
        ep.send(to, ep.recv(PATIENCE)[0])


def voluntary_switches(pid):
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("voluntary"))


class Threads(TestCase):
    def blocked(self, *calls):
        """Starts each call on a thread, and returns their futures once they all sleep."""
        pool, threads = ThreadPoolExecutor(len(calls)), []
        self.addCleanup(pool.shutdown, wait=False)
        futures = [pool.submit(lambda call=call: (threads.append(threading.get_native_id()), call())[1])
                   for call in calls]
        eventually(lambda: len(threads) == len(calls))
        time.sleep(0.03)
        eventually(lambda: all(map(is_asleep, threads)))
        return futures

    def test_threads_share_an_endpoint_and_each_message_comes_once(self):
        def send(first):
            for number in range(first, 3000, 3):
                self.a.send(self.to_b, number.to_bytes([4, 5000, 9000][number % 7 % 3], "little"))

        def receive():
            return [int.from_bytes(self.b.recv(PATIENCE)[0], "little") for _ in range(1000)]

        with ThreadPoolExecutor(6) as pool:
            receivers = [pool.submit(receive) for _ in range(3)]
            list(pool.map(send, range(3)))
            self.assertEqual(sorted(number for each in receivers for number in each.result()), list(range(3000)))

    def test_close_ends_every_wait_and_frees_the_port(self):
        a = self.narrow_endpoint()
        port = a.address.port
        for _ in range(2):
            a.send(UNBOUND, bytes(BIG))
        *failing, iterating = self.blocked(a.recv, a.view, lambda: a.send(UNBOUND, bytes(BIG)), lambda: list(a))
        a.close()
        self.endpoint(port)
        self.assertEqual(iterating.result(PATIENCE), [])
        for future in failing:
            with self.assertFails("EBADF"):
                future.result(PATIENCE)

    def test_close_races_safely_with_any_call(self):
        def use(ep, to):
            with self.assertFails("EBADF"):
                while True:
                    ep.send(to, bytes(100))
                    try:
                        ep.view(0.001)[0].tobytes()
                    except OSError:
                        pass

        with ThreadPoolExecutor(3) as pool:
            for round in range(30):
                ep = xport.Endpoint()
                users = [pool.submit(use, ep, ep.address) for _ in range(2)]
                time.sleep(round / 10000)
                for future in [pool.submit(ep.close), *users]:
                    ep.close()
                    future.result(PATIENCE)

    def test_interrupt_ends_every_wait_or_else_the_next(self):
        futures = self.blocked(self.b.recv, self.b.peek)
        self.b.interrupt()
        for future in futures:
            self.assertRaises(InterruptedError, future.result, PATIENCE)
        self.assertRaises(TimeoutError, self.b.recv, 0.02)
        self.b.interrupt()
        self.assertRaises(InterruptedError, self.b.recv, PATIENCE)
        self.assertRaises(TimeoutError, self.b.recv, 0.02)

    def test_a_child_closes_an_endpoint_that_a_thread_of_its_parent_waits_on(self):
        (future,) = self.blocked(self.b.recv)
        if not (child := os.fork()):
            try:
                self.b.recv()
            except ChildProcessError:
                self.b.close()
                os._exit(0)
            finally:
                os._exit(1)
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        self.a.send(self.to_b, b"still here")
        self.assertEqual(future.result(PATIENCE)[0], b"still here")

    def test_a_program_exits_while_a_daemon_thread_waits(self):
        child = self.python("-c", "import threading, time, xport; ep = xport.Endpoint();"
                            "threading.Thread(target=ep.recv, daemon=True).start(); time.sleep(0.05)")
        self.assertEqual((child.communicate(timeout=PATIENCE)[0], child.returncode), ("", 0))


class Signals(TestCase):
    def on_alarm(self, handler, seconds, interval=0):
        self.addCleanup(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, lambda *_: handler()))
        self.addCleanup(signal.setitimer, signal.ITIMER_REAL, 0)
        signal.setitimer(signal.ITIMER_REAL, seconds, interval)

    def test_ctrl_c_ends_a_wait_that_is_not_polling_for_it(self):
        child = self.python("-c", "import signal, xport; signal.signal(signal.SIGINT, signal.default_int_handler);"
                            "ep = xport.Endpoint(); print(flush=True); ep.recv()")
        child.stdout.readline()

        def sleeps_on():
            before = voluntary_switches(child.pid)
            time.sleep(0.2)
            return is_asleep(child.pid) and voluntary_switches(child.pid) == before

        eventually(sleeps_on)
        child.send_signal(signal.SIGINT)
        self.assertIn("KeyboardInterrupt", child.communicate(timeout=PATIENCE)[0])

    def test_a_handler_that_raises_ends_a_wait_at_any_moment(self):
        for spin in None, float("inf"):
            ep = self.endpoint(spin=spin)
            for delay in 0.001, 0.0099, 0.01, 0.0101, 0.03:
                with self.assertRaises(ZeroDivisionError):
                    self.on_alarm(lambda: 1 / 0, delay)
                    ep.recv()

    def test_a_handler_that_returns_leaves_the_wait_its_time(self):
        calls, start = [], time.monotonic()
        self.on_alarm(lambda: calls.append(1), 0.02, 0.02)
        self.assertRaises(TimeoutError, self.b.recv, 0.2)
        self.assertGreaterEqual(time.monotonic() - start, 0.2)
        self.assertTrue(calls)

    def test_a_handler_may_interrupt_or_close(self):
        self.on_alarm(self.b.interrupt, 0.03)
        self.assertRaises(InterruptedError, self.b.recv)
        self.on_alarm(self.b.close, 0.03)
        self.assertEqual(list(self.b), [])


class Processes(TestCase):
    def test_children_open_their_own_endpoints(self):
        for method in "fork", "spawn":
            child = multiprocessing.get_context(method).Process(target=echo_once, args=(self.b.address,))
            child.start()
            self.b.send(self.b.recv(PATIENCE)[1], method.encode())
            self.assertEqual(self.b.recv(PATIENCE)[0], method.encode())
            child.join(PATIENCE)
            self.assertEqual(child.exitcode, 0)
