"""Functions of a map's adjacency lists.

`num` counts each area's neighbours, and `adj` lists them, area after area.
"""

import numpy as np

from bmodel.dsl.ir.connectivity import component_labels
from bmodel.dsl.ir.expr import Expr, data
from bmodel.dsl.ir.rows import Ints, broadcast_rows, expand_counts, ints
from bmodel.dsl.ir.values import Array, Value
from bmodel.dsl.lowering.builder import Builder, Misuse
from bmodel.dsl.lowering.linear_algebra import scatter
from bmodel.dsl.lowering.shapes import align_arrays, require_known


def neighbours(builder: Builder, weights: Value, adj: Value, num: Value) -> Array:
    """The square matrix that has each link's weight, and 0 between areas with no link."""
    aligned, (values, ends, counts) = align_arrays(builder, (weights, adj, num))
    return scatter(builder, aligned, values, *_links(ends, counts), counts.sizes)


def count_components(builder: Builder, adj: Value, num: Value) -> Expr:
    """The number of parts of the map that no link joins."""
    aligned, (ends, counts) = align_arrays(builder, (adj, num))
    labels = component_labels(counts.count, *_links_of_all_maps(ends, counts))
    _, first_areas = np.unique(labels, return_index=True)
    map_of_area, _ = expand_counts(counts.sizes)
    return builder.scalar(data(np.bincount(map_of_area[first_areas])), aligned)


def mutual(builder: Builder, adj: Value, num: Value) -> Expr:
    """Whether each link is listed as often in one direction as in the other."""
    _, (ends, counts) = align_arrays(builder, (adj, num))
    sources, targets = _links_of_all_maps(ends, counts)
    forwards = np.sort(sources * counts.count + targets)
    backwards = np.sort(targets * counts.count + sources)
    return data(np.array_equal(forwards, backwards))


def _links(adj: Array, num: Array) -> tuple[Ints, Ints]:
    """The two ends of each link, counted from 0 within its own map."""
    require_known(adj, num)
    counts = ints(broadcast_rows(num.expr.array, num.count))
    ends = ints(broadcast_rows(adj.expr.array, adj.count)) - 1
    rows, areas = expand_counts(num.sizes)
    if (counts < 0).any() or (np.bincount(rows, counts) != adj.sizes).any():
        raise Misuse(
            f"needs as many neighbours, {adj.count}, as their counts add up to, {counts.sum()}"
        )
    if ((ends < 0) | (ends >= np.repeat(num.sizes, adj.sizes))).any():
        raise Misuse(f"needs neighbours that are numbered from 1 to {num.sizes[0]}")
    return np.repeat(areas, counts), ends


def _links_of_all_maps(adj: Array, num: Array) -> tuple[Ints, Ints]:
    """The two ends of each link, with the areas of all the stored rows' maps numbered in turn."""
    offsets = np.repeat(num.starts, adj.sizes)
    sources, targets = _links(adj, num)
    return sources + offsets, targets + offsets
