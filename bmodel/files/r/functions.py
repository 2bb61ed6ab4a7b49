"""The R functions that make arrays in data files, such as rep and matrix."""

from collections.abc import Callable
from math import ceil, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmodel.grammar.limits import MAX_DIMENSIONS, MAX_GENERATED_VALUES


class BadArguments(Exception):
    """What is wrong with a call's arguments, in words that follow the function's name."""


def concatenated(vectors: list[NDArray[Any]]) -> NDArray[Any]:
    _check_size(sum(map(len, vectors)))
    return np.concatenate(vectors) if vectors else np.empty(0)


def _check_size(count: float) -> None:
    """Refuse to make this many values, if they are over the limit."""
    if not count <= MAX_GENERATED_VALUES:
        raise BadArguments(f"would make more than {MAX_GENERATED_VALUES:,} values, the limit")


def _numbers(values: NDArray[Any]) -> NDArray[np.float64]:
    """The values, which must not be text."""
    if values.dtype != float:
        raise BadArguments("takes numbers here, not text")
    return values


def sizes(values: NDArray[Any]) -> list[int]:
    """The values as lengths or counts."""
    if not (len(values) and all(each >= 0 and each.is_integer() for each in _numbers(values))):
        raise BadArguments("needs sizes that are whole numbers")
    _check_size(values.max())
    return [int(each) for each in values]


def _size(values: NDArray[Any]) -> int:
    """The one value as a length."""
    if len(values) != 1:
        raise BadArguments("needs one number as a size")
    return sizes(values)[0]


def shaped(values: NDArray[Any], shape: list[int], by_rows: bool) -> NDArray[Any]:
    """The values as an array, which they must fill exactly."""
    if len(shape) > MAX_DIMENSIONS:
        raise BadArguments(f"has more than {MAX_DIMENSIONS} dimensions, the limit")
    _check_size(prod(max(1, extent) for extent in shape))
    if len(values) != prod(shape):
        extents = " x ".join(map(str, shape))
        raise BadArguments(f"has {len(values)} values, but its sizes {extents} need {prod(shape)}")
    return values.reshape(shape, order="C" if by_rows else "F")


def _sequence(first: NDArray[Any], last: NDArray[Any]) -> NDArray[np.float64]:
    """R's `first:last`, which may fall."""
    if len(first) != 1 or len(last) != 1:
        raise BadArguments("needs a number at each end")
    distance = float(_numbers(last)[0]) - float(_numbers(first)[0])
    _check_size(abs(distance))
    steps = np.arange(int(abs(distance)) + 1, dtype=np.float64)
    return float(first[0]) + (steps if distance > 0 else -steps)


def _rep(x: NDArray[Any], times: Any = None, each: Any = None) -> NDArray[Any]:
    counts = [1] if times is None else sizes(times)
    repeats = [1] if each is None else sizes(each)
    if len(repeats) > 1 or len(counts) not in (1, len(x) * repeats[0]):
        raise BadArguments("needs one count, or one for each value")
    _check_size(max(sum(counts), 1) * repeats[0] * (len(x) if len(counts) == 1 else 1))
    x = np.repeat(x, repeats[0])
    return np.tile(x, counts[0]) if len(counts) == 1 else np.repeat(x, counts)


def _array(data: NDArray[Any], dim: NDArray[Any], by_rows: bool = False) -> NDArray[Any]:
    """R's `array`, which recycles only a single value."""
    shape = sizes(dim)
    _check_size(prod(shape))
    return shaped(np.repeat(data, prod(shape)) if len(data) == 1 else data, shape, by_rows)


def _matrix(
    data: NDArray[Any], nrow: Any = None, ncol: Any = None, byrow: Any = ()
) -> NDArray[Any]:
    """R's `matrix`, which works out a size that is not given."""
    columns = 1 if ncol is None else _size(ncol)
    rows = ceil(len(data) / max(1, columns)) if nrow is None else _size(nrow)
    columns = ceil(len(data) / max(1, rows)) if ncol is None else columns
    return _array(data, np.array([rows, columns], dtype=float), any(byrow))


FUNCTIONS: dict[str, Callable[..., NDArray[Any]]] = {
    ":": _sequence,
    "rep": _rep,
    "matrix": _matrix,
    "array": lambda data, dim: _array(data, dim),
    "as.integer": lambda x: np.trunc(_numbers(x)),
    **dict.fromkeys(["as.numeric", "as.double", "as.raw"], _numbers),
    **dict.fromkeys(
        ["numeric", "double", "integer", "logical", "character", "raw"],
        lambda length: np.zeros(_size(length)),
    ),
}
