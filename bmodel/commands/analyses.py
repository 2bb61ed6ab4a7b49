"""The handlers of the analyses. Each finds what mistakes it can before it samples."""

import warnings
from dataclasses import replace
from typing import Any

from bmodel.api.defaults import PRIOR_CHECK_DRAWS
from bmodel.api.inference.sampling import ConvergenceWarning
from bmodel.api.results.levels import Level
from bmodel.commands.context import Context
from bmodel.files import read_data
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.lexing import between_commas

Texts = list[str] | None
Assignments = list[tuple[str, str]]


def _columns(by: Texts) -> list[str]:
    return [name for text in by or () for name in between_commas(text)]


def optimize(context: Context, monitor: Texts, effects: Texts, jacobian: str) -> Any:
    keywords: dict[str, Any] = {"seed": context.seed(), "jacobian": jacobian == "yes"}
    keywords |= context.sampling
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # its table warns
        return context.model().optimize(
            monitor=monitor, effects=[] if effects == ["none"] else effects, **keywords
        )


def simulate(
    context: Context, draws: int, given: Texts, observed: Texts, monitor: Texts, level: Level
) -> Any:
    simulated = context.model().simulate(
        draws, given=given, observed=observed, monitor=monitor, seed=context.seed()
    )
    return replace(simulated, level=level)


def fake(context: Context, sets: int, given: Texts, observed: Texts, monitor: Texts) -> Any:
    return context.model().fake_data(
        sets, given=given, observed=observed, monitor=monitor, seed=context.seed()
    )


def ppc(
    context: Context,
    prior: bool | None,
    statistics: Texts,
    observed: Texts,
    fresh: Texts,
    by: Texts,
    level: Level,
    given: Texts,
) -> Any:
    if prior:
        if fresh:
            message = "a check of the prior draws every unknown anew, so fresh does not apply"
            raise ModelError(message, code=Code.OPTION)
        draws = context.sampling.get("draws", PRIOR_CHECK_DRAWS)
        return context.model().prior_check(
            statistics,
            draws=draws,
            given=given,
            observed=observed,
            seed=context.seed(),
            by=_columns(by),
            level=level,
        )
    if given:
        raise ModelError("only a check of the prior takes given values", code=Code.OPTION)
    fit = context.fit(statistics)
    return fit.predictive_check(
        statistics, observed=observed, fresh=fresh, by=_columns(by), level=level
    )


def predict(
    context: Context,
    expected: bool | None,
    new: list[str],
    monitor: Texts,
    weights: str | None,
    by: Texts,
    level: Level,
) -> Any:
    data = read_data(new)
    return context.fit().predict(
        data, monitor, expected=expected, weights=weights, by=_columns(by), level=level
    )


def impute(context: Context, sets: int) -> Any:
    return context.fit().impute(sets)


def powerscale(context: Context, monitor: Texts, prior: Texts, observed: Texts) -> Any:
    from bmodel.api.assessment.power_scaling import arviz_stats

    arviz_stats()  # its library may be missing
    return context.fit(monitor).power_scale(monitor, prior=prior, observed=observed)


def _grid(vary: Assignments) -> dict[str, str]:
    """The text of each constant's values, by its name."""
    grid = dict(vary)
    if len(grid) < len(vary):
        raise ModelError("the values to try name one constant twice", code=Code.DUPLICATE)
    return grid


def compare(
    context: Context,
    criterion: str,
    models: list[str],
    vary: Assignments | None,
    observed: Texts,
    by: str | None,
    folds: int,
    penalty: str | None,
) -> Any:
    from bmodel.api import functions

    candidates = context.candidates(models)
    grid = _grid(vary) if vary else None
    with context.refitting() as keywords:
        return functions.compare(
            candidates,
            criterion,
            vary=grid,
            observed=observed,
            by=by,
            folds=folds,
            penalty=penalty,
            **keywords,
        )


def sweep(context: Context, queries: list[str], vary: Assignments) -> Any:
    from bmodel.api.assessment.variants import axes_of

    grid = _grid(vary)
    varying = [values for values in axes_of(grid).values() if len(values) > 1]
    if context.outputs.plot and len(varying) not in (1, 2):
        raise ModelError("a sweep can be drawn over one or two constants only", code=Code.OPTION)
    with context.refitting() as keywords:
        return context.model().sweep(grid, queries, **keywords)


def calibrate(context: Context, replicates: int, given: Texts, observed: Texts) -> Any:
    with context.refitting() as keywords:
        return context.model().calibrate(replicates, given=given, observed=observed, **keywords)


def batch(context: Context, each: list[str]) -> Any:
    from bmodel.api.assessment.batches import fit_each

    model, shared = context.batch_model(each)
    with context.refitting() as keywords:
        executor = keywords.pop("executor")
        progress = keywords.pop("progress")
        return fit_each(model.record, each, executor, progress, keywords, shared)
