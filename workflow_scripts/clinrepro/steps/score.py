"""Score a run's test predictions, on the sample and on its resamples."""

import importlib
import math

from clinrepro.jobs import Job, Json, write_json
from clinrepro.metrics.bootstrap import Values
from clinrepro.scoring.outcome import Scored


def _listed(values: Values) -> list[float | None]:
    return [None if math.isnan(value) else round(value, 6) for value in values.tolist()]


def score(job: Job) -> Json:
    scored: Scored = importlib.import_module(job.settings["scorer"]).score(job)
    metrics, details = (
        {name: values for name, values in group.items() if not math.isnan(values[0])}
        for group in (scored.metrics, scored.details)
    )
    resampled: Json = {name: _listed(values[1:]) for name, values in (metrics | details).items()}
    resampled["details"] = {name: float(values[0]) for name, values in details.items()}
    write_json(job.output("bootstrap"), resampled)
    return {
        "data": job.need("dataset").recipe,
        "run_started": job.need("run").usage["started"],
        "metrics": {name: float(values[0]) for name, values in metrics.items()} | scored.facts,
    }
