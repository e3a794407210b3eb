"""Scores predicted conditions: all of them, those new to the patient, and each common one alone."""

import numpy as np
from safetensors import safe_open

from clinrepro.jobs import Job, read_json
from clinrepro.metrics.bootstrap import mean_over_notes, patient_weights
from clinrepro.metrics.visits import by_patient, first_incidence_metrics, visit_metrics
from clinrepro.scoring.outcome import Scored, widened
from clinrepro.visits.histories import Histories
from clinrepro.visits.sharing import COMMON_SHARE, FEWEST_PATIENTS

DETAIL_RESAMPLES = 200


def score(job: Job) -> Scored:
    dataset = job.need("dataset")
    if dataset.results["is_empty"]:
        return Scored({})
    path, width = dataset.output("histories"), dataset.results["conditions"]
    with safe_open(job.need("run").output("predictions"), "numpy") as file:
        dev = widened(file.get_tensor("dev"), width), Histories.load(path, "dev.target").had(width)
        facts = {"dev_aps": float(by_patient(*dev)[0].mean())}
        del dev
        scores = widened(file.get_tensor("test"), width)
    truth, had = (Histories.load(path, name).had(width) for name in ("test.target", "test"))
    weights = patient_weights(np.arange(len(truth)))

    metrics, conditions = visit_metrics(scores, truth, weights)
    first = first_incidence_metrics(scores, truth, had, weights)
    metrics |= {f"first_incidence/{name}": values for name, values in first.items()}
    if (patients := int((truth & ~had).any(1).sum())) >= FEWEST_PATIENTS:
        facts["first_incidence/patients"] = patients

    titles, details = read_json(dataset.need("cohort").output("conditions"))["titles"], {}
    for condition in np.flatnonzero(truth.sum(0) >= max(COMMON_SHARE * len(truth), FEWEST_PATIENTS)):
        own = *conditions[:, condition], mean_over_notes(truth[:, condition], weights[:, :1])
        for name, values in zip(("aps", "auroc", "prevalence"), own, strict=True):
            details[f"{name}/{titles[condition]}"] = values[: 1 + DETAIL_RESAMPLES]
    return Scored(metrics, facts, details)
