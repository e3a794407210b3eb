"""Lays out a table of visits: by horizon, by first incidence or by disease, and the paper's own figures."""

import csv
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from clinrepro.jobs import Job, Json, read_json
from clinrepro.metrics.names import HEADINGS, MASKED
from clinrepro.reporting.cells import Cell, RunScores, cells_of, runs_by_model
from clinrepro.reporting.grids import ABSENT, Grid, entry_of, results_grid
from clinrepro.reporting.visit_captions import caption, count_of
from clinrepro.visits.sharing import FEWEST_PATIENTS

ROWS_A_PAGE = 40
MASKED_FIGURE = "Its masked precision is 0.6597, as quoted in github.com/yskim0/One-Day-One-Paper."
Runs = Mapping[str, Sequence[RunScores]]


def _per_disease(
    job: Job, name: str, runs: Runs, cohort: Job, notes: list[str]
) -> tuple[list[Cell], list[Grid]]:
    table, metrics, first = job.names["table"], job.settings["metrics"], next(iter(runs.values()))[0].metrics
    conditions = read_json(cohort.output("conditions"))
    chapters = dict(zip(conditions["titles"], conditions["chapters"], strict=True))
    shares = {title: first[f"prevalence/{title}"] for title in chapters if f"prevalence/{title}" in first}
    if not shares:
        cells = cells_of(table, name, runs, metrics, "{}/")
        return cells, [results_grid(cells, notes + ["No condition is that common."] * ("aps" in first))]
    cells, rows = list[Cell](), {metric: list[list[list[str]]]() for metric in metrics}
    for title in sorted(shares, key=lambda title: (chapters[title], -shares[title], title)):
        own = cells_of(table, f"{name}: {title}", runs, metrics, f"{{}}/{title}")
        cells += [*own, Cell(table, f"{name}: {title}", "all", "prevalence", shares[title])]
        for metric in metrics:
            values = [entry_of(cell)[:1] for cell in own if cell.metric == metric]
            rows[metric].append([[title], [chapters[title] or ABSENT], [f"{shares[title]:.3f}"], *values])
    grids = [
        Grid(
            f"{table} on {name}: {HEADINGS[metric]}" + ", continued" * bool(start),
            ["Condition", "Chapter", "Share of patients", *runs],
            rows[metric][start : start + ROWS_A_PAGE],
            ["The CSV also has each value's interval.", *notes]
            if not start and metric == metrics[0]
            else notes[:1],
        )
        for metric, start in itertools.product(metrics, range(0, len(shares), ROWS_A_PAGE))
    ]
    return cells, grids


def _section(job: Job, facts: Json, runs: Runs) -> tuple[list[Cell], list[Grid]]:
    settings, name, dataset = job.settings, facts["name"], job.need(f"dataset/{facts['name']}")
    view = "masked" if facts["horizon"] == "masked" else settings["view"]
    cohort = dataset if view == "masked" else dataset.need("cohort")
    notes = caption(settings, facts, cohort.results, dataset.results, view)
    if view == "per_disease":
        return _per_disease(job, name, runs, cohort, notes)
    key = "first_incidence/{}" if view == "first_incidence" else "{}"
    cells = cells_of(
        job.names["table"], name, runs, list(MASKED) if view == "masked" else settings["metrics"], key
    )
    if view == "first_incidence" and not dataset.results["is_empty"]:
        patients = next(iter(runs.values()))[0].metrics.get(key.format("patients"), FEWEST_PATIENTS - 1)
        notes.append(f"{count_of(patients)} test patients have a new condition.")
    grid = results_grid(cells, notes)
    return cells, [replace(grid, title=f"{grid.title} (pre-training)") if view == "masked" else grid]


def _published(view: str) -> list[Grid]:
    with Path(__file__).with_name("published_visits.csv").open(encoding="utf-8") as file:
        figures = [row for row in csv.DictReader(file) if row["view"] == view]
    notes = [
        "Not comparable with the results above, so no gap is computed: the paper's extract and split cannot "
        "be had again, and these figures are quoted at second hand.",
        f"Source: {'; '.join(dict.fromkeys(row['source'] for row in figures))}.",
    ]
    if view == "all_conditions":
        notes.append(MASKED_FIGURE)
    rows = [[[row[key]] for key in ("target", "model", "aps", "auroc")] for row in figures]
    return [
        Grid(
            "Published figures, on CPRD" + ", continued" * bool(start),
            ["Within 6 months" if view == "per_disease" else "Target", "Model", "APS", "AUROC"],
            rows[start : start + ROWS_A_PAGE],
            notes,
        )
        for start in range(0, len(rows), ROWS_A_PAGE)
    ]


def lay_out(job: Job, scores: Mapping[str, RunScores]) -> tuple[list[Cell], list[Grid]]:
    sections = []
    for facts in job.settings["datasets"]:
        cells, grids = _section(job, facts, runs_by_model(facts, scores))
        is_empty = job.need(f"dataset/{facts['name']}").results.get("is_empty")
        sections.append(([replace(cell, runs=0) for cell in cells] if is_empty else cells, grids))
    grids = [grid for _, own in sections for grid in own]
    view = job.settings["view"]
    if view != "per_disease" or any(facts["groups"] == "caliber" for facts in job.settings["datasets"]):
        grids += _published(view)
    return [cell for own, _ in sections for cell in own], grids
