"""Scores how well a pre-trained model restores the masked conditions of test patients."""

import numpy as np
from safetensors.numpy import load_file

from clinrepro.jobs import Job
from clinrepro.metrics.bootstrap import patient_weights, ratio
from clinrepro.scoring.outcome import Scored


def score(job: Job) -> Scored:
    tokens, count = load_file(job.need("run").output("predictions")), job.need("dataset").results["test"]
    weights = patient_weights(np.arange(count))
    is_right, is_sure = tokens["guess"] == tokens["truth"], tokens["probability"] > 0.5
    chosen, right, sure, sure_and_right = (
        np.bincount(tokens["patients"], values, count).astype(np.float32) @ weights
        for values in (None, is_right, is_sure, is_sure & is_right)
    )
    return Scored(
        {
            "masked_precision": ratio(right, chosen, np.nan),
            "masked_precision_at_half": ratio(sure_and_right, sure, np.nan),
        }
    )
