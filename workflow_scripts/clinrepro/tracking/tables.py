"""Queries MLflow for a table's runs."""

import tempfile

from mlflow.exceptions import MlflowException

from clinrepro.errors import UserError
from clinrepro.jobs import read_json
from clinrepro.reporting.cells import RunScores
from clinrepro.tracking.store import Store


def fetch_scores(store: Store, run_id: str) -> RunScores:
    try:
        with tempfile.TemporaryDirectory() as folder:
            resamples = read_json(store.client.download_artifacts(run_id, "bootstrap.json", folder))
        return RunScores(store.client.get_run(run_id).data.metrics | resamples.pop("details"), resamples)
    except (MlflowException, OSError) as error:
        raise UserError(
            f"MLflow run {run_id} is missing or incomplete. Move results/mlflow aside and run the workflow "
            "again: every run is imported afresh, and nothing is retrained."
        ) from error
