"""A distribution used as a function: dnorm(x, ...), pnorm, qnorm, logdensity.norm and the like."""

import numpy as np

from bmodel.dsl.ir.expr import Expr, apply
from bmodel.dsl.ir.values import Value
from bmodel.dsl.lowering.builder import Misuse
from bmodel.dsl.lowering.laws import Law, can_draw, choose


def law_function(law: Law, prefix: str, x: Value) -> Value:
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
        if prefix in ("logcdf.", "logsf."):
            return law.if_valid(law.log_tail(x, "cdf" if prefix == "logcdf." else "sf"))
        if prefix != "q":
            return law.if_valid(apply("exp", law.log_tail(x, "cdf")))
        low, high = law.ends()
        inside = law.quantile(apply("log", x), apply("log1p", -x))
        at_ends = choose(apply("eq", x, 0), low, choose(apply("eq", x, 1), high, np.nan))
        return law.if_valid(choose(apply("lt", 0, x * (1 - x)), inside, at_ends))
    density = law.guarded_log_density(law.builder.with_rank(x, len(declared.support.shape)))
    return {"logdensity.": density, "dev.": -2 * density}.get(prefix) or apply("exp", density)
