"""Every case, in the groups and the order of docs/performance.md."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import costs
from contest import BY_CACHE, PERCENTILES, Contest
from costs import Cost
from daemon_cpu import DaemonCpu
from feed_cases import FEED_CASES
from mpi_cases import MPI_PROGRAMS, HpcChallenge
from python_cases import PYTHON
from readings import Reading
from sizes import KIB, MIB, Sweep

Case = Contest | HpcChallenge | Sweep | Cost | Reading | DaemonCpu

MPI = "vader ucx"
NO_BOXES = ("shm.fbox_max=0",)
FABRIC = ("net.drivers=fabric", "fabric.provider=udp")


def trips(name: str, size: int, *more: Any, figures: str = "p50_us", **options: Any) -> Contest:
    """Small local round trips are timed 16 at once, so that reading the clock costs little."""
    window = 16 if name.startswith("local") and figures != PERCENTILES else 1
    return Contest(name, "round-trips", size, figures, *more, window=window, **options)


def stream(name: str, size: int, *more: Any, pattern: str = "fan-out", **options: Any) -> Contest:
    return Contest(name, pattern, size, "gb_s" if size >= 256 else "million_s", *more, **options)


def crowd(where: str, rivals: str, rate: int) -> list[Contest]:
    """Each pattern flat out, and then at a fixed offered rate."""
    flat_out = partial(stream, size=32, rivals=rivals, goal=1)
    patterns = [
        flat_out(f"{where} 1 to 64, 32 B", ranks=65),
        flat_out(f"{where} 64 to 1, 32 B", ranks=65, pattern="fan-in"),
        flat_out(f"{where} all to all of 16, 32 B", ranks=16, pattern="exchange", window=8),
    ]
    paced = partial(replace, figures=PERCENTILES, judged="p99_us", rate=rate, window=1, seconds=0.4, rounds=7)
    return patterns + [paced(case, name=f"{case.name} at {rate:,}/s") for case in patterns]


ONE_HOST = [
    trips("local round trip 8 B", 8, "bare-ring", 0.75, MPI, **BY_CACHE),
    stream("local stream 8 B", 8, MPI, 4, "bare-ring", **BY_CACHE),
    stream("local stream 1 KiB", KIB, MPI, 1.1, "bare-ring", goal_apart=1.5, **BY_CACHE),
    stream("local stream 8 KiB", 8 * KIB, MPI, 1, "bare-ring", goal_apart=1.5, **BY_CACHE),
    stream("local stream 64 KiB", 64 * KIB, MPI, 1, "bare-ring", goal_apart=1.5, **BY_CACHE),
    stream("local stream 1 MiB", MIB, MPI, 1, "bare-ring", **BY_CACHE),
    stream("local stream 32 MiB", 32 * MIB, MPI, seconds=1.2),
    trips("local round trip on one core", 8, "unix", 1, figures="mean_us", crowding="one core"),
    trips("local round trip on busy cores", 8, "unix", 2, figures="mean_us", crowding="busy"),
]

ENCRYPTED = [
    trips("encrypted round trip 32 B", 32, "tls", beside="zeromq-curve"),
    stream("encrypted stream 32 B", 32, "zeromq", 3, "tls zeromq-curve"),
    stream("encrypted stream 1 KiB", KIB, "tls zeromq-curve", 1.2),
    stream("encrypted stream 64 KiB", 64 * KIB, "tls", 1.2, "zeromq-curve"),
    stream("encrypted stream 1 MiB", MIB, "tls", 1.2, "zeromq-curve"),
]

TWO_HOSTS = [
    trips("remote round trip 32 B", 32, "bare-relay", 0.85, "rxd tcp tcp-spin zeromq"),
    trips("remote round trip on busy cores", 32, "zeromq", 1, "tcp", figures="mean_us", crowding="busy"),
    stream("remote stream 32 B", 32, "zeromq", 5, "tcp rxd"),
    stream("remote stream 1 KiB", KIB, "zeromq", 4, "tcp rxd"),
    stream("remote stream 64 KiB", 64 * KIB, "tcp", 0.85, "zeromq rxd"),
    stream("remote stream 1 MiB", MIB, "zeromq", 1, "tcp rxd"),
    stream("remote stream 6 MB", 6_000_000, "tcp", 0.7, seconds=0.4),
    trips("remote round trip 32 B, scheduled apart", 32, "tcp", beside="zeromq", apart=True),
    stream("remote stream 64 KiB, scheduled apart", 64 * KIB, "tcp", 1, "zeromq", apart=True),
    stream("remote stream 32 B over libfabric udp", 32, "rxd", 10, settings=FABRIC),
    stream("remote stream 64 KiB over libfabric udp", 64 * KIB, "rxd", 0.9, settings=FABRIC),
]

LOSS = [
    stream("remote stream 64 KiB, 1% loss", 64 * KIB, "tcp tcp-bbr rxd", 4, loss=1, seconds=0.3),
    stream("remote stream 64 KiB, 5% loss", 64 * KIB, "tcp-bbr rxd", 2.5, loss=5, seconds=0.3),
    trips("remote round trip 32 B, 1% loss", 32, "rxd tcp", 2, figures="p99_us", loss=1, seconds=0.3),
]

INTERFACES = [
    stream("local copy 32 B", 32, "unix"),
    stream("local gathered 32 B", 32, "unix", variant="gathered"),
    stream("local scattered 32 B", 32, "unix", variant="scattered"),
    stream("remote scattered 100 kB", 100_000, "tcp", variant="scattered"),
    stream("local batched 32 B", 32, "unix", variant="batched"),
    stream("local zero copy 32 B", 32, "unix", variant="zero-copy", thorough=True),
    stream("local zero copy 1 MiB", MIB, "ucx", 2, variant="zero-copy", thorough=True),
    stream("local zero copy 4 MiB", 4 * MIB, "ucx", 2, variant="zero-copy", thorough=True, seconds=0.4),
    stream("local zero copy 16 MiB", 16 * MIB, "ucx", 2, variant="zero-copy", thorough=True, seconds=0.8),
    stream("local zero copy 64 MiB", 64 * MIB, "ucx", 2, variant="zero-copy", thorough=True, seconds=2),
    stream("local zero copy 256 MiB", 256 * MIB, "ucx", 2, variant="zero-copy", thorough=True, seconds=3),
    stream("remote zero copy 1 MiB", MIB, "tcp", 0.9, variant="zero-copy", thorough=True),
    trips("local round trip, never spinning", 32, "unix", 1, variant="no-spin"),
    trips("local round trip under epoll", 32, "unix-epoll", variant="epoll"),
    stream("local stream 32 B under epoll", 32, "unix-epoll", variant="epoll"),
    trips("remote round trip under epoll", 32, "tcp-epoll", variant="epoll"),
    stream("local 4 threads on one endpoint, 32 B", 32, "unix", 1, pattern="fan-in", threads=4),
    stream("local xportctl send, 256 MiB", 256 * MIB, "netcat", pattern="file"),
    stream("remote xportctl send, 256 MiB", 256 * MIB, "netcat", pattern="file"),
]

PATTERNS = [
    *crowd("local", "unix zeromq", 50_000),
    *crowd("remote", "tcp zeromq", 20_000),
    stream("local 1 to 64, 64 KiB", 64 * KIB, "unix zeromq", 1, ranks=65),
    stream("local 64 to 1, 64 KiB", 64 * KIB, "unix zeromq", 1, ranks=65, pattern="fan-in"),
    stream("remote 64 to 1, 64 KiB", 64 * KIB, "tcp zeromq", 1, ranks=65, pattern="fan-in"),
    stream("local both ways, 32 B", 32, "unix zeromq", pattern="exchange", window=128),
    stream("local both ways, 64 KiB", 64 * KIB, "unix zeromq", pattern="exchange", window=2),
    stream("remote both ways, 32 B", 32, "tcp zeromq", pattern="exchange", window=128),
    stream("remote both ways, 16 KiB", 16 * KIB, "tcp zeromq", pattern="exchange", window=4),
    stream("local 64 requests outstanding, 32 B", 32, "unix zeromq", pattern="requests", window=64),
    stream("remote 64 requests outstanding, 32 B", 32, "tcp zeromq", pattern="requests", window=64),
    stream("local stream 32 B with no fast box", 32, "unix zeromq", settings=NO_BOXES),
    trips("local round trip with no fast box", 32, "unix zeromq", settings=NO_BOXES),
]

PACED = partial(Contest, pattern="fan-out", size=32, figures=PERCENTILES)
DELAYS = [
    trips("local round trips, flat out", 32, "unix zeromq", figures=PERCENTILES),
    trips("remote round trips, flat out", 32, "tcp zeromq", figures=PERCENTILES),
    trips("remote round trips beside a bulk flow", 32, "tcp", 0.8, figures=PERCENTILES, crowding="bulk",
          p99_under_us=1000),
    PACED("local one to one at 100,000/s", rivals="unix zeromq", rate=100_000),
    PACED("remote one to one at 50,000/s", rivals="tcp zeromq", rate=50_000),
    PACED("local message after a 5 ms pause", rivals="unix zeromq", goal=1, rate=200, figures="p50_us"),
    PACED("remote message after a 5 ms pause", rivals="tcp zeromq", goal=0.85, rate=200, figures="p50_us"),
]

DAEMON = [
    DaemonCpu("encrypted, the daemons' time for 32 B", 32),
    DaemonCpu("encrypted, the daemons' time for 64 KiB", 64 * KIB),
    DaemonCpu("remote, the daemons' time for 64 KiB", 64 * KIB),
]

COSTS = [
    Cost("idle, 1,000 endpoints on two nodes", "% of a core", costs.idle_percent, 1000, 0.1, nodes=2),
    Cost("open to first message, local", "µs", costs.first_message_us, 50, 1000, scales=False),
    Cost("open to first message, new peer", "µs", costs.first_message_us, 1, 2000, 2, scales=False, rounds=7),
    Cost("messages 2 to 16 of a local flow", "µs each", costs.early_message_us, 50, scales=False),
    Cost("opening 5,000 endpoints", "µs each", costs.open_us, 5000),
    Cost("memory of 5,000 idle endpoints", "KiB each", costs.endpoint_kib, 5000, 64),
    Cost("one endpoint serves 5,000, first request", "µs each", costs.first_request_us, 5000),
    Cost("one endpoint serves 5,000, next request", "µs each", costs.later_request_us, 5000),
    Cost("pausing and resuming 5,000 senders", "µs each", costs.pause_us, 5000),
    Cost("close to gone event, local", "µs, worst of 50", costs.gone_us, 50, 10_000, scales=False),
    Cost("close to gone event, remote", "µs, worst of 50", costs.gone_us, 50, 10_000, 2, scales=False),
    Cost("memory kept after a burst of 1 MiB to 500", "% of the peak", costs.kept_percent, 500, 10),
    Cost("resuming 1,000 endpoints after kill -9", "ms", costs.resume_ms, 1000, 100, rounds=3),
    Cost("64 daemons, all to all", "µs for each link", costs.link_us, 64, nodes=0),
    Reading(
        "4,096 idle links, simulated",
        "bytes each",
        "CK_RUN_CASE=scale tests/sim/sim-scenes",
        r"4096 peers: (\d+)",
        "<8192",
        tenth_pattern=r"410 peers: (\d+)",
    ),
]

SHARING = [
    Reading(
        "alone in a 200 Mbit/s bottleneck",
        "% of the link / % dropped",
        "tests/net/network_bench alone",
        r"xport ([\d.]+)%.* dropped ([\d.]+)%",
        ">85 <2",
    ),
    Reading(
        "beside TCP CUBIC in that bottleneck",
        "% for xport / % for CUBIC",
        "tests/net/network_bench beside_cubic",
        r"xport ([\d.]+)%.* CUBIC ([\d.]+)%",
        "any >25",
    ),
    Reading("one of two wires dies", "ms of stall", "tests/net/network_bench wire_dies", r"took (\d+) ms", "<1000"),
    Reading(
        "64 senders into one receiver, simulated",
        "share of the link / share resent / Jain index",
        "CK_RUN_CASE=congestion tests/sim/sim-scenes",
        r"sixty_four_senders.*use ([\d.]+), resent ([\d.]+), Jain index ([\d.]+)",
        ">0.9 <0.02 >0.95",
    ),
]

CONGESTION = [
    Reading(
        "the round trip grows from 0.1 to 0.9 ms",
        "% of the rate, after 1 s",
        "tests/net/congestion_bench longer_route",
        r"(\d+)% of",
        ">80",
    ),
    *(
        Reading(
            f"a 20 ms round trip with {name}",
            "MB/s for xport / for CUBIC / ratio",
            f"tests/net/congestion_bench {case}",
            r"xport ([\d.]+) MB/s, CUBIC ([\d.]+) MB/s, ratio ([\d.]+)",
            f"any any >{goal}",
        )
        for name, case, goal in (
            ("5 ms of jitter each way", "jitter", 0.8),
            ("reordering and 1% loss", "reordering_and_loss", 5),
        )
    ),
    *(
        Reading(
            f"beside one CUBIC flow in a queue of {queue_ms} ms",
            "% for xport",
            f"QUEUE_MS={queue_ms} tests/net/congestion_bench beside_cubic",
            r"xport (\d+)%",
            "30-70",
        )
        for queue_ms in (1, 5, 20)
    ),
    Reading(
        "beside another user's 500 bulk flows at 200 Mbit/s",
        "ms for a 1 KiB round trip / % of the link for a stream",
        "tests/net/congestion_bench crowded_link",
        r"round trip ([\d.]+) ms, stream (\d+)%",
        "<5 >40",
    ),
]

DEAD_PEERS = [
    Reading(
        f"a stream beside {name}",
        "ms of stall / % of its rate / % of a core for the dead",
        f"tests/net/network_bench {case}",
        r"gap (\d+) ms, rate (\d+)%, daemon ([\d.]+)%",
        "<100 >90 <5",
    )
    for name, case in (("250 dead hosts", "dead_rack"), ("20,000 unused addresses", "unused_addresses"))
]

STALLS = [
    Reading(name, "ms", f"tests/bench/stalls {case}", rf"(?s){skipped}longest +([\d.]+) ms", "<10")
    for name, case, skipped in (
        ("a bystander's stall, with nothing else", "nothing", ""),
        ("during 1,000 attaches a second", "attaches", ""),
        ("during xportctl status with 5,000 endpoints", "status", ""),
        ("while 5,000 endpoints end at once", "exits", ""),
        ("during a local message of 1 GiB", "large_message", ""),
        ("during a remote message of 1 GiB", "large_message", "longest.*"),
        ("with the keeper stopped", "stopped_keeper", ""),
    )
]

GROUPS: dict[str, Sequence[Case]] = {
    "one-host": ONE_HOST,
    "encrypted": ENCRYPTED,
    "two-hosts": TWO_HOSTS,
    "loss": LOSS,
    "sharing": SHARING,
    "congestion": CONGESTION,
    "dead-peers": DEAD_PEERS,
    "sizes": [Sweep("local sizes"), Sweep("remote sizes"), Sweep("encrypted sizes")],
    "interfaces": INTERFACES,
    "patterns": PATTERNS,
    "delays": DELAYS,
    "feeds": FEED_CASES,
    "daemon": DAEMON,
    "mpi": MPI_PROGRAMS,
    "python": PYTHON,
    "stalls": STALLS,
    "costs": COSTS,
}

# The chart's panels, row by row.
HEADLINES = [
    "local round trip 8 B",
    "local stream 8 B",
    "encrypted round trip 32 B",
    "encrypted stream 32 B",
    "encrypted stream 64 KiB",
    "remote stream 64 KiB, 1% loss",
]
# The table that opens docs/performance.md.
SUMMARY = [
    *HEADLINES,
    "local stream 1 MiB",
    "remote stream 1 MiB",
    "remote MPI stream 32 B",
    "local message after a 5 ms pause",
    "local 64 to 1, 32 B at 50,000/s",
]
