"""Where an expression jumps or turns sharply. Interval arithmetic passes over no narrow event."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from bmodel.dsl.analysis.ranges import Interval, operation, times
from bmodel.dsl.exact.refusal import require
from bmodel.dsl.exact.variables import Points, symbols_in, value_at
from bmodel.dsl.ir.arithmetic import compute
from bmodel.dsl.ir.expr import BINDERS, Expr, apply, postorder
from bmodel.dsl.ir.rows import Floats, Ints, Mask
from bmodel.stdlib.primitives import PRIMITIVES

PARTS, ROUNDS = 16, 22
MOST_PER_ROW, MOST_AT_ALL = 40, 2000


class Cells(NamedTuple):
    """Intervals of one variable, each in a row."""

    rows: Ints
    low: Floats
    high: Floats

    def where(self, keep: Mask | Ints) -> "Cells":
        return Cells(self.rows[keep], self.low[keep], self.high[keep])


def is_step(node: Expr) -> bool:
    return node.op in PRIMITIVES and PRIMITIVES[node.op].stepwise


def switches(expr: Expr, moving: set[Expr]) -> list[Expr]:
    """Whole-valued expressions. While they stay the same, the expression is smooth and tame."""
    found = []
    for node in postorder(expr):
        if is_step(node):
            found.append(node)
        elif node.op in ("pow", "abs", "log", "div"):
            found.append(apply("lt", node.args[node.op == "div"], 0))
        elif node.op in ("min", "max"):
            found.append(apply("lt", *node.args))
    return [each for each in found if symbols_in(each) & moving]


def is_flat(expr: Expr, moving: set[Expr]) -> bool:
    """Whether the expression is constant between its jumps."""
    flat: dict[Expr, bool] = {}
    for node in postorder(expr):
        flat[node] = is_step(node) or (node not in moving and all(flat[a] for a in node.args))
    return flat[expr]


def power(base: Interval, exponent: Interval) -> Interval:
    corners = [x**y for x in base[:2] for y in exponent[:2]]
    across = (base.low < 0) & (base.high >= 0)
    return Interval(
        np.where(across, -np.inf, reduce(np.minimum, corners)),
        np.where(across, np.inf, reduce(np.maximum, corners)),
    )


def limits_of(node: Expr, args: list[Interval]) -> Interval:
    """Tighter than the model's own analysis, which judges all rows together."""
    if node.op == "pow":
        return power(*args)
    if node.op == "div":
        return times(args[0], power(args[1], Interval(-np.ones(1), -np.ones(1))))
    if node.op == "ifelse":
        condition, yes, no = args
        sure, either = condition.low == condition.high, operation(node, args)
        chosen = [np.where(condition.low != 0, *ends) for ends in zip(yes[:2], no[:2], strict=True)]
        return Interval(*np.where(sure, chosen, np.broadcast_arrays(either.low, either.high)))
    if node.op in PRIMITIVES and PRIMITIVES[node.op].increasing:
        return Interval(
            compute(node.op, [a.low for a in args]), compute(node.op, [a.high for a in args])
        )
    return operation(node, args)


class Enclosure:
    """Limits of some expressions, while the `moving` symbols range over a box."""

    def __init__(self, roots: list[Expr], moving: set[Expr]) -> None:
        self.roots, self.order = roots, list[Expr]()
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
        """Between two opposite corners of the box."""
        found = {}
        for leaf in self.leaves:
            a = value_at(leaf, one)
            b = other[leaf] if leaf in self.varying else a
            found[leaf] = Interval(np.minimum(a, b), np.maximum(a, b))
        with np.errstate(all="ignore"):
            for node in self.order:
                args = [found[arg] for arg in node.args]
                low, high, _ = limits_of(node, args)
                fixed = reduce(np.logical_and, (~(arg.low < arg.high) for arg in args))
                point, unsure = compute(node.op, [arg.low for arg in args]), np.isnan(high - low)
                unsure &= ~(np.isnan(low) & np.isnan(high) & (node.op not in ("add", "mul")))
                found[node] = Interval(
                    np.where(fixed, point, np.where(unsure, -np.inf, low)),
                    np.where(fixed, point, np.where(unsure, np.inf, high)),
                )
        return [found[root] for root in self.roots]


def slivers(enclosure: Enclosure, cells: Cells, place: Callable[[Ints, Floats], Points]) -> Cells:
    """Tiny intervals, outside which none of the enclosure's roots changes within a cell."""
    found, count = [], cells.rows.max(initial=0) + 1
    for _ in range(ROUNDS):
        limits = enclosure(place(cells.rows, cells.low), place(cells.rows, cells.high))
        cells = cells.where(reduce(np.logical_or, (low < high for low, high, _ in limits)))
        require(len(cells.rows) <= MOST_AT_ALL + MOST_PER_ROW * count, "it jumps too often")
        tiny = cells.high - cells.low <= 4 * np.spacing(np.abs(cells.high))
        found.append(cells.where(tiny))
        if not len((cells := cells.where(~tiny)).rows):
            break
        last = cells
        edges = np.linspace(cells.low, cells.high, PARTS + 1, axis=1)
        cells = Cells(np.repeat(cells.rows, PARTS), edges[:, :-1].ravel(), edges[:, 1:].ravel())
    else:
        found.append(last)
    return Cells(*map(np.concatenate, zip(*found, strict=True)))
