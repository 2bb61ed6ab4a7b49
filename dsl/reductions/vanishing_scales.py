"""Scales that a vague prior, such as dgamma(0.01, 0.01) on a variance, lets fall to nothing.

Much of the posterior may then lie where a normal's distance from its mean is only rounding.
"""

from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.expr import Expr, apply
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Node
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import build_terms
from bmodel.dsl.reductions.log_scales import powers_in, shapes_of
from bmodel.stdlib.distributions.continuous import NORMAL

VANISHING_SHAPE = 0.25  # below it, over 1/10,000 of a prior's mass is under 1e-16
LEAST_NOISE = 1e-12  # as a share of the data's variance, which leaves a factorisation some digits


def with_vanishing_scales(graph: Graph) -> set[Node]:
    """The nodes of a simplified graph whose scale may vanish."""
    size = graph.memory.size
    powers = [each for each in powers_in(graph) if each.bound == 0]
    greatest = shapes_of(powers, size)[1]
    of_prior = shapes_of([each.of_prior() for each in powers], size)[1]
    scales = np.flatnonzero((greatest <= 0) & (of_prior > 0) & (of_prior < VANISHING_SHAPE))
    if not len(scales):
        return set()
    scaled = Flow(graph.steps, size).below(graph.mask(scales[graph.bounds()[0][scales] == 0]))
    located = (term for term in graph.terms if term.node.distribution.centring)
    return {term.node for term in located if term.reads(scaled).any()}


def with_least_noise(graph: Graph, simplified: Graph) -> Graph | None:
    """The graph with a limit on the precision of normal data that the unknowns can fit exactly.

    The likelihood of the other unknowns has stopped changing long before that limit.
    """
    nodes = [
        node
        for node in graph.nodes
        if node.observed and node.distribution is NORMAL and 1 < len(node.cells) < len(graph.state)
    ]
    vanishing = with_vanishing_scales(simplified) if nodes else set()
    nodes = [node for node in nodes if node in vanishing]
    builder = Builder(graph.memory)
    terms = [term for term in graph.terms if term.hard or term.node not in nodes]
    for node in nodes:
        precision = node.arguments["tau"]
        assert isinstance(precision, Expr)
        variance = graph.memory.values[node.cells].var()
        if variance:
            precision = apply("min", precision, 1 / (LEAST_NOISE * variance))
        limited = replace(node, arguments=node.arguments | {"tau": precision})
        terms += [replace(t, node=node) for t in build_terms(builder, limited) if not t.hard]
    steps = (*graph.steps, *builder.steps)
    return replace(graph, terms=tuple(terms), steps=steps) if nodes else None
