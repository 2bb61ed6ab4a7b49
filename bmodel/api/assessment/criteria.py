"""The criteria that one fit's draws give: LOO, WAIC and DIC."""

from collections.abc import Callable

import numpy as np

from bmodel.api.assessment.scores import Score, score_of, units_above
from bmodel.api.assessment.switches import (
    MOST_CASES,
    count_of_cases,
    has_unseen_cases,
    left_out_by_case,
    scores_by_evidence,
    unseen_note,
)
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.terminal import showing
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.predictive.conditionals import discrete_conditional
from bmodel.dsl.predictive.grafting import graft
from bmodel.dsl.predictive.observations import check_names
from bmodel.dsl.predictive.pointwise import Likelihood
from bmodel.grammar.errors import Code, ModelError, Remedy
from bmodel.grammar.wording import listed
from bmodel.runtime.assessment import criteria
from bmodel.runtime.assessment.discrete import summed_likelihood
from bmodel.runtime.assessment.log_likelihoods import chains_and_draws
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.progress import Progress
from bmodel.runtime.statistics.pareto import largest_k

FEWEST_DRAWS = 100  # in all chains together
LARGEST_WAIC_PENALTY = 0.4  # of one observation, beyond which WAIC is unreliable
# Fitting a tail is most of LOO's work, and changes next to nothing where the weights are even.
MOST_SMOOTHED = 2000  # observations, up to which every tail is fitted
EVEN_WEIGHTS = 2  # what `leave_one_out` takes for even, with more observations than that
DECISIVE = 0.5  # a fall in elpd, on summing over a discrete parameter, that the draws had hidden
OVERLOOKED = 0.05  # a fall in elpd, on fitting each case apart, that is beyond Monte Carlo error
FINITE_VARIANCE = 0.5  # the largest Pareto k at which the weights have one
PENALTIES = {
    "pD": "the mean deviance less the deviance at the posterior means",
    "pV": "half the variance of the deviance",
}

# From the log likelihoods as (units, draws), some figures for each unit.
Estimator = Callable[[Floats], list[Floats]]


def check_enough_draws(posterior: Posterior) -> None:
    if np.prod(chains_and_draws(posterior)) < FEWEST_DRAWS:
        message = f"this needs a fit with at least {FEWEST_DRAWS} draws in all"
        raise ModelError(message, code=Code.UNSUPPORTED)


def loo(fit: FitRecord, likelihood: Likelihood, progress: bool | Progress = False) -> Score:
    """Leave-one-out cross-validation, by Pareto-smoothed importance sampling."""
    efficiency = criteria.efficiency(fit.posterior)
    even = EVEN_WEIGHTS if len(likelihood.totals) > MOST_SMOOTHED else 0

    def estimator(log_likelihoods: Floats) -> list[Floats]:
        return criteria.loo_figures(log_likelihoods, efficiency, even)

    figures = _figures_by_unit(fit, likelihood, estimator, progress)
    is_unseen = False
    if likelihood.given:
        with np.errstate(all="ignore"):
            figures, is_unseen = _allow_for_discrete_values(fit, likelihood, figures, estimator)
    elpd, penalties, k = figures
    limit = _largest_reliable_k(fit)
    unreliable = int((k > limit).sum())
    penalty = float(penalties.sum())
    columns = {"p_loo": penalty, "max_k": float(np.fmax.reduce(k)), "high_k": unreliable}
    score = score_of(likelihood, "PSIS-LOO", elpd, penalty, columns)
    score.pareto_k = k
    score.largest_k = limit
    if unreliable:
        score.warnings.append(
            f"Pareto k is above {limit:.2f} for {unreliable:,} of the {len(k):,} observations, so "
            f"LOO is unreliable for them: {units_above(likelihood, k, limit)}. "
            "K-fold cross-validation does not need it."
        )
    score.warnings += _warnings_on_random_bounds(likelihood)
    if is_unseen:
        score.notes.append(unseen_note(likelihood))
    if unsmoothed := np.isnan(k).sum():
        score.notes.append(f"{unsmoothed:,} have no Pareto k, as no tail of weights was fitted.")
    return score


def waic(fit: FitRecord, likelihood: Likelihood, progress: bool | Progress = False) -> Score:
    """The widely applicable information criterion, on the scale of a log density."""
    elpd, penalties = _figures_by_unit(fit, likelihood, criteria.waic_figures, progress)
    penalty = float(penalties.sum())
    score = score_of(likelihood, "WAIC", elpd, penalty, {"p_waic": penalty})
    if names := units_above(likelihood, penalties, LARGEST_WAIC_PENALTY):
        score.warnings.append(
            f"the penalty is above {LARGEST_WAIC_PENALTY} for {names}, so LOO is safer than WAIC."
        )
    score.warnings += _warnings_on_random_bounds(likelihood)
    if likelihood.given:
        score.warnings.append(
            f"WAIC sees only the values of {listed(likelihood.given)} that were drawn, so it may "
            "be far too hopeful. LOO sums over the others too."
        )
    return score


def default_penalty(*likelihoods: Likelihood) -> str:
    """The penalty of DIC that suits all these. A discrete unknown has no useful mean."""
    return "pV" if any(each.given for each in likelihoods) else "pD"


def dic(
    fit: FitRecord, likelihood: Likelihood, penalty: str | None, progress: bool | Progress = False
) -> Score:
    """The deviance information criterion, with one of `PENALTIES`."""
    penalty = penalty or default_penalty(likelihood)
    check_names([penalty], PENALTIES, "a penalty")
    if penalty == "pD" and likelihood.given:
        message = f"pD needs the posterior mean of {likelihood.given[0]}, which is discrete"
        raise ModelError(message, code=Code.UNSUPPORTED, remedies=[Remedy("penalty", "pV")])
    (means,) = _figures_by_unit(fit, likelihood, lambda logs: [logs.mean(axis=1)], progress)
    if penalty == "pD":
        shares = 2 * (criteria.at_posterior_means(fit.posterior, likelihood) - means)
    else:  # the variance of the sum belongs to no one observation
        variance = _derive_total(fit.posterior, likelihood).var(ddof=1)
        shares = np.full(len(means), 2 * variance / len(means))
    size = float(shares.sum())
    if not np.isfinite(size):
        hint = "Try LOO, or the other penalty."
        raise ModelError(f"the penalty {penalty} is not finite", hint=hint, code=Code.VALUE)
    deviance = float(-2 * means.sum())
    columns = {"dic": deviance + size, "deviance": deviance, penalty: size}
    score = score_of(likelihood, "DIC", means - shares / 2, size, columns)
    score.penalties = shares
    score.notes.append(f"dic = deviance + {penalty} = -2 elpd. {penalty} is {PENALTIES[penalty]}.")
    if size < 0:
        score.warnings.append(
            "pD is negative: the posterior means are far from the posterior. Try the penalty pV."
        )
    return score


def _derive_total(posterior: Posterior, likelihood: Likelihood) -> Floats:
    """The log likelihood of all the observations together, at each draw."""
    total = likelihood.merged(np.zeros_like(likelihood.unit), "")
    scratch = posterior.scratch()
    return scratch.derive(*graft(scratch.graph.memory, total.memory, total.steps, total.totals))


def _figures_by_unit(
    fit: FitRecord, likelihood: Likelihood, estimator: Estimator, progress: bool | Progress = False
) -> Floats:
    """The estimator's figures, as (figures, units)."""
    check_enough_draws(fit.posterior)
    with showing(progress) as shown:
        shown.stage("scoring the observations", len(likelihood.totals))
        return criteria.by_unit(fit.posterior, likelihood, estimator, shown.advance)


def _warnings_on_random_bounds(likelihood: Likelihood) -> list[str]:
    """No draw lies where an observation is impossible, so no reweighting can reach there."""
    if not likelihood.edged:
        return []
    return [
        f"the range of {listed(likelihood.edged)} ends at a parameter, so this may be far too "
        "hopeful. K-fold cross-validation is safe."
    ]


def _largest_reliable_k(fit: FitRecord) -> float:
    """The limit on Pareto k for this many draws (Vehtari et al., 2024)."""
    return largest_k(int(np.prod(chains_and_draws(fit.posterior))))


def _allow_for_discrete_values(
    fit: FitRecord, likelihood: Likelihood, figures: Floats, estimator: Estimator
) -> tuple[Floats, bool]:
    """LOO's elpd, penalty and Pareto k, allowing for the discrete values that were not drawn.

    Also whether some such values were tried only at the other parameters' draws.
    """
    posterior = fit.posterior
    units = np.arange(len(likelihood.totals))
    informed = posterior.reductions.plain.state
    switch = discrete_conditional(likelihood, posterior.bound.graph, informed, units)
    if switch is None:
        return figures, False
    plain_elpd = figures[0]
    elpd, penalty, k = figures.copy()

    # First sum over the values at each draw of the other parameters.
    places, sums = summed_likelihood(posterior, switch, units, in_fit=True)
    if len(places):
        elpd[places], _, k[places] = estimator(sums)

    # Then fit each value apart, if some were hardly drawn.
    is_unseen = has_unseen_cases(fit, switch)
    if is_unseen and count_of_cases(switch) <= MOST_CASES:
        apart = left_out_by_case(
            fit, switch, lambda case: _figures_by_unit(case, likelihood, estimator)
        )
        if apart:
            # The sums can miss what favours the other data, but cannot invent it.
            elpd_apart, k_apart = apart
            missed = elpd_apart < elpd - OVERLOOKED
            elpd[missed] = elpd_apart[missed]
            k[missed] = k_apart[missed]
            is_unseen = False

    # Last, score what is still doubtful by a ratio of marginal likelihoods.
    is_decisive = elpd < plain_elpd - DECISIVE
    limits = np.where(is_decisive, FINITE_VARIANCE, _largest_reliable_k(fit))
    doubtful = places[(k > limits)[places]]
    if len(doubtful):
        scores = scores_by_evidence(fit, likelihood, switch, doubtful)
        settled = np.isfinite(scores)
        elpd[doubtful[settled]] = scores[settled]
        k[doubtful[settled]] = np.nan
    return np.array([elpd, penalty + plain_elpd - elpd, k]), is_unseen
