"""Lays a dataset's cells out as a grid of text."""

from collections.abc import Sequence
from dataclasses import dataclass

from clinrepro.metrics.names import HEADINGS
from clinrepro.reporting.cells import Cell

ABSENT = "–"


@dataclass(frozen=True)
class Grid:
    title: str
    headings: list[str]
    rows: list[list[list[str]]]  # each entry is a few short lines
    notes: list[str]


def entry_of(cell: Cell) -> list[str]:
    if cell.mean is None:
        return ["undefined"]
    lines = [f"{cell.mean:.3f}" + ("" if cell.sd is None else f" ± {cell.sd:.3f}")]
    if cell.ci_low is not None:
        lines.append(f"[{cell.ci_low:.3f}, {cell.ci_high:.3f}]")
    if cell.published is not None:
        lines.append(f"paper {cell.published:.3f} ({cell.mean - cell.published:+.3f})")
    return lines


def results_grid(cells: Sequence[Cell], notes: list[str]) -> Grid:
    models, metrics = ({getattr(cell, key): None for cell in cells} for key in ("model", "metric"))
    rows = [[[model], *(entry_of(cell) for cell in cells if cell.model == model)] for model in models]
    return Grid(
        f"{cells[0].table} on {cells[0].dataset}", ["Model", *map(HEADINGS.__getitem__, metrics)], rows, notes
    )
