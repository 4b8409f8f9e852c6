"""Draws the figures from `run.py --json` as SVG: how `cu` stands to its fastest peer."""

import argparse
import json
import math
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

PEERS = ("bindings", "cuda.core", "CuPy", "PyTorch", "Triton", "load_inline")
WIDTH, ROW, TOP = 900, 19, 48
LEVEL, PER_DOUBLING = 560, 70
AHEAD, BEHIND = "#2a7f62", "#c0504d"


def _x(speed_up: float) -> float:
    return round(LEVEL + PER_DOUBLING * math.log2(speed_up), 1)


def _bars(results: list[dict[str, Any]]) -> Iterator[tuple[str, str, float]]:
    for result in results:
        seconds = result["seconds"]
        if peers := [name for name in seconds if any(p in name for p in PEERS)]:
            peer = min(peers, key=seconds.__getitem__)
            yield result["work"], peer, seconds[peer] / seconds["cu"]


def draw(results: list[dict[str, Any]]) -> Iterator[str]:
    bars = list(_bars(results))
    height = TOP + ROW * len(bars) + 10
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
    yield ' font-family="sans-serif" font-size="12">'
    yield '<rect width="100%" height="100%" fill="white"/>'
    yield f'<text x="{LEVEL}" y="16" text-anchor="middle" font-weight="bold">'
    yield "Speed of cu over that of the fastest Python peer</text>"
    for tick in (0.5, 1, 2, 4, 8):
        x = _x(tick)
        yield f'<path d="M{x} {TOP - 6}V{height - 8}" stroke="#ccc"/>'
        yield f'<text x="{x}" y="{TOP - 12}" text-anchor="middle">{tick}x</text>'
    for number, (work, peer, speed_up) in enumerate(bars):
        y, (left, right) = TOP + ROW * number, sorted((LEVEL, _x(speed_up)))
        colour = AHEAD if speed_up >= 1 else BEHIND
        yield f'<text x="8" y="{y + 11}">{escape(work)}</text>'
        yield f'<path d="M{left} {y}H{right}v14H{left}z" fill="{colour}"/>'
        yield f'<text x="{right + 5}" y="{y + 11}">{speed_up:.2f}x {escape(peer)}</text>'
    yield "</svg>"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("chart", type=Path)
    args = parser.parse_args()
    args.chart.write_text("\n".join(draw(json.loads(args.figures.read_text()))) + "\n")


if __name__ == "__main__":
    main()
