"""Index arithmetic on tables of rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_NO_INDICES = np.zeros(0, dtype=np.int64)


def ints(values: object) -> Ints:
    return np.asarray(values, dtype=np.int64)


def concat_indices(parts: Iterable[Ints]) -> Ints:
    """All the indices, flat and in order. There may be none."""
    return np.concatenate([_NO_INDICES, *parts], axis=None)


def starts_of(sizes: Ints) -> Ints:
    """Where each of some consecutive runs begins."""
    return np.asarray(sizes.cumsum() - sizes)


def expand_counts(sizes: Ints) -> tuple[Ints, Ints]:
    """Give each row `sizes` sub-rows. Return each sub-row's row, and its place within that row."""
    rows = np.arange(len(sizes)).repeat(sizes)
    return rows, np.arange(len(rows)) - starts_of(sizes)[rows]


def concat_ranges(starts: Ints, sizes: Ints) -> Ints:
    """Concatenate the ranges start, ..., start + size - 1."""
    rows, places = expand_counts(sizes)
    return starts[rows] + places


def distinct(values: Ints) -> Ints:
    """As `np.unique`, whose hash table is 30 to 100 times slower than this sort on large arrays."""
    ordered = np.sort(values, axis=None)
    is_new = np.ones(len(ordered), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:])
    return ordered.compress(is_new)


def dense_rank(values: NDArray[np.generic]) -> tuple[Ints, int]:
    """Replace each value by its rank among the distinct values, and count those."""
    if values.dtype.kind in "ib" and len(values):
        offsets = ints(values) - int(values.min())
        if (span := int(offsets.max())) < 8 * len(values):  # no sort needed
            seen = np.zeros(span + 1, dtype=bool)
            seen[offsets] = True
            ranks = seen.cumsum() - 1
            return ranks[offsets], int(ranks[-1]) + 1
    kinds, codes = np.unique(values, return_inverse=True)
    return codes, len(kinds)


def label_rows(columns: Iterable[NDArray[np.generic]], count: int, limit: float = np.inf) -> Ints:
    """Number the rows so that equal rows, and no others, get equal numbers, in sorted order.

    With more than `limit` distinct rows, give up and number them all apart.
    """
    labels = np.zeros(count, dtype=np.int64)
    kinds = 1
    for column in columns:
        if len(column) > 1 and kinds < count:
            codes, size = dense_rank(column)
            if kinds > 1:
                codes, size = dense_rank(labels * size + codes)
            labels = codes
            kinds = size
            if kinds > limit:
                return np.arange(count)
    return labels


def first_rows(labels: Ints) -> Ints:
    """The first row with each label."""
    first = np.zeros(labels.max(initial=-1) + 1, dtype=np.int64)
    first[labels[::-1]] = np.arange(len(labels))[::-1]
    return first


def rows_by_label(labels: Ints) -> list[Ints]:
    """The rows with each label that occurs."""
    if not len(labels):
        return []
    if not np.count_nonzero(labels != labels[0]):
        return [np.arange(len(labels))]
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def equal_pairs(left: Ints, right: Ints) -> tuple[Ints, Ints]:
    """All pairs (i, j) with left[i] == right[j], in the order of i."""
    order = np.argsort(right, kind="stable")
    ordered = right[order]
    low, high = np.searchsorted(ordered, left), np.searchsorted(ordered, left, side="right")
    rows, places = expand_counts(high - low)
    return rows, order[low[rows] + places]


def mask_of(size: int, *cells: Ints) -> Mask:
    """A mask in which these cells are marked."""
    mask = np.zeros(size, dtype=bool)
    for part in cells:
        mask[part] = True
    return mask


def any_in_row(matrix: Mask) -> Mask:
    return matrix[:, 0] if matrix.shape[1] == 1 else np.asarray(matrix.any(axis=1))


def broadcast_rows(column: NDArray[np.generic], count: int) -> NDArray[Any]:
    """A column with one entry for each row, whether or not it was stored as a single entry."""
    return column if len(column) == count else np.broadcast_to(column, (count, *column.shape[1:]))


class ByCell:
    """A number for each cell. Until it is set, a cell has the default and takes no memory."""

    def __init__(self, size: int, default: float) -> None:
        self.default = default
        self.values = np.zeros(size)
        self.given = np.zeros(size, dtype=bool)

    def __getitem__(self, cells: Any) -> Floats:
        return np.where(self.given[cells], self.values[cells], self.default)

    def __setitem__(self, cells: Any, values: Any) -> None:
        self.values[cells] = values
        self.given[cells] = True

    def widened(self, size: int) -> "ByCell":
        wider = ByCell(size, self.default)
        cells = np.flatnonzero(self.given)
        wider[cells] = self.values[cells]
        return wider


def evenly(cells: Ints, most: int) -> Ints:
    """At most this many of the cells, evenly spaced."""
    return cells if len(cells) <= most else cells[np.linspace(0, len(cells) - 1, most).astype(int)]
