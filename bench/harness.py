"""What the comparisons share: running flashmoon, alternating with a peer, and printing tables."""

from __future__ import annotations

import json
import statistics
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build" / "bench"

Row = dict[str, Any]
# Figures by name, such as a time for each scenario.
Figures = Mapping[str, float]


@dataclass(frozen=True)
class Shape:
    name: str
    sizes: str  # B,H,HKV,Sq,Skv,D,DV
    causal: bool = True


@dataclass(frozen=True)
class Setup:
    command: tuple[str, ...]  # What starts flashmoon
    device: str  # cpu or gpu
    threads: int
    rounds: int

    def bench(self, name: str, *flags: str) -> Any:
        return self.report_of("bench", name, *flags)

    def report_of(self, *arguments: str) -> Any:
        where = [f"--device={self.device}", f"--threads={self.threads}"]
        command = [*self.command, *arguments, "--json", *where]
        # A child's peak memory starts at its parent's size, so a small shell goes between.
        return json.loads(subprocess.check_output(["sh", "-c", '"$@"; exit', "sh", *command]))

    def attention(self, *flags: str, shapes: Sequence[Shape] = ()) -> list[Row]:
        """The rows of `bench attention`, for these shapes or else for the suite."""
        if not shapes:
            return list(self.bench("attention", "--flash-only", *flags))
        rows = []
        for shape in shapes:
            causal = ["--causal"] if shape.causal else []
            (row,) = self.bench("attention", f"--shape={shape.sizes}", *causal, *flags)
            rows.append({**row, "name": shape.name})
        return rows


def times_of(rows: Iterable[Row]) -> Figures:
    return {row["name"]: row["ms"] for row in rows}


def medians(rounds: Sequence[Figures]) -> Figures:
    return {name: statistics.median(figures[name] for figures in rounds) for name in rounds[0]}


def alternate(rounds: int, *sides: Callable[[], Figures]) -> list[Figures]:
    """Runs the sides in turn, and gives each one's medians."""
    results = [[side() for side in sides] for _ in range(rounds)]
    return [medians(of_side) for of_side in zip(*results)]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_table(caption: str, titles: Sequence[str], rows: Sequence[Sequence[str | float]]) -> None:
    """In Markdown. Columns of numbers are aligned to the right."""
    rules = ["---" if isinstance(cell, str) else "---:" for cell in rows[0]]
    print(f"{caption}\n")
    for row in [titles, rules, *rows]:
        cells = [cell if isinstance(cell, str) else number(cell) for cell in row]
        print(f"| {' | '.join(cells)} |".replace("|  ", "| "))
    print(flush=True)
