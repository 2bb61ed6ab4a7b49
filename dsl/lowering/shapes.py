"""Functions that reduce, join, reshape or multiply arrays."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np

from bmodel.dsl.ir.expr import ONE, Expr, apply, data, take
from bmodel.dsl.ir.rows import (
    Ints,
    broadcast_rows,
    concat_ranges,
    expand_counts,
    ints,
    label_rows,
    starts_of,
)
from bmodel.dsl.ir.steps import Combine, Piece
from bmodel.dsl.ir.values import Array, Value, is_known
from bmodel.dsl.lowering.builder import Aligned, Builder, Misuse, shape_text
from bmodel.dsl.lowering.indexing import index, numbers


def arrays(
    builder: Builder, values: tuple[Value, ...], rank: int = 1
) -> tuple[Aligned, list[Array]]:
    aligned = builder.align([builder.array(value, rank) for value in values])
    return aligned, [value for value in aligned.values if isinstance(value, Array)]


def require_known(*values: Value) -> None:
    if not all(map(is_known, values)):
        raise Misuse("needs data here, not an unknown quantity")


def reduction(combine: Combine) -> Callable[..., Value]:
    def reduce_all(builder: Builder, *values: Value) -> Value:
        parts = (builder.reduce(combine, value) for value in values)
        return reduce(lambda a, b: apply(combine, a, b), parts)

    return reduce_all


def log_total(builder: Builder, terms: Value) -> Value:
    terms = builder.apply("defined", terms)
    peak = apply("max", builder.reduce("max", terms), -1e300)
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
    require_known(count)
    return builder.sequence(ONE, builder.reduce("add", count))


def coordinate(axis: int) -> Callable[[Builder, Value], Array]:
    def of(builder: Builder, value: Value) -> Array:
        matrix = builder.array(value, 2)
        rows, places = expand_counts(matrix.sizes)
        return Array(
            data(np.divmod(places, matrix.dims[rows, 0])[1 - axis] + 1), matrix.dims, matrix.rows
        )

    return of


def concatenate(builder: Builder, *values: Value) -> Array:
    aligned, parts = arrays(builder, values)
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
    require_known(times)
    aligned, (x, n) = arrays(builder, (value, times))
    counts = broadcast_rows(n.expr.array, n.count)
    if ((counts < 0) | (counts != np.floor(counts))).any() or counts.sum() > 1e8:
        raise Misuse("needs whole numbers of repeats, from 0 to 100 million in all")
    if n.count == aligned.count:  # one count repeats the whole
        sizes = x.sizes * ints(counts)
        rows, places = expand_counts(sizes)
        return aligned.array(take(x.expr, x.starts[rows] + places % x.sizes[rows]), sizes[:, None])
    if (x.sizes != n.sizes).any():
        raise Misuse("needs one count, or one for each element")
    sizes = ints(np.bincount(expand_counts(x.sizes)[0], counts, aligned.count))
    return aligned.array(take(x.expr, expand_counts(ints(counts))[0]), sizes[:, None])


def as_matrix(builder: Builder, value: Value) -> Array:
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


def outer(builder: Builder, first: Value, second: Value) -> Array:
    aligned, (a, b) = arrays(builder, (first, second))
    rows, places = expand_counts(a.sizes * b.sizes)
    j, i = np.divmod(places, a.sizes[rows])
    elements = take(a.expr, a.starts[rows] + i) * take(b.expr, b.starts[rows] + j)
    return aligned.array(elements, np.column_stack([a.sizes, b.sizes]))


def matmul(builder: Builder, first: Value, second: Value, outer_products: bool = False) -> Value:
    """A vector is a row on the left and a column on the right.

    As in JAGS, a one-column matrix times a one-row matrix is their inner product, unless
    `outer_products` is set.
    """
    aligned, (a, b) = arrays(builder, (as_matrix(builder, first), as_matrix(builder, second)))
    left, right = a.dims, b.dims
    matrices = [isinstance(value, Array) and value.rank > 1 for value in (first, second)]
    crossed = (left[:, 1] == 1).all() and (right[:, 0] == 1).all()
    if crossed and all(matrices) and not outer_products and (a.sizes == b.sizes).all():
        left, right = left[:, ::-1], right[:, ::-1]
    elif (left[:, 1] == 1).all() and not crossed:
        left = left[:, ::-1]
    if (right[:, 0] == 1).all() and (left[:, 1] != 1).any():
        right = right[:, ::-1]
    if (wrong := left[:, 1] != right[:, 0]).any():
        stored = int(np.argmax(wrong))
        shapes = " by ".join(shape_text(matrix.dims[stored]) for matrix in (a, b))
        raise Misuse(f"cannot multiply {shapes}", aligned.row_of(stored))
    dims = np.column_stack([left[:, 0], right[:, 1]])
    if a.expr.known and b.expr.known and aligned.count == 1:
        x, y = (numbers(m).reshape(d[0], order="F") for m, d in ((a, left), (b, right)))
        elements = data((x @ y).ravel(order="F"))
    else:
        rows, places = expand_counts(dims.prod(axis=1))
        cells, k = expand_counts(left[rows, 1])
        rows, (j, i) = rows[cells], np.divmod(places[cells], left[rows[cells], 0])
        x_part = take(a.expr, a.starts[rows] + i + k * left[rows, 0])
        y_part = take(b.expr, b.starts[rows] + k + j * right[rows, 0])
        elements = builder.gather(x_part * y_part, cells, len(places))
    result = aligned.array(elements, dims)
    return result if all(matrices) else result.squeezed()


def diagonal(builder: Builder, value: Value) -> Array:
    matrix = as_matrix(builder, value)
    rows, places = expand_counts(matrix.dims[:, 0])
    source = matrix.starts[rows] + places * (matrix.dims[rows, 0] + 1)
    return replace(matrix, expr=take(matrix.expr, source), dims=matrix.dims[:, :1])


def scattered(
    builder: Builder, aligned: Aligned, values: Array, i: Ints, j: Ints, order: Ints
) -> Array:
    """Square matrices of zeros, with the values added at rows i and columns j."""
    rows = expand_counts(values.sizes)[0]
    targets = starts_of(order**2)[rows] + i + j * order[rows]
    elements = builder.gather(values.expr, targets, int((order**2).sum()))
    return aligned.array(elements, np.column_stack([order, order]))


def diag(builder: Builder, value: Value) -> Array:
    aligned, (vector,) = arrays(builder, (value,))
    places = expand_counts(vector.sizes)[1]
    return scattered(builder, aligned, vector, places, places, vector.sizes)


def r_diag(builder: Builder, value: Value) -> Value:
    """R's three functions in one, told apart by the argument's shape."""
    if isinstance(value, Array):
        return diag(builder, value) if value.squeezed().rank < 2 else diagonal(builder, value)
    return diag(builder, repeat(builder, ONE, value)) if value.known else value


def stick_breaking(builder: Builder, value: Value) -> Value:
    """Each piece is its share of what the earlier ones left, and the last takes the rest."""
    shares = concatenate(builder, value, ONE)
    rows, places = expand_counts(shares.sizes)
    pieces, earlier = expand_counts(places)
    left = 1 - take(shares.expr, shares.starts[rows[pieces]] + earlier)
    return replace(shares, expr=shares.expr * builder.gather(left, pieces, len(rows), "mul"))


def links(adj: Array, num: Array) -> tuple[Ints, Ints]:
    """The two ends of each link of a neighbour list, counted from 0 within its row."""
    require_known(adj, num)
    counts, ends = (
        ints(broadcast_rows(num.expr.array, num.count)),
        ints(broadcast_rows(adj.expr.array, adj.count)) - 1,
    )
    rows, areas = expand_counts(num.sizes)
    if (counts < 0).any() or (np.bincount(rows, counts) != adj.sizes).any():
        raise Misuse(
            f"needs as many neighbours, {adj.count}, as their counts add up to, {counts.sum()}"
        )
    if ((ends < 0) | (ends >= np.repeat(num.sizes, adj.sizes))).any():
        raise Misuse(f"needs neighbours that are numbered from 1 to {num.sizes[0]}")
    return np.repeat(areas, counts), ends


def neighbours(builder: Builder, weights: Value, adj: Value, num: Value) -> Array:
    aligned, (values, ends, counts) = arrays(builder, (weights, adj, num))
    return scattered(builder, aligned, values, *links(ends, counts), counts.sizes)


def link_graph(builder: Builder, adj: Value, num: Value) -> tuple[Aligned, Ints, object]:
    """All the rows' areas as one sparse graph, and the stored row of each area."""
    from scipy.sparse import coo_array

    aligned, (ends, counts) = arrays(builder, (adj, num))
    offset = np.repeat(counts.starts, ends.sizes)
    i, j = links(ends, counts)
    graph = coo_array((np.ones(len(i)), (i + offset, j + offset)), (counts.count,) * 2).tocsr()
    return aligned, expand_counts(counts.sizes)[0], graph


def count_components(builder: Builder, adj: Value, num: Value) -> Expr:
    from scipy.sparse.csgraph import connected_components

    aligned, rows, graph = link_graph(builder, adj, num)
    _, first = np.unique(connected_components(graph, directed=False)[1], return_index=True)
    return builder.scalar(data(np.bincount(rows[first])), aligned)


def mutual(builder: Builder, adj: Value, num: Value) -> Expr:
    graph = link_graph(builder, adj, num)[2]
    return data((graph != graph.T).nnz == 0)  # type: ignore[attr-defined]


def in_order(builder: Builder, ranks: Value, latent: Value) -> Array:
    """For each step up in the known ranks, whether all latent values below it are the smaller."""
    aligned, (y, z) = arrays(builder, (ranks, latent))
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


# Each with the least and the most arguments that it takes.
PUBLIC: dict[str, tuple[Callable[..., Value], int, int]] = {
    "sum": (reduction("add"), 1, 10**6),
    "prod": (reduction("mul"), 1, 10**6),
    "least": (reduction("min"), 1, 10**6),
    "greatest": (reduction("max"), 1, 10**6),
    "c": (concatenate, 1, 10**6),
    "length": (length, 1, 1),
    "dim": (dim, 1, 1),
    "rep": (repeat, 2, 2),
    "t": (transpose, 1, 1),
    "matmul": (matmul, 2, 2),
    "r_diag": (r_diag, 1, 1),
    "stick_breaking": (stick_breaking, 1, 1),
}
INTERNAL: dict[str, Callable[..., Value]] = {
    "total": reduction("add"),
    "log_total": log_total,
    "at": lambda builder, base, *slots: index(builder, base, slots),
    "nrow": nrow,
    "seq": seq,
    "along": lambda builder, value: seq(builder, length(builder, value)),
    "row": coordinate(0),
    "col": coordinate(1),
    "outer": outer,
    "diagonal": diagonal,
    "diag": diag,
    "neighbours": neighbours,
    "components": count_components,
    "mutual": mutual,
    "in_order": in_order,
}
