"""Queries MLflow for a table's runs."""

import numpy as np
from mlflow.exceptions import MlflowException
from pydantic_core import from_json

from clinrepro.errors import UserError
from clinrepro.reporting.cells import RunScores
from clinrepro.tracking.database import folder_of
from clinrepro.tracking.store import Store


def fetch_scores(store: Store, run_id: str) -> RunScores:
    try:
        run = store.client.get_run(run_id)
        resamples = from_json((folder_of(run) / "bootstrap.json").read_bytes())  # faster than `json`
        metrics = run.data.metrics | resamples.pop("details")
        return RunScores(metrics, {name: np.array(values, np.float64) for name, values in resamples.items()})
    except (MlflowException, OSError) as error:
        raise UserError(
            f"MLflow run {run_id} is missing or incomplete. Move results/mlflow aside and run the workflow "
            "again: every run is imported afresh, and nothing is retrained."
        ) from error
