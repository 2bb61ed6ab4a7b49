"""The search for a state of positive density, when guesses have none.

It samples a softened density, in which each impossible row costs a penalty that grows with the
distance from being possible.
"""

from dataclasses import replace

import numpy as np

from bmodel.dsl.conjugacy.equations import equations_of
from bmodel.dsl.ir.expr import Expr, apply, load
from bmodel.dsl.ir.graph import Graph, Term
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.dsl.lowering.laws import choose
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.rules import constrained, lines

# From a strict search to a loose one, which can leave a dead end.
PENALTIES = (1000.0, 1000.0, 1000.0, 12.0, 1000.0, 1000.0, 4.0)
MILD = 30.0


def softened(term: Term, penalty: Expr) -> Term:
    value = term.value
    if not term.hard:
        tempered = apply("max", value, -MILD - apply("log1p", apply("abs", value)))
        # A truncation's normaliser has no limit in the tail, and would lure the search there.
        tempered = apply("min", tempered, MILD)
        soft = choose(apply("lt", -1e308, value), tempered, -penalty - MILD)
    elif value.op in ("lt", "le", "eq", "equation"):
        gap = apply("log1p", apply("abs", value.args[0] - value.args[1]))
        soft = choose(value, 0, -penalty * (1 + choose(apply("lt", gap, 1e300), gap, 1000)))
    else:
        soft = choose(apply("lt", 0, value), 0, -penalty)
    return replace(term, value=soft, kind="density")


class Search:
    """Updates for the softened density, on a target of their own."""

    def __init__(self, graph: Graph, given: Ints) -> None:
        """The `given` cells keep their values."""
        graph = replace(graph, memory=graph.memory.copy())
        self.penalty = graph.memory.preset(np.ones(1))
        terms = tuple(softened(term, load(self.penalty)) for term in graph.terms)
        plan = Plan("", replace(graph, terms=terms))
        self.target = plan.target
        soft = plan.base
        graph = replace(graph, memory=soft.memory)
        left = list(soft.unknowns_but(given))
        for claim in constrained.kept_sums(graph, left, soft):
            plan.claims.append(claim)
            left = plan.without(left, claim.unknowns)
        plan.claim([lines.enumerations, lines.slices, lines.metropolis_plates], left)
        self.updates = plan.updates_at(0)

    def sweep(self, values: Floats, number: int, far: bool) -> float:
        """Return the instructions spent. To go `far`, the steps lengthen while they succeed."""
        values[self.penalty] = PENALTIES[number // 5 % len(PENALTIES)]
        return sum(cost + task(values, int(far)) for task, _, cost in self.updates)


def meet_equations(graph: Graph, values: Floats) -> None:
    """Move cells that must have given sums to the nearest values in bounds that do."""
    for discrete, equations in equations_of(graph).items():
        from scipy.optimize import Bounds, LinearConstraint, milp

        lower, upper = graph.bounds()
        for cells, matrix, totals in equations.systems():
            count, start = len(cells), values[cells]
            if np.allclose(matrix @ start, totals, rtol=1e-12, atol=0):
                continue
            low, high = lower[cells], upper[cells]
            margin = (
                0
                if discrete
                else np.minimum(high - low, max(np.abs(totals).min(), 1e-6)) * 1e-3 / count
            )
            # The unknowns are the steps up and the steps down.
            limits = Bounds(
                np.concatenate(
                    [np.maximum(low + margin - start, 0), np.maximum(start - high + margin, 0)]
                ),
                np.maximum(np.concatenate([high - margin - start, start - low - margin]), 0),
            )
            needed = totals - matrix @ start
            found = milp(
                np.ones(2 * count),
                constraints=LinearConstraint(np.hstack([matrix, -matrix]), needed, needed),
                integrality=np.full(2 * count, discrete),
                bounds=limits,
            )
            if found.success:
                moved = start + found.x[:count] - found.x[count:]
                values[cells] = (
                    np.rint(moved)
                    if discrete
                    else moved + np.linalg.lstsq(matrix, totals - matrix @ moved)[0]
                )
