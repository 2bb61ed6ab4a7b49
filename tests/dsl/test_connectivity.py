import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bmodel.dsl.ir.connectivity import component_labels


@pytest.mark.parametrize(("count", "edges"), [(1, 0), (9, 0), (40, 15), (500, 260), (500, 900)])
def test_weak_components_are_those_that_scipy_finds(count, edges):
    sources, targets = np.random.default_rng(edges).integers(count, size=(2, edges))
    matrix = coo_array((np.ones(edges), (sources, targets)), (count, count))
    _, expected = connected_components(matrix, directed=False)
    assert component_labels(count, sources, targets).tolist() == expected.tolist()


def test_a_long_shuffled_path_is_one_component():
    path = np.random.default_rng(0).permutation(100_000)
    assert not component_labels(len(path), path[:-1], path[1:]).any()
