"""Feeds: what goes on the wire, what a send costs, the delay at a fixed rate, and many subscribers."""

from __future__ import annotations

import json
import resource
import statistics
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from results import Result
from rig import Hosts, finish

Figures = dict[str, list[float]]


def run_feed(build: Path, wire: str, placed: list[int], **workload: int) -> dict[str, float]:
    """`placed` has the number of subscribers on each host. The publisher is on the first."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    env = {"SUBSCRIBERS": sum(placed), "REMOTE": int(len(placed) > 1)}
    env |= {name.upper(): value for name, value in workload.items()}
    with Hosts(build, len(placed)) as hosts:
        if wire == "xport":
            hosts.start_daemons(len(placed))
        if len(placed) > 1:
            # So that each packet's headers are counted.
            hosts.run(0, "ethtool", "-K", "wire", "tx-udp-segmentation", "off" if workload.get("counted") else "on")
        program = hosts.program(f"feed_{wire}")
        processes = [hosts.start(0, program, env=env, stdout=subprocess.PIPE)]
        processes += [hosts.start(at, program, env=env | {"PROCESSES": n}) for at, n in enumerate(placed) if n]
        words = finish(processes, f"the feed over {wire}").split()
        link = json.loads(hosts.run(0, "ip", "-json", "-stats", "link", "show", "wire"))[0]
    sent = {"wire_bytes": link["stats64"]["tx"]["bytes"]}
    return sent | {name: float(value) for name, value in zip(words[::2], words[1::2])}


def wire_bytes(build: Path) -> Figures:
    size, messages = 1024, 20_000
    return {
        f"{count} subscribers": [
            run_feed(build, "xport", [0, count], size=size, messages=messages, counted=1)["wire_bytes"]
            / (size * messages)
        ]
        for count in (20, 2)
    }


def send_cost(build: Path) -> Figures:
    return {
        f"{count} asleep": [run_feed(build, "xport", [count], messages=100, interval_ns=5_000_000)["send_p50_us"]]
        for count in (100, 1)
    }


def delay(placed: list[int]) -> Callable[[Path], Figures]:
    def measure(build: Path) -> Figures:
        figures = {}
        for wire in ("xport", "zeromq"):
            found = run_feed(build, wire, placed, size=64, messages=30_000, interval_ns=10_000)
            figures[wire] = [found["delay_p50_us"], found["delay_p99_us"]]
        return figures

    return measure


def deliveries(whole: list[int], tenth: list[int], messages: int) -> Callable[[Path], Figures]:
    def measure(build: Path) -> Figures:
        return {
            label: [run_feed(build, "xport", placed, size=64, messages=messages)["mmsg_s"]]
            for label, placed in {"whole": whole, "tenth": tenth}.items()
        }

    return measure


@dataclass(frozen=True)
class FeedCase:
    name: str
    unit: str
    measure: Callable[[Path], Figures]
    goal: str = ""
    is_met: Callable[[list[float], list[float]], bool] = lambda first, second: True
    rounds: int = 1

    def run(self, group: str, build: Path, rounds: int | None) -> Result:
        runs = [self.measure(build) for _ in range(rounds or self.rounds)]
        figures = {label: list(map(statistics.median, zip(*(run[label] for run in runs)))) for label in runs[0]}
        return Result(group, self.name, self.unit, figures, goal=self.goal, met=self.is_met(*figures.values()))


def is_ahead(ours: list[float], theirs: list[float]) -> bool:
    return all(mine < other for mine, other in zip(ours, theirs))


FEED_CASES = [
    FeedCase(
        "feed of 1 KiB messages, bytes on the wire", "x payload", wire_bytes, "under 1.1", lambda many, _: many[0] < 1.1
    ),
    FeedCase("feed, cost of a send", "µs", send_cost, "within 2x", lambda many, one: many[0] < 2 * one[0], 3),
    FeedCase("feed local at 100,000/s to 8, p50 / p99", "µs", delay([8]), "ahead of zeromq", is_ahead, 7),
    FeedCase("feed remote at 100,000/s to 8, p50 / p99", "µs", delay([0, 8]), "ahead of zeromq", is_ahead, 7),
    FeedCase("feed of 64 B to 1,000 subscribers", "million deliveries/s", deliveries([1000], [100], 200_000)),
    FeedCase("feed of 64 B to 63 nodes", "million deliveries/s", deliveries([0] + [1] * 63, [0] + [1] * 6, 200_000)),
]
