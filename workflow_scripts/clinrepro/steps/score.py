"""Tune a threshold on dev, then score a run's test predictions, on the sample and on its resamples."""

import math

import numpy as np
from safetensors.numpy import load_file
from scipy.special import expit

from clinrepro.jobs import Job, Json, write_json
from clinrepro.metrics.bootstrap import RESAMPLES, patient_weights
from clinrepro.metrics.coding import coding_metrics
from clinrepro.metrics.f1 import best_threshold
from clinrepro.tasks.targets import load_targets


def score(job: Job) -> Json:
    dataset = job.need("dataset")
    dev, test = load_targets(dataset, "dev"), load_targets(dataset, "test")
    # Codes that the model has no output for are never predicted.
    logits = {
        split: np.pad(values, [(0, 0), (0, test.truth.shape[1] - values.shape[1])], constant_values=-np.inf)
        for split, values in load_file(job.need("run").output("predictions")).items()
    }
    threshold = best_threshold(logits["dev"], dev.truth)
    # Every resample of one patient is that patient, which would pass for certainty.
    weights = patient_weights(test.patients, RESAMPLES if test.patients.any() else 0)
    values = coding_metrics(logits["test"], test.truth, threshold, weights)
    defined = {name: columns.tolist() for name, columns in values.items() if not np.isnan(columns[0])}
    resampled = {
        name: [None if math.isnan(value) else round(value, 6) for value in columns[1:]]
        for name, columns in defined.items()
    }
    write_json(job.output("bootstrap"), resampled)
    return {
        "data": dataset.recipe,
        "run_started": job.need("run").usage["started"],
        "threshold": float(expit(threshold)),
        "metrics": {name: columns[0] for name, columns in defined.items()},
    }
