"""Large counts as continuous numbers, between whose whole values the log gammas interpolate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.conjugacy.factorials import CountDensity, bounds_of
from bmodel.dsl.ir.expr import apply, load
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import Floats, concat_indices

# Between a typical count and any impossible one. With this mean, one Poisson count in 400 is 0.
LEAST_ROOM = 6


@dataclass(frozen=True)
class Relaxed:
    """A graph that has the density of the original wherever its counts are whole."""

    graph: Graph
    counts: list[Unknown]
    lenient: int  # a cell: 1 there turns off the conditions on the counts, and 0 turns them on


def roomy_counts(graph: Graph, counts: Sequence[Unknown], typical: Floats) -> list[Unknown]:
    """The counts that are far from all their limits, at some typical values of the cells."""
    density = CountDensity(replace(graph, memory=graph.memory.copy()), counts)
    members = density.sums.members
    size = density.rest.memory.size
    sums = np.bincount(members.rows, members.values * typical[members.columns], size)
    gammas = density.gammas()
    is_tight = np.zeros(size, dtype=bool)
    is_tight[gammas.cells[sums[gammas.cells] + gammas.offsets - 1 < LEAST_ROOM]] = True
    is_tight[members.columns[is_tight[members.rows]]] = True
    return [part for each in counts for part in each.where(~is_tight[each.first])]


def relax(graph: Graph, counts: Sequence[Unknown]) -> Relaxed:
    """The graph in which these counts range over all numbers."""
    cells = concat_indices(each.cells for each in counts)
    lenient = graph.memory.preset(np.ones(1))
    moving = Flow(graph.steps, graph.memory.size).below(graph.mask(cells))
    terms = []
    for term in (*graph.terms, *(term for each in counts for term in bounds_of(each))):
        # A continuous node keeps its bounds, since its coordinates are made from them.
        is_kept = term.kind == "support" and not term.node.distribution.support.whole
        if term.hard and not is_kept and term.reads(moving).any():
            term = term.to(apply("or", term.value, load(lenient)))
        terms.append(term)
    free = [
        Unknown(each.node, each.table, np.full(len(each), -np.inf), np.full(len(each), np.inf))
        for each in counts
    ]
    unknowns = (*graph.unknowns_but(cells), *free)
    return Relaxed(replace(graph, terms=tuple(terms), unknowns=unknowns), free, lenient)
