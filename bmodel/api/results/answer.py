"""The answer to a query, and how it is shown."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from bmodel.api.results.summary import figure
from bmodel.dsl.binding.labels import Labels, index_text

LONGEST_FRACTION = 10**12


@dataclass(frozen=True, repr=False)
class Answer:
    """`value` is a number or an array, and `mcse` its Monte Carlo error in the same shape.

    Quantiles, and the two ends of an interval, lie along the last axis. A highest-density region
    has a row for each of its intervals, and NaN rows pad an array of regions. `fraction` is the
    value as a `Fraction`, where it is known to be one. `why_not_exact` says why the draws
    had to answer.
    """

    query: str
    value: Any
    mcse: Any
    exact: bool
    fraction: Fraction | None = None
    kind: str = ""
    labels: tuple[Labels, ...] = ()
    why_not_exact: str = ""

    def __float__(self) -> float:
        return float(self.value)

    def __format__(self, specification: str) -> str:
        return format(self.value, specification) if specification else repr(self)

    def to_json(self) -> dict[str, object]:
        value, mcse = (np.asarray(each).tolist() for each in (self.value, self.mcse))
        found = {"query": self.query, "value": value, "mcse": mcse, "exact": self.exact}
        return found | ({} if self.fraction is None else {"fraction": str(self.fraction)})

    def _number(self, value: float, error: float) -> str:
        if self.exact or not error or not np.isfinite(value):
            return f"{value:.6g}" if value == value else "undefined"
        if error != error:
            return f"{value:.4g} +/- ?"
        return f"{figure(value, error, 2)} +/- {figure(error, digits=2)}"

    def _element(self, value: Any, error: Any) -> str:
        if self.kind == "hdi":
            rows = [pair for pair in zip(value, error, strict=True) if not np.isnan(pair[0][0])]
            return " and ".join(self._ends(*pair) for pair in rows) or "undefined"
        return self._ends(value, error) if np.ndim(value) else self._number(value, error)

    def _ends(self, values: Any, errors: Any) -> str:
        listed = ", ".join(map(self._number, values, errors))
        return f"[{listed}]" if self.kind in ("interval", "hdi") else listed

    def __repr__(self) -> str:
        value, error = np.asarray(self.value), np.asarray(self.mcse)
        mark = "exact" if self.exact else "Monte Carlo"
        own = {"hdi": 2, "interval": 1, "quantiles": 1}.get(self.kind, 0)
        if value.ndim > own:
            lines = (
                f"  [{index_text(at, self.labels)}] {self._element(value[at], error[at])}"
                for at in np.ndindex(value.shape[: value.ndim - own])
            )
            return "\n".join([f"{self.query}  ({mark})", *lines])
        short = self.fraction is not None and 1 < self.fraction.denominator < LONGEST_FRACTION
        shown = f"{self.fraction} = " * short + self._element(value, error)
        return f"{self.query} = {shown}  ({mark})"
