"""Products of vectors and matrices, and diagonals."""

from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.expr import ONE, Expr, data, take
from bmodel.dsl.ir.rows import Ints, expand_counts, starts_of
from bmodel.dsl.ir.values import Array, Value
from bmodel.dsl.lowering.builder import Aligned, Builder, Misuse
from bmodel.dsl.lowering.indexing import numbers
from bmodel.dsl.lowering.inspection import shape_text
from bmodel.dsl.lowering.shapes import align_arrays, as_matrix, repeat


def outer(builder: Builder, first: Value, second: Value) -> Array:
    """The matrix of the products of each element of one vector with each of another."""
    aligned, (a, b) = align_arrays(builder, (first, second))
    rows, places = expand_counts(a.sizes * b.sizes)
    j, i = np.divmod(places, a.sizes[rows])
    elements = take(a.expr, a.starts[rows] + i) * take(b.expr, b.starts[rows] + j)
    return aligned.array(elements, np.column_stack([a.sizes, b.sizes]))


def matmul(builder: Builder, first: Value, second: Value, outer_products: bool = False) -> Value:
    """The matrix product. A vector is a row on the left and a column on the right.

    As in JAGS, a one-column matrix times a one-row matrix is their inner product, unless
    `outer_products` is set.
    """
    aligned, (a, b) = align_arrays(builder, (as_matrix(builder, first), as_matrix(builder, second)))
    are_matrices = all(isinstance(value, Array) and value.rank > 1 for value in (first, second))
    left, right = _orient(a, b, prefers_inner=are_matrices and not outer_products)
    wrong = left.dims[:, 1] != right.dims[:, 0]
    if wrong.any():
        stored = int(np.argmax(wrong))
        shapes = " by ".join(shape_text(matrix.dims[stored]) for matrix in (a, b))
        raise Misuse(f"cannot multiply {shapes}", aligned.row_of(stored))
    dims = np.column_stack([left.dims[:, 0], right.dims[:, 1]])
    if a.expr.known and b.expr.known and aligned.count == 1:
        elements = data((numbers(left) @ numbers(right)).ravel(order="F"))
    else:
        elements = _sum_products(builder, left, right, dims)
    result = aligned.array(elements, dims)
    return result if are_matrices else result.squeezed()


def _orient(left: Array, right: Array, prefers_inner: bool) -> tuple[Array, Array]:
    """Two factors, with any of one row or one column turned so that they can be multiplied."""
    is_column = (left.dims[:, 1] == 1).all()
    is_column_times_row = is_column and (right.dims[:, 0] == 1).all()
    if is_column_times_row and prefers_inner and (left.sizes == right.sizes).all():
        left = _turned(left)
        right = _turned(right)
    elif is_column and not is_column_times_row:
        left = _turned(left)
    if (right.dims[:, 0] == 1).all() and (left.dims[:, 1] != 1).any():
        right = _turned(right)
    return left, right


def _turned(vector: Array) -> Array:
    """A row as a column, or a column as a row. The order of the elements stays."""
    return replace(vector, dims=vector.dims[:, ::-1])


def _sum_products(builder: Builder, left: Array, right: Array, dims: Ints) -> Expr:
    """Build the product's elements: that at (i, j) sums left[i, k] * right[k, j] over k."""
    stored, places = expand_counts(dims.prod(axis=1))
    targets, k = expand_counts(left.dims[stored, 1])
    rows = stored[targets]
    j, i = np.divmod(places[targets], left.dims[rows, 0])
    from_left = take(left.expr, left.starts[rows] + i + k * left.dims[rows, 0])
    from_right = take(right.expr, right.starts[rows] + k + j * right.dims[rows, 0])
    return builder.gather(from_left * from_right, targets, len(places))


def diagonal(builder: Builder, value: Value) -> Array:
    """The diagonal of a matrix, as a vector."""
    matrix = as_matrix(builder, value)
    rows, places = expand_counts(matrix.dims[:, 0])
    source = matrix.starts[rows] + places * (matrix.dims[rows, 0] + 1)
    return replace(matrix, expr=take(matrix.expr, source), dims=matrix.dims[:, :1])


def scatter(
    builder: Builder, aligned: Aligned, values: Array, i: Ints, j: Ints, order: Ints
) -> Array:
    """Build square matrices of zeros, with the values added at rows i and columns j."""
    rows = expand_counts(values.sizes)[0]
    targets = starts_of(order**2)[rows] + i + j * order[rows]
    elements = builder.gather(values.expr, targets, int((order**2).sum()))
    return aligned.array(elements, np.column_stack([order, order]))


def diag(builder: Builder, value: Value) -> Array:
    """The matrix that has a vector as its diagonal."""
    aligned, (vector,) = align_arrays(builder, (value,))
    places = expand_counts(vector.sizes)[1]
    return scatter(builder, aligned, vector, places, places, vector.sizes)


def r_diag(builder: Builder, value: Value) -> Value:
    """R's three functions in one, told apart by the argument's shape."""
    if isinstance(value, Array):
        return diag(builder, value) if value.squeezed().rank < 2 else diagonal(builder, value)
    return diag(builder, repeat(builder, ONE, value)) if value.known else value
