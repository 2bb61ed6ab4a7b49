"""A distribution used as a function: dnorm(x, ...), pnorm, qnorm, logdensity.norm and the like."""

import numpy as np

from bmodel.dsl.ir.expr import Expr, apply
from bmodel.dsl.ir.values import Value
from bmodel.dsl.lowering.builder import Misuse
from bmodel.dsl.lowering.laws import Law, can_draw, choose


def law_function(
    law: Law, prefix: str, x: Value, logged: bool = False, upper: bool = False
) -> Value:
    """As in R, a probability may be `logged`, and that of the `upper` tail."""
    declared = law.distribution
    if prefix == "d" and declared.value:
        return law.value(declared.value)
    if prefix == "random.":
        if not can_draw(declared, bounded=False):
            raise Misuse("cannot be drawn from")
        return law.draw()
    if prefix in ("p", "cdf.", "logcdf.", "logsf.", "q"):
        usable = can_draw(declared, bounded=True) if prefix == "q" else declared.has_cdf
        if not usable or not isinstance(x, Expr):
            raise Misuse(f"does not exist: {declared.name} has no such function")
        if prefix == "q":
            return law.if_valid(quantile(law, apply("exp", x) if logged else x, upper))
        tail = law.log_tail(x, "sf" if upper or prefix == "logsf." else "cdf")
        return law.if_valid(tail if logged or prefix.startswith("log") else apply("exp", tail))
    density = law.guarded_log_density(law.builder.with_rank(x, len(declared.support.shape)))
    if logged or prefix == "logdensity.":
        return density
    return -2 * density if prefix == "dev." else apply("exp", density)


def quantile(law: Law, p: Expr, upper: bool) -> Expr:
    direction = -1 if upper else 1
    at_0, at_1 = law.ends()[::direction]
    inside = law.quantile(*(apply("log", p), apply("log1p", -p))[::direction])
    at_ends = choose(apply("eq", p, 0), at_0, choose(apply("eq", p, 1), at_1, np.nan))
    return choose(apply("lt", 0, p * (1 - p)), inside, at_ends)
