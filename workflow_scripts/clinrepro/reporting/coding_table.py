"""Lays out a coding table: each dataset's results, and the paper's own figures."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from clinrepro.jobs import Job, Json
from clinrepro.metrics.names import HEADINGS
from clinrepro.reporting.cells import Cell, RunScores, cells_of, runs_by_model
from clinrepro.reporting.coding_captions import caption
from clinrepro.reporting.grids import ABSENT, Grid, results_grid
from clinrepro.reporting.published import (
    QUOTED_ONLY,
    Figure,
    dataset_differences,
    figures_of,
    model_difference,
)


def published_grid(figures: Sequence[Figure], facts: Json, differences: list[str]) -> Grid:
    """The paper's table as printed, where F1 macro has more than one definition."""
    metrics = ("auc_macro", "auc_micro", "f1_macro", "f1_micro", "p_at_5")
    rows = []
    for model in dict.fromkeys(figure.model for figure in figures):
        own = [figure for figure in figures if figure.model == model]
        entries = {
            metric: [
                figure.value
                + (f" ± {figure.sd}" if figure.sd else "")
                + " (h)" * ("harmonic" in figure.metric)
            ]
            for metric in metrics
            for figure in own
            if figure.metric.startswith(metric)
        }
        if model in QUOTED_ONLY:
            remark = "quoted only: no code was released"
        elif differences:
            remark = "" if own[0].code_list else "code list and definitions not confirmed"
        else:
            remark = model_difference(own[0], facts) or "comparable"
        rows.append([[model], *(entries.get(metric, [ABSENT]) for metric in metrics), [remark]])
    notes = [
        f"Not comparable with the results above, so no gap is computed: {' and '.join(differences)}."
        if differences
        else "A figure stands in the results above, with our gap, only where it is comparable.",
        "F1 is at threshold 0.5 where confirmed. (h): the harmonic mean of macro precision and recall.",
        f"Source: {'; '.join(dict.fromkeys(figure.source for figure in figures))}.",
    ]
    return Grid(
        "Published figures, on MIMIC-III's top 50 codes",
        ["Model", *map(HEADINGS.__getitem__, metrics), "Remark"],
        rows,
        notes,
    )


def lay_out(job: Job, scores: Mapping[str, RunScores]) -> tuple[list[Cell], list[Grid]]:
    settings, figures = job.settings, figures_of(job.settings["like"])
    cells, grids, papers = list[Cell](), list[Grid](), list[Grid]()
    for facts in settings["datasets"]:
        dataset, runs = job.need(f"dataset/{facts['name']}").results, runs_by_model(facts, scores)
        differences = dataset_differences(settings, facts, dataset, figures[0].release)
        comparable = {
            (figure.model, figure.metric): float(figure.value)
            for figure in figures
            if not differences and not model_difference(figure, facts)
        }
        own = [
            replace(cell, published=comparable.get((cell.model, cell.metric)))
            for cell in cells_of(job.names["table"], facts["name"], runs, settings["metrics"])
        ]
        cells += own
        grids.append(
            results_grid(
                own, caption(settings, facts, dataset, [run for each in runs.values() for run in each])
            )
        )
        # Datasets that stand apart for the same reason share one.
        if (paper := published_grid(figures, facts, differences)) not in papers:
            papers.append(paper)
    return cells, grids + papers
