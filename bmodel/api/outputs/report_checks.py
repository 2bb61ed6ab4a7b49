"""The report's sections on the group effects, and on how well the model fits its data.

The page is meant to be passed on, so these show how the data are spread, and no single value.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from bmodel.api.assessment.criteria import loo
from bmodel.api.assessment.predictive_checks import posterior_check
from bmodel.api.assessment.scores import likelihood_by_unit
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.outputs.markup import aside, picture, table, tag
from bmodel.api.outputs.plotting.fit_plots import plot_of, thinned_for_loo
from bmodel.api.outputs.plotting.parameters import group_effects
from bmodel.api.outputs.plotting.requests import Request
from bmodel.api.results.table import Table
from bmodel.dsl.predictive.observations import roles_of
from bmodel.dsl.predictive.replication import Outcomes, outcomes_of
from bmodel.grammar.errors import ModelError
from bmodel.plots.replicates import FEWEST_VALUES

MOST_EFFECTS = 6  # variables
MOST_GROUPS = 2000  # of each
MOST_OUTCOMES = 3  # that get pictures
CHECK_VALUES = 20_000_000  # replicated values, beyond which the table uses fewer draws
FEWEST_CHECK_DRAWS = 200
SHOWN_VALUES = ("observed", "q2.5", "q50", "q97.5")  # columns that would give a single datum away
CAPTIONS = {
    "replicates": "The data should look like one of the data sets that the fitted model makes.",
    "calibration": "Where the model gives a probability, that share should be successes.",
    "pit": "Each value is placed in its prediction from the others. A line that is high on the "
    "left and low on the right means that the predictions are too narrow.",
}


def groups(fit: FitRecord) -> Iterator[str]:
    names = group_effects(fit.posterior.bound)[:MOST_EFFECTS]
    if names:
        yield aside("Each group's median and intervals, in order. A wide one has few data.")
    for name in names:
        plot = plot_of(fit, Request("intervals", [name], most=MOST_GROUPS, sort=True))
        yield tag("h3", name)
        yield f"<div class=whole>{picture(plot, f'intervals of {name}')}</div>"


def checks(fit: FitRecord) -> Iterator[str]:
    if not roles_of(fit.posterior.bound).counted:
        return
    try:
        outcomes = outcomes_of(fit.posterior.bound, fit.model.program)
        count = sum(map(len, outcomes.cells.values()))
        thinned = fit.thinned(max(CHECK_VALUES // count, FEWEST_CHECK_DRAWS))
        check = posterior_check(thinned, None, None, None)
    except ModelError as error:
        yield aside(f"There is no predictive check: {error.message}.")
        return
    for name, row in check.rows.items():
        if not name.startswith(("mean(", "sd(")):
            row |= dict.fromkeys(SHOWN_VALUES)
    yield from _table_with_remarks(check)
    yield aside("A share near 0 marks something in the data that the model misses.")
    yield from _pictures(fit, outcomes)


def _pictures(fit: FitRecord, outcomes: Outcomes) -> Iterator[str]:
    values = outcomes.bound.graph.memory.values
    names = [name for name, cells in outcomes.cells.items() if len(cells) >= FEWEST_VALUES]
    for name in names[:MOST_OUTCOMES]:
        is_binary = set(values[outcomes.cells[name]]) <= {0, 1}
        for kind in ["calibration"] if is_binary else ["replicates", "pit"]:
            with suppress(ModelError):  # not every outcome has every kind
                drawn = picture(plot_of(fit, Request(kind, [name])), f"{kind} of {name}")
                yield f"{aside(CAPTIONS[kind])}<div class=whole>{drawn}</div>"


def cross_validation(fit: FitRecord) -> Iterator[str]:
    if not roles_of(fit.posterior.bound).counted:
        return
    try:
        likelihood = likelihood_by_unit(fit.posterior.bound, None)
        if len(likelihood.totals) < 2:
            return
        thinned = thinned_for_loo(fit, likelihood)
        score = loo(thinned, likelihood)
    except ModelError as error:
        yield aside(f"There is no cross-validation: {error.message}.")
        return
    yield aside(
        "elpd is how well the model predicts each observation from the others. It serves to "
        "compare models of the same data, and p_loo is the effective number of parameters."
    )
    if (used := len(thinned.posterior.draws.kept)) < fit.draws:
        score.notes.append(f"It uses {fit.chains * used:,} of the draws.")
    yield from _table_with_remarks(score)
    if score.pareto_k is not None and not np.isnan(score.pareto_k).all():
        yield f"<div class=whole>{picture(score.plot(), 'Pareto k of each observation')}</div>"


def _table_with_remarks(result: Table) -> Iterator[str]:
    yield table(result.cells())
    yield from map(aside, result.notes)
    yield from (tag("p", f"Warning: {text}", "bad") for text in result.warnings)
