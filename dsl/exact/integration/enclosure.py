"""Interval arithmetic: the limits of an expression while its symbols range over a box."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from bmodel.dsl.exact.refusal import require
from bmodel.dsl.exact.variables import Points, value_at
from bmodel.dsl.ir.arithmetic import compute
from bmodel.dsl.ir.expr import BINDERS, Expr, postorder
from bmodel.dsl.ir.rows import Floats, Mask
from bmodel.dsl.simplify.ranges import operation
from bmodel.stdlib.intervals import Interval, magnitude, times
from bmodel.stdlib.primitives import PRIMITIVES

LGAMMA_TURNS_AT = 1.4616321449683623
# The operations that are monotone in each argument, and which way.
DIRECTIONS = {
    "asin": (1,),
    "acos": (-1,),
    "acosh": (1,),
    "erfcx": (-1,),
    "log1mexp": (-1,),
    "gammainc": (-1, 1),
    "gammaincc": (1, -1),
    "betainc": (-1, 1, 1),
    "betaincc": (1, -1, -1),
    "chndtr": (1, -1, -1),
}


def _monotone(op: str, args: list[Interval], directions: Sequence[int]) -> Interval:
    ends = [arg[:2][::direction] for arg, direction in zip(args, directions, strict=True)]
    least, most = zip(*ends, strict=True)
    return Interval(compute(op, list(least)), compute(op, list(most)))


def _power(base: Interval, exponent: Interval) -> Interval:
    is_even = (exponent.low == exponent.high) & (exponent.low % 2 == 0)
    is_odd = (exponent.low == exponent.high) & (exponent.low % 2 == 1)
    size = magnitude(base)
    low = np.where(is_even, size.low, base.low)
    high = np.where(is_even, size.high, base.high)
    corners = [x**y for x in (low, high) for y in exponent[:2]]
    across = (low < 0) & (high >= 0) & ~(is_odd & (exponent.low > 0))
    return Interval(
        np.where(across, -np.inf, reduce(np.minimum, corners)),
        np.where(across, np.inf, reduce(np.maximum, corners)),
    )


def _quotient(above: Interval, below: Interval) -> Interval:
    return times(above, _power(below, Interval(-np.ones(1), -np.ones(1))))


def _branch(condition: Interval, yes: Interval, no: Interval) -> Interval:
    is_sure = condition.low == condition.high
    low, high = (np.where(condition.low != 0, *ends) for ends in zip(yes[:2], no[:2], strict=True))
    return Interval(
        np.where(is_sure, low, np.minimum(yes.low, no.low)),
        np.where(is_sure, high, np.maximum(yes.high, no.high)),
    )


def _logical(op: str, *args: Interval) -> Interval:
    return _monotone(op, [magnitude(arg) for arg in args], [1] * len(args))


def _passes(x: Interval, point: float, period: float) -> Mask:
    """Whether the interval holds the point, or one a whole number of periods from it."""
    return np.asarray(np.ceil((x.low - point) / period) <= np.floor((x.high - point) / period))


def _wave(op: str, x: Interval, crest: float) -> Interval:
    """The limits of a sine or a cosine."""
    ends = compute(op, [x.low]), compute(op, [x.high])
    return Interval(
        np.where(_passes(x, crest + np.pi, 2 * np.pi), -1, np.minimum(*ends)),
        np.where(_passes(x, crest, 2 * np.pi), 1, np.maximum(*ends)),
    )


def _valley(op: str, x: Interval, bottom: float) -> Interval:
    """The limits of a function that falls to its bottom, and then rises."""
    return Interval(
        compute(op, [np.clip(bottom, x.low, x.high)]),
        np.maximum(compute(op, [x.low]), compute(op, [x.high])),
    )


def _log_rising(start: Interval, count: Interval) -> Interval:
    """The log rising factorial grows with its start, and is least where lgamma of the sum is."""
    bottom = np.clip(LGAMMA_TURNS_AT - start.low, count.low, count.high)
    tops = (compute("log_rising", [start.high, end]) for end in (count.low, count.high))
    return Interval(compute("log_rising", [start.low, bottom]), np.maximum(*tops))


def _between_poles(op: str, x: Interval, has_pole: Mask) -> Interval:
    low, high, _ = _monotone(op, [x], [1])
    return Interval(np.where(has_pole, -np.inf, low), np.where(has_pole, np.inf, high))


RULES: dict[str, Callable[..., Interval]] = {
    "pow": _power,
    "div": _quotient,
    "ifelse": _branch,
    "and": partial(_logical, "and"),
    "or": partial(_logical, "or"),
    "sin": lambda x: _wave("sin", x, np.pi / 2),
    "cos": lambda x: _wave("cos", x, 0),
    "cosh": lambda x: _valley("cosh", x, 0),
    "lgamma": lambda x: _valley("lgamma", x, LGAMMA_TURNS_AT),
    "log_rising": _log_rising,
    "tan": lambda x: _between_poles("tan", x, _passes(x, np.pi / 2, np.pi)),
    "digamma": lambda x: _between_poles("digamma", x, x.low <= 0),
}


def _limits_of(node: Expr, args: list[Interval]) -> Interval:
    """An operation's limits in each row. The model's own analysis judges all rows together."""
    if node.op in RULES:
        return RULES[node.op](*args)
    if node.op in DIRECTIONS:
        return _monotone(node.op, args, DIRECTIONS[node.op])
    if node.op in PRIMITIVES and PRIMITIVES[node.op].increasing:
        return _monotone(node.op, args, [1] * len(args))
    return operation(node, args)


def width_of(limits: Interval) -> Floats:
    """The distance between the limits. It is infinite where they are undefined."""
    width = limits.high - limits.low
    return np.where(np.isnan(width), np.inf, width)


class Enclosure:
    """Limits of some expressions, while the `moving` symbols range over a box."""

    def __init__(self, roots: list[Expr], moving: set[Expr]) -> None:
        self.roots = roots
        self.order: list[Expr] = []  # the operations that move, each after its arguments
        varying = set(moving)
        for node in postorder(*roots):
            if varying.intersection(node.args):
                require(node.op not in BINDERS, "it passes through a numerical search")
                varying.add(node)
                self.order.append(node)
        self.leaves = {arg for node in self.order for arg in node.args}.union(roots)
        self.leaves.difference_update(self.order)
        self.varying = varying

    def __call__(self, one: Points, other: Points) -> list[Interval]:
        """The limits of each root, between two opposite corners of the box."""
        limits = {}
        for leaf in self.leaves:
            here = value_at(leaf, one)
            there = other[leaf] if leaf in self.varying else here
            limits[leaf] = Interval(np.minimum(here, there), np.maximum(here, there))
        with np.errstate(all="ignore"):
            for node in self.order:
                limits[node] = _safe_limits(node, [limits[arg] for arg in node.args])
        return [limits[root] for root in self.roots]


def _safe_limits(node: Expr, args: list[Interval]) -> Interval:
    """A point where all the arguments are points, and infinite where the rule gave no answer."""
    low, high, _ = _limits_of(node, args)
    is_unsure = np.isnan(high - low)
    if node.op not in ("add", "mul"):  # undefined at both ends, it is undefined all over
        is_unsure &= ~(np.isnan(low) & np.isnan(high))
    is_point = reduce(np.logical_and, (~(arg.low < arg.high) for arg in args))
    point = compute(node.op, [arg.low for arg in args])
    return Interval(
        np.where(is_point, point, np.where(is_unsure, -np.inf, low)),
        np.where(is_point, point, np.where(is_unsure, np.inf, high)),
    )
