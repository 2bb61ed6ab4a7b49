"""Functions that measure, reduce, join or reshape arrays."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np

from bmodel.dsl.ir.expr import ONE, Expr, apply, data, take
from bmodel.dsl.ir.rows import (
    broadcast_rows,
    concat_ranges,
    expand_counts,
    ints,
    label_rows,
    starts_of,
)
from bmodel.dsl.ir.steps import Combine, Piece
from bmodel.dsl.ir.values import Array, Value, is_known
from bmodel.dsl.lowering.builder import Aligned, Builder, Misuse
from bmodel.dsl.lowering.inspection import shape_text
from bmodel.grammar.errors import Code

MOST_REPEATS = 10**8
# It stands in for a greatest term of -inf, so that taking it off gives no NaN.
LOWEST_PEAK = -1e300


def align_arrays(
    builder: Builder, values: tuple[Value, ...], rank: int = 1
) -> tuple[Aligned, list[Array]]:
    """Bring values to common stored rows, as arrays of at least this rank."""
    aligned = builder.align([builder.array(value, rank) for value in values])
    return aligned, [value for value in aligned.values if isinstance(value, Array)]


def require_known(*values: Value) -> None:
    if not all(map(is_known, values)):
        raise Misuse("needs data here, not an unknown quantity", code=Code.VALUE)


def reduction(combine: Combine) -> Callable[..., Value]:
    """The function that combines all the elements of all its arguments, as `sum` does."""

    def reduce_all(builder: Builder, *values: Value) -> Value:
        parts = (builder.reduce(combine, value) for value in values)
        return reduce(lambda a, b: apply(combine, a, b), parts)

    return reduce_all


def log_total(builder: Builder, terms: Value) -> Value:
    """log(sum(exp(terms))), without overflow."""
    terms = builder.apply("defined", terms)
    peak = apply("max", builder.reduce("max", terms), LOWEST_PEAK)
    scaled = builder.apply("exp", builder.apply("add", terms, -peak))
    return peak + apply("log", builder.reduce("add", scaled))


def length(builder: Builder, value: Value) -> Expr:
    return data(value.sizes[value.rows]) if isinstance(value, Array) else ONE


def dim(builder: Builder, value: Value) -> Value:
    array = builder.array(value)
    return Array(data(array.dims.ravel()), np.full((len(array.dims), 1), array.rank), array.rows)


def nrow(builder: Builder, value: Value) -> Expr:
    array = builder.array(value)
    return data(array.dims[array.rows, 0])


def seq(builder: Builder, count: Value) -> Array:
    """The vector 1, 2, ..., count."""
    require_known(count)
    return builder.sequence(ONE, builder.reduce("add", count))


def row_numbers(builder: Builder, value: Value) -> Array:
    """A matrix of the same shape that holds each element's row, from 1."""
    matrix = builder.array(value, 2)
    stored, places = expand_counts(matrix.sizes)
    return Array(data(places % matrix.dims[stored, 0] + 1), matrix.dims, matrix.rows)


def column_numbers(builder: Builder, value: Value) -> Array:
    """A matrix of the same shape that holds each element's column, from 1."""
    matrix = builder.array(value, 2)
    stored, places = expand_counts(matrix.sizes)
    return Array(data(places // matrix.dims[stored, 0] + 1), matrix.dims, matrix.rows)


def concatenate(builder: Builder, *values: Value) -> Array:
    """All the values' elements in one vector, as R's `c` gives them."""
    aligned, parts = align_arrays(builder, values)
    sizes = sum((part.sizes for part in parts), np.zeros(aligned.count, dtype=np.int64))
    if len(parts) == 1:
        return aligned.array(parts[0].expr, sizes[:, None])
    cells = builder.memory.allocate(sizes.sum())
    at = starts_of(sizes)
    for part in parts:
        builder.write(cells[concat_ranges(at, part.sizes)], part.expr)
        at = at + part.sizes
    return aligned.array(builder.memory.read(cells), sizes[:, None])


def repeat(builder: Builder, value: Value, times: Value) -> Array:
    """R's `rep`, with one count for the whole vector or one for each element."""
    require_known(times)
    aligned, (x, n) = align_arrays(builder, (value, times))
    counts = broadcast_rows(n.expr.array, n.count)
    if ((counts < 0) | (counts != np.floor(counts))).any() or counts.sum() > MOST_REPEATS:
        raise Misuse(
            "needs whole numbers of repeats, from 0 to 100 million in all", code=Code.VALUE
        )
    if n.count == aligned.count:  # one count repeats the whole
        sizes = x.sizes * ints(counts)
        rows, places = expand_counts(sizes)
        return aligned.array(take(x.expr, x.starts[rows] + places % x.sizes[rows]), sizes[:, None])
    if (x.sizes != n.sizes).any():
        raise Misuse("needs one count, or one for each element")
    sizes = ints(np.bincount(expand_counts(x.sizes)[0], counts, aligned.count))
    return aligned.array(take(x.expr, expand_counts(ints(counts))[0]), sizes[:, None])


def as_matrix(builder: Builder, value: Value) -> Array:
    """The value with two axes. A vector is a column."""
    matrix = builder.array(builder.with_rank(value, 2))
    if matrix.rank > 2:
        raise Misuse(f"needs a vector or a matrix, not {shape_text(matrix.dims[0])}")
    return matrix


def transpose(builder: Builder, value: Value) -> Array:
    matrix = as_matrix(builder, value)
    rows, places = expand_counts(matrix.sizes)
    height, width = matrix.dims[rows].T
    source = matrix.starts[rows] + places // width + places % width * height
    return replace(matrix, expr=take(matrix.expr, source), dims=matrix.dims[:, ::-1])


def stick_breaking(builder: Builder, value: Value) -> Value:
    """The pieces of a stick: each is its share of what is left, and the last takes the rest."""
    shares = concatenate(builder, value, ONE)
    rows, places = expand_counts(shares.sizes)
    pieces, earlier = expand_counts(places)
    left = 1 - take(shares.expr, shares.starts[rows[pieces]] + earlier)
    return replace(shares, expr=shares.expr * builder.gather(left, pieces, len(rows), "mul"))


def in_order(builder: Builder, ranks: Value, latent: Value) -> Array:
    """For each step up in the known ranks, whether all latent values below it are the smaller."""
    aligned, (y, z) = align_arrays(builder, (ranks, latent))
    values = broadcast_rows(y.expr.array, y.count)
    given = np.flatnonzero(~np.isnan(values))
    rows = expand_counts(y.sizes)[0][given]
    level = label_rows([rows, values[given]], len(given))
    count = int(level.max(initial=-1)) + 1
    members = [Piece(level, take(z.expr, given))]
    tops, bottoms = (builder.gather_all(members, count, combine) for combine in ("max", "min"))
    row_of_level = np.zeros(count, dtype=np.int64)
    row_of_level[level] = rows
    below = np.flatnonzero(np.diff(row_of_level) == 0)
    holds = apply("lt", take(tops, below), take(bottoms, below + 1)) if len(below) else ONE
    return aligned.array(holds, np.bincount(row_of_level[below], minlength=aligned.count)[:, None])
