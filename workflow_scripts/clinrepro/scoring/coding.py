"""Tunes a threshold on dev, then scores a coding run's test predictions."""

from safetensors.numpy import load_file
from scipy.special import expit

from clinrepro.jobs import Job
from clinrepro.metrics.bootstrap import patient_weights
from clinrepro.metrics.coding import coding_metrics
from clinrepro.metrics.f1 import best_threshold
from clinrepro.scoring.outcome import Scored, widened
from clinrepro.tasks.targets import load_targets


def score(job: Job) -> Scored:
    dataset = job.need("dataset")
    dev, test = load_targets(dataset, "dev"), load_targets(dataset, "test")
    predictions = load_file(job.need("run").output("predictions"))
    logits = {split: widened(values, test.truth.shape[1]) for split, values in predictions.items()}
    threshold = best_threshold(logits["dev"], dev.truth)
    values = coding_metrics(logits["test"], test.truth, threshold, patient_weights(test.patients))
    return Scored(values, {"threshold": float(expit(threshold))})
