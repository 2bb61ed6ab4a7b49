"""The last resort of a repair: sampling a softened density with compiled updates.

In that density each impossible row costs a penalty that grows with the distance from being
possible.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.expr import Expr, apply, load
from bmodel.dsl.ir.graph import Graph, Term
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.dsl.lowering.laws import choose
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.rules import constrained, lines
from bmodel.stdlib.native.abi import STREAM, stream_address

STRICT = 1000.0
# The penalty in each sweep. A loose stretch lets the search out of a dead end.
SCHEDULE = np.repeat([STRICT, 12, STRICT, 4] * 2 + [STRICT], [15, 5, 10, 5] * 2 + [10])
MILD = 30.0  # a row's log density counts in full only between this and its negative
LARGEST_LOG_GAP = 1000  # stands for a gap that is infinite or undefined


def softened(term: Term, penalty: Expr, limit: float = 1e308) -> Term:
    """The term with a finite value: at most `-penalty` in the rows that are impossible.

    A log density whose size is beyond the limit counts as impossible too.
    """
    value = term.value
    if not term.hard:
        tempered = apply("max", value, -MILD - apply("log1p", apply("abs", value)))
        # A truncation's normaliser has no limit in the tail, and would lure the search there.
        tempered = apply("min", tempered, MILD)
        soft = choose(apply("lt", apply("abs", value), limit), tempered, -penalty - MILD)
    elif value.op in ("lt", "le", "eq", "equation"):
        gap = apply("log1p", apply("abs", value.args[0] - value.args[1]))
        gap = choose(apply("lt", gap, LARGEST_LOG_GAP), gap, LARGEST_LOG_GAP)
        soft = choose(value, 0, -penalty * (1 + gap))
    else:
        soft = choose(apply("lt", 0, value), 0, -penalty)
    return replace(term, value=soft, kind="density")


class Search:
    """Updates for the softened density, on a target of their own."""

    def __init__(self, graph: Graph, given: Ints) -> None:
        """The `given` cells keep their values."""
        graph = replace(graph, memory=graph.memory.copy())
        self._penalty = graph.memory.preset(np.ones(1))
        terms = tuple(softened(term, load(self._penalty)) for term in graph.terms)
        plan = Plan("", replace(graph, terms=terms))
        self._target = plan.target
        soft = plan.base
        graph = replace(graph, memory=soft.memory)
        left = list(soft.unknowns_but(given))
        for claim in constrained.kept_sums(graph, left, soft):
            plan.claims.append(claim)
            left = plan.without(left, claim.unknowns)
        plan.claim([lines.enumerations, lines.slices, lines.metropolis_plates], left)
        self._updates = plan.updates_at(0)

    def sweeps(self, values: Floats, rng: np.random.Generator, far: bool) -> Iterator[float]:
        """Move the values in place, and after each sweep yield the instructions that it took.

        To go `far`, the steps lengthen while they succeed.
        """
        state = self._target.graph.state
        workspace = self._target.workspace()
        workspace[STREAM] = stream_address(rng)
        workspace[state] = values[state]
        for penalty in SCHEDULE:
            workspace[self._penalty] = penalty
            work = sum(cost + task(workspace, int(far)) for task, _, cost in self._updates)
            values[state] = workspace[state]
            yield work
