"""What xport costs when idle, at the start and at scale. Each job is also run at a tenth of its size."""

from __future__ import annotations

import re
import resource
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from results import Result
from rig import Failure, Hosts, Process, cpu_ns, read_line

SETTLE_S = 3


class Clients:
    """One script of costs.c, which stops at each step."""

    def __init__(self, hosts: Hosts, script: str, count: int) -> None:
        nodes = len(hosts.daemons)
        env = {"SCRIPT": script, "COUNT": count, "NODES": nodes}
        self.hosts = hosts
        self.process = hosts.start(0, hosts.program("costs"), env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.waiting = False

    def step(self, count: int = 1) -> int:
        """Lets it run that many steps, and returns the last one's number."""
        assert self.process.stdin
        for _ in range(count):
            if self.waiting:
                print(file=self.process.stdin, flush=True)
            line, self.waiting = read_line(self.process), True
            if not line:
                raise Failure("the clients failed")
        return int(line)

    def _processes(self) -> list[Process]:
        return [self.process, *self.hosts.daemons.values()]

    def cpu_ns(self) -> int:
        return sum(map(cpu_ns, self._processes()))

    def resident_kib(self) -> int:
        """Of the clients and the daemons together, with a shared page counted once."""
        rollups = "".join(Path(f"/proc/{process.pid}/smaps_rollup").read_text() for process in self._processes())
        return sum(map(int, re.findall(r"^Pss_(?:Anon|Shmem): +(\d+)", rollups, re.MULTILINE)))


def idle_percent(hosts: Hosts, count: int) -> float:
    clients = Clients(hosts, "ring", count)
    clients.step(3)
    time.sleep(SETTLE_S)
    start_ns, used_ns = time.monotonic_ns(), clients.cpu_ns()
    time.sleep(2)
    return 100 * (clients.cpu_ns() - used_ns) / (time.monotonic_ns() - start_ns)


def first_message_us(hosts: Hosts, count: int) -> float:
    clients = Clients(hosts, "first-messages", count)
    return statistics.median([clients.step(), clients.step()][0] for _ in range(count)) / 1e3


def early_message_us(hosts: Hosts, count: int) -> float:
    clients = Clients(hosts, "first-messages", count)
    return statistics.median(clients.step(2) for _ in range(count)) / 1e3


def open_us(hosts: Hosts, count: int) -> float:
    return Clients(hosts, "ring", count).step(2) / count / 1e3


def endpoint_kib(hosts: Hosts, count: int) -> float:
    clients = Clients(hosts, "ring", count)
    clients.step()
    before = clients.resident_kib()
    clients.step(2)
    time.sleep(SETTLE_S)
    return (clients.resident_kib() - before) / count


def first_request_us(hosts: Hosts, count: int) -> float:
    return Clients(hosts, "serve", count).step() / count / 1e3


def later_request_us(hosts: Hosts, count: int) -> float:
    return Clients(hosts, "serve", count).step(2) / count / 1e3


def kept_percent(hosts: Hosts, count: int) -> float:
    clients = Clients(hosts, "burst", count)
    clients.step()
    before = clients.resident_kib()
    clients.step()
    peak = clients.resident_kib()
    clients.step()
    time.sleep(SETTLE_S)
    return 100 * (clients.resident_kib() - before) / (peak - before)


def resume_ms(hosts: Hosts, count: int) -> float:
    """Each endpoint sends while the daemon is dead. The time runs until all of that has been read."""
    clients = Clients(hosts, "ring", count)
    clients.step(3)
    hosts.daemons[0].kill()
    hosts.daemons[0].wait()
    clients.step()
    start_ns = time.monotonic_ns()
    hosts.spawn_daemon(0)
    return (clients.step() - start_ns) / 1e6


def gone_us(hosts: Hosts, count: int) -> float:
    clients = Clients(hosts, "watch", count)
    return max(clients.step() for _ in range(count)) / 1e3


def pause_us(hosts: Hosts, count: int) -> float:
    return Clients(hosts, "pause", count).step() / count / 1e3


def link_us(hosts: Hosts, count: int) -> float:
    return Clients(hosts, "cluster", count).step() / (count * (count - 1) / 2) / 1e3


@dataclass(frozen=True)
class Cost:
    name: str
    unit: str
    measure: Callable[[Hosts, int], float]
    count: int
    limit: float | None = None
    nodes: int = 1  # 0: one for each of `count`
    scales: bool = True
    rounds: int = 1

    def run(self, group: str, build: Path, rounds: int | None) -> Result:
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        counts = {"whole": self.count} | ({"tenth": self.count // 10} if self.scales else {})
        figures = {
            label: [statistics.median(self._once(build, count) for _ in range(rounds or self.rounds))]
            for label, count in counts.items()
        }
        result = Result(group, self.name, self.unit, figures)
        if self.limit:
            result.goal, result.met = f"under {self.limit:,g}", figures["whole"][0] < self.limit
        return result

    def _once(self, build: Path, count: int) -> float:
        with Hosts(build, self.nodes or count) as hosts:
            hosts.start_daemons(self.nodes or count)
            return self.measure(hosts, count)
