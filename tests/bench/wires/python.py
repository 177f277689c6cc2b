#!/usr/bin/python3
"""Round trips and streams from Python, over xport or with PYZMQ set over pyzmq. The environment is workload.c's.

VARIANT is asyncio, or for xport's streams: into (a buffer that is used again), batched or zero-copy.
"""

import asyncio
import os
import statistics
import sys
import time
from pathlib import Path

SIDE, SIZE, PORT = (int(os.environ[name]) for name in ("SIDE", "SIZE", "PORT"))
SECONDS = int(os.environ["DURATION_NS"]) / 1e9
VARIANT = os.environ["VARIANT"]
HOSTS = os.environ["HOST0"], os.environ["HOST1"]
MORE, LAST = b"m" * SIZE, b"l" * SIZE


class Pyzmq:
    def __init__(self):
        import zmq.asyncio

        self.socket = (zmq.asyncio if VARIANT == "asyncio" else zmq).Context().socket(zmq.PAIR)
        self.socket.hwm = 20000 if SIZE <= 1024 else 8
        address = f"ipc://@xport-bench-{PORT}" if HOSTS[1] == "local" else f"tcp://{HOSTS[1]}:{PORT}"
        (self.socket.bind if SIDE else self.socket.connect)(address)
        self.send, self.recv = self.socket.send, self.socket.recv

    def count_until_last(self):
        count = 1
        while self.socket.recv()[-1] != LAST[-1]:
            count += 1
        return count


class Xport:
    def __init__(self):
        sys.path.insert(0, str(Path(__file__).parents[2] / "python"))  # of the build folder
        import xport

        self.ep = (xport.AsyncEndpoint if VARIANT == "asyncio" else xport.Endpoint)(PORT + SIDE)
        self.peer = xport.Address(f"{HOSTS[not SIDE]}:{PORT + (not SIDE)}")
        self.recv = self.recv_later if VARIANT == "asyncio" else lambda: self.ep.recv()[0]

    def send(self, data):
        return self.ep.send(self.peer, data)

    async def recv_later(self):
        return (await self.ep.recv())[0]

    def count_until_last(self):
        count, ep, buffer = 1, self.ep, bytearray(SIZE)
        if VARIANT == "into":
            while ep.recv_into(buffer) and buffer[-1] != LAST[-1]:
                count += 1
        elif VARIANT == "zero-copy":
            while ep.view()[0][-1] != LAST[-1]:
                count += 1
        elif VARIANT == "batched":
            while (batch := ep.recv_batch())[-1][0] != LAST:
                count += len(batch)
            count += len(batch) - 1
        else:
            while ep.recv()[0][-1] != LAST[-1]:
                count += 1
        return count


def round_trips(wire):
    while SIDE:
        wire.send(data := wire.recv())
        if data == LAST:
            return None
    times, end = [], None
    while not end or time.perf_counter() < end:
        start = time.perf_counter()
        wire.send(MORE)
        assert wire.recv() == MORE
        times.append(time.perf_counter() - start)
        end = end or time.perf_counter() + SECONDS
    wire.send(LAST)
    wire.recv()
    return f"p50_us {statistics.median(times) * 1e6}"


async def awaited_round_trips(wire):
    while SIDE:
        await wire.send(data := await wire.recv())
        if data == LAST:
            return None
    times, end = [], None
    while not end or time.perf_counter() < end:
        start = time.perf_counter()
        await wire.send(MORE)
        assert await wire.recv() == MORE
        times.append(time.perf_counter() - start)
        end = end or time.perf_counter() + SECONDS
    await wire.send(LAST)
    await wire.recv()
    return f"p50_us {statistics.median(times) * 1e6}"


def stream(wire, seconds):
    if SIDE:
        wire.send(b"%d" % wire.count_until_last())
        return None
    count, start = 1, time.perf_counter()
    while time.perf_counter() - start < seconds:
        for _ in range(16):
            wire.send(MORE)
        count += 16
    wire.send(LAST)
    assert int(wire.recv()) == count
    rate = count / (time.perf_counter() - start)
    return f"million_s {rate / 1e6} gb_s {rate * SIZE / 1e9}"


wire = Pyzmq() if "PYZMQ" in os.environ else Xport()
if VARIANT == "asyncio":
    result = asyncio.run(awaited_round_trips(wire))
elif os.environ["PATTERN"] == "round-trips":
    result = round_trips(wire)
else:
    stream(wire, SECONDS / 4)
    result = stream(wire, SECONDS)
if result:
    print(result)
else:
    time.sleep(0.05)  # for pyzmq's thread to send the last message
