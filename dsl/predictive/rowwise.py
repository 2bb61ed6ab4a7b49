"""A replicate and the expected value of each observation, given the real values of its parents."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Floats, Ints, any_in_row, broadcast_rows, concat_indices, mask_of
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import law_of
from bmodel.dsl.lowering.simulation import build_forward_steps
from bmodel.dsl.predictive.expectations import expected_cells, has_categories, probability_cells
from bmodel.dsl.predictive.replication import uncensored
from bmodel.grammar.errors import ModelError


@dataclass(frozen=True)
class RowPredictions:
    """The cells in which a builder's steps predict some `cells` of one variable."""

    name: str
    cells: Ints
    replicates: Ints
    expected: Ints  # a row for each: its mean, or its categories' probabilities, or else nothing
    has_categories: bool
    trials: Floats | None  # of each, if all count successes


def _trials_of(builder: Builder, node: Node) -> Floats | None:
    """The greatest outcome of each row, if it is a count with a known limit."""
    declared = node.distribution
    if not (declared.scalar and declared.support.whole and declared.support.lower == 0):
        return None
    most = law_of(builder, node).ends()[1]
    if not most.known or not np.isfinite(most.array).all():
        return None
    return np.asarray(np.maximum(broadcast_rows(most.array, node.frame.count), 1))


def has_probabilities(memory: Memory, nodes: Sequence[Node]) -> bool:
    """Whether the nodes' outcomes are all categories, or all successes in trials."""
    builder = Builder(memory.copy())
    are_counts = all(_trials_of(builder, node) is not None for node in nodes)
    return are_counts or all(map(has_categories, nodes))


def row_predictions(
    builder: Builder, nodes: Sequence[Node], name: str, cells: Ints, with_means: bool = True
) -> RowPredictions:
    """Add the steps that predict these cells, which are of the variable `name`, and in order."""
    wanted = mask_of(builder.memory.size, cells)
    own = [
        uncensored(part)
        for node in nodes
        if node.name == name
        for part in node.where(any_in_row(wanted[node.table]))
    ]
    every = concat_indices(node.cells for node in own)
    order = np.argsort(every)
    places = order[np.searchsorted(every, cells, sorter=order)]
    copies = [
        replace(node, table=builder.memory.allocate(node.table.size).reshape(node.table.shape))
        for node in own
    ]
    builder.steps += build_forward_steps(builder, copies)
    replicates = concat_indices(node.cells for node in copies)[places]

    expected = np.zeros((len(cells), 0), dtype=np.int64)
    by_category = with_means and all(map(has_categories, own))
    with suppress(ModelError):  # some laws have no formula for their mean
        if by_category:
            tables = [probability_cells(builder, node) for node in own]
            count = min(table.shape[1] for table in tables)
            expected = np.vstack([table[:, :count] for table in tables])[places]
        elif with_means:
            means = concat_indices(expected_cells(builder, node).ravel() for node in own)
            expected = means[places, None]
    limits = [limit for node in own if (limit := _trials_of(builder, node)) is not None]
    trials = np.hstack(limits)[places] if len(limits) == len(own) else None
    return RowPredictions(
        name, cells, replicates, expected, by_category and expected.size > 0, trials
    )
