"""The connected components of a graph that is given by its edges."""

import numpy as np

from bmodel.dsl.ir.rows import Ints, ints


def component_labels(count: int, sources: Ints, targets: Ints, *, strong: bool = False) -> Ints:
    """The component of each of `count` vertices, numbered from 0 with no gaps.

    The direction of an edge counts only for `strong` components, whose vertices all reach
    each other.
    """
    # SciPy loads slowly, and most models never come here.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = coo_array((np.ones(len(sources), dtype=bool), (sources, targets)), (count, count))
    _, labels = connected_components(edges, connection="strong" if strong else "weak")
    return ints(labels)
