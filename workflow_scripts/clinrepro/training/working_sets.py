"""L1 logistic regression on millions of features, of which one label's optimum uses few.

A round takes one pass over all features, adds those whose gradient most exceeds the penalty, and works on the
few that it then has. The optimum is liblinear's, which penalises the intercept like any other weight.
"""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import Bounds, minimize
from scipy.special import expit
from sklearn.base import BaseEstimator

Values = NDArray[np.float64]
FEWEST_ADDED, STEPS_A_ROUND = 100, 30
LEAST_GAIN = 1e-3  # of a round, as a share of the loss


def _improved(
    x: sparse.csc_matrix, truth: NDArray[np.bool_], alpha: float, weights: Values, signs: Values
) -> tuple[Values, float]:
    """While no weight changes its sign the penalty is linear, and L-BFGS with bounds can take it."""
    transposed, chances = x.T, expit(x @ weights)
    units = signs / np.sqrt(transposed @ (chances * (1 - chances)) + 0.1)  # which even out the curvature
    penalties = alpha * np.abs(units)

    def loss(sizes: Values) -> tuple[float, Values]:
        logits = x @ (sizes * units)
        softplus = np.log1p(np.exp(-np.abs(logits))) + logits.clip(min=0)
        value = softplus.sum() - logits[truth].sum() + penalties @ sizes
        return value, units * (transposed @ (np.exp(logits - softplus) - truth)) + penalties

    options = {"maxiter": STEPS_A_ROUND, "ftol": 0}
    found = minimize(loss, weights / units, method="L-BFGS-B", jac=True, bounds=Bounds(0), options=options)
    return found.x * units, found.fun


class WorkingSets(BaseEstimator):  # type: ignore[misc]
    """For features that are 0 or 1. It draws nothing at random."""

    def __init__(self, alpha: float) -> None:
        self.alpha = alpha

    def fit(self, x: sparse.csc_matrix, truth: NDArray[np.bool_]) -> Self:
        ones, constant = sparse.csc_matrix(np.ones((len(truth), 1))), x.shape[1]  # as a last feature
        weights, used = np.zeros(constant + 1), np.array([constant])
        weights[constant] = np.log(truth.sum() / (~truth).sum())
        logits, loss, gain = np.full(len(truth), weights[constant]), np.inf, np.inf
        while gain > LEAST_GAIN:
            used, errors = used[weights[used] != 0], (expit(logits) - truth).astype(np.float32)
            gradient = np.append(x.T @ errors, errors.sum())
            gradient[used] = 0
            added = np.flatnonzero(np.abs(gradient) > self.alpha)
            if not len(used) + len(added):
                break
            added = added[np.argsort(-np.abs(gradient[added]), kind="stable")]
            used = np.union1d(used, added[: max(FEWEST_ADDED, len(used) // 2)])
            own = sparse.hstack([x[:, used[used < constant]], *[ones] * (constant in used)], "csc", float)
            signs = np.sign(weights[used] - gradient[used])
            weights[used], lower = _improved(own, truth, self.alpha, weights[used], signs)
            logits, loss, gain = own @ weights[used], lower, loss / lower - 1
        used = used[(used < constant) & (weights[used] != 0)]
        self.coef_ = sparse.csr_matrix((weights[used], used, [0, len(used)]), (1, constant))
        self.intercept_ = weights[constant:]
        return self
