"""A value known only to lie between bounds is replaced by the probability that it does."""

from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.expr import Expr, apply, data
from bmodel.dsl.ir.flow import Flow, read_by, restrict_steps, steps_for
from bmodel.dsl.ir.graph import Graph, Node, Recovery, Term
from bmodel.dsl.ir.rows import Floats, Mask, broadcast_rows
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import law_of, terms_of
from bmodel.dsl.lowering.laws import NO_LOWER, NO_UPPER, can_draw
from bmodel.dsl.reductions.forward import without_rows
from bmodel.dsl.simplify.limits import limits_in
from bmodel.dsl.simplify.normal_form import simplify_once


def outside_bounds(graph: Graph, candidate: Mask) -> tuple[Mask, Floats, Floats]:
    """Which candidates other nodes only bound by data, and those bounds."""
    low, high = np.full(len(candidate), -np.inf), np.full(len(candidate), np.inf)
    whole = graph.mask(*(unknown.cells for unknown in graph.unknowns if unknown.discrete))
    others = []
    for term in graph.terms:
        limit = (
            next((each for each in limits_in(term.value) if each.bound.known), None)
            if term.hard
            else None
        )
        if limit is not None:
            cells, bound = (
                broadcast_rows(each.array, len(term)) for each in (limit.leaf, limit.bound)
            )
            if limit.strict:
                bound = np.where(
                    whole[cells],
                    np.floor(bound) + 1 if limit.is_lower else np.ceil(bound) - 1,
                    bound,
                )
            (np.maximum if limit.is_lower else np.minimum).at(
                low if limit.is_lower else high, cells, bound
            )
        else:
            others.append(term)
    used = read_by(
        graph.memory.size,
        [*others, *steps_for(graph.steps, read_by(graph.memory.size, graph.terms))],
    )
    return candidate & ~used[: len(candidate)] & (low < high), low, high


def tighter(op: str, own: Expr, imposed: Floats, none: Expr) -> Expr:
    return (
        data(imposed)
        if own == none
        else own
        if data(imposed) == none
        else apply(op, own, data(imposed))
    )


def integrate_censoring(graph: Graph) -> Graph:
    """Needs the nodes' own terms, so it comes before they are tidied."""
    latent = [
        n for n in graph.nodes if not n.observed and not n.ring and can_draw(n.distribution, True)
    ]
    if not any(n.bounded and not n.normalised for n in latent) and not any(
        n.distribution.value for n in graph.nodes
    ):
        return graph
    read = read_by(graph.memory.size, (node for node in graph.nodes if not node.distribution.value))
    parents = Flow(graph.steps, graph.memory.size).above(read)
    candidate = graph.mask(*(node.first for node in latent)) & ~parents
    rest = simplify_once(without_rows(graph, candidate)[0])[0]
    censored, low, high = outside_bounds(replace(rest, unknowns=graph.unknowns), candidate)
    if not censored.any():
        return graph
    reduced, nodes = without_rows(graph, graph.mask(np.flatnonzero(censored)))
    reduced = simplify_once(reduced)[0]
    gone = graph.mask(np.flatnonzero(censored))
    terms = [part for term in reduced.terms for part in term.where(~term.reads(gone))]
    masses, draws = Builder(graph.memory), Builder(graph.memory)
    for node in nodes:
        lower = tighter("max", node.lower, low[node.first], NO_LOWER)
        upper = tighter("min", node.upper, high[node.first], NO_UPPER)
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
    law = law_of(builder, node)
    mass = law.log_mass(lower, upper)
    if node.normalised:
        mass -= law.log_normaliser(node.lower, node.upper)
    valid = [term for term in terms_of(builder, node) if term.kind == "parameter"]
    return [*valid, Term(node.first, mass, node)]
