"""A dataset of visits as models see it, and the files that every run on one writes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

from clinrepro.errors import UserError
from clinrepro.jobs import FORMAT_VERSION, Job, Json, read_json, write_json
from clinrepro.visits.histories import Histories


@dataclass(frozen=True)
class Examples:
    histories: Histories
    truth: NDArray[np.bool_]  # [patients, conditions known from training]


@dataclass(frozen=True)
class VisitData:
    train: Examples
    dev: Examples
    test: Histories  # its targets are for the scoring step alone

    @property
    def conditions(self) -> int:
        return int(self.train.truth.shape[1])

    @property
    def log_odds(self) -> NDArray[np.float32]:
        """Of each condition's being in a training target, with half a patient added to either side."""
        positives = self.train.truth.sum(0)
        odds: NDArray[np.float64] = (positives + 0.5) / (len(self.train.truth) - positives + 0.5)
        return np.log(odds).astype(np.float32)


def load_data(dataset: Job) -> VisitData:
    path, conditions = dataset.output("histories"), dataset.results["known_conditions"]
    train, dev = (
        Examples(Histories.load(path, split), Histories.load(path, f"{split}.target").had(conditions))
        for split in ("train", "dev")
    )
    return VisitData(train, dev, Histories.load(path, "test"))


def save_run(job: Job, predictions: Mapping[str, NDArray[Any]]) -> None:
    """Write the predictions, and all that the weights need in order to mean the same elsewhere."""
    if any(np.isnan(values).any() for values in predictions.values()):
        raise UserError("the model's predictions are not numbers. Lower its learning rates.")
    save_file(
        {name: np.ascontiguousarray(values) for name, values in predictions.items()},
        job.output("predictions"),
    )
    cohort = job.need("cohort")
    known = cohort.results["known_conditions"]
    conditions = {key: values[:known] for key, values in read_json(cohort.output("conditions")).items()}
    model = {"format": FORMAT_VERSION, "module": job.settings["module"], "options": job.settings["options"]}
    write_json(job.output("model"), model | {"conditions": conditions})


def skip_run(job: Job) -> Json:
    """A small cohort can leave a split of one task empty. Its table says so, and the other tasks go on."""
    print("Not training: a split of this dataset has no example.")
    save_file({}, job.output("weights"))
    save_run(job, {})
    return {"summary": {}, "hardware": {}, "curves": []}
