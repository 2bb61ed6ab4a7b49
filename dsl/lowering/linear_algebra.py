"""Products of vectors and matrices, and diagonals."""

from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.expr import ONE, Expr, data, take
from bmodel.dsl.ir.rows import Ints, broadcast_rows, expand_counts, ints, starts_of
from bmodel.dsl.ir.values import Array, Value
from bmodel.dsl.lowering.builder import ALL_SHARED, Aligned, Builder, Misuse
from bmodel.dsl.lowering.indexing import numbers
from bmodel.dsl.lowering.inspection import shape_text
from bmodel.dsl.lowering.shapes import align_arrays, as_matrix, repeat
from bmodel.stdlib.routines.large_matrices import GRAM, PRODUCT

PRODUCTS_PER_ELEMENT = 16  # from which a product of matrices is not written out, term by term
MULTIPLY_ADD_COST = 1 / 4  # instructions, in BLAS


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
    elif _is_large(left, right):
        elements = _large_product(builder, left, right)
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


def _is_large(left: Array, right: Array) -> bool:
    """Whether the factors each have one shape, and far more products than elements."""
    if (left.dims != left.dims[0]).any() or (right.dims != right.dims[0]).any():
        return False
    (n, inner), (_, m) = left.dims[0], right.dims[0]
    return bool(n * inner * m >= PRODUCTS_PER_ELEMENT * (n * inner + inner * m + n * m))


def _is_sparse(matrix: Array) -> bool:
    if not matrix.expr.known:
        return False
    return bool(np.mean(matrix.expr.array != 0) <= 1 / PRODUCTS_PER_ELEMENT)


def _large_product(builder: Builder, left: Array, right: Array) -> Expr:
    """By BLAS, unless a factor is mostly zeros, whose pattern the analyses should still see."""
    (n, inner), (_, m) = left.dims[0], right.dims[0]
    count = len(left.dims)
    if _is_sparse(left):
        used = np.flatnonzero(broadcast_rows(left.expr.array, left.count))
        stored, k, i = np.unravel_index(np.repeat(used, m), (count, inner, n))
        j = np.tile(np.arange(m), len(used))
    elif _is_sparse(right):
        used = np.flatnonzero(broadcast_rows(right.expr.array, right.count))
        stored, j, k = np.unravel_index(np.repeat(used, n), (count, m, inner))
        i = np.tile(np.arange(n), len(used))
    else:
        factors = Aligned([left, right], count, left.rows)
        cost = MULTIPLY_ADD_COST * float(n * inner * m)
        sizes = np.full(count, n)
        return builder.call(
            PRODUCT, factors, sizes, sizes * m, structure=ints([inner, m]), row_cost=cost
        )
    from_left = take(left.expr, left.starts[stored] + i + k * n)
    from_right = take(right.expr, right.starts[stored] + k + j * inner)
    return builder.gather(from_left * from_right, (stored * m + j) * n + i, count * n * m)


def gram(builder: Builder, elements: Expr, n: int, columns: int) -> Expr:
    """The elements of B B', from those of a matrix B with n rows."""
    matrix = Array(elements, ints([[n, columns]]), ALL_SHARED)
    cost = MULTIPLY_ADD_COST * n * n * columns * 3 / 4  # halved forward, and whole backward
    only = Aligned([matrix], 1, ALL_SHARED)
    return builder.call(
        GRAM, only, ints([n]), ints([n * n]), structure=ints([columns]), row_cost=cost
    )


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
