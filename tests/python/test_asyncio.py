"""AsyncEndpoint."""

import asyncio
import random
import time
import unittest

import xport
from rig import BIG, FAR, PATIENCE, UNBOUND, Helpers, setUpModule  # noqa: F401


class Asyncio(Helpers, unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        asyncio.get_running_loop().set_debug(False)
        self.a, self.b = self.endpoint(kind=xport.AsyncEndpoint), self.endpoint(kind=xport.AsyncEndpoint)
        self.to_b = f"local:{self.b.address.port}"

    async def full_endpoint(self):
        ep = self.narrow_endpoint(kind=xport.AsyncEndpoint)
        for _ in range(2):
            await ep.send(UNBOUND, bytes(BIG))
        return ep

    async def assertIdle(self):
        await asyncio.sleep(0.1)
        before = time.process_time()
        await asyncio.sleep(0.3)
        self.assertLess(time.process_time() - before, 0.03)

    async def test_it_has_every_method_of_an_endpoint(self):
        lacking = {name for name in dir(xport.Endpoint) if name[0] != "_"} - set(dir(self.a))
        self.assertEqual(lacking, {"interrupt"})

    async def test_an_echo_server_on_another_node(self):
        async def serve(ep):
            async for data, sender in ep:
                await ep.send(sender, data)

        async with self.endpoint(kind=xport.AsyncEndpoint, node=FAR) as far:
            server = asyncio.create_task(serve(far))
            for size in 0, 10, 5000, 3 << 20:
                await self.a.send(f"{FAR}:{far.address.port}", bytes(size))
                self.assertEqual(len((await self.a.recv(PATIENCE))[0]), size)
        await asyncio.wait_for(server, PATIENCE)

    async def test_each_kind_of_receive_waits(self):
        async def send():
            await asyncio.sleep(0.005)
            with await self.a.reserve(self.to_b, 2) as buffer:
                buffer[:] = b"ab"
            await self.a.flush()

        for receive, wanted in [(self.b.recv_into(bytearray(9)), 2), (self.b.recvv_into(iter([bytearray(9)])), 2),
                                (self.b.discard(), 2), (self.b.view(), b"ab")]:
            result, _ = await asyncio.wait_for(asyncio.gather(receive, send()), PATIENCE)
            self.assertEqual(result[0], wanted)

    async def test_cancelling_a_receive_loses_no_message(self):
        rng, got, cancelled = random.Random(1), [], 0

        async def send():
            for number in range(500):
                await self.a.sendv(self.to_b, [number.to_bytes(2, "little")])
                await asyncio.sleep(rng.choice([0, 0, 0.0005]))

        sender = asyncio.create_task(send())
        async with asyncio.timeout(PATIENCE):
            while len(got) < 500:
                task = asyncio.create_task(self.b.recv())
                for _ in range(rng.randrange(5)):
                    await asyncio.sleep(0)
                task.cancel()
                await asyncio.wait([task])
                cancelled += task.cancelled()
                if not task.cancelled():
                    got.append(int.from_bytes(task.result()[0], "little"))
        await sender
        self.assertEqual(got, list(range(500)))
        self.assertGreater(cancelled, 0)

    async def test_tasks_are_served_in_turn(self):
        sizes = [BIG // 4 if number % 2 else 2 for number in range(200)]
        sends = [self.a.send(self.to_b, number.to_bytes(size, "little")) for number, size in enumerate(sizes)]
        results = await asyncio.wait_for(asyncio.gather(*(self.b.recv() for _ in sizes), *sends), PATIENCE)
        self.assertEqual([int.from_bytes(data, "little") for data, _ in results[:200]], list(range(200)))

    async def test_a_timeout_or_a_cancel_sends_nothing(self):
        for timeout in 0, 0.01:
            with self.assertRaises(TimeoutError):
                await self.b.recv(timeout)
        ep = await self.full_endpoint()
        with self.assertRaises(TimeoutError):
            await asyncio.wait_for(ep.send(UNBOUND, bytes(BIG)), 0.01)
        waiting = asyncio.create_task(ep.recv())
        receiver = self.receiver_of_unbound(kind=xport.AsyncEndpoint)
        for _ in range(2):
            await receiver.discard(PATIENCE)
        await self.assertIdle()
        self.assertEqual(ep.flow_state(UNBOUND).sent, 2)
        waiting.cancel()

    async def test_a_blocked_send_is_idle_beside_an_unread_message(self):
        ep = await self.full_endpoint()
        await self.b.send(ep.address, b"unread")
        await ep.peek(PATIENCE)
        send = asyncio.create_task(ep.send(UNBOUND, bytes(BIG)))
        await self.assertIdle()
        receiver = self.receiver_of_unbound(kind=xport.AsyncEndpoint)
        for _ in range(3):
            await receiver.discard(PATIENCE)
        await asyncio.wait_for(send, PATIENCE)

    async def test_a_task_that_never_waits_lets_others_run(self):
        to = await self.a.resolve(self.to_b)
        other = asyncio.create_task(asyncio.sleep(0))
        for _ in range(2000):
            await self.a.send(to, b"")
        self.assertTrue(other.done())

    async def test_close_ends_every_wait(self):
        tasks = [asyncio.create_task(self.b.recv()) for _ in range(3)]
        await asyncio.sleep(0.005)
        self.b.close()
        for task in tasks:
            with self.assertFails("EBADF"):
                await asyncio.wait_for(task, PATIENCE)

    async def test_a_feed(self):
        subscribing = asyncio.create_task(self.b.subscribe(f"local:{self.a.address.port}/3"))
        await asyncio.sleep(0.005)
        feed = self.a.publish(3, log_bytes=65536, max_lag=0.05)
        self.assertEqual(await self.a.await_subscribers(feed, timeout=PATIENCE), 1)
        await asyncio.wait_for(subscribing, PATIENCE)
        self.assertEqual(len(await asyncio.wait_for(self.a.subscribers(feed), PATIENCE)), 1)
        async with asyncio.timeout(PATIENCE):
            for _ in range(100):
                await self.a.send(feed, bytes(4096))
        with self.assertRaises(xport.FeedGap):
            await self.b.recv(PATIENCE)


class Loops(Helpers, unittest.TestCase):
    def test_an_endpoint_outlives_its_loop(self):
        ep = self.endpoint(kind=xport.AsyncEndpoint)

        async def exchange():
            return await asyncio.gather(ep.recv(PATIENCE), ep.send(ep.address, b"x"))

        for _ in range(2):
            self.assertEqual(asyncio.run(exchange())[0][0], b"x")
