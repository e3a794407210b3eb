"""Metrics of yes-or-no predictions, in each of the papers' variants, with 0 / 0 = 0."""

import numpy as np

from clinrepro.metrics.auc import count_by_label
from clinrepro.metrics.bootstrap import Scores, Truth, Values, Weights, mean_over_notes, ratio


def best_threshold(scores: Scores, truth: Truth) -> float:
    """The score τ for which predicting every score above τ gives the highest micro-F1.

    The best set always ends on a positive, so only those are tried, and τ is the next score down.
    """
    ordered, positives = np.sort(scores, axis=None), np.sort(scores[truth])
    below = np.searchsorted(ordered, positives)
    hits = len(positives) - np.searchsorted(positives, positives)
    f1 = 2 * hits / (len(ordered) - below + len(positives))
    f1[np.isneginf(positives)] = -1  # no cut reaches a code that the model cannot predict
    best = below[len(f1) - 1 - np.argmax(f1[::-1])]
    return float(ordered[best - 1]) if best else -np.inf


def f1_micro(counts: Values) -> Values:
    hits, guesses, actual = counts.sum(1)
    return ratio(2 * hits, guesses + actual)


def f1_metrics(predicted: Truth, truth: Truth, weights: Weights) -> tuple[dict[str, Values], Values]:
    """Also gives the counts: [hits and guesses and positives, labels, columns]."""
    matrices = predicted & truth, predicted, truth
    counts = np.array([count_by_label(each, weights) for each in matrices], np.float64)
    hits, guesses, actual = counts
    in_split = truth.any(0)
    f1, present = ratio(2 * hits, guesses + actual), actual > 0
    precision, recall = ratio(hits, guesses).mean(0), ratio(hits, actual).mean(0)
    return {
        "f1_micro": f1_micro(counts),
        "f1_macro": f1.mean(0),
        "f1_macro_harmonic": ratio(2 * precision * recall, precision + recall),
        "f1_macro_present": ratio(f1.sum(0), present.sum(0, dtype=np.float64)),
        "f1_micro_present": f1_micro(counts[:, in_split]),
        "precision_micro": ratio(hits.sum(0), guesses.sum(0)),
        "precision_macro": precision,
        "recall_micro": ratio(hits.sum(0), actual.sum(0)),
        "recall_macro": recall,
        "exact_match": mean_over_notes(~((predicted != truth) & in_split).any(1), weights),
    }, counts
