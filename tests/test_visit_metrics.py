"""Metrics of predicted conditions, against hand-worked values and scikit-learn."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from clinrepro.metrics import names
from clinrepro.metrics.bootstrap import patient_weights
from clinrepro.metrics.visits import first_incidence_metrics, visit_metrics


def tied_case(seed):
    random = np.random.default_rng(seed)
    truth = random.random((40, 7)) < 0.3
    truth[:, 0], truth[:, 1] = np.arange(40) % 2, 1 - np.arange(40) % 2
    return (random.integers(4, size=truth.shape) + truth).astype(np.float32), truth


@pytest.mark.parametrize("seed", range(4))
def test_the_sample_and_a_resample_equal_scikit_learn_with_ties(seed):
    scores, truth = tied_case(seed)
    weights = patient_weights(np.arange(len(truth)), 1)

    metrics, _ = visit_metrics(scores, truth, weights)

    assert metrics.keys() == names.VISITS.keys()
    for column in (0, 1):
        rows = np.repeat(np.arange(len(truth)), weights[:, column].astype(int))
        for name, measure in (("aps", average_precision_score), ("auroc", roc_auc_score)):
            for suffix, average in (("", "samples"), ("_macro", "macro")):
                assert metrics[name + suffix][column] == pytest.approx(
                    measure(truth[rows], scores[rows], average=average)
                )


def test_a_condition_with_no_positive_or_no_output_gives_no_nan():
    scores = np.array([[2, 1, 0, -np.inf], [0, 1, 2, -np.inf]], np.float32)
    truth = np.array([[1, 0, 0, 1], [0, 1, 0, 0]], bool)

    metrics, _ = visit_metrics(scores, truth, np.ones((2, 1), np.float32))

    assert {name: values[0] for name, values in metrics.items()} == pytest.approx(
        {"aps": (3 / 4 + 1 / 2) / 2, "auroc": (2 / 4 + 2 / 3) / 2, "aps_macro": 2 / 3, "auroc_macro": 2 / 3}
    )


def test_first_incidence_by_hand():
    scores = np.array([[4, 3, 2, 1], [4, 3, 5, 1], [1, 2, 0, 4]], np.float32)
    truth = np.array([[1, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]], bool)
    had = np.array([[1, 0, 0, 0], [1, 0, 1, 0], [0, 0, 0, 0]], bool)

    metrics = first_incidence_metrics(scores, truth, had, np.ones((3, 1), np.float32))

    # The second patient has nothing new. Having had condition 2, it is not ranked for that either.
    assert metrics.keys() == names.FIRST_INCIDENCE.keys()
    assert {name: values[0] for name, values in metrics.items()} == pytest.approx(
        {
            "aps": (1 / 3 + 1) / 2,
            "auroc": (1 / 3 + 1) / 2,
            "aps_at_risk": (1 / 2 + 1) / 2,
            "auroc_at_risk": (1 / 2 + 1) / 2,
            "aps_macro": 1,
            "auroc_macro": 1,
        }
    )
