"""Data as the compiler takes them, whatever file or object they came from."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from bmodel.grammar.errors import ModelError


@dataclass(frozen=True, eq=False)
class Datum:
    """One named array of data. NaN is NA.

    `labels` are the texts that the codes 1..K stand for, if the values were text. `lines` gives
    the line of `origin` that holds each index of the first axis, where that is known.
    `order_unknown` marks an array that was filled column by column from a file that may have
    meant row by row: the dialect decides. `problem` says why the values could not be read: it is
    raised only if the model uses the variable.
    """

    values: NDArray[np.float64]
    origin: str = ""
    labels: tuple[str, ...] = ()
    lines: NDArray[np.int64] | None = None
    order_unknown: bool = False
    problem: ModelError | None = None

    def coded_by(self, labels: tuple[str, ...]) -> "Datum":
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
