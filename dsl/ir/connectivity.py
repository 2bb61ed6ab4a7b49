"""The connected components of a graph that is given by its edges."""

import numpy as np

from bmodel.dsl.ir.rows import Ints, dense_rank, ints


def component_labels(count: int, sources: Ints, targets: Ints, *, strong: bool = False) -> Ints:
    """The component of each of `count` vertices, numbered from 0 with no gaps.

    The direction of an edge counts only for `strong` components, whose vertices all reach
    each other.
    """
    if not strong:
        return dense_rank(_least_connected(count, sources, targets))[0]
    # SciPy loads slowly, and most models never come here.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = coo_array((np.ones(len(sources), dtype=bool), (sources, targets)), (count, count))
    _, labels = connected_components(edges, connection="strong")
    return ints(labels)


def _least_connected(count: int, sources: Ints, targets: Ints) -> Ints:
    """The least vertex in each vertex's component.

    In each round, every group joins the least one that it touches, so there are few rounds.
    """
    leader = np.arange(count)
    while len(sources):
        np.minimum.at(leader, np.maximum(sources, targets), np.minimum(sources, targets))
        while (leader != (above := leader[leader])).any():
            leader = above
        is_open = leader[sources] != leader[targets]
        sources = leader[sources[is_open]]
        targets = leader[targets[is_open]]
    return leader
