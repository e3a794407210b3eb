"""A table's numbers: one cell for each dataset, model and metric."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from clinrepro.jobs import Json
from clinrepro.metrics.interval import Resampled, interval
from clinrepro.metrics.names import RANGES, SHARE


@dataclass(frozen=True)
class RunScores:
    metrics: Mapping[str, float]
    resampled: Mapping[str, Resampled]


@dataclass(frozen=True)
class Cell:
    """The fields are the CSV's columns."""

    table: str
    dataset: str
    model: str
    metric: str
    mean: float | None = None  # none where the test split leaves the metric undefined
    sd: float | None = None  # the sample standard deviation over seeds
    ci_low: float | None = None
    ci_high: float | None = None
    runs: int = 0
    published: float | None = None


def summarise(runs: Sequence[RunScores], metric: str) -> Json:
    if any(metric not in run.metrics for run in runs):
        return {"runs": len(runs)}
    values = [run.metrics[metric] for run in runs]
    mean = statistics.fmean(values)
    resampled = [run.resampled.get(metric, ()) for run in runs]  # a count of parameters has none
    low, high = interval(mean, resampled, RANGES.get(metric.rpartition("/")[2], SHARE))
    sd = statistics.stdev(values) if len(values) > 1 else None
    return {"mean": mean, "sd": sd, "ci_low": low, "ci_high": high, "runs": len(runs)}


def runs_by_model(facts: Json, scores: Mapping[str, RunScores]) -> dict[str, list[RunScores]]:
    """A dataset's, in the order of the table's rows."""
    return {
        model: [scores[f"{facts['name']}/{model}/{seed}"] for seed in range(seeds)]
        for model, seeds in facts["seeds"]
    }


def cells_of(
    table: str, dataset: str, runs: Mapping[str, Sequence[RunScores]], metrics: Sequence[str], key: str = "{}"
) -> list[Cell]:
    """`key` gives a metric's name in a run."""
    return [
        Cell(table, dataset, model, metric, **summarise(own, key.replace("{}", metric, 1)))
        for model, own in runs.items()
        for metric in metrics
    ]
