"""Areas under the ROC curve, with ties counted as half, and average precision."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from clinrepro.metrics.bootstrap import Scores, Truth, Values, Weights, ratio

BLOCK_VALUES = 2**22  # bounds the temporary arrays


def _tally(
    bins: NDArray[np.integer], notes: NDArray[np.integer], shape: tuple[int, int]
) -> sparse.csc_matrix:
    """[bins, notes]: how many of each note's scores fall in each bin. `notes` is in order."""
    starts = np.searchsorted(notes, np.arange(shape[1] + 1))
    tally = sparse.csc_matrix((np.ones(len(bins), np.float32), bins, starts), shape)
    tally.sum_duplicates()
    return tally


def areas(scores: Scores, truth: Truth, weights: Weights, with_precision: bool = True) -> Values:
    """[ROC area and average precision, columns], over all note and label pairs. NaN where undefined.

    A negative matters only through where it falls among the positives, so negatives are binned once:
    bin 2i lies just below the i-th lowest positive score, and bin 2i + 1 equals it.
    """
    levels, level_of = np.unique(scores[truth], return_inverse=True)
    positives = _tally(level_of, np.nonzero(truth)[0], (len(levels), len(truth)))
    edges = np.append(levels, np.nan)
    blocks, rows = [], max(1, BLOCK_VALUES // truth.shape[1])
    for start in range(0, len(truth), rows):
        is_negative = ~truth[start : start + rows]
        # Sorted within each note, with the positives last, the searches run through memory in order.
        ordered = np.sort(np.where(is_negative, scores[start : start + rows], np.nan), axis=1)
        notes, places = np.nonzero(~np.isnan(ordered))
        values = ordered[notes, places]
        below = np.searchsorted(levels, values)
        blocks.append(
            _tally(2 * below + (edges[below] == values), notes, (2 * len(levels) + 1, len(ordered)))
        )
    negatives = blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, format="csc")

    parts, columns = [], max(16, BLOCK_VALUES // negatives.shape[0])
    for start in range(0, weights.shape[1], columns):
        part = weights[:, start : start + columns]
        positive, negative = positives @ part, negatives @ part
        passed = negative.cumsum(0, dtype=np.float64)
        pairs_in_order = (positive * (passed[:-1:2] + negative[1::2] / 2)).sum(0)
        total = positive.sum(0, dtype=np.float64)
        parts.append([ratio(pairs_in_order, total * passed[-1], np.nan)])
        if with_precision:
            hits = positive[::-1].cumsum(0, dtype=np.float64)[::-1]
            precisions = ratio(hits, hits + passed[-1] - passed[:-1:2])
            parts[-1].append(ratio((positive * precisions).sum(0), total, np.nan))
    return np.concatenate(parts, axis=1)


def auc_micro(scores: Scores, truth: Truth, weights: Weights) -> Values:
    area: Values = areas(scores, truth, weights, with_precision=False)[0]
    return area


def auc_macro(scores: Scores, truth: Truth, weights: Weights) -> Values:
    """The mean over labels that have both a positive and a negative."""
    total, labels = np.zeros((2, weights.shape[1]))
    for label in np.flatnonzero(truth.any(0)):
        area = auc_micro(scores[:, [label]], truth[:, [label]], weights)
        total += np.nan_to_num(area)
        labels += ~np.isnan(area)
    return ratio(total, labels, np.nan)
