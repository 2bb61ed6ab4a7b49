"""Data as the compiler takes them, whatever file or object they came from."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from bmodel.grammar.errors import ModelError

Labels = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Datum:
    """One named array of data. NaN is NA.

    `labels` are the texts that the codes 1..K stand for, if the values were text. `lines` gives
    the line of `origin` that holds each index of the first axis, where that is known.
    `order_unknown` marks an array that was filled column by column from a file that may have
    meant row by row: the dialect decides. `problem` says why the values could not be read: it is
    raised only if the model uses the variable.

    `names` has, for each axis, the names of its elements, as a series' index or R's dimnames give
    them. A column that is `in_table` shares its rows with the others of the same origin.
    One that is `counted` had pandas' row numbers 0, 1, ... as its index, in any order.
    """

    values: NDArray[np.float64]
    origin: str = ""
    labels: Labels = ()
    lines: NDArray[np.int64] | None = None
    order_unknown: bool = False
    problem: ModelError | None = None
    names: tuple[Labels, ...] = ()
    in_table: bool = False
    counted: bool = False

    def extent(self, axis: int) -> int:
        """The length of an axis. A single number is a vector of length 1."""
        shape = self.values.shape or (1,)
        return shape[axis] if axis < len(shape) else 0

    def names_along(self, axis: int) -> Labels:
        is_named = axis < len(self.names) and len(self.names[axis]) == self.extent(axis)
        return self.names[axis] if is_named else ()

    def with_names(self, axis: int, names: Labels) -> "Datum":
        every = [self.names_along(each) for each in range(max(self.values.ndim, 1))]
        every[axis] = names
        return replace(self, names=tuple(every))

    def texts(self) -> Labels:
        """The label of each element of a vector of text, with "" for NA."""
        table = ("", *self.labels)
        return tuple(table[code] for code in np.nan_to_num(self.values).astype(int).flat)

    def coded_by(self, labels: Labels) -> "Datum":
        """The same text, with the codes of these labels, which include its own."""
        if labels == self.labels:
            return self
        places = {label: code for code, label in enumerate(labels, 1)}
        codes = np.array([np.nan, *(places[label] for label in self.labels)])
        values = np.asarray(codes[np.nan_to_num(self.values).astype(int)])
        return replace(self, values=values, labels=labels)

    def filled_by_rows(self) -> "Datum":
        values = self.values.ravel(order="F").reshape(self.values.shape)
        return replace(self, values=values, order_unknown=False)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Named arrays, and what their files say of the dialect: {"openbugs": "d.txt ends in END"}."""

    variables: dict[str, Datum] = field(default_factory=dict)
    marks: dict[str, str] = field(default_factory=dict)


def sorted_labels(labels: Iterable[str]) -> list[str]:
    """Sort as R does in most locales: by the letters first, then by accents and case."""

    def key(label: str) -> tuple[str, str]:
        parts = unicodedata.normalize("NFD", label)
        return "".join(c for c in parts if not unicodedata.combining(c)).lower(), parts.swapcase()

    return sorted(labels, key=key)


def union(sets: Sequence[Labels]) -> Labels:
    """All the labels, in an order that agrees with that of each set, if there is one."""
    every = tuple(dict.fromkeys(label for labels in sets for label in labels))
    if whole := next((labels for labels in sets if len(labels) == len(every)), None):
        return whole
    if all(list(labels) == sorted_labels(labels) for labels in sets):
        return tuple(sorted_labels(every))
    order = TopologicalSorter[str](dict.fromkeys(every, ()))
    for labels in sets:
        for earlier, later in pairwise(labels):
            order.add(later, earlier)
    try:
        return tuple(order.static_order())
    except CycleError:
        return every
