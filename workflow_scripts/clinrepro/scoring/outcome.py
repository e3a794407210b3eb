"""What scoring a run gives."""

from dataclasses import dataclass, field

import numpy as np

from clinrepro.metrics.bootstrap import Scores, Values


@dataclass(frozen=True)
class Scored:
    metrics: dict[str, Values]  # on the sample, then on each resample
    facts: dict[str, float] = field(default_factory=dict)  # further numbers for MLflow
    # The same for single labels, too many for MLflow's metrics. They are kept whole, with the resamples.
    details: dict[str, Values] = field(default_factory=dict)


def widened(logits: Scores, labels: int) -> Scores:
    """Labels that the model has no output for are never predicted."""
    if logits.shape[1] == labels:
        return logits
    return np.pad(logits, [(0, 0), (0, labels - logits.shape[1])], constant_values=-np.inf)
