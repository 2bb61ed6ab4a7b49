"""Interval analysis: between which limits an expression lies, wherever it is defined."""

from collections.abc import Iterable
from functools import reduce
from math import inf
from typing import NamedTuple

import numpy as np

from bmodel.dsl.ir.arithmetic import compute, multiply
from bmodel.dsl.ir.evaluator import REDUCERS
from bmodel.dsl.ir.expr import RELAXED, Expr, possible_addresses, postorder
from bmodel.dsl.ir.graph import Unknown
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import ByCell, Floats, Ints, Mask, broadcast_rows, mask_of
from bmodel.dsl.ir.steps import IDENTITY, Call, Step
from bmodel.stdlib.primitives import PRIMITIVES, TINY


class Interval(NamedTuple):
    low: Floats
    high: Floats
    whole: bool = False

    @property
    def positive(self) -> bool:
        return bool((self.low > 0).all())

    @property
    def non_negative(self) -> bool:
        return bool((self.low >= 0).all())

    @property
    def non_zero(self) -> bool:
        return bool(((self.low > 0) | (self.high < 0)).all())

    @property
    def binary(self) -> bool:
        return self.whole and self.non_negative and bool((self.high <= 1).all())


def between(low: float, high: float, whole: bool = False) -> Interval:
    return Interval(np.array([low], dtype=float), np.array([high], dtype=float), whole)


ANYTHING = between(-inf, inf)


class Ranges:
    """The limits of every cell. A continuous unknown is taken never to sit on its bounds."""

    def __init__(
        self, memory: Memory, unknowns: Iterable[Unknown], steps: Iterable[Step] = ()
    ) -> None:
        self.memory = memory
        self.low, self.high = ByCell(0, -inf), ByCell(0, inf)
        self.whole = np.zeros(0, dtype=bool)
        self.unknown = np.zeros(0, dtype=bool)
        self.continuous = np.zeros(0, dtype=bool)  # the unknowns that can each move on their own
        self._found: dict[tuple[bytes, bool], Interval] = {}
        self.grow()
        for unknown in unknowns:
            low, high = unknown.lower[:, None], unknown.upper[:, None]
            if not unknown.discrete:
                low = np.where(
                    low == 0, TINY, np.where(np.isfinite(low), np.nextafter(low, inf), low)
                )
                high = np.where(np.isfinite(high), np.nextafter(high, -inf), high)
            self.low[unknown.table], self.high[unknown.table] = low, high
            self.whole[unknown.table] = unknown.discrete
            self.unknown[unknown.table] = True
            self.continuous[unknown.table] = not unknown.discrete and unknown.geometry == "free"
        for step in steps:
            self.learn(step)

    def grow(self) -> None:
        """Cover the cells that memory has gained."""
        if len(self.whole) < self.memory.size:
            size = self.memory.size * 5 // 4
            self.low, self.high = self.low.widened(size), self.high.widened(size)
            self.whole = mask_of(size, np.flatnonzero(self.whole))
            self.unknown = mask_of(size, np.flatnonzero(self.unknown))
            self.continuous = mask_of(size, np.flatnonzero(self.continuous))

    def is_computed(self, cells: Ints) -> Mask:
        """Which cells hold neither a constant nor an unknown."""
        self.grow()
        return ~(self.memory.known[cells] | self.unknown[cells])

    def of_cells(self, cells: Ints) -> tuple[Floats, Floats, Mask]:
        low, high, whole = self.low[cells], self.high[cells], self.whole[cells]
        if (known := self.memory.known[cells]).any():
            values = self.memory.values[cells[known]]
            low[known] = np.where(values == values, values, inf)
            high[known] = np.where(values == values, values, -inf)
            whole[known] = ~(values > np.floor(values))
        return low, high, whole

    def learn(self, step: Step) -> None:
        """Find the limits of a step's cells, after those of the steps before it."""
        self.grow()
        if isinstance(step, Call):
            self.whole[step.cells] = step.routine.whole
            return
        found = [(piece, self.of(piece.value)) for piece in step.pieces]
        self.whole[step.cells] = True
        for piece, interval in found:
            self.whole[piece.cells] &= interval.whole
            if not step.combine:
                self.low[piece.cells], self.high[piece.cells] = interval.low, interval.high
        if step.combine and (step.combine != "mul" or all(each.non_negative for _, each in found)):
            for end, limits in enumerate((self.low, self.high)):
                limits[step.cells] = IDENTITY[step.combine]
                for piece, interval in found:
                    with np.errstate(all="ignore"):
                        REDUCERS[step.combine].at(
                            limits.values,
                            piece.cells,
                            broadcast_rows((interval.low, interval.high)[end], len(piece)),
                        )
                limits[step.cells] = np.nan_to_num(
                    limits[step.cells], nan=(-inf, inf)[end], posinf=inf, neginf=-inf
                )

    def of(self, expr: Expr, by_row: bool = False) -> Interval:
        """Limits for all rows together, or for each."""
        if (expr.key, by_row) not in self._found:
            self.grow()
            with np.errstate(all="ignore"):
                for node in postorder(expr):
                    if (node.key, by_row) not in self._found:
                        args = [self._found[arg.key, by_row] for arg in node.args]
                        self._found[node.key, by_row] = self._visit(node, args, by_row)
        return self._found[expr.key, by_row]

    def _visit(self, node: Expr, args: list[Interval], by_row: bool) -> Interval:
        if node.op == "data":
            low = high = node.array
            whole = bool((low == np.floor(low)).all())
        elif node.op in ("load", "pick"):
            lows, highs, wholes = self.of_cells(possible_addresses(node))
            low, high, whole = lows.min(axis=1), highs.max(axis=1), bool(wholes.all())
        else:
            low, high, whole = operation(node, args)
        if not by_row and max(len(low), len(high)) > 1:
            low, high = low.min(keepdims=True), high.max(keepdims=True)
        return Interval(np.where(low == low, low, -inf), np.where(high == high, high, inf), whole)


def times(a: Interval, b: Interval) -> Interval:
    corners = [multiply(x, y) for x in (a.low, a.high) for y in (b.low, b.high)]
    low, high = reduce(np.minimum, corners), reduce(np.maximum, corners)
    # Underflow must not turn a positive product into a possible zero.
    return Interval(
        np.where((a.low > 0) & (b.low > 0), np.maximum(low, TINY), low), high, a.whole and b.whole
    )


def power(base: Interval, exponent: Interval) -> Interval:
    k = float(exponent.low[0])
    fixed = bool((exponent.low == k).all() and (exponent.high == k).all())
    if fixed and k % 2 == 0:
        base = magnitude(base)
    elif fixed and k % 1:
        base = base._replace(low=np.maximum(base.low, 0))
    if not base.non_negative:
        return ANYTHING
    corners = [x**y for x in (base.low, base.high) for y in (exponent.low, exponent.high)]
    low, high = reduce(np.minimum, corners), reduce(np.maximum, corners)
    whole = base.whole and exponent.whole and exponent.non_negative
    return Interval(np.where(base.low > 0, np.maximum(low, TINY), low), high, whole)


def magnitude(a: Interval) -> Interval:
    return Interval(np.maximum(np.maximum(a.low, -a.high), 0), np.maximum(-a.low, a.high), a.whole)


def operation(node: Expr, args: list[Interval]) -> Interval:
    op = RELAXED.get(node.op, node.op)
    if op == "written":
        return args[0]
    if op == "add":
        return reduce(
            lambda a, b: Interval(a.low + b.low, a.high + b.high, a.whole and b.whole), args
        )
    if op == "mul":
        return reduce(times, args)
    if op == "pow":
        return power(*args)
    if op == "div":
        return times(args[0], power(args[1], between(-1, -1)))
    if op == "abs":
        return magnitude(args[0])
    if op == "ifelse":
        _, a, b = args
        return Interval(np.minimum(a.low, b.low), np.maximum(a.high, b.high), a.whole and b.whole)
    if op in ("lt", "le"):
        a, b = args
        return Interval(compute(op, [a.high, b.low]), compute(op, [a.low, b.high]), True)
    if op in ("eq", "ne"):
        a, b = args
        may = compute("and", [a.low <= b.high, b.low <= a.high])
        must = compute("and", [a.high <= b.low, b.high <= a.low])
        return Interval(must, may, True) if op == "eq" else Interval(1 - may, 1 - must, True)
    if op not in PRIMITIVES:
        return ANYTHING
    primitive = PRIMITIVES[op]
    low, high, _ = between(*primitive.limits)
    if primitive.increasing:
        least, most = compute(op, [a.low for a in args]), compute(op, [a.high for a in args])
        low, high = np.fmin(np.fmax(least, low), high), np.fmax(np.fmin(most, high), low)
    return Interval(
        low, high, primitive.stepwise or (op in ("min", "max") and all(a.whole for a in args))
    )
