"""Following queries as constants run over a grid."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from math import isnan
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Unpack

import numpy as np

from bmodel.api.asking.queries import answer
from bmodel.api.assessment.selection import scalar_names
from bmodel.api.assessment.variants import Point, axes_of, points_of, variant
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.inference.jobs import run_jobs
from bmodel.api.inference.model_record import ModelRecord
from bmodel.api.inference.refits import Sampling, checked_sampling, refit, with_precedent
from bmodel.api.results.table import Table
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.predictive.observations import Names, as_list
from bmodel.dsl.quantities.queries import read_query
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.progress import Progress

if TYPE_CHECKING:
    from bmodel.dsl.exact.solution import Solution
    from bmodel.plots.figures import Plot
    from bmodel.plots.looks import Look

ERROR_PREFIX = "mcse of "  # of the column with an answer's Monte Carlo error


@dataclass(repr=False, eq=False, kw_only=True)
class Sweep(Table):
    """The answers to some queries, with a row for each point of a grid.

    A query with several numbers has an array for each, as in "interval(x)[1]".
    """

    axes: dict[str, Floats]  # the values of each constant
    answers: dict[str, Floats]  # an array for each query, with an axis for each constant
    errors: dict[str, Floats]  # their Monte Carlo errors

    key: ClassVar[str] = ""

    def cell_text(self, column: str, value: Any) -> str:
        if column.startswith(ERROR_PREFIX) and isinstance(value, float) and not isnan(value):
            return f"{value:.2g}"
        return f"{value:.6g}" if column in self.axes else super().cell_text(column, value)

    def plot(self, **look: Unpack["Look"]) -> "Plot":
        """Lines for one constant. For two, contours, unless one of them has only a few values."""
        from bmodel.plots.sensitivity import sweep_plot

        return sweep_plot(self.axes, self.answers, self.errors).styled(**look)


class _PointJob(NamedTuple):
    """The queries at one point, as a job that another process can do."""

    model: ModelRecord
    point: Point
    queries: list[str]
    sampling: Sampling


class _PointAnswers(NamedTuple):
    """The answers at one point, by the name of each number."""

    values: dict[str, float]
    errors: dict[str, float]
    gave_up: bool


def sweep(
    model: ModelRecord,
    grid: Mapping[str, Any],
    queries: Names,
    executor: Executor | None,
    progress: bool | Progress,
    sampling: Sampling,
) -> Sweep:
    """Answer the queries at each point. All have one seed, so neighbours share some noise."""
    axes = axes_of(grid)
    texts = as_list(queries)
    sampling = checked_sampling(sampling)
    if not texts:
        raise ModelError('a sweep needs a query to follow, such as "E(theta)"', code=Code.OPTION)
    for text in texts:
        read_query(model.bound, text)  # a mistake in one shows before any work
    points = points_of(axes)
    if not _solution_of(model, sampling):
        sampling = with_precedent(sampling, partial(variant, model, next(iter(points.values()))))
    jobs = [_PointJob(model, point, texts, sampling) for point in points.values()]
    done = run_jobs(_answer_at_point, jobs, executor, progress, "grid points")

    names = dict.fromkeys(name for each in done.results.values() for name in each.values)
    answers = {name: np.full(len(jobs), np.nan) for name in names}
    errors = {name: np.full(len(jobs), np.nan) for name in names}
    for place, result in done.results.items():
        for name, value in result.values.items():
            answers[name][place] = value
            errors[name][place] = result.errors[name]
    noisy = {name for name in names if np.nan_to_num(errors[name]).any()}
    columns = {}
    for name in names:
        columns[name] = answers[name]
        if name in noisy:
            columns[ERROR_PREFIX + name] = errors[name]
    shape = [len(values) for values in axes.values()]
    unconverged = sum(each.gave_up for each in done.results.values())
    return Sweep(
        rows={
            label: point | {name: float(column[place]) for name, column in columns.items()}
            for place, (label, point) in enumerate(points.items())
            if place in done.results or place in done.failures
        },
        notes=[f"Seed {sampling['seed']}." if noisy else "All of these answers are exact."],
        warnings=done.warnings("points", unconverged),
        interrupted=done.interrupted,
        gave_up=unconverged > 0,
        axes=axes,
        answers={name: values.reshape(shape) for name, values in answers.items()},
        errors={name: values.reshape(shape) for name, values in errors.items()},
    )


def _solution_of(model: ModelRecord, sampling: Sampling) -> "Solution | None":
    return model.solution if sampling.get("plan", "auto") == "auto" else None


def _answer_at_point(job: _PointJob) -> _PointAnswers:
    model = variant(job.model, job.point)
    solution = _solution_of(model, job.sampling)
    fit: FitRecord | None = None

    def get_fit() -> FitRecord:
        nonlocal fit
        fit = fit or refit(model, job.sampling)
        return fit

    values: dict[str, float] = {}
    errors: dict[str, float] = {}
    for text in job.queries:
        result = answer(model.bound, read_query(model.bound, text), solution, get_fit)
        names = scalar_names(result.query, np.shape(result.value))
        values |= zip(names, np.ravel(result.value).tolist(), strict=True)
        errors |= zip(names, np.ravel(result.mcse).tolist(), strict=True)
    return _PointAnswers(values, errors, gave_up=fit is not None and fit.gave_up)
