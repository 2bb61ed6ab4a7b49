"""Where an expression jumps or turns sharply. Interval arithmetic passes over no narrow event."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from bmodel.dsl.exact.integration.enclosure import Enclosure
from bmodel.dsl.exact.refusal import require
from bmodel.dsl.exact.variables import Points, symbols_in
from bmodel.dsl.ir.expr import Expr, apply, postorder
from bmodel.dsl.ir.rows import Floats, Ints, Mask
from bmodel.stdlib.primitives import PRIMITIVES

PARTS, ROUNDS = 16, 22
MOST_PER_ROW, MOST_AT_ALL = 40, 2000


class Panels(NamedTuple):
    """Intervals of one variable, each in a row."""

    rows: Ints
    low: Floats
    high: Floats

    def where(self, keep: Mask | Ints) -> "Panels":
        return Panels(self.rows[keep], self.low[keep], self.high[keep])


def is_step(node: Expr) -> bool:
    return node.op in PRIMITIVES and PRIMITIVES[node.op].stepwise


def switch_of(node: Expr) -> Expr | None:
    """A whole-valued expression. While it stays the same, the operation is smooth and tame."""
    if is_step(node):
        return node
    if node.op in ("pow", "abs", "log", "div"):
        return apply("lt", node.args[node.op == "div"], 0)
    if node.op in ("min", "max"):
        return apply("lt", *node.args)
    return None


def switches(roots: list[Expr], moving: set[Expr]) -> list[Expr]:
    found = filter(None, map(switch_of, postorder(*roots)))
    return [each for each in found if symbols_in(each) & moving]


def is_flat(expr: Expr, moving: set[Expr]) -> bool:
    """Whether the expression is constant between its jumps."""
    flat: dict[Expr, bool] = {}
    for node in postorder(expr):
        flat[node] = is_step(node) or (node not in moving and all(flat[a] for a in node.args))
    return flat[expr]


def slivers(enclosure: Enclosure, cells: Panels, place: Callable[[Ints, Floats], Points]) -> Panels:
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
        cells = Panels(np.repeat(cells.rows, PARTS), edges[:, :-1].ravel(), edges[:, 1:].ravel())
    else:
        found.append(last)
    return Panels(*map(np.concatenate, zip(*found, strict=True)))
