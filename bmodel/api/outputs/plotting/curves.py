"""The expected outcome as one covariate is moved, averaged over the rows as they are otherwise."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.outputs.plotting.binning import interval
from bmodel.api.outputs.plotting.columns import Column
from bmodel.api.outputs.plotting.predictions import Predicted, split_categories
from bmodel.dsl.ir.evaluator import run_steps
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices
from bmodel.dsl.predictive.conditionals import Computation
from bmodel.dsl.predictive.interventions import Intervention, NoCurve
from bmodel.dsl.predictive.replication import Outcomes
from bmodel.plots.trends import Series, Trend
from bmodel.runtime.assessment.computations import compile_computation

POINTS = 40  # along the covariate
MOST_ROWS = 200  # of a group, over which its curve is averaged
MOST_IN_ALL = 1000  # of all groups, unless that leaves each fewer than `FEWEST_ROWS`
FEWEST_ROWS = 20
DRAWS = 400

Curves = dict[str, list[Trend]]  # for each category, or for "", a trend for each group


def _points_along(values: Floats) -> Floats:
    low, high = values.min(), values.max()
    is_whole = not (values % 1).any()
    if is_whole and POINTS // 4 <= high - low <= POINTS:  # the model may have no other values
        return np.arange(low, high + 1)
    # Half follow the data, so that a curve is smooth where a skewed covariate is dense.
    shares = np.linspace(0, 1, POINTS // 2)
    return np.union1d(low + shares * (high - low), np.quantile(values, shares))


def _typical_rows(
    fit: FitRecord, moved: Intervention, cells: Ints, groups: Sequence[Ints], x: float
) -> list[Ints]:
    """Of each group, rows at evenly spaced ranks of their expected value at one x.

    Their average is far nearer to the whole group's than that of a random sample is.
    """
    most = int(np.clip(MOST_IN_ALL // len(groups), FEWEST_ROWS, MOST_ROWS))
    if max(map(len, groups)) <= most:
        return list(groups)
    computation, rows = moved.computation(cells)
    order = np.random.default_rng(0).random(len(cells))
    if rows.expected.size:
        means = Computation.of(computation.memory, computation.steps, rows.expected.ravel())
        values = means.memory.values.copy()
        inputs = _inputs(fit, moved, means.inputs, most=1)[:, 0]
        values[means.inputs] = np.where(moved.is_moved(means.inputs), x, inputs)
        order = run_steps(means.steps, values)[rows.expected] @ (
            1 + np.arange(rows.expected.shape[1])
        )
        order = order / (1 if rows.trials is None else rows.trials)
    chosen = []
    for own in groups:
        count = min(most, len(own))
        ranks = ((np.arange(count) + 0.5) * len(own) / count).astype(int)
        chosen.append(np.sort(own[np.argsort(order[own])[ranks]]))
    return chosen


def _inputs(fit: FitRecord, moved: Intervention, cells: Ints, most: int) -> Floats:
    """The fit's values of these cells of the moved model, as (cells, draws)."""
    memory = fit.posterior.bound.graph.memory
    sources = moved.source[cells]
    is_known = memory.known[sources]
    if is_known.all():
        return memory.values[sources, None]
    drawn = fit.posterior.derive(sources[~is_known], most=most).reshape((~is_known).sum(), -1)
    values = np.repeat(memory.values[sources, None], drawn.shape[1], axis=1)
    values[~is_known] = drawn
    return values


def curves_along(
    fit: FitRecord,
    outcomes: Outcomes,
    name: str,
    cells: Ints,
    x: Column,
    groups: Sequence[Ints],
    level: float,
) -> Curves:
    """The curves of some cells of an outcome. `NoCurve` says why x cannot be moved alone."""
    moved = Intervention(outcomes, name, x.text)
    chosen = _typical_rows(fit, moved, cells, groups, float(np.median(x.values)))
    used = np.sort(concat_indices(chosen))
    computation, rows = moved.computation(cells[used])
    moved.check_row_by_row(computation)
    run = compile_computation(computation, cores=1)
    inputs = _inputs(fit, moved, computation.inputs, most=max(DRAWS // fit.chains, 1))
    points = _points_along(x.values)
    figures: dict[str, list[Floats]] = {}
    for point in points:
        inputs[moved.is_moved(computation.inputs)] = point
        replicates, means = np.split(run(inputs[:, None])[:, 0], [len(used)])
        for part in split_categories(outcomes, rows, np.zeros(len(used)), replicates, means):
            own = [_figures(part.take(np.searchsorted(used, each)), level) for each in chosen]
            figures.setdefault(part.category, []).append(np.array(own))
    tables = {category: np.stack(own, axis=2) for category, own in figures.items()}
    if not all(np.isfinite(table[:, 0]).all() for table in tables.values()):
        raise NoCurve(f"the model has no mean at some values of {x.text}")
    return {
        category: [
            _trend(points, own, x.values[group], level)
            for own, group in zip(table, groups, strict=True)
        ]
        for category, table in tables.items()
    }


def _figures(part: Predicted, level: float) -> Floats:
    """The mean over the rows, the ends of its interval, and those of single replicates."""
    sizes = part.sizes[:, None]
    lacking = np.full(2, np.nan)
    with np.errstate(invalid="ignore"):
        band = (
            lacking if part.expected is None else interval((part.expected / sizes).mean(0), level)
        )
        singles = interval(part.replicates.ravel(), level) if part.trials is None else lacking
    return np.hstack([(part.fitted / part.sizes).mean(), band, singles])


def _trend(points: Floats, figures: Floats, x: Floats, level: float) -> Trend:
    """One group's curve, as far as its own values of x go."""
    at = np.hstack([x.min(), points[(x.min() < points) & (points < x.max())], x.max()])
    own = np.array([np.interp(at, points, row) for row in figures])
    percent = f"{100 * level:g}%"
    trend = Trend("", "", "", line=Series("mean", at, own[0]))
    if np.isfinite(own[1:3]).any():
        trend = replace(trend, inner=Series(f"{percent} interval of the mean", at, own[1:3]))
    if np.isfinite(own[3:]).any():
        trend = replace(trend, outer=Series(f"{percent} of replicates", at, own[3:]))
    return trend
