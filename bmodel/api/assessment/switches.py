"""Leaving out an observation that decides a switch, such as a model indicator or a change point.

Without it the switch takes other values, under which the other parameters lie far from their
draws. So those values are fitted apart, and weighed by their marginal likelihoods.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np

from bmodel.api.assessment.evidence import LARGEST_ERROR, Estimate, check_proper, estimate
from bmodel.api.fit import Fit
from bmodel.api.inference.refits import fitted, with_bound
from bmodel.api.model import Model
from bmodel.dsl.binding.build import Bound
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices
from bmodel.dsl.predictive.conditionals import DiscreteConditional
from bmodel.dsl.predictive.pointwise import Likelihood
from bmodel.dsl.quantities.monitors import Monitors
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import listed
from bmodel.runtime.assessment.log_likelihoods import blocks

MOST_MARGINALS = 6
MOST_FITS = 32
MOST_CASES = 12  # that are each fitted, only to see whether they matter
MOST_CASES_IN_A_FOLD = 4
FEWEST_VISITS = 20  # to a value, for the other parameters to have been seen under it


def model_at(fit: Fit, bound: Bound, cells: Ints, values: Floats) -> Model:
    """The model in which these unknowns are observed to have these values."""
    graph = bound.graph
    graph = replace(graph, memory=graph.memory.copy(), unknowns=graph.unknowns_but(cells))
    graph.memory.fix(cells, values)
    return with_bound(fit.model, replace(bound, graph=graph))


def refitted(fit: Fit, model: Model) -> Fit:
    sampling = {"seed": fit.seed, "cores": fit.posterior.settings.cores}
    return fitted(model, sampling, Monitors(model.bound.graph.state))


def trusted(found: Estimate) -> float:
    """The value, or NaN if it cannot be trusted."""
    if found.fit and not (found.fit.converged and found.error <= LARGEST_ERROR):
        return np.nan
    return found.value


def log_marginal_at(fit: Fit, bound: Bound, cells: Ints, values: Floats) -> float:
    """The log probability of the data and of these values. It is NaN if it cannot be trusted."""
    model = model_at(fit, bound, cells, values)
    return trusted(estimate(model, "auto", lambda: refitted(fit, model)))


def log_marginal_of(fit: Fit) -> float:
    """It is NaN if there is none, or if it cannot be trusted."""
    try:
        check_proper(fit.model.bound.graph)
        return trusted(estimate(fit.model, "auto", lambda: fit))
    except ModelError:
        return np.nan


def count_of_cases(switch: DiscreteConditional) -> float:
    return float(np.prod(switch.upper - switch.lower + 1))


def cases_of(switch: DiscreteConditional) -> Floats:
    """Every combination of the parameters' values, as (cases, parameters)."""
    return np.array(list(product(*map(np.arange, switch.lower, switch.upper + 1))))


def has_unseen_cases(fit: Fit, switch: DiscreteConditional) -> bool:
    """Whether some value was hardly drawn, so that other parameters never moved to suit it."""
    if np.isin(switch.densities.inputs, switch.cells).all():
        return False
    sizes = switch.upper - switch.lower + 1
    draws = (row for block in blocks(fit.posterior, switch.cells) for row in block)
    return any(
        (np.unique(own, return_counts=True)[1] >= FEWEST_VISITS).sum() < size
        for own, size in zip(draws, sizes, strict=True)
    )


def fitted_apart(
    fit: Fit, switch: DiscreteConditional, score: Callable[[Fit], Floats]
) -> tuple[Floats, Floats] | None:
    """Each possible case's log probability, and the figures that `score` gives a fit of it.

    They are (cases, 1) and (figures, cases, units). It is None if a probability cannot be trusted.
    """
    marginals, figures = [], []
    for values in cases_of(switch):
        try:
            own = refitted(fit, model_at(fit, fit.model.bound, switch.cells, values))
        except ModelError:  # the data rule this case out
            continue
        marginals.append(log_marginal_of(own))
        if np.isnan(marginals[-1]):
            return None
        figures.append(score(own))
    if not marginals:
        return None
    shares = np.array(marginals) - np.logaddexp.reduce(marginals)
    return shares[:, None], np.stack(figures, axis=1)


def left_out_by_case(
    fit: Fit, switch: DiscreteConditional, score: Callable[[Fit], Floats]
) -> tuple[Floats, Floats] | None:
    """Each unit's elpd and Pareto k, where `score` gives a fit's elpd, penalty and k."""
    if not (apart := fitted_apart(fit, switch, score)):
        return None
    shares, (elpd, _, k) = apart
    without_unit = shares - elpd
    likeliest = without_unit.argmax(axis=0)
    return -np.logaddexp.reduce(without_unit, axis=0), k[likeliest, np.arange(len(likeliest))]


def held_out_by_case(
    fit: Fit, switch: DiscreteConditional, score: Callable[[Fit], Floats]
) -> Floats | None:
    """Each held-out unit's elpd and effective draws, which `score` gives for one case."""
    if not (apart := fitted_apart(fit, switch, score)):
        return None
    shares, (elpd, effective_draws) = apart
    with_unit = shares + elpd
    likeliest = with_unit.argmax(axis=0)
    behind = effective_draws[likeliest, np.arange(len(likeliest))]
    return np.array([np.logaddexp.reduce(with_unit, axis=0), behind])


def unseen_note(found: Likelihood) -> str:
    return (
        f"Values of {listed(found.given)} that were not drawn are tried only at the draws of the "
        "other parameters. If they have parameters of their own, the score may be far off."
    )


def scores_by_evidence(
    fit: Fit, found: Likelihood, switch: DiscreteConditional, units: Ints
) -> Floats:
    """Each unit's elpd, or NaN where that would take too many fits, or cannot be done.

    Chains may not cross between a switch's values, so each is fitted apart if they are few.
    """
    marginals = 1 + len(units)
    if marginals > MOST_MARGINALS:
        return np.full(len(units), np.nan)
    is_few = count_of_cases(switch) * marginals <= MOST_FITS
    cells = switch.cells if is_few else concat_indices([])
    cases = cases_of(switch) if is_few else np.empty((1, 0))

    def log_marginal(bound: Bound) -> float:
        parts = [log_marginal_at(fit, bound, cells, values) for values in cases]
        return float(np.logaddexp.reduce(parts))

    try:
        check_proper(found.bound.graph)
        rests = [log_marginal(found.without(unit)) for unit in units[:, None]]
        return np.asarray(log_marginal(found.bound) - np.array(rests))
    except ModelError:
        return np.full(len(units), np.nan)
