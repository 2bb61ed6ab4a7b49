"""Refitting a model without some of its observations, and scoring those."""

from dataclasses import dataclass, replace

import numpy as np

from bmodel.api.assessment.switches import (
    MOST_CASES_IN_A_FOLD,
    count_of_cases,
    has_unseen_cases,
    held_out_by_case,
)
from bmodel.api.fit import Fit
from bmodel.api.inference.refits import Sampling, fitted, gave_up, reseeded, with_bound
from bmodel.api.model import Model
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.dsl.predictive.conditionals import discrete_conditional, own_effects
from bmodel.dsl.predictive.observations import Names
from bmodel.dsl.predictive.pointwise import Likelihood, likelihood_of
from bmodel.runtime.assessment.criteria import by_unit, held_out_figures
from bmodel.runtime.assessment.discrete import summed_likelihood
from bmodel.runtime.assessment.effects import draws_for, flat, integrated_likelihood


@dataclass(frozen=True)
class Fold:
    """One refit, as a job that another process can do."""

    model: Model
    observed: Names
    labels: Ints  # the unit of each datum
    units: Ints  # those that are held out
    sampling: Sampling
    guide: Floats | None  # draws of their own effects, from a fit of all the data


@dataclass(frozen=True)
class HeldOut:
    """The scores of a fold's units."""

    elpd: Floats
    effective_draws: Floats  # how many of the draws each score rests on
    gave_up: bool
    has_unseen_cases: bool  # of a switch, which could not be fitted apart


def folds_of(model: Model, found: Likelihood, parts: list[Ints], sampling: Sampling) -> list[Fold]:
    """A job for each set of units. If any has effects of its own, all the data are fitted first."""
    jobs = []
    whole: Fit | None = None
    for place, units in enumerate(parts):
        guide = None
        if effects := own_effects(found, found.without(units).graph, units):
            whole = whole or fitted(model, sampling)
            guide = draws_for(whole.posterior, effects)
        jobs.append(Fold(model, found.named, found.unit, units, reseeded(sampling, place), guide))
    return jobs


def held_out(fold: Fold) -> HeldOut:
    found = likelihood_of(fold.model.bound, fold.observed).merged(fold.labels, "")
    training = found.without(fold.units)
    fit = fitted(with_bound(fold.model, training), fold.sampling)
    run = fit.posterior
    own = replace(found, totals=found.totals[fold.units])

    def plain_figures(each: Fit) -> Floats:
        return by_unit(each.posterior, own, held_out_figures, lambda _: None)

    figures = plain_figures(fit)
    is_unseen = False
    with np.errstate(all="ignore"):
        informed = run.reductions.plain.state
        if conditional := discrete_conditional(found, training.graph, informed, fold.units):
            places, sums = summed_likelihood(run, conditional, fold.units, in_fit=False)
            figures[:, places] = held_out_figures(sums)
            is_unseen = has_unseen_cases(fit, conditional)
            is_few = count_of_cases(conditional) <= MOST_CASES_IN_A_FOLD
            if is_unseen and is_few and fold.guide is None:
                apart = held_out_by_case(fit, conditional, plain_figures)
                is_unseen = apart is None
                figures = figures if apart is None else apart
        if fold.guide is not None and (effects := own_effects(found, training.graph, fold.units)):
            integrals = flat(integrated_likelihood(run, effects, fold.guide))
            figures[:, np.searchsorted(fold.units, effects.units)] = held_out_figures(integrals)
    elpd, effective_draws = figures
    return HeldOut(elpd, effective_draws, gave_up(fit), is_unseen)
