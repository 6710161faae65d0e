import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge

from keras_mvn.training.branches.ridge import TARGETS_AT_ONCE, fit_ridge


def test_it_matches_the_closed_form_across_blocks_of_targets():
    random = np.random.default_rng(0)
    features = sparse.random(60, 90, density=0.1, format="csr", rng=random)
    targets = sparse.random(60, TARGETS_AT_ONCE + 3, density=0.3, format="lil", rng=random)
    targets[:, 1] = 0  # A class that the teacher never gives.
    weights = random.integers(0, 4, 60).astype(float)

    exact = Ridge(solver="cholesky").fit(features.toarray(), targets.toarray(), weights)
    found = fit_ridge(features, targets.tocsr(), weights, tolerance=1e-6)
    np.testing.assert_allclose(found, np.vstack([exact.coef_.T, exact.intercept_]), atol=1e-4)
