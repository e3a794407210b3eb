"""Metrics of how a model ranks stays for one outcome. They equal scikit-learn's, ties included."""

import numpy as np

from clinrepro.metrics.auc import by_label, descend_each
from clinrepro.metrics.bootstrap import Truth, Values, Weights, ratio

RP80_PRECISION = 0.799999  # as the authors' code writes "at least 0.8"


def has_both_classes(labels: Truth) -> bool:
    return bool(labels.any() and not labels.all())


def outcome_metrics(risks: Values, labels: Truth, weights: Weights) -> dict[str, Values]:
    """All are NaN in a column that lacks a class. With no negatives, a precision of 1 would say nothing."""
    names = ("auroc", "average_precision", "auprc", "rp80")
    if not has_both_classes(labels):
        return {name: np.full(weights.shape[1], np.nan) for name in names}
    scores, truth = risks[:, None], labels[:, None]
    hits, trapezoids, most_found = np.zeros((3, weights.shape[1]))
    ((_, descent),) = descend_each(scores, truth, weights)
    for positive, tied, reached in descent:
        found = hits + positive.cumsum(0, dtype=np.float64)
        precision, earlier = ratio(found, found + reached), np.vstack([hits, found[:-1]])
        # The curve starts from a precision of 1.
        trapezoids += (positive * (precision + ratio(earlier, earlier + reached - tied, 1.0))).sum(0) / 2
        most_found = np.maximum(most_found, (found * (precision > RP80_PRECISION)).max(0))
        hits = found[-1]
    auroc, average = by_label(scores, truth, weights, with_precision=True)[:, 0]
    is_defined = (hits > 0) & ((~labels).astype(np.float32) @ weights > 0)
    values = np.where(is_defined, [auroc, average, ratio(trapezoids, hits), ratio(most_found, hits)], np.nan)
    return dict(zip(names, values, strict=True))


def at_sample_rate(labels: Truth, weights: Weights) -> Weights:
    """Rescales each resample's negatives, for a sample whose rate is set by design and not by chance."""
    if not has_both_classes(labels):
        return weights
    odds = ratio(weights[labels].sum(0), weights[~labels].sum(0))
    return np.where(labels[:, None], weights, weights * (odds / odds[0]).astype(np.float32))
