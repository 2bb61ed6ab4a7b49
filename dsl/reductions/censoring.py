"""A value known only to lie between bounds is replaced by the probability that it does."""

from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.expr import Expr, apply, data
from bmodel.dsl.ir.flow import Flow, read_by, restrict_steps, steps_for
from bmodel.dsl.ir.graph import Graph, Node, Recovery, Term
from bmodel.dsl.ir.rows import Floats, Mask, broadcast_rows
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import build_terms, law_of
from bmodel.dsl.lowering.laws import NO_LOWER, NO_UPPER, can_draw
from bmodel.dsl.reductions.forward import without_rows
from bmodel.dsl.simplify.limits import limits_in
from bmodel.dsl.simplify.normal_form import simplify_once


def _outside_bounds(graph: Graph, candidate: Mask) -> tuple[Mask, Floats, Floats]:
    """Which candidates other nodes only bound by data, and those bounds."""
    low = np.full(len(candidate), -np.inf)
    high = np.full(len(candidate), np.inf)
    is_whole = graph.mask(*(unknown.cells for unknown in graph.unknowns if unknown.discrete))
    others = []
    for term in graph.terms:
        limits = limits_in(term.value) if term.hard else ()
        limit = next((each for each in limits if each.bound.known), None)
        if limit is None:
            others.append(term)
            continue
        cells = broadcast_rows(limit.leaf.array, len(term))
        bound = broadcast_rows(limit.bound.array, len(term))
        if limit.strict:
            next_whole = np.floor(bound) + 1 if limit.is_lower else np.ceil(bound) - 1
            bound = np.where(is_whole[cells], next_whole, bound)
        if limit.is_lower:
            np.maximum.at(low, cells, bound)
        else:
            np.minimum.at(high, cells, bound)
    size = graph.memory.size
    used = read_by(size, [*others, *steps_for(graph.steps, read_by(size, graph.terms))])
    return candidate & ~used[: len(candidate)] & (low < high), low, high


def _tighter(op: str, own: Expr, imposed: Floats, none: Expr) -> Expr:
    """A node's own bound or an imposed one, by `op`. Either may be `none`."""
    if own == none:
        return data(imposed)
    if data(imposed) == none:
        return own
    return apply(op, own, data(imposed))


def integrate_censoring(graph: Graph) -> Graph:
    """The graph with a CDF term in place of each censored value.

    It needs the nodes' own terms, so it comes before they are simplified.
    """
    latent = [
        node
        for node in graph.nodes
        if not node.observed and not node.ring and can_draw(node.distribution, bounded=True)
    ]
    has_censoring_bounds = any(node.bounded and not node.normalised for node in latent)
    if not has_censoring_bounds and not any(node.distribution.value for node in graph.nodes):
        return graph
    read = read_by(graph.memory.size, (node for node in graph.nodes if not node.distribution.value))
    parents = Flow(graph.steps, graph.memory.size).above(read)
    candidate = graph.mask(*(node.first for node in latent)) & ~parents
    rest = simplify_once(without_rows(graph, candidate)[0])[0]
    censored, low, high = _outside_bounds(replace(rest, unknowns=graph.unknowns), candidate)
    if not censored.any():
        return graph
    reduced, nodes = without_rows(graph, graph.mask(np.flatnonzero(censored)))
    reduced = simplify_once(reduced)[0]
    gone = graph.mask(np.flatnonzero(censored))
    terms = [part for term in reduced.terms for part in term.where(~term.reads(gone))]
    masses = Builder(graph.memory)
    draws = Builder(graph.memory)
    for node in nodes:
        lower = _tighter("max", node.lower, low[node.first], NO_LOWER)
        upper = _tighter("min", node.upper, high[node.first], NO_UPPER)
        terms += mass_terms(masses, node, lower, upper)
        law = law_of(draws, node)
        law.builder.write(node.cells, law.builder.expand(law.draw(lower, upper))[1])
    how = "censored: its probability is a CDF term, and it is drawn afterwards"
    recovery = Recovery((*graph.steps, *draws.steps), graph.unknowns_but(reduced.state), how)
    written = graph.mask(*(step.cells for step in reduced.steps))
    steps = (*reduced.steps, *restrict_steps(graph.steps, ~written), *masses.steps)
    return replace(
        reduced, terms=tuple(terms), steps=steps, recoveries=(*graph.recoveries, recovery)
    )


def mass_terms(builder: Builder, node: Node, lower: Expr, upper: Expr) -> list[Term]:
    """The probability that the node lies between the bounds, and its parameters' conditions."""
    law = law_of(builder, node)
    mass = law.log_mass(lower, upper)
    if node.normalised:
        mass -= law.log_normaliser(node.lower, node.upper)
    valid = [term for term in build_terms(builder, node) if term.kind == "parameter"]
    return [*valid, Term(node.first, mass, node)]
