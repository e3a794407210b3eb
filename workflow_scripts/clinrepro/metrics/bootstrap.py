"""A bootstrap over patients.

A resample is a column of weights, one for each note, and every metric is a function of such columns. One
sparse product then scores all resamples at once.
"""

import numpy as np
from numpy.typing import NDArray

Weights = NDArray[np.float32]  # [notes, columns]
Values = NDArray[np.float64]  # [columns]
Scores = NDArray[np.floating]  # [notes, labels]
Truth = NDArray[np.bool_]  # [notes, labels]

RESAMPLES, RESAMPLES_OF_MANY, MANY_PATIENTS = 1000, 200, 50_000
NOTES_AT_ONCE = 128
FEWEST_TO_RESAMPLE = 5  # of either class; resamples of fewer are so alike that they would pass for certainty


def patient_weights(
    patients: NDArray[np.integer], resamples: int | None = None, fold: int = 0, among: int | None = None
) -> Weights:
    """Column 0 is the sample itself. The rest are the same for every run on a dataset, so they pair up.

    Folds have other test patients, so each draws its own. Splits whose test sets overlap draw `among` the
    whole cohort, so that a patient has the same weights in each.
    """
    count = among or int(patients.max()) + 1
    if resamples is None:
        # Every resample of one patient is that patient, which would pass for certainty.
        resamples = 0 if count == 1 else RESAMPLES if count <= MANY_PATIENTS else RESAMPLES_OF_MANY
    generator = np.random.default_rng(fold)
    weights = np.ones((len(patients), 1 + resamples), np.float32)
    for column in range(1, 1 + resamples):
        weights[:, column] = np.bincount(generator.integers(count, size=count), minlength=count)[patients]
    return weights


def places(matrix: Truth) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """As `np.nonzero`, which is many times slower in two dimensions."""
    rows, columns = np.divmod(np.flatnonzero(matrix), matrix.shape[1])
    return rows, columns


def ratio(above: NDArray[np.floating], below: NDArray[np.floating], empty: float = 0.0) -> Values:
    result = np.full(np.broadcast_shapes(above.shape, below.shape), empty)
    np.divide(above, below, out=result, where=below > 0, dtype=np.float64)
    return result


def mean_over_notes(values: NDArray[np.generic], weights: Weights) -> Values:
    """Notes whose value is NaN are left out."""
    numbers = values.astype(np.float64)
    defined = ~np.isnan(numbers)
    rows = np.array([np.where(defined, numbers, 0), defined])
    # In blocks, since the product copies its weights to float64.
    blocks = (slice(start, start + NOTES_AT_ONCE) for start in range(0, len(weights), NOTES_AT_ONCE))
    sums = sum((rows[:, block] @ weights[block] for block in blocks), np.zeros((2, weights.shape[1])))
    return ratio(sums[0], sums[1], np.nan)
