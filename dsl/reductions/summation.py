"""The reduction that sums out finite discrete unknowns, and draws them afterwards."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bmodel.dsl.conjugacy.statistics import Obstacle
from bmodel.dsl.ir.expr import apply, data, load, possible_addresses, postorder
from bmodel.dsl.ir.flow import read_by
from bmodel.dsl.ir.graph import Graph, Recovery, Term, Unknown
from bmodel.dsl.ir.rows import Ints, Mask, concat_indices, ints
from bmodel.dsl.ir.steps import assign
from bmodel.dsl.reductions.elimination import Elimination, eliminate

MOST_VALUES = 1000  # of an unknown that is summed out


def hidden_cells(graph: Graph) -> Mask:
    """The cells that terms read through a step or a random index."""
    hidden = read_by(graph.memory.size, graph.steps)
    for node in postorder(*(term.value for term in graph.terms)):
        if node.op == "pick":
            hidden[possible_addresses(node)] = True
    return hidden


def summable(graph: Graph) -> list[Unknown]:
    """The finite unknowns that terms read directly."""
    hidden = hidden_cells(graph)
    return [
        part
        for unknown in graph.unknowns
        if unknown.discrete and unknown.scalar
        for part in unknown.where(
            (unknown.upper - unknown.lower < MOST_VALUES) & ~hidden[unknown.first]
        )
    ]


def without_tied(
    graph: Graph, chosen: Sequence[Unknown], counts: Sequence[Unknown]
) -> list[Unknown]:
    """The chosen plates, less the counts that share rows with a count that stays.

    Their sums would have to be done again at each of its steps.
    """
    is_count = graph.mask(*(each.cells for each in counts))
    free = list(chosen)
    while True:
        stays = is_count & ~graph.mask(*(each.cells for each in free))
        if not stays.any():
            return free
        rows = [part for term in graph.terms for part in term.where(term.reads(stays))]
        is_tied = is_count & read_by(graph.memory.size, rows)
        left = [each for each in free if not is_tied[each.cells].any()]
        if len(left) == len(free):
            return free
        free = left


def sum_out(graph: Graph, chosen: Sequence[Unknown]) -> Graph | Obstacle:
    """The graph without the chosen unknowns, or why they must stay."""
    elimination = eliminate(graph, chosen)
    if isinstance(elimination, Obstacle):
        return elimination
    terms = (*elimination.other_terms, *_grand_total(elimination))
    impossible = graph.mask(ints([elimination.circuit.impossible]))
    if any(term.reads(impossible).any() for term in terms):
        return Obstacle("none of its values fits the data")
    recovery = Recovery(
        (*elimination.steps, *elimination.draws), tuple(chosen), "summed out, and drawn afterwards"
    )
    return replace(
        graph,
        steps=tuple(elimination.steps),
        terms=terms,
        unknowns=graph.unknowns_but(concat_indices(unknown.first for unknown in chosen)),
        recoveries=(*graph.recoveries, recovery),
    )


def _grand_total(elimination: Elimination) -> list[Term]:
    """Terms that add up to all the totals, with what the components share counted by a weight."""
    weights = elimination.circuit.weights(elimination.total_cells)
    cells = np.flatnonzero(weights)
    if not len(cells):
        return []
    node = elimination.totals.node
    total = Term(np.full(len(cells), node.first[0]), data(weights[cells]) * load(cells), node)
    # A term that reads only one step can be fused with it.
    writer = np.zeros(len(weights), dtype=np.int64)
    for number, step in enumerate(elimination.steps, 1):
        writer[step.cells] = number
    return total.split(writer[cells])


def limit_to_ranges(graph: Graph, unknown: Unknown, widths: Ints) -> Graph:
    """Write a count as lower + width * block + remainder, so that the remainder can be summed out.

    The block stays an unknown. It is nearly always 0, but the density is exact in all blocks.
    """
    block = graph.memory.allocate(len(unknown))
    remainder = graph.memory.allocate(len(unknown))
    offset = load(unknown.first) - data(unknown.lower)
    quotient = apply("floor", apply("div", offset, data(widths)))
    entry = (assign(block, quotient), assign(remainder, offset - data(widths) * quotient))
    step = assign(unknown.first, data(unknown.lower) + data(widths) * load(block) + load(remainder))

    zeros = np.zeros(len(unknown))
    last_block = np.floor((unknown.upper - unknown.lower) / widths)
    parts = (
        replace(unknown, table=block[:, None], lower=zeros, upper=last_block),
        replace(unknown, table=remainder[:, None], lower=zeros, upper=zeros + widths - 1),
    )
    within_bound = apply("le", load(unknown.first), data(unknown.upper))
    return replace(
        graph,
        steps=(*graph.steps, step),
        terms=(*graph.terms, Term(unknown.first, within_bound, unknown.node, "support")),
        unknowns=(*graph.unknowns_but(unknown.first), *parts),
        recoveries=(*graph.recoveries, Recovery((step,), (), "", entry)),
    )
