"""Integrating out unknowns whose full conditional has a closed form."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from math import log, pi

import numpy as np
import sympy

from bmodel.dsl.conjugacy.conditionals import Conjugate, sum_by_site
from bmodel.dsl.conjugacy.factorisation import System
from bmodel.dsl.conjugacy.gaussian import Quadratic
from bmodel.dsl.conjugacy.statistics import X, statistics_of
from bmodel.dsl.ir.expr import Expr, apply, data
from bmodel.dsl.ir.flow import restrict_steps
from bmodel.dsl.ir.graph import Graph, Recovery, Term, Unknown
from bmodel.dsl.ir.relocation import relocated, relocated_step
from bmodel.dsl.ir.rows import concat_indices
from bmodel.dsl.ir.steps import Assign, Piece, Step
from bmodel.dsl.ir.values import as_number
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.simplify.compression import merge_rows
from bmodel.stdlib.distributions.continuous import BETA
from bmodel.stdlib.symbolic import Symbolic


def system_of(quadratic: Quadratic) -> System:
    """The equations for the mean, with equal rows of the data merged."""
    precision, shift = (
        [part for piece in pieces for part in merge_rows(piece, by_cell=True)]
        for pieces in (quadratic.precision, quadratic.shift)
    )
    return System(len(quadratic.cells), precision, shift)


def solve_gaussian(
    graph: Graph, quadratic: Quadratic, system: System, random: bool
) -> tuple[list[Step], Assign, list[Piece]]:
    """The steps, then the step that stores the mean or a draw, then the pieces of logdet(H)."""
    builder = Builder(graph.memory, steps=list(quadratic.steps))
    values, logdets = system.solve(builder, random)
    store = Assign(tuple(Piece(quadratic.cells[piece.cells], piece.value) for piece in values))
    return builder.steps, store, logdets


def with_steps(graph: Graph, steps: Sequence[Step]) -> tuple[Step, ...]:
    """These steps, and the graph's own for all other cells."""
    return (*steps, *restrict_steps(graph.steps, ~graph.mask(*(step.cells for step in steps))))


def integrate_gaussian(
    graph: Graph, unknowns: Sequence[Unknown], quadratic: Quadratic, system: System
) -> Graph:
    """The graph with jointly normal unknowns integrated out.

    The integral is the density at the mean, times sqrt(det(2 pi / H)). So the unknowns become
    deterministic and keep their terms, and no large squares cancel.
    """
    steps, mean, logdets = solve_gaussian(graph, quadratic, system, random=False)
    drawing, draw, _ = solve_gaussian(graph, quadratic, system, random=True)
    node = unknowns[0].node
    cells = quadratic.cells
    # The model's own cells are left for the draws.
    varying = concat_indices(step.cells for step in (mean, *quadratic.feeding))
    fresh = graph.memory.allocate(len(varying))
    moved = np.arange(graph.memory.size)
    moved[varying] = fresh
    terms = [term.to(relocated(term.value, moved)) for term in quadratic.terms]
    terms += [Term(cells[piece.cells], -0.5 * piece.value, node) for piece in logdets]
    terms.append(Term(cells[:1], data(len(cells) * log(2 * pi) / 2), node))
    at_mean = [relocated_step(step, moved) for step in (mean, *quadratic.feeding)]
    how = "integrated out as a normal block, and drawn afterwards"
    return replace(
        graph,
        steps=(*with_steps(graph, steps), *at_mean),
        terms=(*quadratic.others, *terms),
        unknowns=graph.unknowns_but(cells),
        recoveries=(*graph.recoveries, Recovery((*drawing, draw), tuple(unknowns), how)),
    )


def is_integrable(conjugate: Conjugate) -> bool:
    """The plate must be whole and unbounded, and its elements independent given the rest."""
    entire = len(conjugate.sites) == conjugate.statistics.count
    return entire and not (
        conjugate.truncated or conjugate.has_random_bounds or conjugate.conflicts().size
    )


def _is_prior(term: Term, unknown: Unknown) -> bool:
    return term.node.relation is unknown.node.relation


def _has_own_family(graph: Graph, conjugate: Conjugate) -> bool:
    """Whether the plate is a whole beta or gamma relation, with a conditional of the same kind."""
    node = conjugate.unknown.node
    family = conjugate.family
    rows = sum(each.frame.count for each in graph.nodes if each.relation is node.relation)
    is_whole = rows == len(conjugate.unknown) and not node.bounded
    return is_whole and node.distribution is family.distribution and family.curve == X


def _log_marginal(graph: Graph, conjugate: Conjugate, builder: Builder) -> Expr:
    """The log of the integral over each cell, times its prior's normalising constant.

    Either alone is huge under a sharp prior, so they are joined as rising factorials.
    """
    unknown = conjugate.unknown

    def coefficients(terms: Iterable[Term]) -> Callable[[Symbolic], Expr]:
        statistics = statistics_of(replace(graph, terms=tuple(terms)), unknown.first)
        builder.steps[:] = with_steps(replace(graph, steps=tuple(statistics.steps)), builder.steps)
        return lambda statistic: sum_by_site(
            builder, statistics.sums.get(statistic, []), conjugate.sites, statistics.count
        )

    of_prior = coefficients(term for term in graph.terms if _is_prior(term, unknown))
    of_data = coefficients(term for term in graph.terms if not _is_prior(term, unknown))
    prior: dict[str, Expr] = conjugate.family.arguments(of_prior)
    events = of_data(sympy.log(X))
    if conjugate.family.distribution is BETA:
        failures = of_data(sympy.log(1 - X))
        return (
            apply("log_rising", prior["shape1"], events)
            + apply("log_rising", prior["shape2"], failures)
            - apply("log_rising", prior["shape1"] + prior["shape2"], events + failures)
        )
    exposure = -of_data(X)
    return (
        apply("log_rising", prior["shape"], events)
        - prior["shape"] * apply("log1p", exposure / prior["rate"])
        - events * apply("log", prior["rate"] + exposure)
    )


def integrate_conjugate(graph: Graph, conjugate: Conjugate) -> Graph:
    """The graph with a beta or gamma plate integrated out. For normals see `integrate_gaussian`."""
    statistics = conjugate.statistics
    unknown = conjugate.unknown
    family = conjugate.family
    builder = Builder(graph.memory, steps=list(statistics.steps))
    law = conjugate.law(builder)
    terms = [*statistics.others, *statistics.constants]
    if _has_own_family(graph, conjugate):
        mass = _log_marginal(graph, conjugate, builder)
        terms = [term for term in terms if term.hard or not _is_prior(term, unknown)]
    else:
        mass = family.log_mass(**{name: as_number(each) for name, each in law.arguments.items()})
    steps = with_steps(graph, builder.steps)
    law.builder.write(unknown.first, family.draw(law))
    how = f"integrated out as a {family.title}, and drawn afterwards"
    return replace(
        graph,
        steps=steps,
        terms=(*terms, Term(unknown.first, mass, unknown.node)),
        unknowns=graph.unknowns_but(unknown.first),
        recoveries=(*graph.recoveries, Recovery(tuple(builder.steps), (unknown,), how)),
    )
