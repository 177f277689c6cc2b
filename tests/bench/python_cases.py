"""The Python package beside pyzmq."""

from functools import partial

from contest import Contest
from sizes import KIB, MIB

stream = partial(Contest, pattern="fan-out", rivals="pyzmq", ours="python", seconds=0.15)
trips = partial(Contest, pattern="round-trips", size=32, figures="p50_us", ours="python", seconds=0.1)
small = partial(stream, size=32, figures="million_s")
large = partial(stream, size=MIB, figures="gb_s")

PYTHON = [
    small("local Python stream 32 B", goal=2.5),
    small("local Python batched 32 B", variant="batched"),
    stream("local Python stream 5 KiB", size=5 * KIB, figures="gb_s"),
    large("local Python stream 1 MiB", goal=2),
    large("local Python into a buffer, 1 MiB", variant="into"),
    large("local Python views, 1 MiB", variant="zero-copy"),
    small("remote Python stream 32 B", goal=2.5),
    large("remote Python stream 1 MiB"),
    trips("local Python round trip", rivals="pyzmq"),
    trips("local Python round trip with asyncio", rivals="pyzmq-asyncio", variant="asyncio", goal=1.3),
    trips("remote Python round trip with asyncio", rivals="pyzmq-asyncio", variant="asyncio"),
]
