"""How far a node's outcome lies from where its parameters put it, whatever its distribution."""

from collections.abc import Callable, Sequence
from math import log

import numpy as np

from bmodel.dsl.ir.expr import Expr, apply, data
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.ir.values import Value
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import law_of, outcome_of
from bmodel.dsl.lowering.laws import Law, can_draw
from bmodel.stdlib.distribution import COUNT, Distribution
from bmodel.stdlib.routine import Routine
from bmodel.stdlib.routines import variates

# A typical value of each standard variate, given its parameters.
TYPICAL: dict[str, Callable[[list[Expr]], Expr]] = {
    variates.UNIFORM.name: lambda _: data(0.5),
    variates.NORMAL.name: lambda _: data(0),
    variates.EXPONENTIAL.name: lambda _: data(log(2)),
    variates.GAMMA.name: lambda parameters: parameters[0],
    variates.POISSON.name: lambda parameters: parameters[0],
    variates.BINOMIAL.name: lambda parameters: parameters[0] * parameters[1],
}
HALF_COUNT = 0.5  # added to a count, so that 0 has a log


class TypicalBuilder(Builder):
    """A builder whose draws are not random: each variate takes its typical value."""

    def run(self, routine: Routine, values: Sequence[Value]) -> Value:
        if not routine.random:
            return super().run(routine, values)
        # A variate that has none is undefined. It must not be called: a probe has no stream.
        typical = TYPICAL.get(routine.name, lambda _: data(np.nan))
        result = self.elementwise(values, lambda _, parameters: typical(parameters))
        return result if routine.elementwise or routine.result else self.reduce("add", result)


def has_centre(distribution: Distribution) -> bool:
    """Whether a typical outcome is a smooth function of the parameters, and cheap to compute."""
    if distribution.is_observable_function or distribution.pick:
        return False
    if distribution.location:
        return True
    if distribution.support.whole:
        return distribution.support == COUNT and bool(distribution.draw)
    is_explicit = distribution.draw or distribution.quantile
    is_plain = distribution.of_numbers or distribution.geometry == "simplex"
    return bool(is_explicit and is_plain and can_draw(distribution, bounded=False))


def has_residual(node: Node) -> bool:
    """Whether `residual_of` takes the node."""
    distribution = node.distribution
    if not distribution.support.whole:
        return has_centre(distribution)
    return node.observed and not distribution.is_observable_function and not distribution.orders


def residual_of(builder: TypicalBuilder, node: Node) -> Piece:
    """The outcome less its centre, on a scale without bounds.

    A category has no centre. The square of its residual is minus its log probability.
    """
    law = law_of(builder, node)
    outcome = outcome_of(builder, node)
    if not has_centre(node.distribution):
        return Piece(node.first, (-law.guarded_log_density(outcome)) ** 0.5)
    location = node.arguments.get(node.distribution.location)
    _, centre = law.builder.expand(law.draw() if location is None else location)
    seen = builder.memory.read(node.cells)
    slack = HALF_COUNT if node.distribution.support.whole else 0
    return Piece(node.cells, _unbounded(seen, law, slack) - _unbounded(centre, law, 0))


def _unbounded(x: Expr, law: Law, slack: float) -> Expr:
    """The log of a positive outcome, the logit of a proportion, or a real outcome itself."""
    if law.distribution.support.lower != 0:
        return x
    _, most = law.ends()
    if most.known and np.isfinite(most.array).all():
        return apply("log", x + slack) - apply("log", most - x + slack)
    return apply("log", x + slack)
