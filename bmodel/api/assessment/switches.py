"""Leaving out an observation that decides a switch, such as a model indicator or a change point.

Without it the switch takes other values, under which the other parameters lie far from their
draws. So those values are fitted apart, and weighed by their marginal likelihoods.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np

from bmodel.api.assessment.evidence import (
    LARGEST_ERROR,
    LogMarginal,
    check_proper,
    find_log_marginal,
)
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.inference.model_record import ModelRecord
from bmodel.api.inference.refits import refit
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices
from bmodel.dsl.predictive.conditionals import DiscreteConditional
from bmodel.dsl.predictive.pointwise import Likelihood
from bmodel.dsl.quantities.monitors import Monitors
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import listed
from bmodel.runtime.assessment.log_likelihoods import derive_in_blocks

MOST_MARGINALS = 6  # marginal likelihoods, for the units that LOO leaves in doubt
MOST_FITS = 32  # for those, if each case is to be fitted apart
MOST_CASES = 12  # that are each fitted, only to see whether they matter
MOST_CASES_IN_A_FOLD = 4
FEWEST_VISITS = 20  # to a value, for the other parameters to have been seen under it


def _model_at(fit: FitRecord, bound: BoundModel, cells: Ints, values: Floats) -> ModelRecord:
    """The model in which these unknowns are observed to have these values."""
    graph = bound.graph
    graph = replace(graph, memory=graph.memory.copy(), unknowns=graph.unknowns_but(cells))
    graph.memory.fix(cells, values)
    return fit.model.with_bound(replace(bound, graph=graph))


def _fit_like(fit: FitRecord, model: ModelRecord) -> FitRecord:
    """Fit another model with this fit's seed and cores, monitoring all its unknowns."""
    sampling = {"seed": fit.seed, "cores": fit.posterior.settings.cores}
    return refit(model, sampling, Monitors(model.bound.graph.state))


def _value_if_trusted(marginal: LogMarginal) -> float:
    """The value, or NaN if it cannot be trusted."""
    if marginal.fit and not (marginal.fit.converged and marginal.error <= LARGEST_ERROR):
        return np.nan
    return marginal.value


def _log_marginal_at(fit: FitRecord, bound: BoundModel, cells: Ints, values: Floats) -> float:
    """The log probability of the data and of these values. It is NaN if it cannot be trusted."""
    model = _model_at(fit, bound, cells, values)
    return _value_if_trusted(find_log_marginal(model, "auto", lambda: _fit_like(fit, model)))


def _log_marginal_of(fit: FitRecord) -> float:
    """The log probability of a fit's data. It is NaN if none can be trusted."""
    try:
        check_proper(fit.model.bound.graph)
        return _value_if_trusted(find_log_marginal(fit.model, "auto", lambda: fit))
    except ModelError:
        return np.nan


def count_of_cases(switch: DiscreteConditional) -> float:
    """How many combinations of values the parameters have."""
    return float(np.prod(switch.upper - switch.lower + 1))


def _cases_of(switch: DiscreteConditional) -> Floats:
    """Every combination of the parameters' values, as (cases, parameters)."""
    return np.array(list(product(*map(np.arange, switch.lower, switch.upper + 1))))


def has_unseen_cases(fit: FitRecord, switch: DiscreteConditional) -> bool:
    """Whether some value was hardly drawn, so that other parameters never moved to suit it."""
    if np.isin(switch.densities.inputs, switch.cells).all():
        return False
    sizes = switch.upper - switch.lower + 1
    draws = (row for block in derive_in_blocks(fit.posterior, switch.cells) for row in block)
    return any(
        (np.unique(own, return_counts=True)[1] >= FEWEST_VISITS).sum() < size
        for own, size in zip(draws, sizes, strict=True)
    )


def _fit_cases_apart(
    fit: FitRecord, switch: DiscreteConditional, score: Callable[[FitRecord], Floats]
) -> tuple[Floats, Floats] | None:
    """Each possible case's log probability, and the figures that `score` gives a fit of it.

    They are (cases, 1) and (figures, cases, units). It is None if a probability cannot be trusted.
    """
    marginals = []
    figures = []
    for values in _cases_of(switch):
        try:
            own = _fit_like(fit, _model_at(fit, fit.model.bound, switch.cells, values))
        except ModelError:  # the data rule this case out
            continue
        marginals.append(_log_marginal_of(own))
        if np.isnan(marginals[-1]):
            return None
        figures.append(score(own))
    if not marginals:
        return None
    shares = np.array(marginals) - np.logaddexp.reduce(marginals)
    return shares[:, None], np.stack(figures, axis=1)


def left_out_by_case(
    fit: FitRecord, switch: DiscreteConditional, score: Callable[[FitRecord], Floats]
) -> tuple[Floats, Floats] | None:
    """Each unit's elpd and Pareto k, where `score` gives a fit's elpd, penalty and k."""
    if not (apart := _fit_cases_apart(fit, switch, score)):
        return None
    shares, (elpd, _, k) = apart
    without_unit = shares - elpd
    likeliest = without_unit.argmax(axis=0)
    return -np.logaddexp.reduce(without_unit, axis=0), k[likeliest, np.arange(len(likeliest))]


def held_out_by_case(
    fit: FitRecord, switch: DiscreteConditional, score: Callable[[FitRecord], Floats]
) -> Floats | None:
    """Each held-out unit's elpd and effective draws, which `score` gives for one case."""
    if not (apart := _fit_cases_apart(fit, switch, score)):
        return None
    shares, (elpd, effective_draws) = apart
    with_unit = shares + elpd
    likeliest = with_unit.argmax(axis=0)
    behind = effective_draws[likeliest, np.arange(len(likeliest))]
    return np.array([np.logaddexp.reduce(with_unit, axis=0), behind])


def unseen_note(likelihood: Likelihood) -> str:
    return (
        f"Values of {listed(likelihood.given)} that were not drawn are tried only at the draws "
        "of the other parameters. If they have parameters of their own, the score may be far off."
    )


def scores_by_evidence(
    fit: FitRecord, likelihood: Likelihood, switch: DiscreteConditional, units: Ints
) -> Floats:
    """Each unit's elpd, or NaN where that would take too many fits, or cannot be done.

    Chains may not cross between a switch's values, so each is fitted apart if they are few.
    """
    marginals = 1 + len(units)
    if marginals > MOST_MARGINALS:
        return np.full(len(units), np.nan)
    is_few = count_of_cases(switch) * marginals <= MOST_FITS
    cells = switch.cells if is_few else concat_indices([])
    cases = _cases_of(switch) if is_few else np.empty((1, 0))

    def log_marginal(bound: BoundModel) -> float:
        parts = [_log_marginal_at(fit, bound, cells, values) for values in cases]
        return float(np.logaddexp.reduce(parts))

    try:
        check_proper(likelihood.bound.graph)
        rests = [log_marginal(likelihood.without(unit)) for unit in units[:, None]]
        return np.asarray(log_marginal(likelihood.bound) - np.array(rests))
    except ModelError:
        return np.full(len(units), np.nan)
