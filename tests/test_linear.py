"""The fast L1 solver, held to scikit-learn's."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from clinrepro.training.working_sets import FEWEST_ADDED, WorkingSets


@pytest.mark.parametrize(("positives", "alpha"), [(1, 0.3), (12, 0.3), (150, 0.3), (295, 0.3), (150, 1000)])
def test_working_sets_reach_the_optimum_of_all_features(positives, alpha):
    random = np.random.default_rng(0)
    x = random.random((300, 1000)) < 0.5 / np.arange(1, 1001) ** 0.5
    truth = (x[:, :20] @ random.normal(size=20) + random.normal(size=300)).argsort().argsort() < positives
    with_constant = sparse.csc_matrix(np.column_stack([x, np.ones(300)]))
    plain = LogisticRegression(alpha=alpha, l1_ratio=1, solver="newton-cd", fit_intercept=False, tol=1e-6)

    def loss(weights):
        logits = with_constant @ weights
        return (np.logaddexp(0, logits) - truth * logits).sum() + alpha * np.abs(weights).sum()

    fast = WorkingSets(alpha).fit(sparse.csc_matrix(x, dtype=np.float32), truth)

    ours, theirs = np.append(fast.coef_.toarray(), fast.intercept_), plain.fit(with_constant, truth).coef_[0]
    assert loss(ours) == pytest.approx(loss(theirs), rel=1e-3)
    assert with_constant @ ours == pytest.approx(with_constant @ theirs, abs=0.3)
    assert (fast.coef_.nnz > FEWEST_ADDED) == ((positives, alpha) == (150, 0.3))
