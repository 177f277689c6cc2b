"""What a case found, and the file that keeps the latest result of each."""

from __future__ import annotations

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rig import DEFAULT_BUILD

DEFAULT_FILE = DEFAULT_BUILD / "bench-results.json"


@dataclass
class Result:
    group: str
    name: str
    unit: str
    figures: dict[str, list[float]]  # by transport, or by size of job; xport or the whole job first
    ratio: float | None = None  # above 1, xport is ahead of `judged_against`
    judged_against: list[str] = field(default_factory=list)
    goal: str = ""
    met: bool = True
    rounds: int | None = None  # if not the case's own number
    # xport's figure, the ratio and the number of rounds, for cores that have a "shared" cache or are "apart"
    by_cache: dict[str, tuple[float, float, int]] = field(default_factory=dict)

    def text(self, label: str) -> str:
        return " / ".join(map(three_digits, self.figures[label]))

    def cache_text(self, kind: str) -> str:
        if kind not in self.by_cache:
            return "no round"
        figure, ratio, rounds = self.by_cache[kind]
        return f"{three_digits(figure)}, {three_digits(ratio)}x in {rounds}"

    def line(self) -> str:
        figures = ", ".join(f"{label} {self.text(label)}" for label in self.figures)
        figures += "".join(f"; cache {kind}: {self.cache_text(kind)}" for kind in self.by_cache)
        ratio = "" if self.ratio is None else f" {self.ratio:.2f}x"
        goal = f" (goal: {self.goal})" if self.goal else ""
        return f"{'' if self.met else 'SHORT':6}{self.name}:{ratio}{goal} [{self.unit}] {figures}"


def three_digits(value: float) -> str:
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.{max(0, 2 - math.floor(math.log10(abs(rounded))))}f}" if rounded else "0"


def load(path: Path) -> dict[str, Result]:
    return {row["name"]: Result(**row) for row in json.loads(path.read_text())} if path.exists() else {}


def save(path: Path, result: Result) -> None:
    rows = load(path) | {result.name: result}
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps([asdict(row) for row in rows.values()], indent=1) + "\n")
