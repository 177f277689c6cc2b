"""Draws results as an SVG with one panel of bars for each."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape

from results import Result, three_digits

COLUMNS, PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT, MARGIN = 2, 420, 104, 240, 20, 16
NAMES = {
    "vader": "Open MPI",
    "ucx": "UCX",
    "tcp": "TCP",
    "tcp-bbr": "TCP, BBR",
    "tcp-spin": "TCP, spinning",
    "tls": "TLS 1.3",
    "zeromq": "ZeroMQ",
    "zeromq-curve": "ZeroMQ, CURVE",
    "rxd": "libfabric rxd",
    "bare-ring": "bare ring",
    "bare-relay": "bare relay",
}
STYLE = """
text { font: 12px sans-serif; fill: #24292f }
.title { font-weight: bold; font-size: 13px }
.note { fill: #57606a }
.xport { fill: #0969da }
.rival { fill: #8c959f }
.bare { fill: #d0d7de }
"""


def panel(result: Result) -> Iterator[str]:
    lower_wins = result.unit.startswith("µs")
    values = {name: figures[0] for name, figures in result.figures.items()}
    note = f"{result.unit}; {'lower' if lower_wins else 'higher'} is better"
    yield f'<text class="title" y="14">{escape(result.name[0].upper() + result.name[1:])}</text>'
    yield f'<text class="note" y="30">{escape(note)}</text>'
    for row, name in enumerate(sorted(values, key=values.__getitem__, reverse=not lower_wins), start=2):
        top, width = row * ROW_HEIGHT, max(1, BAR_WIDTH * values[name] / max(values.values()))
        kind = "xport" if name == "xport" else "bare" if name.startswith("bare") else "rival"
        yield f'<text x="{LABEL_WIDTH - 6}" y="{top + 12}" text-anchor="end">{NAMES.get(name, name)}</text>'
        yield f'<rect class="{kind}" x="{LABEL_WIDTH}" y="{top}" width="{width:.1f}" height="15"/>'
        yield f'<text x="{LABEL_WIDTH + width + 5:.1f}" y="{top + 12}">{three_digits(values[name])}</text>'


def draw(results: list[Result]) -> str:
    parts, top = [], MARGIN
    for first in range(0, len(results), COLUMNS):
        row = results[first: first + COLUMNS]
        for column, result in enumerate(row):
            parts += [f'<g transform="translate({MARGIN + column * PANEL_WIDTH} {top})">', *panel(result), "</g>"]
        top += (2 + max(len(result.figures) for result in row)) * ROW_HEIGHT + MARGIN
    size = f'width="{COLUMNS * PANEL_WIDTH + MARGIN}" height="{top}"'
    head = [f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', f"<style>{STYLE}</style>"]
    return "\n".join([*head, f'<rect {size} fill="#fff"/>', *parts, "</svg>", ""])
