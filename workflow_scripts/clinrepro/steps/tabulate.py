"""Build a comparison table by querying MLflow for its exact runs, then write it and log it there."""

import importlib
from dataclasses import replace

import pandas as pd

from clinrepro.jobs import Job, Json
from clinrepro.reporting import formats
from clinrepro.tracking.database import open_database
from clinrepro.tracking.entries import table_entry
from clinrepro.tracking.tables import fetch_scores


def tabulate(job: Job) -> Json:
    with open_database() as store:
        scores = {role: fetch_scores(store, run_id) for role, run_id in job.need("tracked").results.items()}
        cells, grids = importlib.import_module(job.settings["layout"]).lay_out(job, scores)
        rows = pd.DataFrame(cells).round(6)

        job.output("csv").parent.mkdir(parents=True, exist_ok=True)
        rows.to_csv(job.output("csv"), index=False)
        job.output("md").write_text(formats.markdown(grids), "utf-8")
        job.output("tex").write_text(formats.latex(grids), "utf-8")
        first = ["model", "metric", "mean", "sd"]  # MLflow's page opens with four columns showing
        job.output("rows").parent.mkdir(exist_ok=True)
        rows[[*first, *rows.columns.drop(first)]].to_json(job.output("rows"), orient="split", index=False)
        results = {"markdown": formats.markdown(grids[:1])}
        return results | {"run_id": store.put(table_entry(replace(job, results=results)))}
