"""A distribution used as a function: dnorm(x, ...), pnorm, qnorm, logdensity.norm and the like."""

import numpy as np

from bmodel.dsl.ir.expr import Expr, apply
from bmodel.dsl.ir.values import Value
from bmodel.dsl.lowering.builder import Misuse
from bmodel.dsl.lowering.laws import Law, can_draw, choose
from bmodel.grammar.errors import Code
from bmodel.stdlib.distribution import Distribution

TAIL_PREFIXES = ("p", "cdf.", "logcdf.", "logsf.")


def takes_outcome(distribution: Distribution, prefix: str) -> bool:
    """Whether the function has an argument before the distribution's parameters."""
    if prefix == "d" and distribution.value:
        return False
    return prefix != "random."


def law_function(
    law: Law, prefix: str, x: Value, logged: bool = False, upper: bool = False
) -> Value:
    """The value at x of the function that a prefix makes of a law.

    As in R, a probability may be `logged`, and may be that of the `upper` tail.
    """
    distribution = law.distribution
    if distribution.needs_model:
        message = f"does not exist: {distribution.name} can only follow a ~"
        raise Misuse(message, code=Code.UNSUPPORTED)
    if prefix == "d" and distribution.value:
        return law.value(distribution.value)
    if prefix == "random.":
        if not can_draw(distribution, bounded=False):
            raise Misuse("cannot be drawn from", code=Code.UNSUPPORTED)
        return law.draw()
    if prefix == "q":
        if not can_draw(distribution, bounded=True) or not isinstance(x, Expr):
            raise _no_such_function(distribution)
        return law.if_valid(_quantile(law, apply("exp", x) if logged else x, upper))
    if prefix in TAIL_PREFIXES:
        if not distribution.has_cdf or not isinstance(x, Expr):
            raise _no_such_function(distribution)
        tail = law.log_tail(x, "sf" if upper or prefix == "logsf." else "cdf")
        return law.if_valid(tail if logged or prefix.startswith("log") else apply("exp", tail))
    density = law.guarded_log_density(law.builder.with_rank(x, len(distribution.support.shape)))
    if logged or prefix == "logdensity.":
        return density
    return -2 * density if prefix == "dev." else apply("exp", density)


def _no_such_function(distribution: Distribution) -> Misuse:
    message = f"does not exist: {distribution.name} has no such function"
    return Misuse(message, code=Code.UNSUPPORTED)


def _quantile(law: Law, p: Expr, upper: bool) -> Expr:
    """The point with probability p below it or, for the `upper` tail, above it."""
    at_0, at_1 = law.ends()
    log_below = apply("log", p)
    log_above = apply("log1p", -p)
    if upper:
        at_0, at_1 = at_1, at_0
        log_below, log_above = log_above, log_below
    inside = law.quantile(log_below, log_above)
    at_ends = choose(apply("eq", p, 0), at_0, choose(apply("eq", p, 1), at_1, np.nan))
    return choose(apply("lt", 0, p * (1 - p)), inside, at_ends)
