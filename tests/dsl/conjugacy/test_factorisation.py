import numpy as np
import pytest

from bmodel.dsl.conjugacy.factorisation import FEW_SITES, sparse_factor


@pytest.mark.parametrize("size", [400, FEW_SITES + 1])
@pytest.mark.parametrize("hubs", [[], [0], [7, 250]])
def test_the_pattern_holds_the_cholesky_factor_and_stays_sparse(hubs, size):
    rng = np.random.default_rng(1)
    linked = np.eye(size) + np.eye(size, k=1)
    linked[rng.integers(size, size=30), rng.integers(size, size=30)] = linked[hubs] = 1
    linked = (linked + linked.T > 0) * 1.0
    factor = sparse_factor(size, *np.nonzero(np.tril(linked)))
    order = np.argsort(factor.place)
    matrix = np.diag(linked.sum(axis=0) + 1) - linked
    rows, columns = np.nonzero(np.linalg.cholesky(matrix[np.ix_(order, order)]))
    assert np.isin(columns * size + rows, factor.codes).all()
    assert (np.diff(factor.codes) > 0).all()
    assert len(factor.codes) < (4 + len(hubs)) * size
    assert (factor.place[hubs] > 0.95 * size).all()
