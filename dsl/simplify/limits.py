"""Terms read as bounds on one unknown."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bmodel.dsl.ir.expr import ZERO, Expr, coefficient, factors, summands, total
from bmodel.dsl.ir.graph import Term
from bmodel.dsl.ir.rows import Ints, broadcast_rows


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


def solution_of(condition: Expr) -> Iterator[Limit]:
    """Both limits that an equation sets, if it has only one load."""
    if condition.op == "equation":
        for sides in (condition.args, condition.args[::-1]):
            yield from (limit for limit in limits_in(Expr("le", sides)) if limit.bound.known)


def never_positive(term: Term) -> Iterator[Ints]:
    """The cells that a log density multiplies by the log of a known 0, as in `dpois(0)`."""
    for part in summands(term.value):
        each = factors(part)
        leaves = [factor for factor in each if factor.op == "load"]
        others = [factor for factor in each if factor.op != "load"]
        if len(leaves) == len(others) == 1:
            slope = others[0].args[0] if others[0].op == "add" else others[0]
            if slope.known and np.isneginf(slope.array).any():
                is_ruled_out = broadcast_rows(np.isneginf(slope.array), len(term))
                yield broadcast_rows(leaves[0].array, len(term))[is_ruled_out]
