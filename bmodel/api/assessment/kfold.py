"""K-fold cross-validation: refit a model without some of its observations, and score those."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from bmodel.api.assessment.scores import Score, score_of, units_above
from bmodel.api.assessment.switches import (
    MOST_CASES_IN_A_FOLD,
    count_of_cases,
    has_unseen_cases,
    held_out_by_case,
    unseen_note,
)
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.inference.jobs import run_jobs
from bmodel.api.inference.model_record import ModelRecord
from bmodel.api.inference.refits import Sampling, checked_sampling, refit, reseeded, with_precedent
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.dsl.predictive.conditionals import discrete_conditional, own_effects
from bmodel.dsl.predictive.observations import Names
from bmodel.dsl.predictive.pointwise import Likelihood, likelihood_of
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.assessment.criteria import by_unit, held_out_figures
from bmodel.runtime.assessment.discrete import summed_likelihood
from bmodel.runtime.assessment.effects import draws_for_effects, integrated_likelihood, pool_chains
from bmodel.runtime.progress import Progress
from bmodel.runtime.settings import whole

FEWEST_EFFECTIVE_DRAWS = 10  # with fewer behind it, a held-out score may be far too low


@dataclass(frozen=True)
class _Fold:
    """One refit, as a job that another process can do."""

    model: ModelRecord
    observed: Names
    labels: Ints  # the unit of each datum
    units: Ints  # those that are held out
    sampling: Sampling
    guide: Floats | None  # draws of their own effects, from a fit of all the data


@dataclass(frozen=True)
class _HeldOut:
    """The scores of a fold's units."""

    elpd: Floats
    effective_draws: Floats  # how many of the draws each score rests on
    gave_up: bool
    has_unseen_cases: bool  # of a switch, which could not be fitted apart


def kfold(
    model: ModelRecord,
    likelihood: Likelihood,
    units: Ints,
    folds: int,
    executor: Executor | None,
    progress: bool | Progress,
    sampling: Sampling,
) -> Score:
    """Cross-validate. The `units` are shuffled into folds, so rivals must share their order."""
    sampling = checked_sampling(sampling)
    count = len(likelihood.totals)
    folds = min(whole("folds", folds, 2), count)
    if folds < 2:
        raise ModelError("cross-validation needs at least two observations", code=Code.UNSUPPORTED)
    shuffled = np.random.default_rng(sampling["seed"]).permutation(units)
    parts = [np.sort(shuffled[fold::folds]) for fold in range(folds)]
    sampling = with_precedent(sampling, lambda: model)
    jobs = _prepare_folds(model, likelihood, parts, sampling)
    done = run_jobs(_score_fold, jobs, executor, progress, "folds")
    for place, error in done.failures.items():
        raise error.reworded(f"without fold {place + 1}, ", "")

    elpd = np.full(count, np.nan)
    effective_draws = np.full(count, np.nan)
    for place, fold in done.results.items():
        elpd[parts[place]] = fold.elpd
        effective_draws[parts[place]] = fold.effective_draws
    unconverged = sum(fold.gave_up for fold in done.results.values())
    score = score_of(likelihood, f"{folds}-fold", elpd, np.nan, {})
    score.interrupted = done.interrupted
    score.gave_up = unconverged > 0
    score.warnings += done.warnings("folds", unconverged)
    if impossible := units_above(likelihood, -elpd, np.finfo(float).max):
        score.warnings.append(f"no draw from the other folds allows {impossible}.")
    if unlikely := units_above(likelihood, -effective_draws, -FEWEST_EFFECTIVE_DRAWS):
        score.warnings.append(
            f"the other folds make {unlikely} so unlikely that under {FEWEST_EFFECTIVE_DRAWS} "
            "draws decide each score, which may be far too low. More draws help."
        )
    if any(fold.has_unseen_cases for fold in done.results.values()):
        score.notes.append(unseen_note(likelihood))
    score.notes.append(f"The folds are drawn at random; seed {sampling['seed']}.")
    return score


def _prepare_folds(
    model: ModelRecord, likelihood: Likelihood, parts: list[Ints], sampling: Sampling
) -> list[_Fold]:
    """A job for each set of units. If any has effects of its own, all the data are fitted first."""
    jobs = []
    full_fit: FitRecord | None = None
    for place, units in enumerate(parts):
        guide = None
        if effects := own_effects(likelihood, likelihood.without(units).graph, units):
            full_fit = full_fit or refit(model, sampling)
            guide = draws_for_effects(full_fit.posterior, effects)
        own_sampling = reseeded(sampling, place)
        jobs.append(_Fold(model, likelihood.named, likelihood.unit, units, own_sampling, guide))
    return jobs


def _score_fold(fold: _Fold) -> _HeldOut:
    likelihood = likelihood_of(fold.model.bound, fold.observed).merged(fold.labels, "")
    training = likelihood.without(fold.units)
    held_out = replace(likelihood, totals=likelihood.totals[fold.units])
    fit = refit(fold.model.with_bound(training), fold.sampling)
    posterior = fit.posterior

    def plain_figures(each: FitRecord) -> Floats:
        return by_unit(each.posterior, held_out, held_out_figures, lambda _: None)

    figures = plain_figures(fit)
    is_unseen = False
    with np.errstate(all="ignore"):
        # Sum over discrete parameters, or fit their values apart if some were hardly drawn.
        informed = posterior.reductions.plain.state
        if switch := discrete_conditional(likelihood, training.graph, informed, fold.units):
            places, sums = summed_likelihood(posterior, switch, fold.units, in_fit=False)
            figures[:, places] = held_out_figures(sums)
            is_unseen = has_unseen_cases(fit, switch)
            if is_unseen and count_of_cases(switch) <= MOST_CASES_IN_A_FOLD and fold.guide is None:
                apart = held_out_by_case(fit, switch, plain_figures)
                if apart is not None:
                    figures = apart
                    is_unseen = False
        # Integrate over the effects that belong to held-out units alone.
        if fold.guide is not None:
            if effects := own_effects(likelihood, training.graph, fold.units):
                integrals = pool_chains(integrated_likelihood(posterior, effects, fold.guide))
                figures[:, np.searchsorted(fold.units, effects.units)] = held_out_figures(integrals)
    elpd, effective_draws = figures
    return _HeldOut(elpd, effective_draws, fit.gave_up, is_unseen)
