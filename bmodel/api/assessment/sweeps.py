"""Following queries as constants run over a grid."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bmodel.api.asking.queries import answer
from bmodel.api.assessment.draws import element_names
from bmodel.api.assessment.variants import axes_of, points_of, variant
from bmodel.api.fit import Fit
from bmodel.api.inference.refits import Sampling, checked, finished, fitted, gave_up
from bmodel.api.model import Model
from bmodel.api.results.table import Record, Table
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.predictive.observations import Names, as_list
from bmodel.dsl.quantities.queries import read_query
from bmodel.grammar.errors import ModelError
from bmodel.runtime.progress import Progress

if TYPE_CHECKING:
    from bmodel.plots.figures import Plot


@dataclass(repr=False, eq=False, kw_only=True)
class Sweep(Table):
    """`answers` and `errors` have an array for each query, with an axis for each of `axes`.

    A query with several numbers has an array for each, as in "interval(x)[1]".
    """

    axes: dict[str, Floats]
    answers: dict[str, Floats]
    errors: dict[str, Floats]

    key: ClassVar[str] = ""

    def shown(self, column: str, value: Any) -> str:
        if isinstance(value, float) and value == value and column.startswith("mcse of "):
            return f"{value:.2g}"
        return f"{value:.6g}" if column in self.axes else super().shown(column, value)

    def plot(self) -> "Plot":
        """Lines for one constant. For two, contours, unless one of them has only a few values."""
        from bmodel.plots.sensitivity import sweep_plot

        return sweep_plot(self.axes, self.answers, self.errors)


def at_point(
    job: tuple[Model, dict[str, float], list[str], Sampling],
) -> tuple[Record, Record, bool]:
    """Each number's value and its error, and whether a fit gave up."""
    original, point, queries, sampling = job
    model, fits = variant(original, point), list[Fit]()
    values: Record = {}
    errors: Record = {}

    @cache
    def fit() -> Fit:
        fits.append(fitted(model, sampling))
        return fits[0]

    solution = model._solution if sampling.get("plan", "auto") == "auto" else None
    for text in queries:
        query = read_query(model.bound, text)
        found = answer(model.bound, query, solution, lambda asked: fit()._estimated(asked))
        names = element_names(found.query, np.shape(found.value))
        values |= zip(names, np.ravel(found.value).tolist(), strict=True)
        errors |= zip(names, np.ravel(found.mcse).tolist(), strict=True)
    return values, errors, any(map(gave_up, fits))


def sweep(
    model: Model,
    grid: Mapping[str, Any],
    queries: Names,
    executor: Executor | None,
    progress: bool | Progress,
    sampling: Sampling,
) -> Sweep:
    """Every point has the same seed, so that neighbours share some of their noise."""
    axes, texts, sampling = axes_of(grid), as_list(queries), checked(sampling)
    if not texts:
        raise ModelError('a sweep needs a query to follow, such as "E(theta)"')
    for text in texts:
        read_query(model.bound, text)
    points = points_of(axes)
    jobs = [(model, point, texts, sampling) for point in points.values()]
    done = finished(at_point, jobs, executor, progress, "grid points")
    names = dict.fromkeys(name for values, _, _ in done.results.values() for name in values)
    table = np.full((2, len(names), len(jobs)), np.nan)
    for place, (*parts, _) in done.results.items():
        table[:, :, place] = [[part.get(name, np.nan) for name in names] for part in parts]
    noisy = np.nan_to_num(table[1]).any(axis=1)
    columns: dict[str, list[float]] = {}
    for name, values, errors, is_noisy in zip(names, *table.tolist(), noisy, strict=True):
        columns |= {name: values} | ({f"mcse of {name}": errors} if is_noisy else {})
    shape = [len(each) for each in axes.values()]
    answers, errors = (dict(zip(names, part.reshape(-1, *shape), strict=True)) for part in table)
    return Sweep(
        rows={
            label: point | {name: column[place] for name, column in columns.items()}
            for place, (label, point) in enumerate(points.items())
            if place in done.results or place in done.failures
        },
        notes=[f"Seed {sampling['seed']}." if noisy.any() else "All of these answers are exact."],
        **done.state("points", sum(short for _, _, short in done.results.values())),
        axes=axes,
        answers=answers,
        errors=errors,
    )
