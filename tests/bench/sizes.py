"""Streams of every size, to find any that moves fewer bytes a second than a smaller one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from contest import Contest
from results import Result
from rig import Hosts

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
SIZES = [0, 1, 8, 33, 64, 127, 256, 1001, 1500, 3000, 4 * KIB, 9001, 16 * KIB, 32 * KIB + 1, 64 * KIB]
SIZES += [100_003, 256 * KIB, 256 * KIB + 1, 600_001, MIB, MIB + 1, 4 * MIB, 16 * MIB + 5, 128 * MIB, GIB]
CLIFF = 0.75
# Where a message and its copies outgrow caches of 32 KiB, 1 MiB and 32 MiB.
CACHE_EDGES = [16 * KIB, 512 * KIB, 8 * MIB]


def size_text(size: int) -> str:
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size >= unit and size % unit < 8:
            return f"{size // unit} {name}" + (f" + {size % unit}" if size % unit else "")
    return f"{size:,} B"


def cliffs(rates: dict[int, float]) -> list[int]:
    """The sizes that are too slow beside a smaller one that fits no smaller cache."""

    def best_up_to(size: int) -> float:
        edge = max([0] + [edge for edge in CACHE_EDGES if edge <= size])
        return max(rate for smaller, rate in rates.items() if edge <= smaller <= size)

    return [size for size, rate in rates.items() if rate < CLIFF * best_up_to(size)]


@dataclass(frozen=True)
class Sweep:
    name: str

    def run(self, group: str, build: Path, rounds: int | None) -> Result:
        """Each round runs through all sizes and the best counts, so that a slow second is no cliff."""
        stream = Contest(self.name, "fan-out", 0, "gb_s")
        runs: dict[int, list[dict[str, float]]] = {size: [] for size in SIZES}
        with Hosts(build) as hosts:
            stream.prepare(hosts)
            for nth in range(rounds or 3):
                for size in SIZES if nth == 0 else [size for size in SIZES if size < 128 * MIB]:
                    seconds = min(max(0.06, size / 3e7), 1)  # time for a large message's flow to warm up too
                    runs[size].append(replace(stream, size=size, seconds=seconds).time_once(hosts, "xport"))
        best = {size: [max(run[key] for run in runs[size]) for key in ("gb_s", "million_s")] for size in SIZES}
        slow = cliffs({size: figures[0] for size, figures in best.items()})
        figures = {size_text(size) + "*" * (size in slow): best[size] for size in SIZES}
        return Result(group, self.name, "GB/s / million/s", figures, goal="no *", met=not slow)
