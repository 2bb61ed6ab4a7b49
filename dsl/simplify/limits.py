"""Hard terms read as bounds on one unknown."""

from collections.abc import Iterator
from dataclasses import dataclass

from bmodel.dsl.ir.expr import ZERO, Expr, coefficient, summands, total


@dataclass(frozen=True)
class Limit:
    """A bound on the cells that a load reads."""

    leaf: Expr  # the load
    bound: Expr
    is_lower: bool
    strict: bool  # whether the bound itself is ruled out


def limits_in(condition: Expr) -> Iterator[Limit]:
    """Solve an inequality for each load that it is linear in. Other loads may alias that one."""
    if condition.op == "load":
        yield Limit(condition, ZERO, True, True)
    elif condition.op in ("lt", "le"):
        parts = summands(condition.args[1] - condition.args[0])
        for place, part in enumerate(parts):
            slope, leaf = coefficient(part)
            if leaf.op == "load" and ((slope.array > 0).all() or (slope.array < 0).all()):
                rest = total(parts[:place] + parts[place + 1 :])
                yield Limit(leaf, -rest / slope, bool(slope.array[0] > 0), condition.op == "lt")
