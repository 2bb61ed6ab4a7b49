"""The order in which `cut` lets information flow between a model's unknowns."""

import numpy as np

from bmodel.dsl.ir.connectivity import component_labels
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Ints, Mask, broadcast_rows, concat_indices, dense_rank
from bmodel.dsl.ir.steps import Edges, is_cut
from bmodel.dsl.ir.traversal import levels


def pairs(edges: list[Edges], keep: Mask) -> tuple[Ints, Ints]:
    """The edges from the cells that are kept, as a source and a target for each."""
    sources = concat_indices(broadcast_rows(matrix, len(ends)).ravel() for matrix, ends in edges)
    targets = concat_indices(np.repeat(ends, matrix.shape[1]) for matrix, ends in edges)
    return sources[keep[sources]], targets[keep[sources]]


def cut_levels(graph: Graph) -> Ints:
    """For each unknown cell, a level from 0. Its full conditional reads no deeper level.

    Unknowns that inform each other form a module, and a module lies deeper than any that it
    reads through a cut.
    """
    size = graph.memory.size
    cuts = [step for step in graph.steps if is_cut(step)]
    passing = Flow([step for step in graph.steps if not is_cut(step)], size)
    informed = passing.below(graph.mask(graph.state))
    within = [(step.cells[:, None], step.heads) for step in passing.units]
    within += [(step.heads[:, None], step.cells) for step in passing.units]
    open_edges = [edges for unit in (*passing.units, *graph.terms) for edges in unit.edges]
    cut_edges = [edges for step in cuts for edges in step.edges]
    forward = pairs([*open_edges, *within, *cut_edges], ~graph.memory.known)
    backward = pairs(open_edges, informed)[::-1]
    sources, targets = (concat_indices(ends) for ends in zip(forward, backward, strict=True))
    module = component_labels(size, sources, targets, strong=True)
    count = int(module.max()) + 1
    across = module[sources] != module[targets]
    depth = levels(count, module[sources[across]], module[targets[across]])[module]
    # A module may also read itself through a cut. What feeds the cut then goes first.
    looping = [
        part for step in cuts for part in step.only(np.isin(module, module[read_by(size, [step])]))
    ]
    feeding = passing.above(read_by(size, looping))
    later = np.isin(module, module[feeding]) & ~feeding
    found = np.zeros(size, dtype=np.int64)
    found[graph.state] = dense_rank((2 * depth + later)[graph.state])[0]
    return found
