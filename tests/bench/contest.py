"""Times xport beside other transports on the same work, in short alternating rounds.

Virtual cores move between sharing a cache and not from one second to the next, so a ratio is
taken within each round, and the median of those is the result. A local case can also probe which
it was, before and after each round, and give the two kinds of round apart."""

from __future__ import annotations

import filecmp
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mpirun import MPI_TRANSPORTS, mpirun
from results import Result
from rig import PATIENCE_S, Failure, Hosts, Process, finish

PERCENTILES = "p50_us p99_us p999_us"
UNITS = {
    "p50_us": "µs, p50",
    "p99_us": "µs, p99",
    "mean_us": "µs, mean",
    "million_s": "million/s",
    "gb_s": "GB/s",
    PERCENTILES: "µs, p50 / p99 / p99.9",
}
# A bare ring's round trip takes about 0.1 µs through a shared cache, and over 0.4 without one.
SHARED_CACHE_US = 0.25
# Options of a contest that reports the rounds with and without one apart.
BY_CACHE: dict[str, Any] = {"probes_cache": True, "rounds": 5}
Figures = dict[str, float]


@dataclass(frozen=True)
class Transport:
    wire: str
    variant: str = ""
    env: dict[str, str] = field(default_factory=dict)


TRANSPORTS = {
    "xport": Transport("xport"),
    **{name: Transport("mpi", env=env) for name, env in MPI_TRANSPORTS.items()},
    "unix": Transport("socket"),
    "unix-epoll": Transport("socket", "epoll"),
    "tcp": Transport("socket"),
    "tcp-epoll": Transport("socket", "epoll"),
    "tcp-bbr": Transport("socket", "bbr"),
    "tcp-spin": Transport("socket", "spin"),
    "tls": Transport("tls"),
    "zeromq": Transport("zeromq"),
    "zeromq-curve": Transport("zeromq", "curve"),
    "python": Transport("python.py"),
    "pyzmq": Transport("python.py", env={"PYZMQ": "1"}),
    "pyzmq-asyncio": Transport("python.py", "asyncio", {"PYZMQ": "1"}),
    "rxd": Transport("rxd"),
    "bare-ring": Transport("ring"),
    "bare-relay": Transport("relay"),
}


@dataclass(frozen=True)
class Contest:
    """The name's first word says where it runs: local, remote (in clear text) or encrypted."""

    name: str
    pattern: str  # of workload.c, or "file"
    size: int
    figures: str  # a key of UNITS; the ratio is of the first, or of `judged`
    rivals: str = ""  # the ratio is to the best of these in each round
    goal: float | None = None
    beside: str = ""  # shown, but not in the ratio
    judged: str = ""
    probes_cache: bool = False
    goal_apart: float = 0  # for the rounds in which the cores share no cache
    p99_under_us: int = 0  # a goal that needs no rival
    ours: str = "xport"  # the transport that is shown as xport
    variant: str = ""  # of its wire
    settings: tuple[str, ...] = ()
    ranks: int = 2
    threads: int = 1
    window: int = 1
    rate: int = 0
    thorough: bool = False
    loss: float = 0
    crowding: str = ""  # "one core", "busy" (a spinning stranger on each) or "bulk" (a stream beside)
    apart: bool = False
    seconds: float = 0.2
    rounds: int = 3

    @property
    def remote(self) -> bool:
        return not self.name.startswith("local")

    def run(self, group: str, build: Path, rounds: int | None) -> Result:
        runs: dict[str, list[Figures]] = {name: [] for name in f"xport {self.rivals} {self.beside}".split()}
        measure = self._copy_file if self.pattern == "file" else self.time_once
        with Hosts(build) as hosts:
            self.prepare(hosts)
            probes = [self._probe_cache(hosts)]
            for _ in range(rounds or self.rounds):
                for name, found in runs.items():
                    found.append(measure(hosts, name))
                probes.append(self._probe_cache(hosts))
        result = self._judge(group, runs)
        for kind in filter(None, set(probes)):
            if chosen := [nth for nth in range(len(probes) - 1) if probes[nth] == probes[nth + 1] == kind]:
                part = self._judge(group, {name: [found[nth] for nth in chosen] for name, found in runs.items()})
                result.by_cache[kind] = (part.figures["xport"][0], part.ratio or 0, len(chosen))
        if self.goal_apart and "apart" in result.by_cache:
            result.goal += f", and {self.goal_apart:g}x with no shared cache"
            result.met &= result.by_cache["apart"][1] >= self.goal_apart
        return result

    def _probe_cache(self, hosts: Hosts) -> str:
        if not self.probes_cache:
            return ""
        probe = Contest("local probe", "round-trips", 8, "p50_us", window=16, seconds=0.01)
        return "shared" if probe.time_once(hosts, "bare-ring")["p50_us"] < SHARED_CACHE_US else "apart"

    def prepare(self, hosts: Hosts) -> None:
        hosts.apart = self.apart
        if self.loss:
            hosts.lose(self.loss)
        for core in (0, 1) if self.crowding == "busy" else ():
            hosts.start(0, "sh", "-c", "while :; do :; done", core=core)
        clear = () if self.name.startswith("encrypted") else ("net.security=none",)
        hosts.start_daemons(1 + self.remote, clear + self.settings, pinned=self.remote)

    def _core(self, side: int) -> int | None:
        """A remote side is a host of one core, which it shares with its daemon."""
        if self.crowding == "one core":
            return 0
        return side if self.remote or self.ranks * self.threads == 2 else None

    def _start(self, hosts: Hosts, name: str, port: int) -> list[Process]:
        transport = TRANSPORTS[self.ours if name == "xport" else name]
        env = transport.env | {
            "PATTERN": self.pattern,
            "VARIANT": self.variant if name == "xport" else transport.variant,
            "SIZE": self.size,
            "RANKS": self.ranks,
            "THREADS": self.threads,
            "WINDOW": self.window,
            "RATE": self.rate,
            "THOROUGH": int(self.thorough),
            "DURATION_NS": round(self.seconds * 1e9),
            "PORT": port,
        }
        if not self.remote:
            env |= {"HOST0": "local", "HOST1": "local"}
        program = hosts.program(transport.wire)
        options = {"cwd": tempfile.mkdtemp(dir=hosts.folder), "stdout": subprocess.PIPE}
        if transport.wire == "mpi":
            return [mpirun(hosts, self.remote, program, env, **options)]
        return [
            hosts.start(side * self.remote, program, core=self._core(side), env=env | {"SIDE": side}, **options)
            for side in (0, 1)
        ]

    def time_once(self, hosts: Hosts, name: str) -> Figures:
        bulk = replace(self, pattern="fan-out", size=64 << 10, seconds=self.seconds * 1.5)
        background = bulk._start(hosts, name, 8000) if self.crowding == "bulk" else []
        words = finish(self._start(hosts, name, 7000), name).split()
        finish(background, name)
        return dict(zip(words[::2], map(float, words[1::2])))

    def _copy_file(self, hosts: Hosts, name: str) -> Figures:
        original, copy = hosts.folder / "original", hosts.folder / "copy"
        if not original.exists():
            original.write_bytes(os.urandom(1_000_003) * (self.size // 1_000_003))
        address = hosts.addresses[self.remote]
        xportctl = hosts.program("xportctl")
        receive, send, listening = {
            "xport": ((xportctl, "recv", 7000), (xportctl, "send", f"{address}:7000"), (xportctl, "status")),
            "netcat": (("nc", "-dln", 7000), ("nc", "-Nn", address, 7000), ("ss", "-ltn")),
        }[name]
        with open(original, "rb") as source, open(copy, "wb") as target:
            receiver = hosts.start(int(self.remote), *receive, core=1, stdout=target)
            deadline = time.monotonic() + PATIENCE_S
            while "7000 " not in hosts.run(int(self.remote), *listening):
                if time.monotonic() > deadline:
                    raise Failure(f"{name} does not listen")
            start = time.monotonic()
            finish([hosts.start(0, *send, core=0, stdin=source), receiver], name)
            seconds = time.monotonic() - start
        filecmp.clear_cache()
        if not filecmp.cmp(original, copy, shallow=False):
            raise Failure(f"{name} damaged the file")
        return {"gb_s": original.stat().st_size / seconds / 1e9}

    def _judge(self, group: str, runs: dict[str, list[Figures]]) -> Result:
        keys, rivals = self.figures.split(), self.rivals.split()
        medians = {name: [statistics.median(run[key] for run in runs[name]) for key in keys] for name in runs}
        result = Result(group, self.name, UNITS[self.figures], medians, judged_against=rivals)
        if rivals:
            key = self.judged or keys[0]
            power = -1 if key.endswith("_us") else 1
            speeds = zip(*([run[key] ** power for run in runs[name]] for name in ["xport", *rivals]))
            result.ratio = statistics.median(ours / max(theirs) for ours, *theirs in speeds)
            if self.goal:
                result.goal = f"{self.goal:g}x" + (f" at {key.removesuffix('_us')}" if self.judged else "")
                result.met = result.ratio >= self.goal
        if self.p99_under_us:
            result.goal = ", ".join(filter(None, [result.goal, f"p99 under {self.p99_under_us:,}"]))
            result.met &= medians["xport"][keys.index("p99_us")] < self.p99_under_us
        return result
