"""The answer to a query, and how it is shown."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from bmodel.api.results.coordinates import Columns, Dimension, Record, before, columns_of
from bmodel.api.results.formatting import figure
from bmodel.api.results.tabular import Tabular
from bmodel.dsl.binding.data import Labels
from bmodel.dsl.binding.labelling.labels import index_text

LONGEST_FRACTION = 10**12  # a denominator from which on only the decimal is shown
# How many of the value's last axes belong to one element, by the kind of question.
AXES_OF_AN_ELEMENT = {"hdi": 2, "interval": 1, "quantiles": 1}


@dataclass(frozen=True, repr=False)
class Answer(Tabular):
    """The answer to a query.

    Quantiles, and the two ends of an interval, lie along the last axis of `value`. A
    highest-density region has a row for each of its intervals, and NaN rows pad an array of them.
    """

    query: str
    value: Any  # a number or an array
    mcse: Any  # the value's Monte Carlo error, in the same shape
    exact: bool
    fraction: Fraction | None = None  # the value, where it is known to be rational
    kind: str = ""  # of the question, such as "interval", if the query is just one
    axes: tuple[Dimension, ...] = ()  # of the subject
    probabilities: tuple[float, ...] = ()  # of its quantiles
    why_not_exact: str = ""  # why the draws had to answer

    @property
    def labels(self) -> tuple[Labels, ...]:
        return tuple(each.labels for each in self.axes)

    def __float__(self) -> float:
        return float(self.value)

    def __format__(self, specification: str) -> str:
        return format(self.value, specification) if specification else repr(self)

    def to_json(self) -> dict[str, object]:
        fields = {
            "query": self.query,
            "value": np.asarray(self.value).tolist(),
            "mcse": np.asarray(self.mcse).tolist(),
            "exact": self.exact,
        }
        if self.fraction is not None:
            fields["fraction"] = str(self.fraction)
        return fields

    def tidy_columns(self) -> Columns:
        value = np.asarray(self.value, dtype=float)
        error = np.broadcast_to(self.mcse, value.shape)
        labels = []
        figures = []
        for at in np.ndindex(value.shape[: len(self.axes)]):
            own = {each.name: each.at(place) for each, place in zip(self.axes, at, strict=True)}
            for record in self._records_of(value[at], error[at]):
                labels.append(own)
                figures.append({"query": self.query} | record | {"exact": self.exact})
        columns = columns_of(figures)
        return {"query": columns.get("query", [])} | before(columns_of(labels), columns)

    def _records_of(self, value: Any, error: Any) -> list[Record]:
        """The rows of one element: one for each interval or quantile."""
        if self.kind in ("interval", "hdi"):
            rows = np.hstack([value.reshape(-1, 2), error.reshape(-1, 2)]).tolist()
            keys = ("lower", "upper", "mcse_lower", "mcse_upper")
            return [dict(zip(keys, row, strict=True)) for row in rows if not np.isnan(row[0])]
        if self.kind == "quantiles":
            triples = zip(self.probabilities, value.tolist(), error.tolist(), strict=True)
            return [{"probability": p, "value": x, "mcse": mcse} for p, x, mcse in triples]
        return [{"value": float(value), "mcse": float(error)}]

    def __repr__(self) -> str:
        value = np.asarray(self.value)
        error = np.asarray(self.mcse)
        mark = "exact" if self.exact else "Monte Carlo"
        subject_axes = value.ndim - AXES_OF_AN_ELEMENT.get(self.kind, 0)
        if subject_axes > 0:
            lines = (
                f"  [{index_text(at, self.labels)}] {self._element_text(value[at], error[at])}"
                for at in np.ndindex(value.shape[:subject_axes])
            )
            return "\n".join([f"{self.query}  ({mark})", *lines])
        shown = self._element_text(value, error)
        if self.fraction is not None and 1 < self.fraction.denominator < LONGEST_FRACTION:
            shown = f"{self.fraction} = {shown}"
        return f"{self.query} = {shown}  ({mark})"

    def _element_text(self, value: Any, error: Any) -> str:
        if self.kind == "hdi":
            intervals = [
                self._list_text(ends, errors)
                for ends, errors in zip(value, error, strict=True)
                if not np.isnan(ends[0])
            ]
            return " and ".join(intervals) or "undefined"
        return self._list_text(value, error) if np.ndim(value) else self._number_text(value, error)

    def _list_text(self, values: Any, errors: Any) -> str:
        numbers = ", ".join(map(self._number_text, values, errors))
        return f"[{numbers}]" if self.kind in ("interval", "hdi") else numbers

    def _number_text(self, value: float, error: float) -> str:
        if np.isnan(value):
            return "undefined"
        if self.exact or not error or np.isinf(value):
            return f"{value:.6g}"
        if np.isnan(error):
            return f"{value:.4g} +/- ?"
        return f"{figure(value, error, 2)} +/- {figure(error, digits=2)}"
