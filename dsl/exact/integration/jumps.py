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

PARTS = 16  # into which a panel that may hold a jump is cut
ROUNDS = 22
# There may be so many such panels, and so many more for each row.
FREE_PANELS = 2000
PANELS_PER_ROW = 40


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
    if node.op in ("pow", "abs", "log"):
        return apply("lt", node.args[0], 0)
    if node.op == "div":
        return apply("lt", node.args[1], 0)
    if node.op in ("min", "max"):
        return apply("lt", *node.args)
    return None


def switches(roots: list[Expr], moving: set[Expr]) -> list[Expr]:
    """The switches of all the operations that depend on the moving symbols."""
    found = filter(None, map(switch_of, postorder(*roots)))
    return [each for each in found if symbols_in(each) & moving]


def is_flat(expr: Expr, moving: set[Expr]) -> bool:
    """Whether the expression is constant between its jumps."""
    flat: dict[Expr, bool] = {}
    for node in postorder(expr):
        flat[node] = is_step(node) or (node not in moving and all(flat[a] for a in node.args))
    return flat[expr]


def slivers(
    enclosure: Enclosure, panels: Panels, place: Callable[[Ints, Floats], Points]
) -> Panels:
    """Tiny intervals, outside which none of the enclosure's roots changes within a panel."""
    found = []
    most_panels = FREE_PANELS + PANELS_PER_ROW * (panels.rows.max(initial=0) + 1)
    for _ in range(ROUNDS):
        limits = enclosure(place(panels.rows, panels.low), place(panels.rows, panels.high))
        panels = panels.where(reduce(np.logical_or, (low < high for low, high, _ in limits)))
        require(len(panels.rows) <= most_panels, "it jumps too often")
        tiny = panels.high - panels.low <= 4 * np.spacing(np.abs(panels.high))
        found.append(panels.where(tiny))
        panels = panels.where(~tiny)
        if not len(panels.rows):
            break
        last = panels
        edges = np.linspace(panels.low, panels.high, PARTS + 1, axis=1)
        panels = Panels(np.repeat(panels.rows, PARTS), edges[:, :-1].ravel(), edges[:, 1:].ravel())
    else:
        found.append(last)
    return Panels(*map(np.concatenate, zip(*found, strict=True)))
