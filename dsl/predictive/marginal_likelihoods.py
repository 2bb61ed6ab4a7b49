"""Summing discrete latent nodes out of a likelihood, one group of observations at a time.

Given its label, an observation is often certain or impossible, and no reweighting of the draws can
then show what the model would say without it.
"""

from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.conjugacy.statistics import Obstacle
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Graph, Node
from bmodel.dsl.ir.rows import Ints, Mask, concat_indices, distinct
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import build_terms
from bmodel.dsl.predictive.dependence import cells_behind, linked_cells
from bmodel.dsl.predictive.observations import names_of_nodes
from bmodel.dsl.reductions.elimination import eliminate
from bmodel.dsl.reductions.integration import with_steps
from bmodel.dsl.reductions.summation import summable
from bmodel.dsl.simplify.normal_form import simplify

FEWEST_GROUPS = 10  # a node that leaves fewer, such as a change point, is a parameter
UNROLLED = 8  # sums of up to this many terms are written out


@dataclass(frozen=True)
class GroupedTerms:
    """Terms that add up, group by group, to log likelihoods."""

    graph: Graph
    group: Ints  # by cell: the group of the terms' rows that have this cell
    summed_names: list[str]  # of the unknowns that are summed out
    summed_cells: Ints

    @classmethod
    def by_row(cls, graph: Graph) -> "GroupedTerms":
        """With nothing summed out, each row is a group."""
        return cls(graph, np.arange(graph.memory.size), [], concat_indices([]))


def sum_out_latent(graph: Graph, counted: Mask) -> GroupedTerms:
    """Sum as many latent nodes as can be out of the graph's terms, those of the `counted` rows.

    Nodes are given up until the rest can be summed: those at fault, or else the smallest.
    """
    rest = [part for node in graph.nodes for part in node.where(~counted[node.first])]
    latent = [n for n in rest if not n.observed and n.distribution.support.whole and not n.shape]
    if not latent:
        return GroupedTerms.by_row(graph)
    anchors = [node for node in rest if node.observed]
    informed = cells_behind(graph, [*graph.terms, *anchors], rest)
    while True:
        read = cells_behind(graph, graph.terms, latent)
        latent = [part for node in latent for part in node.where(read[node.first])]
        if not latent:
            return GroupedTerms.by_row(graph)
        hidden = graph.mask(*(node.first for node in latent))
        others = [
            part
            for node in rest
            for part in node.where((informed[node.first] | node.observed) & ~hidden[node.first])
        ]
        result = _sum_out_all(graph, latent, others)
        if isinstance(result, GroupedTerms):
            return result
        given_up = names_of_nodes(node for node in latent if result[node.first].any())
        if not given_up:
            given_up = [min(latent, key=lambda n: graph.memory.variables[n.name].size).name]
        latent = [node for node in latent if node.name not in given_up]


def _sum_out_all(graph: Graph, latent: list[Node], others: list[Node]) -> GroupedTerms | Mask:
    """Sum out all these latent nodes, or else mark the cells at fault, where they are known."""
    builder = Builder(graph.memory.copy(), steps=list(graph.steps))
    priors = [term for node in latent for term in build_terms(builder, node)]
    graph = replace(graph, memory=builder.memory, steps=tuple(builder.steps))
    cells = concat_indices(node.first for node in latent)
    hidden = graph.mask(cells)
    read_elsewhere = cells_behind(graph, others) & hidden
    if read_elsewhere.any():
        return read_elsewhere

    size = graph.memory.size
    terms = (*graph.terms, *priors)
    steps = steps_for(graph.steps, read_by(size, terms))
    group = linked_cells(Flow(steps, size).below(hidden), [*steps, *terms])
    heads = distinct(concat_indices(term.cells for term in graph.terms))
    if len(distinct(group[heads])) < min(FEWEST_GROUPS, max(len(heads), 2)):
        return graph.mask()

    # With no other unknowns, simplifying cannot turn an observation's support into their bounds.
    unknowns = graph.unknowns_but(np.flatnonzero(~hidden))
    reduced = simplify(replace(graph, terms=terms, unknowns=unknowns), UNROLLED)
    chosen = summable(reduced)
    stuck = np.setdiff1d(reduced.state, concat_indices(each.first for each in chosen))
    if len(stuck):
        return graph.mask(stuck)
    if chosen:
        elimination = eliminate(reduced, chosen)
        if isinstance(elimination, Obstacle):
            return graph.mask()
        terms = (*elimination.other_terms, elimination.totals)
        reduced = replace(reduced, terms=terms, steps=tuple(elimination.steps))
    whole = replace(reduced, steps=with_steps(graph, reduced.steps))
    return GroupedTerms(whole, group, names_of_nodes(latent), cells)
