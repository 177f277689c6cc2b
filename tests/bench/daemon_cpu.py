"""The processor time that the two daemons themselves spend on a stream."""

from __future__ import annotations

import json
import statistics
from dataclasses import dataclass
from pathlib import Path

from contest import Contest
from results import Result
from rig import Hosts, cpu_ns

RECORD_HEADER = 8


@dataclass(frozen=True)
class DaemonCpu:
    name: str
    size: int  # a multiple of 8

    def run(self, group: str, build: Path, rounds: int | None) -> Result:
        stream = Contest(self.name, "fan-out", self.size, "gb_s", seconds=0.4)
        with Hosts(build) as hosts:
            stream.prepare(hosts)
            runs = [self._ns_per_message(hosts, stream) for _ in range(rounds or 3)]
        medians = map(statistics.median, zip(*runs))
        figures = {side: [ns, ns / self.size, self.size / ns] for side, ns in zip(("sending", "receiving"), medians)}
        return Result(group, self.name, "ns a message / ns a byte / GB/s with a whole core", figures)

    def _ns_per_message(self, hosts: Hosts, stream: Contest) -> list[float]:
        def messages() -> float:
            counters = json.loads(hosts.run(1, hosts.program("xportctl"), "stats", "--json"))
            return float(counters["flow_delivered_bytes"]) / (self.size + RECORD_HEADER)

        passed = -messages()
        before = [cpu_ns(daemon) for daemon in hosts.daemons.values()]
        stream.time_once(hosts, "xport")
        used = [cpu_ns(daemon) - start for daemon, start in zip(hosts.daemons.values(), before)]
        passed += messages()
        return [ns / passed for ns in used]
