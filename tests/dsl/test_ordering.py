import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from bmodel.dsl.ir.ordering import components


@pytest.mark.parametrize("edges", [10, 40, 60, 120])
def test_components_are_scipys_and_come_after_their_parents(edges):
    rng = np.random.default_rng(edges)
    reads = np.zeros((40, 40), dtype=bool)
    reads[tuple(rng.integers(40, size=(2, edges)))] = True
    found = components([np.flatnonzero(row).tolist() for row in reads])
    count, labels = connected_components(reads, connection="strong")
    assert len(found) == count
    done = np.zeros(40, dtype=bool)
    for members, is_cycle in found:
        assert members == np.flatnonzero(labels == labels[members[0]]).tolist()
        assert is_cycle == reads[np.ix_(members, members)].any()
        done[members] = True
        assert not reads[members][:, ~done].any()
