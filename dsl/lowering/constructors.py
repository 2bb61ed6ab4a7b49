"""R's ways to make vectors and matrices. An argument that a call leaves out is None."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.expr import ONE, ZERO, Expr, apply, data, load, take
from bmodel.dsl.ir.rows import broadcast_rows, expand_counts
from bmodel.dsl.ir.values import Array, Value, as_array
from bmodel.dsl.lowering import indexing, shapes
from bmodel.dsl.lowering.builder import Builder, Misuse
from bmodel.dsl.lowering.inspection import dims_of
from bmodel.grammar.errors import Code

# The share of a step by which `seq` may pass its end, so that seq(0, 0.3, 0.1) reaches it.
STEP_SLACK = 1e-10


def _number(builder: Builder, value: Value, name: str) -> Expr:
    number = builder.simplest(value)
    if not isinstance(number, Expr):
        raise Misuse(f"needs a single number for its {name}")
    return number


def _count(builder: Builder, value: Value, name: str) -> Expr:
    """An argument that gives a size."""
    count = _number(builder, value, name)
    shapes.require_known(count)
    wrong = ~(count.array >= 1) | (count.array != np.floor(count.array))
    if wrong.any():
        message = f"needs a whole number from 1 for its {name}"
        raise Misuse(message, int(np.argmax(wrong)), Code.VALUE)
    return count


def _recycled(builder: Builder, value: Value, length: Expr, each: Expr = ONE) -> Array:
    """A vector of this length, which repeats `each` element and then starts again."""
    vector = shapes.concatenate(builder, value)

    def place(_: Builder, args: list[Expr]) -> Expr:
        count, repeats, size = (arg.array for arg in args)
        return data((count - 1) // repeats % size + 1)

    counts = builder.sequence(ONE, length)
    places = builder.elementwise([counts, each, shapes.length(builder, vector)], place)
    return builder.array(indexing.index(builder, vector, [places]))


def rep(
    builder: Builder,
    x: Value,
    times: Value | None = None,
    length: Value | None = None,
    each: Value | None = None,
) -> Value:
    if each is not None:
        repeats = _count(builder, each, "each")
        x = _recycled(builder, x, shapes.length(builder, x) * repeats, repeats)
    if length is not None:
        return _recycled(builder, x, _count(builder, length, "length.out"))
    if times is None and each is None:
        raise Misuse("needs times, each or length.out")
    return x if times is None else shapes.repeat(builder, x, times)


def seq(
    builder: Builder,
    start: Value | None = None,
    end: Value | None = None,
    by: Value | None = None,
    length: Value | None = None,
) -> Value:
    if start is not None and end is None and by is None and length is None:  # seq(n) is 1:n
        return shapes.seq(builder, _count(builder, start, "end"))
    first = ONE if start is None else _number(builder, start, "from")
    step = ONE if by is None else _number(builder, by, "by")
    last = None if end is None else _number(builder, end, "to")
    if length is None:
        if last is None:
            raise Misuse("needs to or length.out")
        if by is None:
            step = apply("ifelse", apply("lt", last, first), -1, 1)
        steps = apply("floor", apply("div", last - first, step) + STEP_SLACK)
        count = _count(builder, steps + 1, "number of steps")
    else:
        count = _count(builder, length, "length.out")
        if last is not None and start is None:
            first = last - step * (count - 1)
        elif last is not None and by is None:
            step = apply("div", last - first, apply("max", count - 1, 1))
        elif last is not None:
            raise Misuse("takes only three of from, to, by and length.out")
    offsets = builder.apply("mul", builder.sequence(ZERO, count - 1), step)
    return builder.apply("add", first, offsets)


def _in_columns(builder: Builder, vector: Value, height: Expr) -> Array:
    """The matrix whose columns are the vector's elements, this many at a time."""
    aligned, (elements, heights) = shapes.align_arrays(builder, (vector, height))
    rows = broadcast_rows(heights.expr.array, aligned.count).astype(np.int64)
    return aligned.array(elements.expr, np.column_stack([rows, elements.sizes // rows]))


def matrix(
    builder: Builder,
    values: Value | None = None,
    nrow: Value | None = None,
    ncol: Value | None = None,
    byrow: Value | None = None,
) -> Value:
    values = ZERO if values is None else values
    size = shapes.length(builder, values)
    width = ONE if ncol is None else _count(builder, ncol, "ncol")
    height = data(np.ceil(size.array / width.array))
    if nrow is not None:
        height = _count(builder, nrow, "nrow")
        width = data(np.ceil(size.array / height.array)) if ncol is None else width
    uneven = (height * width).array % size.array != 0
    if uneven.any():
        raise Misuse("needs values that fill it a whole number of times", int(np.argmax(uneven)))
    by_rows = 0 if byrow is None else _number(builder, byrow, "byrow").number
    if by_rows is None:
        raise Misuse("needs TRUE or FALSE for its byrow", code=Code.VALUE)
    elements = _recycled(builder, values, height * width)
    if by_rows:
        return shapes.transpose(builder, _in_columns(builder, elements, width))
    return _in_columns(builder, elements, height)


def cbind(builder: Builder, *values: Value) -> Array:
    """The matrix with these columns. A single number fills its column."""
    parts = [shapes.as_matrix(builder, value) for value in values]
    heights = np.array(np.broadcast_arrays(*(dims_of(part)[:, 0] for part in parts)))
    height = data(heights.max(axis=0))
    for place, value in enumerate(values):
        if isinstance(value, Expr):
            parts[place] = _recycled(builder, value, height)
        elif (wrong := heights[place] != height.array).any():
            raise Misuse("needs arguments of one length", int(np.argmax(wrong)))
    return _in_columns(builder, shapes.concatenate(builder, *parts), height)


def rbind(builder: Builder, *values: Value) -> Array:
    columns = (
        shapes.transpose(builder, value) if isinstance(value, Array) and value.rank > 1 else value
        for value in values
    )
    return shapes.transpose(builder, cbind(builder, *columns))


def cumulative(operation: np.ufunc, op: str) -> Callable[[Builder, Value], Value]:
    """A function like `cumsum`. Of unknowns it is a recursion, as if a loop had been written."""

    def accumulate(builder: Builder, value: Value) -> Value:
        vector = as_array(shapes.concatenate(builder, value))
        if vector.expr.known:
            numbers = np.split(broadcast_rows(vector.expr.array, vector.count), vector.starts[1:])
            return replace(vector, expr=data(np.concatenate([*map(operation.accumulate, numbers)])))
        cells = builder.memory.allocate(vector.count)
        later = np.flatnonzero(expand_counts(vector.sizes)[1])
        builder.write(cells[vector.starts], take(vector.expr, vector.starts))
        if len(later):
            builder.write(cells[later], apply(op, load(cells[later - 1]), take(vector.expr, later)))
        return replace(vector, expr=builder.memory.read(cells))

    return accumulate
