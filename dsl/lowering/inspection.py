"""Questions about a value: its elements, its dimensions, and how a message names its shape."""

from collections.abc import Sequence

import numpy as np

from bmodel.dsl.ir.expr import Expr
from bmodel.dsl.ir.rows import Ints, Mask
from bmodel.dsl.ir.values import Array, Value, is_known


def elements(value: Value) -> Expr:
    """The expression that runs over all the value's stored elements."""
    return value if isinstance(value, Expr) else value.expr


def row_of_element(value: Value, element: int) -> int:
    """The first row that holds one of the stored elements."""
    if isinstance(value, Expr):
        return element
    stored = np.searchsorted(value.starts, element, side="right") - 1
    return int(np.argmax(value.rows == stored))


def is_vector(value: Value) -> bool:
    return isinstance(value, Array) and value.rank == 1


def is_undefined(value: Value) -> bool:
    """Whether the data make some element NaN."""
    return is_known(value) and bool(np.isnan(elements(value).array).any())


def dims_of(value: Value) -> Ints:
    """The value's dimensions: one line, or one for each row. A number has no columns."""
    if isinstance(value, Array):
        return value.dims[value.rows]
    return np.zeros((1, 0), dtype=np.int64)


def differing(first: Ints, second: Ints) -> Mask:
    """The lines in which two tables of dimensions differ, if axes of length 1 do not count."""
    rank = max(first.shape[1], second.shape[1])
    return np.asarray((_without_ones(first, rank) != _without_ones(second, rank)).any(axis=1))


def _without_ones(dims: Ints, rank: int) -> Ints:
    """Each line with its axes of length 1 moved to the end, and padded with more."""
    padded = np.hstack([dims, np.ones((len(dims), rank - dims.shape[1]), dtype=np.int64)])
    return np.take_along_axis(padded, np.argsort(padded == 1, axis=1, kind="stable"), axis=1)


def shape_text(dims: Sequence[int] | Ints) -> str:
    """A shape in words, such as "a 2 x 3 array". Axes of length 1 do not count."""
    sizes = [str(size) for size in dims if size != 1]
    if not sizes:
        return "a single number"
    if len(sizes) == 1:
        return f"a vector of length {sizes[0]}"
    return f"a {' x '.join(sizes)} array"
