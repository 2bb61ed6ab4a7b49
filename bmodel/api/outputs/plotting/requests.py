"""The kinds of plot that a fit has, and what each may be asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from bmodel.dsl.predictive.observations import Names
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import did_you_mean
from bmodel.plots.intervals import LEVEL, check_intervals
from bmodel.plots.labels import check_labels
from bmodel.plots.looks import Look, check_look


class Kind(NamedTuple):
    """What a kind of plot takes."""

    options: tuple[str, ...]  # beside those of `Look`
    default: int = 12  # scalars or panels that it shows
    most: int = 120


_OF_SCALARS = ("most", "labels")
_OF_DATA = ("most", "labels", "by")
SCALAR_KINDS = {
    "trace": Kind(_OF_SCALARS),
    "rank": Kind(_OF_SCALARS),
    "density": Kind(_OF_SCALARS),
    "autocorrelation": Kind(_OF_SCALARS),
    "intervals": Kind((*_OF_SCALARS, "sort", "level", "reference"), 10_000, 100_000),
    "shrinkage": Kind((*_OF_SCALARS, "sort", "level"), 10_000, 100_000),
    "pairs": Kind(_OF_SCALARS, 5, 12),
}
DATA_KINDS = {
    "replicates": Kind((*_OF_DATA, "fresh")),
    "rootogram": Kind((*_OF_DATA, "fresh")),
    "curve": Kind((*_OF_DATA, "x", "level")),
    "fitted": Kind((*_OF_DATA, "x", "level")),
    "residuals": Kind((*_OF_DATA, "x", "level")),
    "calibration": Kind((*_OF_DATA, "level")),
    "pit": Kind(_OF_DATA),
}
KINDS = SCALAR_KINDS | DATA_KINDS | {"pareto": Kind(("by",)), "grid": Kind(())}


@dataclass(frozen=True)
class Request:
    """A plot that is asked for. The fields are the arguments of `Fit.plot`."""

    kind: str
    texts: Sequence[str] = ()
    most: int | None = None
    x: str | None = None
    by: str | None = None
    fresh: Names = None
    sort: bool = False
    labels: Mapping[str, str] | None = None
    level: float | None = None
    reference: float | None = None
    look: Look = field(default_factory=Look)

    @classmethod
    def of(cls, kind: str, texts: Sequence[str], keywords: Mapping[str, Any]) -> "Request":
        """The request, with all checked that can be without a model."""
        if not isinstance(kind, str) or kind not in KINDS:
            raise ModelError(
                f"there is no plot called {kind}.{did_you_mean(str(kind), KINDS)}",
                hint=f"The kinds are {', '.join(KINDS)}.",
                code=Code.OPTION,
            )
        given = {key: x for key, x in keywords.items() if x is not None and x is not False}
        look: Any = {key: given.pop(key) for key in Look.__annotations__ if key in given}
        check_look(look)
        for key in given:
            _check_option(kind, key)
        request = cls(kind, texts, **given, look=look)
        request._check_values()
        return request

    @property
    def coverage(self) -> float:
        """The probability in the outer intervals."""
        return self.level or LEVEL

    def label(self, text: str) -> str:
        """What the user wants shown for a name."""
        return (self.labels or {}).get(text, text)

    def _check_values(self) -> None:
        check_intervals(self.level, self.reference)
        check_labels(self.labels)
        most = self.most
        limit = KINDS[self.kind].most
        if most is not None and not (isinstance(most, int | np.integer) and 0 < most <= limit):
            message = f"most must be a whole number from 1 to {limit:,}, not {most!r}"
            raise ModelError(message, code=Code.OPTION)
        for key, text in (("x", self.x), ("by", self.by)):
            if text is not None and not isinstance(text, str):
                message = f"{key} must be one name in the data, or an expression, not {text!r}"
                raise ModelError(message, code=Code.OPTION)


def _check_option(kind: str, key: str) -> None:
    if key in KINDS[kind].options:
        return
    if takers := [name for name, each in KINDS.items() if key in each.options]:
        message = f"{key} does not apply to {kind}"
        raise ModelError(message, hint=f"It is for {', '.join(takers)}.", code=Code.OPTION)
    known = [*(each.name for each in fields(Request)), *Look.__annotations__]
    raise ModelError(f"a plot has no option {key}.{did_you_mean(key, known)}", code=Code.OPTION)
