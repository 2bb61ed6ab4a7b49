"""Operations on values. What cannot be an expression becomes a step."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bmodel.dsl.ir.evaluator import run_step
from bmodel.dsl.ir.expr import Expr, apply, columns, data, load, pick, take
from bmodel.dsl.ir.memory import MOST_CELLS, Memory
from bmodel.dsl.ir.rows import (
    Ints,
    broadcast_rows,
    concat_ranges,
    expand_counts,
    first_rows,
    ints,
    label_rows,
    starts_of,
)
from bmodel.dsl.ir.steps import IDENTITY, LARGE_MATRIX, Assign, Call, Combine, Piece, Step, assign
from bmodel.dsl.ir.values import Array, Value, as_array, as_number, is_known
from bmodel.dsl.lowering.inspection import differing, elements, shape_text
from bmodel.grammar.errors import Code
from bmodel.stdlib.routine import Routine

# The `rows` of values whose rows all share one stored row.
ALL_SHARED = np.zeros(1, dtype=np.int64)
# What a routine needs for an argument of each rank.
ROUTINE_ARGUMENTS = ("a number", "vectors of equal length", "a square matrix")


class Misuse(Exception):
    """Values that an operation cannot take. The caller knows where in the text they are.

    The message is a sentence without its subject, such as "needs a square matrix".
    """

    def __init__(self, message: str, row: int = 0, code: Code = Code.SHAPE) -> None:
        super().__init__(message)
        self.message = message
        self.row = row
        self.code = code


@dataclass
class Aligned:
    """Values with the same stored rows: one for each distinct combination that the rows hold."""

    values: list[Value]
    # The number of stored rows.
    count: int
    # The stored row that each row has.
    rows: Ints
    # As in `Array`: a random index that moves on from `rows`.
    choice: tuple[Expr, ...] = ()

    @classmethod
    def like(cls, array: Array) -> "Aligned":
        """No values, over the stored rows of an array."""
        return cls([], len(array.dims), array.rows, array.choice)

    def array(self, expr: Expr, dims: Ints) -> Array:
        """A result with these elements and dimensions for the stored rows."""
        return Array(expr, dims, self.rows, self.choice)

    def row_of(self, stored: int) -> int:
        """The first row that has a stored row."""
        return int(np.argmax(self.rows == stored))

    def dims(self, place: int) -> Ints:
        """The dimensions of one of the values, in each stored row."""
        value = self.values[place]
        return value.dims if isinstance(value, Array) else np.ones((self.count, 0), dtype=np.int64)


class Builder:
    """Builds values over `count` rows, in a memory, and collects the steps that they need."""

    def __init__(self, memory: Memory, count: int = 1, steps: list[Step] | None = None) -> None:
        self.memory = memory
        self.count = count
        self.steps: list[Step] = [] if steps is None else steps
        # The array functions that have been built, so that a repeated call shares their cells.
        self.results: dict[Any, Value] = {}

    def over(self, count: int) -> "Builder":
        """A builder with the same memory and steps, over another number of rows."""
        other = copy(self)
        other.count = count
        return other

    def emit(self, step: Step) -> Expr:
        """Add a step, or run it now if all that it reads is known. Return its cells."""
        random = isinstance(step, Call) and step.routine.random
        if not random and all(self.memory.known[sources].all() for sources, _ in step.edges):
            run_step(step, self.memory.values)
            self.memory.known[step.cells] = True
        else:
            self.steps.append(step)
        return self.memory.read(step.cells)

    def write(self, cells: Ints, expr: Expr) -> None:
        """Make the cells hold the expression: now if it is known, and else by a step."""
        if expr.known:
            self.memory.fix(cells, expr.array)
        elif len(cells):
            self.emit(assign(cells, expr))

    def store(self, expr: Expr, count: int) -> int:
        """Put the rows side by side in memory, and return the first one's address."""
        addresses = expr.array
        if expr.op == "load" and len(addresses) == count and (np.diff(addresses) == 1).all():
            return int(addresses[0])
        cells = self.memory.allocate(count)
        self.write(cells, expr)
        return self.memory.size - count

    def gather(self, expr: Expr, targets: Ints, count: int, combine: Combine = "add") -> Expr:
        """Reduce the expression's rows into `count` cells."""
        return self.gather_all([Piece(targets, expr)], count, combine)

    def gather_all(self, pieces: list[Piece], count: int, combine: Combine = "add") -> Expr:
        """Reduce several pieces into `count` new cells, which the pieces number from 0."""
        cells = self.memory.allocate(count)
        placed = tuple(Piece(cells[piece.cells], piece.value) for piece in pieces if len(piece))
        step = Assign(placed, combine)
        self.memory.fix(np.setdiff1d(cells, step.cells, assume_unique=True), IDENTITY[combine])
        if step.pieces:
            self.emit(step)
        return self.memory.read(cells)

    def align(self, values: Sequence[Value], distinct: bool = False) -> Aligned:
        """Bring values to common stored rows. With `distinct`, no two rows share one."""
        varying = [value for value in values if not _is_shared(value)]
        lead = varying[0] if varying else None
        if isinstance(lead, Array) and lead.choice and not distinct:
            if all(_same_choice(value, lead) for value in varying):
                count = len(lead.dims)
                table = [_over_stored_rows(value, count) for value in values]
                return Aligned(table, count, lead.rows, lead.choice)
        values = [self.resolve(value) for value in values]
        rows = np.arange(self.count) if distinct else self._distinct_combinations(values)
        first = first_rows(rows)
        return Aligned([self._at_rows(value, first) for value in values], len(first), rows)

    def _distinct_combinations(self, values: Sequence[Value]) -> Ints:
        """A number for each row, which rows share if all the values are the same in them."""
        keys: list[Any] = []
        for value in values:
            keys += columns(value) if isinstance(value, Expr) else [value.rows]
        if all(len(key) <= 1 for key in keys):
            return ALL_SHARED
        return label_rows(keys, self.count)

    def _at_rows(self, value: Value, rows: Ints) -> Value:
        if isinstance(value, Expr):
            return take(value, rows)
        return value.stored(broadcast_rows(value.rows, self.count)[rows])

    def resolve(self, value: Value) -> Value:
        """Move an array's random choice into its elements."""
        if isinstance(value, Expr) or not value.choice:
            return value
        which = broadcast_rows(value.rows, self.count)
        rows, places = expand_counts(value.sizes[which])
        base = self.store(value.expr, value.count) + value.starts[which][rows] + places
        triples = [take(part, rows) for part in element_choice(value)]
        return Array(pick(base, triples), value.dims[which], np.arange(self.count))

    def scalar(self, expr: Expr, aligned: Aligned) -> Expr:
        """Go from one number for each stored row to one for each row."""
        if aligned.choice and not expr.uniform:
            return pick(self.store(expr, aligned.count) + aligned.rows, aligned.choice)
        return take(expr, aligned.rows)

    def simplest(self, value: Value) -> Value:
        """The value as a number, if it is an array with one element in every row."""
        if isinstance(value, Expr) or (value.sizes != 1).any():
            return value
        return self.scalar(value.expr, Aligned.like(value))

    def with_rank(self, value: Value, rank: int) -> Value:
        """Add or drop axes of length 1. The result has a higher rank if that is not enough."""
        if isinstance(value, Expr):
            if not rank:
                return value
            aligned = self.align([value])
            element = as_number(aligned.values[0])
            return aligned.array(element, np.ones((aligned.count, rank), dtype=np.int64))
        if not rank:
            return self.simplest(value)
        value = value.squeezed() if value.rank > rank else value
        padding = np.ones((len(value.dims), max(rank - value.rank, 0)), dtype=np.int64)
        return replace(value, dims=np.hstack([value.dims, padding]))

    def array(self, value: Value, rank: int = 1) -> Array:
        """The value as an array of at least this rank."""
        if isinstance(value, Array) and value.rank >= rank:
            return value
        return as_array(self.with_rank(value, rank))

    def expand(self, value: Value) -> tuple[Ints, Expr]:
        """List every element of every row: its row, and the elements as one expression."""
        if isinstance(value, Expr):
            return np.arange(self.count), value
        dense = as_array(self.align([value], distinct=True).values[0])
        return expand_counts(dense.sizes)[0], dense.expr

    def elementwise(
        self,
        values: Sequence[Value],
        operate: Callable[["Builder", list[Expr]], Expr],
        distinct: bool = False,
    ) -> Value:
        """Apply an operation on numbers to each element. `distinct` is as in `align`."""
        if all(isinstance(value, Expr) for value in values):
            return operate(self, [value for value in values if isinstance(value, Expr)])
        aligned = self.align(values, distinct)
        dims = _common_dims(aligned)
        rows, places = expand_counts(dims.prod(axis=1))
        operands = []
        for value in aligned.values:
            if isinstance(value, Expr):
                operands.append(take(value, rows))
            elif value.count == len(rows):
                operands.append(value.expr)
            else:
                operands.append(take(value.expr, value.starts[rows] + places % value.sizes[rows]))
        try:
            return aligned.array(operate(self.over(len(rows)), operands), dims)
        except Misuse as misuse:
            raise Misuse(misuse.message, aligned.row_of(rows[misuse.row]), misuse.code) from None

    def apply(self, op: str, *values: Value) -> Value:
        """Apply a primitive to each element."""
        return self.elementwise(values, lambda _, args: apply(op, *args))

    def reduce(self, combine: Combine, value: Value) -> Expr:
        """Combine the elements of each row into one number."""
        value = self.simplest(value)
        if isinstance(value, Expr):
            return value
        reduced = self.gather(value.expr, expand_counts(value.sizes)[0], len(value.dims), combine)
        return self.scalar(reduced, Aligned.like(value))

    def sequence(self, first: Expr, last: Expr) -> Array:
        """first, first + 1, ..., last, from known ends."""
        aligned = self.align([first, last])
        low, high = (broadcast_rows(as_number(end).array, aligned.count) for end in aligned.values)
        sizes = np.maximum(high - low + 1, 0)
        if not sizes.sum() <= MOST_CELLS:
            raise Misuse(f"is longer than the limit of {MOST_CELLS:,} values", code=Code.LIMIT)
        rows, places = expand_counts(ints(sizes))
        return aligned.array(data(low[rows] + places), ints(sizes)[:, None])

    def run(self, routine: Routine, values: Sequence[Value]) -> Value:
        """Call a compiled routine on each row. All its arguments' axes must have one size."""
        if routine.elementwise:
            return self.elementwise(
                values, lambda inner, args: inner._call_on_numbers(routine, args), distinct=True
            )
        shapes = routine.arguments
        pairs = zip(values, shapes, strict=True)
        ranked = [self.with_rank(value, len(shape)) for value, shape in pairs]
        aligned = self.align(ranked, distinct=routine.random)
        size = next(aligned.dims(place)[:, 0] for place, shape in enumerate(shapes) if shape)
        for place, shape in enumerate(shapes):
            dims = aligned.dims(place)
            wrong = (dims != size[:, None]).any(axis=1) | (dims.shape[1] != len(shape))
            if wrong.any():
                stored = int(np.argmax(wrong))
                message = f"needs {ROUTINE_ARGUMENTS[len(shape)]}, not {shape_text(dims[stored])}"
                raise Misuse(message, aligned.row_of(stored))
        dims = np.repeat(size[:, None], len(routine.result), axis=1)
        result = self.call(routine, aligned, size, dims.prod(axis=1))
        return aligned.array(result, dims) if routine.result else self.scalar(result, aligned)

    def call(
        self, routine: Routine, aligned: Aligned, size: Ints, lengths: Ints, **more: Any
    ) -> Expr:
        """Lay out each stored row's inputs, call the routine, and read `lengths` results.

        `more` has other fields of the `Call`.
        """
        only = aligned.values[0] if aligned.values else None
        if routine.bulk and isinstance(only, Array) and only.expr.known and aligned.count == 1:
            numbers = broadcast_rows(only.expr.array, only.count).reshape(only.dims[0])
            return data(routine.bulk(numbers))
        is_constant = not routine.random and all(map(is_known, aligned.values))
        if is_constant and size.max(initial=0) >= LARGE_MATRIX:
            # Every chain would get a copy of cells that nothing reads again.
            return Builder(Memory())._laid_out(routine, aligned, size, lengths, more)
        return self._laid_out(routine, aligned, size, lengths, more)

    def _laid_out(
        self, routine: Routine, aligned: Aligned, size: Ints, lengths: Ints, more: dict[str, Any]
    ) -> Expr:
        widths = [aligned.dims(place).prod(axis=1) for place in range(len(aligned.values))]
        input_sizes = sum(widths, np.zeros(aligned.count, dtype=np.int64))
        inputs = self.memory.reserve(input_sizes.sum()) + starts_of(input_sizes)
        at = inputs
        for value, width in zip(aligned.values, widths, strict=True):
            self.write(concat_ranges(at, width), elements(value))
            at = at + width
        output_sizes = lengths + routine.work(size)
        outputs = self.memory.reserve(output_sizes.sum()) + starts_of(output_sizes)
        self.emit(Call(routine, inputs, input_sizes, outputs, output_sizes, size, **more))
        return self.memory.read(concat_ranges(outputs, lengths))

    def _call_on_numbers(self, routine: Routine, args: list[Expr]) -> Expr:
        ones = np.ones(self.count, dtype=np.int64)
        aligned = Aligned(list(args[: len(routine.arguments)]), self.count, np.arange(self.count))
        return self.call(routine, aligned, ones, ones)

    def barrier(self, expr: Expr) -> Expr:
        """Copy a value through a step that passes no information back, as `cut` does."""
        if expr.known:
            return expr
        cells = self.memory.allocate(self.count)
        self.steps.append(replace(assign(cells, expr), barrier=True))
        return load(cells)


def _is_shared(value: Value) -> bool:
    """Whether the value is the same in every row."""
    if isinstance(value, Expr):
        return value.uniform
    return len(value.dims) == 1 and not value.choice


def _same_choice(value: Value, lead: Array) -> bool:
    return (
        isinstance(value, Array)
        and value.choice == lead.choice
        and len(value.dims) == len(lead.dims)
        and np.array_equal(value.rows, lead.rows)
    )


def _over_stored_rows(value: Value, count: int) -> Value:
    """A value that has `count` stored rows or is shared, with one row for each of those."""
    if isinstance(value, Expr):
        return value
    if _is_shared(value):
        return value.stored(np.zeros(count, dtype=np.int64))
    return value.stored(np.arange(count))


def element_choice(array: Array) -> list[Expr]:
    """The array's choice, with strides that count elements instead of stored arrays."""
    triples = list(array.choice)
    triples[1::3] = [stride * data(array.sizes[array.rows]) for stride in triples[1::3]]
    return triples


def _common_dims(aligned: Aligned) -> Ints:
    """The shape of an elementwise result. Only a single number is recycled."""
    arrays = [value for value in aligned.values if isinstance(value, Array)]
    arrays.sort(key=lambda array: -array.count)
    for other in arrays[1:]:
        wrong = differing(arrays[0].dims, other.dims) & (other.sizes != 1)
        if wrong.any():
            stored = int(np.argmax(wrong))
            shapes = " with ".join(shape_text(array.dims[stored]) for array in (arrays[0], other))
            raise Misuse(f"cannot combine {shapes}", aligned.row_of(stored))
    return arrays[0].dims
