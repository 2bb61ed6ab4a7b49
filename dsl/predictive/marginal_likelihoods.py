"""Summing discrete latent nodes out of a likelihood, one group of observations at a time.

Given its label, an observation is often certain or impossible, and no reweighting of the draws can
then show what the model would say without it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.ir.expr import load
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Graph, Node, Term, Unknown
from bmodel.dsl.ir.rows import Ints, Mask, broadcast_rows, concat_indices, distinct
from bmodel.dsl.ir.steps import Piece, Wired
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import terms_of
from bmodel.dsl.predictive.observations import names_of_nodes
from bmodel.dsl.reductions.integration import with_steps
from bmodel.dsl.reductions.summation import Elimination, Tables, TooLarge, summable
from bmodel.dsl.simplify.normal_form import simplify

FEWEST_GROUPS = 10  # a node that leaves fewer, such as a change point, is a parameter


@dataclass(frozen=True)
class Summed:
    """The `graph`'s terms with the same `group`, which is by cell, add up to one log likelihood."""

    graph: Graph
    group: Ints
    names: list[str]
    cells: Ints  # of the unknowns that are summed out


class Grouped(Elimination):
    """It keeps the total of each set of linked variables apart, under one of their cells."""

    def __init__(self, graph: Graph, chosen: Sequence[Unknown]) -> None:
        super().__init__(graph, chosen)
        self.node, self.totals = replace(self.node), list[Term]()

    def eliminate(self, tables: Tables, chosen: Mask, v: Ints, u: Ints) -> Tables:
        left, cells = super().eliminate(tables, chosen, v, u), self.cells[chosen]
        if (done := (left.scopes[-len(cells) :] < 0).all(axis=1)).any():
            sums = self.entries[left.starts[-len(cells) :][done]]
            self.totals.append(Term(cells[done], load(sums), self.node))
        return left

    def apart(self) -> list[Term]:
        return [*(term for term in self.run() if term.node is not self.node), *self.totals]


def connected(size: int, first: Ints, second: Ints) -> Ints:
    """A label for each vertex, which those at the ends of an edge share."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges = coo_array((np.ones(len(first), dtype=bool), (first, second)), shape=(size, size))
    return np.asarray(connected_components(edges, directed=False)[1], dtype=np.int64)


def linked(marked: Mask, readers: Iterable[Piece | Wired]) -> Ints:
    """Label the cells so that each reader goes with the marked cells that it reads."""
    ends: list[tuple[Ints, Ints]] = []
    for reader in readers:
        if not isinstance(reader, Piece):
            ends.append((reader.cells, reader.heads))
        for sources, targets in reader.edges:
            rows, places = np.nonzero(marked[sources])
            ends.append((sources[rows, places], targets[rows]))
            if len(sources) == 1 and len(rows):
                ends.append((broadcast_rows(targets[:1], len(targets)), targets))
    return connected(len(marked), *map(concat_indices, zip(*ends, strict=True)))


def behind(graph: Graph, readers: Iterable[Piece | Wired], through: Sequence[Node] = ()) -> Mask:
    flow: Flow[Wired] = Flow([*graph.steps, *through], graph.memory.size)
    return flow.above(read_by(graph.memory.size, readers))


def attempt(graph: Graph, latent: list[Node], others: list[Node]) -> Summed | Mask:
    """If it fails, mark the cells at fault, where that is known."""
    builder = Builder(graph.memory.copy(), steps=list(graph.steps))
    own = [term for node in latent for term in terms_of(builder, node)]
    cells, heads = (
        concat_indices(n.first for n in latent),
        distinct(concat_indices(t.cells for t in graph.terms)),
    )
    graph = replace(graph, memory=builder.memory, steps=tuple(builder.steps))
    hidden, size = graph.mask(cells), graph.memory.size
    if (faulty := behind(graph, others) & hidden).any():
        return faulty
    steps = steps_for(graph.steps, read_by(size, [*graph.terms, *own]))
    group = linked(Flow(steps, size).below(hidden), [*steps, *graph.terms, *own])
    if len(distinct(group[heads])) < min(FEWEST_GROUPS, max(len(heads), 2)):
        return graph.mask()
    # With no other unknowns, tidying cannot turn an observation's support into bounds on them.
    unknowns = graph.unknowns_but(np.flatnonzero(~hidden))
    reduced = simplify(replace(graph, terms=(*graph.terms, *own), unknowns=unknowns), 8)
    chosen = summable(reduced)
    if len(stuck := np.setdiff1d(reduced.state, concat_indices(each.first for each in chosen))):
        return graph.mask(stuck)
    if chosen:
        try:
            terms = (elimination := Grouped(reduced, chosen)).apart()
        except TooLarge:
            return graph.mask()
        reduced = replace(reduced, terms=tuple(terms), steps=tuple(elimination.steps))
    whole = replace(reduced, steps=with_steps(graph, reduced.steps))
    return Summed(whole, group, names_of_nodes(latent), cells)


def summed(graph: Graph, counted: Mask) -> Summed | None:
    """The graph's terms are those of the `counted` rows. The smallest plates are given up first."""
    rest = [part for node in graph.nodes for part in node.where(~counted[node.first])]
    latent = [n for n in rest if not n.observed and n.distribution.support.whole and not n.shape]
    if not latent:
        return None
    anchors = [node for node in rest if node.observed]
    informed = behind(graph, [*graph.terms, *anchors], rest)
    while True:
        above = behind(graph, graph.terms, latent)
        if not (latent := [part for node in latent for part in node.where(above[node.first])]):
            return None
        hidden = graph.mask(*(node.first for node in latent))
        others = [
            part
            for node in rest
            for part in node.where((informed[node.first] | node.observed) & ~hidden[node.first])
        ]
        if isinstance(found := attempt(graph, latent, others), Summed):
            return found
        names = names_of_nodes(node for node in latent if found[node.first].any())
        sizes = {n.name: graph.memory.variables[n.name].size for n in latent}
        latent = [n for n in latent if n.name not in (names or [min(sizes, key=sizes.__getitem__)])]
