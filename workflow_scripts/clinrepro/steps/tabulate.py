"""Build a comparison table by querying MLflow for its exact runs, then write it and log it there."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from clinrepro.jobs import Job, Json
from clinrepro.reporting import formats
from clinrepro.reporting.captions import caption
from clinrepro.reporting.cells import Cell, RunScores, summarise
from clinrepro.reporting.grids import Grid, published_grid, results_grid
from clinrepro.reporting.published import dataset_differences, figures_of, model_difference
from clinrepro.tracking.database import open_database
from clinrepro.tracking.entries import table_entry
from clinrepro.tracking.tables import fetch_scores


def _dataset_section(job: Job, facts: Json, scores: Mapping[str, RunScores]) -> tuple[list[Cell], list[Grid]]:
    settings, name = job.settings, facts["name"]
    figures = figures_of(settings["like"])
    dataset = job.need(f"dataset/{name}").results
    differences = dataset_differences(settings, facts, dataset, figures[0].release)
    comparable = {
        (figure.model, figure.metric): float(figure.value)
        for figure in figures
        if not differences and not model_difference(figure, facts)
    }
    cells = []
    for model in settings["models"]:
        runs = [scores[f"{name}/{model}/{seed}"] for seed in range(settings["seeds"])]
        for metric in settings["metrics"]:
            values: dict[str, Any] = summarise(runs, metric)
            cells.append(
                Cell(
                    job.names["table"],
                    name,
                    model,
                    metric,
                    **values,
                    published=comparable.get((model, metric)),
                )
            )
    notes = caption(
        settings, facts, dataset, [run for role, run in scores.items() if role.startswith(f"{name}/")]
    )
    return cells, [results_grid(cells, notes), published_grid(figures, facts, differences)]


def tabulate(job: Job) -> Json:
    settings = job.settings
    with open_database() as store:
        scores = {role: fetch_scores(store, run_id) for role, run_id in job.need("tracked").results.items()}
        sections = [_dataset_section(job, facts, scores) for facts in settings["datasets"]]
        rows = pd.DataFrame([cell for cells, _ in sections for cell in cells]).round(6)
        grids = [own[0] for _, own in sections]
        for _, (_, papers) in sections:  # datasets that stand apart for the same reason share one
            grids += [papers] * (papers not in grids)

        job.output("csv").parent.mkdir(parents=True, exist_ok=True)
        rows.to_csv(job.output("csv"), index=False)
        job.output("md").write_text(formats.markdown(grids), "utf-8")
        job.output("tex").write_text(formats.latex(grids), "utf-8")
        first = ["model", "metric", "mean", "sd"]  # MLflow's page opens with four columns showing
        job.output("rows").parent.mkdir(exist_ok=True)
        rows[[*first, *rows.columns.drop(first)]].to_json(job.output("rows"), orient="split", index=False)
        results = {"markdown": formats.markdown(grids[:1])}
        return results | {"run_id": store.put(table_entry(replace(job, results=results)))}
