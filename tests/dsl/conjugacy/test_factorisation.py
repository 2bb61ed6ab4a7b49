import numpy as np
import pytest

from bmodel.dsl.conjugacy.factorisation import sparse_factor

SIZE = 400


@pytest.mark.parametrize("hubs", [[], [0], [7, 250]])
def test_the_pattern_holds_the_cholesky_factor_and_stays_sparse(hubs):
    rng = np.random.default_rng(1)
    linked = np.eye(SIZE) + np.eye(SIZE, k=1)
    linked[rng.integers(SIZE, size=30), rng.integers(SIZE, size=30)] = linked[hubs] = 1
    linked = (linked + linked.T > 0) * 1.0
    factor = sparse_factor(SIZE, *np.nonzero(np.tril(linked)))
    order = np.argsort(factor.place)
    matrix = np.diag(linked.sum(axis=0) + 1) - linked
    rows, columns = np.nonzero(np.linalg.cholesky(matrix[np.ix_(order, order)]))
    assert np.isin(columns * SIZE + rows, factor.codes).all()
    assert len(factor.codes) < (4 + len(hubs)) * SIZE
    assert set(order[SIZE - len(hubs) :]) == set(hubs)
