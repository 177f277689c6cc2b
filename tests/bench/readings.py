"""Figures that the project's other programs measure: the link's simulation, and a real bottleneck."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from results import Result
from rig import Failure, sh


def is_within(value: float, bound: str) -> bool:
    if bound == "any":
        return True
    if bound[0] in "<>":
        return value >= float(bound[1:]) if bound[0] == ">" else value <= float(bound[1:])
    low, high = map(float, bound.split("-"))
    return low <= value <= high


@dataclass(frozen=True)
class Reading:
    name: str
    unit: str
    command: str  # in the build folder
    pattern: str  # its groups are the figures
    bounds: str  # for each figure ">LOW", "<HIGH", "LOW-HIGH" or "any"
    tenth_pattern: str = ""

    def run(self, group: str, build: Path, rounds: int | None) -> Result:
        output = sh("env", *self.command.split(), cwd=build)
        figures = {}
        for label, pattern in {"whole": self.pattern, "tenth": self.tenth_pattern}.items():
            if not (match := re.search(pattern, output)):
                raise Failure(f"{self.command} printed no /{pattern}/")
            if pattern:
                figures[label] = [float(number) for number in match.groups()]
        bounds = self.bounds.split()
        met = all(map(is_within, figures["whole"], bounds))
        goal = " / ".join(bounds).replace(">", "at least ").replace("<", "at most ").replace("-", " to ")
        return Result(group, self.name, self.unit, figures, goal=goal, met=met)
