"""Interval analysis: between which limits an expression lies, wherever it is defined."""

from collections.abc import Iterable
from functools import reduce
from math import inf, isinf

import numpy as np

from bmodel.dsl.ir.evaluator import REDUCERS
from bmodel.dsl.ir.expr import RELAXED, Expr, possible_addresses, postorder
from bmodel.dsl.ir.graph import Unknown
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import ByCell, Floats, Ints, Mask, broadcast_rows, concat_indices, mask_of
from bmodel.dsl.ir.steps import IDENTITY, Assign, Call, Step
from bmodel.stdlib.intervals import ANYTHING, TINY, Interval, plus, times
from bmodel.stdlib.primitives import PRIMITIVES


class Ranges:
    """The limits of every cell. A continuous unknown is taken never to sit on its bounds."""

    def __init__(
        self, memory: Memory, unknowns: Iterable[Unknown], steps: Iterable[Step] = ()
    ) -> None:
        self.memory = memory
        self.low = ByCell(0, -inf)
        self.high = ByCell(0, inf)
        self.whole = np.zeros(0, dtype=bool)
        self.unknown = np.zeros(0, dtype=bool)
        self.continuous = np.zeros(0, dtype=bool)  # the unknowns that can each move on their own
        self._found: dict[tuple[bytes, bool], Interval] = {}
        self.grow()
        self._add_unknowns(list(unknowns))
        for step in steps:
            self.learn(step)

    def grow(self) -> None:
        """Cover the cells that memory has gained."""
        if len(self.whole) < self.memory.size:
            size = self.memory.size * 5 // 4
            self.low = self.low.widened(size)
            self.high = self.high.widened(size)
            self.whole = mask_of(size, np.flatnonzero(self.whole))
            self.unknown = mask_of(size, np.flatnonzero(self.unknown))
            self.continuous = mask_of(size, np.flatnonzero(self.continuous))

    def is_computed(self, cells: Ints) -> Mask:
        """Which cells hold neither a constant nor an unknown."""
        self.grow()
        return ~(self.memory.known[cells] | self.unknown[cells])

    def of_cells(self, cells: Ints) -> tuple[Floats, Floats, Mask]:
        """Each cell's limits, and whether it is whole. A missing value has an empty interval."""
        low = self.low[cells]
        high = self.high[cells]
        whole = self.whole[cells]
        if (known := self.memory.known[cells]).any():
            values = self.memory.values[cells[known]]
            missing = np.isnan(values)
            low[known] = np.where(missing, inf, values)
            high[known] = np.where(missing, -inf, values)
            whole[known] = missing | (values == np.floor(values))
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
                self.low[piece.cells] = interval.low
                self.high[piece.cells] = interval.high
        is_increasing = step.combine != "mul" or all(each.non_negative for _, each in found)
        if step.combine and is_increasing:
            _reduce_limits(self.low, step, [each.low for _, each in found], undefined=-inf)
            _reduce_limits(self.high, step, [each.high for _, each in found], undefined=inf)

    def of(self, expr: Expr, by_row: bool = False) -> Interval:
        """The expression's limits, for all rows together or for each."""
        if (expr.key, by_row) not in self._found:
            self.grow()
            for node in postorder(expr):
                if (node.key, by_row) not in self._found:
                    args = [self._found[arg.key, by_row] for arg in node.args]
                    self._found[node.key, by_row] = self._visit(node, args, by_row)
        return self._found[expr.key, by_row]

    def _add_unknowns(self, unknowns: list[Unknown]) -> None:
        for unknown in unknowns:
            self.low[unknown.table] = unknown.lower[:, None]
            self.high[unknown.table] = unknown.upper[:, None]
            self.whole[unknown.table] = unknown.discrete
            self.unknown[unknown.table] = True
            self.continuous[unknown.table] = not unknown.discrete and unknown.geometry == "free"
        cells = concat_indices(unknown.table for unknown in unknowns if not unknown.discrete)
        low = self.low.values[cells]
        high = self.high.values[cells]
        just_above = np.where(np.isfinite(low), np.nextafter(low, inf), low)
        self.low[cells] = np.where(low == 0, TINY, just_above)
        self.high[cells] = np.where(np.isfinite(high), np.nextafter(high, -inf), high)

    def _visit(self, node: Expr, args: list[Interval], by_row: bool) -> Interval:
        if node.number is not None:
            low = high = node.array
            whole = node.number.is_integer() or isinf(node.number)
        elif node.known:
            low = high = node.array
            whole = bool((low == np.floor(low)).all())
        elif node.op in ("load", "pick"):
            lows, highs, wholes = self.of_cells(possible_addresses(node))
            low = lows.min(axis=1)
            high = highs.max(axis=1)
            whole = bool(wholes.all())
        else:
            low, high, whole = operation(node, args)
        if not by_row and max(len(low), len(high)) > 1:
            low = low.min(keepdims=True)
            high = high.max(keepdims=True)
        # A limit such as inf - inf says nothing.
        return Interval(np.fmax(low, -inf), np.fmin(high, inf), whole)


def _reduce_limits(limits: ByCell, step: Assign, ends: list[Floats], undefined: float) -> None:
    """Set one limit of a reduction's cells, from the same limit of each of its pieces."""
    limits[step.cells] = IDENTITY[step.combine]
    with np.errstate(all="ignore"):
        for piece, end in zip(step.pieces, ends, strict=True):
            REDUCERS[step.combine].at(limits.values, piece.cells, broadcast_rows(end, len(piece)))
    found = limits[step.cells]
    limits[step.cells] = np.where(np.isnan(found), undefined, found)


def operation(node: Expr, args: list[Interval]) -> Interval:
    """The limits of the node's operation, on arguments within these."""
    op = RELAXED.get(node.op, node.op)
    with np.errstate(all="ignore"):
        if op == "add":
            return reduce(plus, args)
        if op == "mul":
            return reduce(times, args)
        return PRIMITIVES[op].interval_over(args) if op in PRIMITIVES else ANYTHING
