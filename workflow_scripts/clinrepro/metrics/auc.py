"""Areas under the ROC curve, with ties counted as half, and average precision.

A level is a score that some positive has. A negative matters only through where it falls among the levels, so
all resamples share one binning, and a sparse product gives the weight in each bin. That product is stored by
note: each note's weights are then fetched from memory once, for all of its scores.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from clinrepro.metrics.bootstrap import Scores, Truth, Values, Weights, places, ratio

BLOCK_VALUES = 2**22  # bounds the temporary arrays

# From the best level to the worst, in blocks of [levels, columns]: the weight of the positives at each
# level, of the negatives there, and of the negatives there or ahead.
Descent = Iterator[tuple[Weights, Weights, Values]]


def _tally(bins: NDArray[np.integer], by_note: NDArray[np.integer], count: int) -> sparse.csc_matrix:
    """[bins, notes]: how many of each note's scores fall in each bin, given how many it has in all."""
    starts = np.concatenate([[0], by_note.cumsum()])
    return sparse.csc_matrix((np.ones(len(bins), np.float32), bins, starts), (count, len(by_note)))


def _descend(blocks: Iterable[tuple[Weights, Weights, Weights]]) -> Descent:
    """From the weights of the negatives just ahead of each level, of those at it, and of its positives."""
    misses = 0.0
    for ahead, tied, positive in blocks:
        step = max(1, BLOCK_VALUES // 128 // ahead.shape[1])  # so that what follows stays in the cache
        for part in (slice(start, start + step) for start in range(0, len(ahead), step)):
            reached = misses + (ahead[part] + tied[part]).cumsum(0, dtype=np.float64)
            yield positive[part], tied[part], reached
            misses = reached[-1]


def _negatives(scores: Scores, truth: Truth, levels: Scores) -> sparse.csr_matrix:
    """[bins, notes]. `levels` are negated, so they run from the best to the worst.

    Bin 2i lies just ahead of level i, and bin 2i + 1 equals it. Negatives behind every level need no bin.
    """
    # Sorted within each note, with the positives last, the searches run through memory in order.
    ordered = np.sort(np.where(truth, np.nan, -scores), axis=1)
    is_binned = ordered <= levels[-1]
    values = ordered[is_binned]
    ahead_of = np.searchsorted(levels, values)
    tally = _tally(2 * ahead_of + (levels[ahead_of] == values), is_binned.sum(1), 2 * len(levels))
    tally.sum_duplicates()
    return tally.tocsr()


def _pooled(scores: Scores, truth: Truth, weights: Weights) -> Iterator[tuple[Weights, Weights, Weights]]:
    """With all labels' scores in one ranking."""
    levels, level_of = np.unique(-scores[places(truth)], return_inverse=True)
    positives, rows = (
        _tally(level_of, truth.sum(1), len(levels)).tocsr(),
        max(1, BLOCK_VALUES // truth.shape[1]),
    )
    pieces = [
        _negatives(scores[start : start + rows], truth[start : start + rows], levels)
        for start in range(0, len(truth), rows)
    ]
    for start in range(0, len(levels), step := max(1, BLOCK_VALUES // 4 // weights.shape[1])):
        bins = slice(2 * start, 2 * (start + step))
        negatives = sparse.hstack([piece[bins].tocsc() for piece in pieces], "csc") @ weights
        yield negatives[::2], negatives[1::2], positives[start : start + step] @ weights


def _bins(scores: Scores, truth: Truth) -> tuple[NDArray[np.intp], int]:
    """For one label: three bins a level, in `_descend`'s order, and their number. -1 is behind them all."""
    levels = np.unique(-scores[truth])
    ahead_of = np.searchsorted(levels[:-1], -scores)
    bins = 3 * ahead_of + (levels[ahead_of] == -scores) + truth
    return np.where(-scores <= levels[-1], bins, -1), 3 * len(levels)


def descend_each(
    scores: Scores, truth: Truth, weights: Weights, is_ranked: Truth | None = None
) -> Iterator[tuple[int, Descent]]:
    """For each label that has a positive. Several share a product, as long as its sums fit the cache."""
    positives = truth.sum(0)
    labels = np.flatnonzero(positives)
    costs = (len(truth) + 2 * weights.shape[1] * positives[labels]).cumsum() // BLOCK_VALUES
    for group in (labels[costs == cost] for cost in np.unique(costs)):
        own = (
            scores[:, group] if is_ranked is None else np.where(is_ranked[:, group], scores[:, group], np.nan)
        )
        by_label, counts = zip(*map(_bins, own.T.copy(), truth[:, group].T.copy()), strict=True)
        bins, ends = np.array(by_label, np.int32).T.copy(), np.cumsum(counts, dtype=np.int32)
        is_binned = bins >= 0
        sums = _tally((bins + (ends - counts))[is_binned], is_binned.sum(1), sum(counts)) @ weights
        for label, part in zip(group, np.split(sums, ends[:-1]), strict=True):
            yield label, _descend([(part[::3], part[1::3], part[2::3])])


def _areas(descent: Descent, pairs: Values, with_precision: bool) -> Values:
    """[ROC area and perhaps average precision, columns]. NaN where undefined.

    `pairs` is the weight of all that have a score.
    """
    hits, out_of_order, precisions = np.zeros((3, len(pairs)))
    for positive, tied, reached in descent:
        out_of_order += (positive * (reached - tied / 2)).sum(0)
        if with_precision:
            found = hits + positive.cumsum(0, dtype=np.float64)
            precisions += (positive * ratio(found, found + reached)).sum(0)
        hits = hits + positive.sum(0, dtype=np.float64)
    compared = hits * (pairs - hits)
    area = ratio(compared - out_of_order, compared, np.nan)
    return np.array([area, ratio(precisions, hits, np.nan)] if with_precision else [area])


def auc_micro(scores: Scores, truth: Truth, weights: Weights) -> Values:
    if not truth.any():
        return np.full(weights.shape[1], np.nan)
    pairs = truth.shape[1] * weights.sum(0, np.float64)
    area: Values = _areas(_descend(_pooled(scores, truth, weights)), pairs, False)[0]
    return area


def by_label(
    scores: Scores,
    truth: Truth,
    weights: Weights,
    is_ranked: Truth | None = None,
    with_precision: bool = False,
) -> Values:
    """[ROC area and perhaps average precision, labels, columns], among the ranked notes. NaN if undefined."""
    values = np.full((1 + with_precision, truth.shape[1], weights.shape[1]), np.nan)
    pairs = np.broadcast_to(weights.sum(0, np.float64), values.shape[1:])
    if is_ranked is not None:
        pairs = pairs - count_by_label(~is_ranked, weights)
    for label, descent in descend_each(scores, truth, weights, is_ranked):
        values[:, label] = _areas(descent, pairs[label], with_precision)
    return values


def count_by_label(matrix: Truth, weights: Weights) -> Weights:
    counts: Weights = _tally(places(matrix)[1], matrix.sum(1), matrix.shape[1]) @ weights
    return counts


def mean_over_labels(values: Values) -> Values:
    """Of [..., labels, columns]. Labels whose value is NaN are left out."""
    return ratio(np.nansum(values, -2), (~np.isnan(values)).sum(-2, np.float64), np.nan)
