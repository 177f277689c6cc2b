"""Unmodified Open MPI programs over the libfabric provider, beside Open MPI's other transports."""

from __future__ import annotations

import re
import statistics
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from contest import BY_CACHE, Contest
from mpirun import MPI_TRANSPORTS, mpirun
from results import Result
from rig import PROJECT, Failure, Hosts, finish
from sizes import KIB, MIB

SHARED_MEMORY = "vader ucx"
TCP = "mpi-tcp ucx-tcp libfabric-tcp"
# Keys of HPC Challenge's summary, each with the factor that gives our unit.
HPCC_FIGURES = {
    "AvgPingPongLatency_usec": 1,
    "AvgPingPongBandwidth_GBytes": 1,
    "MPIRandomAccess_GUPs": 1000,
    "MPIFFT_Gflops": 1,
    "PTRANS_GBs": 1,
}


@dataclass(frozen=True)
class HpcChallenge:
    """One rank on each of two hosts, in clear text."""

    name: str
    order: int  # of HPL's matrix, which sets the size of every other problem too

    def run(self, group: str, build: Path, rounds: int | None) -> Result:
        runs: dict[str, list[list[float]]] = {"xport": [], "mpi-tcp": []}
        with Hosts(build) as hosts:
            hosts.start_daemons(2, ["net.security=none"], pinned=True)
            for _ in range(rounds or 5):
                for name, found in runs.items():
                    found.append(self._run_once(hosts, "mpi-xport" if name == "xport" else name))
        medians = {name: [statistics.median(column) for column in zip(*found)] for name, found in runs.items()}
        unit = "latency, µs / bandwidth, GB/s / RandomAccess, MUP/s / FFT, Gflop/s / PTRANS, GB/s"
        return Result(group, self.name, unit, medians)

    def _run_once(self, hosts: Hosts, transport: str) -> list[float]:
        folder = Path(tempfile.mkdtemp(dir=hosts.folder))
        lines = (PROJECT / "tests/provider/hpccinf.txt").read_text().splitlines()
        lines[5], lines[10] = str(self.order), "1"  # a grid of 1 by 2
        (folder / "hpccinf.txt").write_text("\n".join(lines) + "\n")
        env = MPI_TRANSPORTS[transport] | {"OPENBLAS_NUM_THREADS": "1"}
        finish([mpirun(hosts, True, "hpcc", env, cwd=folder)], transport)
        summary = dict(re.findall(r"^(\w+)=(.*)$", (folder / "hpccoutf.txt").read_text(), re.MULTILINE))
        if summary["Success"] != "1":
            raise Failure(f"HPC Challenge failed a check over {transport}")
        return [float(summary[key]) * factor for key, factor in HPCC_FIGURES.items()]


# Starting a job takes far longer than timing it, so those between hosts have few rounds.
contest = partial(Contest, ours="mpi-xport", rounds=2)
local_contest = partial(contest, **BY_CACHE)

MPI_PROGRAMS: list[Contest | HpcChallenge] = [
    local_contest("local MPI round trip 8 B", "round-trips", 8, "p50_us", SHARED_MEMORY, 1, window=16),
    local_contest("local MPI stream 8 B", "fan-out", 8, "million_s", SHARED_MEMORY, 1),
    local_contest("local MPI stream 1 MiB", "fan-out", MIB, "gb_s", SHARED_MEMORY, 1.3),
    contest("remote MPI round trip 32 B", "round-trips", 32, "p50_us", TCP, 0.7),
    contest("remote MPI stream 32 B", "fan-out", 32, "million_s", TCP, 25),
    contest("remote MPI stream 1 KiB", "fan-out", KIB, "gb_s", TCP, 10),
    contest("remote MPI stream 64 KiB", "fan-out", 64 * KIB, "gb_s", TCP, 1.5),
    contest("remote MPI stream 1 MiB", "fan-out", MIB, "gb_s", TCP, 0.5),
    contest("remote MPI stream 64 KiB, 1% loss", "fan-out", 64 * KIB, "gb_s", TCP, 4, loss=1, seconds=0.3),
    HpcChallenge("remote HPC Challenge", 600),
]
