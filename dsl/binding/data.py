"""Data as the compiler takes them, whatever file or object they came from."""

import unicodedata
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError

Labels = tuple[str, ...]

EQUALITIES = ("==", "!=", "equals")  # the comparisons that text allows
SECONDS_PER_DAY = 86_400
UNIX_EPOCH = "1970-01-01"


@dataclass(frozen=True, eq=False)
class Datum:
    """One named array of data."""

    # NaN is NA.
    values: NDArray[np.float64]
    # The file or the object that it came from.
    origin: str = ""
    # The texts that the codes 1..K stand for, if the values were text.
    labels: Labels = ()
    # The line of `origin` that holds each index of the first axis, where that is known.
    lines: NDArray[np.int64] | None = None
    # Whether it was filled column by column from a file that may have meant row by row. The
    # dialect decides.
    order_unknown: bool = False
    # Why the values could not be read. It is raised only if the model uses the variable.
    problem: ModelError | None = None
    # For each axis, the names of its elements, as a series' index or R's dimnames give them.
    names: tuple[Labels, ...] = ()
    # Whether it is a column that shares its rows with the others of the same origin.
    in_table: bool = False
    # Whether its index was pandas' row numbers 0, 1, ..., in any order.
    counted: bool = False
    # If it is a column of a table of groups, the variable whose labels name its rows.
    key: str = ""
    # The same column in a table of groups, where the table of rows repeats it.
    by_group: "Datum | None" = None
    # If the values were dates, the day from which they count days, such as "2024-01-31".
    epoch: str = ""
    # The text of each cell, if it has a `problem`, for showing it beside predictions.
    cells: Labels = ()

    def extent(self, axis: int) -> int:
        """The length of an axis. A single number is a vector of length 1."""
        shape = self.values.shape or (1,)
        return shape[axis] if axis < len(shape) else 0

    def names_along(self, axis: int) -> Labels:
        """The names of an axis's elements, or none if they do not all have one."""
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

    def dates(self) -> NDArray[np.datetime64]:
        """The dates that its days stand for, in days, seconds or milliseconds as they need."""
        spans = np.rint(self.values * SECONDS_PER_DAY * 1000).astype("timedelta64[ms]")
        exact = np.asarray(np.datetime64(self.epoch) + spans)
        rounded = (exact.astype(f"datetime64[{unit}]") for unit in ("D", "s"))
        return next(
            (each for each in rounded if np.array_equal(each, exact, equal_nan=True)), exact
        )

    def since(self, epoch: str) -> "Datum":
        """The same dates, as days since another day. Plain numbers stay as they are."""
        if not (self.epoch and epoch):
            return self
        shift = (np.datetime64(self.epoch) - np.datetime64(epoch)).astype(int)
        twin = self.by_group and self.by_group.since(epoch)
        return replace(self, values=np.asarray(self.values + shift), epoch=epoch, by_group=twin)

    def coded_by(self, labels: Labels) -> "Datum":
        """The same text, with the codes of these labels, which include its own."""
        if labels == self.labels:
            return self
        places = {label: code for code, label in enumerate(labels, 1)}
        codes = np.array([np.nan, *(places[label] for label in self.labels)])
        values = np.asarray(codes[np.nan_to_num(self.values).astype(int)])
        return replace(self, values=values, labels=labels)

    def filled_by_rows(self) -> "Datum":
        """The array that the same list of values gives if it is filled row by row."""
        values = self.values.ravel(order="F").reshape(self.values.shape)
        return replace(self, values=values, order_unknown=False)


@dataclass(frozen=True, eq=False)
class Dataset:
    """The data of a model, from any number of sources."""

    variables: dict[str, Datum] = field(default_factory=dict)
    # What the files say of the dialect, such as {"openbugs": "d.txt ends in END"}.
    marks: dict[str, str] = field(default_factory=dict)


def epoch_of(data: Mapping[str, Datum], used: Container[str]) -> str:
    """The earliest day from which any of the used variables counts, or "" if none holds dates."""
    return min(
        (each.epoch for name, each in data.items() if each.epoch and name in used), default=""
    )


def on_one_calendar(data: Mapping[str, Datum], used: Container[str]) -> dict[str, Datum]:
    """The data with all dates counted from one day, so that they can be compared and subtracted.

    A column that the model does not use has no say in which day that is.
    """
    epoch = epoch_of(data, used)
    return {name: datum.since(epoch) for name, datum in data.items()}


def text_column(node: tree.Syntax, counters: Container[str], data: Mapping[str, Datum]) -> str:
    """The name of the text in the data that the node refers to, or ""."""
    root = node.base if isinstance(node, tree.Index) else node
    if not isinstance(root, tree.Name | tree.Target) or root.name in counters:
        return ""
    return root.name if root.name in data and data[root.name].labels else ""


def first_few(texts: Sequence[str], most: int = 4) -> str:
    """Labels or values for a message, with commas between them and dots for any more."""
    shown = ", ".join(texts[:most])
    return f"{shown}, ..." if len(texts) > most else shown


def sorted_labels(labels: Iterable[str]) -> list[str]:
    """The labels as R sorts them in most locales: by letters, then by accents and case."""

    def key(label: str) -> tuple[str, str]:
        parts = unicodedata.normalize("NFD", label)
        letters = "".join(part for part in parts if not unicodedata.combining(part))
        return letters.lower(), parts.swapcase()

    return sorted(labels, key=key)


def merge_labels(sets: Sequence[Labels]) -> Labels:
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
