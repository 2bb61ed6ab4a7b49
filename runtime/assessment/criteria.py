"""Estimates of how well a model predicts, from log likelihoods as (units, draws).

A unit is an observation, or a group of them that is left out together. Its elpd is its expected
log predictive density.
"""

from collections.abc import Callable
from math import prod

import numpy as np

from bmodel.dsl.ir.evaluator import run_steps
from bmodel.dsl.ir.flow import read_by, restrict_steps, steps_for
from bmodel.dsl.ir.rows import Floats, evenly, first_rows, label_rows, mask_of
from bmodel.dsl.predictive.pointwise import Likelihood
from bmodel.dsl.simplify.normal_form import simplify_steps
from bmodel.dsl.simplify.ties import protect_ties
from bmodel.runtime.assessment.log_likelihoods import (
    chains_and_draws,
    derive_in_blocks,
    pointwise_log_likelihoods,
)
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.statistics.mixing import batches, plain_ess, split_chains, varies
from bmodel.runtime.statistics.pareto import left_out_weights, tail_length

MOST_SCALARS = 100  # over which the efficiency of the draws is averaged


def log_mean_exp(logs: Floats) -> Floats:
    """The log of the mean of exp(logs) along the last axis, without overflow."""
    largest = np.nan_to_num(logs.max(axis=-1), neginf=0)
    with np.errstate(divide="ignore"):
        return np.asarray(largest + np.log(np.exp(logs - largest[..., None]).mean(axis=-1)))


def by_unit(
    posterior: Posterior,
    likelihood: Likelihood,
    figures: Callable[[Floats], list[Floats]],
    advance: Callable[[int], None],
) -> Floats:
    """Some figures of each unit's log likelihoods, as (figures, units).

    `advance` is told how many more units are done.
    """
    parts = []
    for block in pointwise_log_likelihoods(posterior, likelihood):
        for batch in batches(block):
            with np.errstate(all="ignore"):
                parts.append(figures(batch.reshape(len(batch), -1)))
            advance(len(batch))
    return np.hstack(parts)


def efficiency(posterior: Posterior) -> float:
    """The monitored scalars' mean ESS for each draw, as ArviZ takes it. With none it is 1."""
    scalars = evenly(np.arange(len(posterior.names)), MOST_SCALARS)
    draws = posterior.draws.columns(scalars)[:, :, :: posterior.draws.stride]
    with np.errstate(all="ignore"):
        if not len(draws) or not (is_varying := varies(draws)).any():
            return 1.0
        sizes = plain_ess(split_chains(draws[is_varying]))
    sizes = sizes[np.isfinite(sizes)]
    return float(sizes.mean() / prod(chains_and_draws(posterior))) if len(sizes) else 1.0


def loo_figures(
    log_likelihoods: Floats, draw_efficiency: float, even_weight: float
) -> list[Floats]:
    """Each unit's elpd, penalty and Pareto k, by Pareto-smoothed importance sampling.

    Weights that take few values, or are all under `even_weight` times their mean, are used as they
    are, and have no k.
    """
    # Counts and binary data repeat a lot, so equal units are worked out once.
    count = log_likelihoods.shape[1]
    fingerprint = [log_likelihoods.sum(axis=1), *log_likelihoods[:, [0, count // 2, -1]].T]
    labels = label_rows(fingerprint, len(log_likelihoods))
    logs = log_likelihoods[first_rows(labels)]

    elpd = -log_mean_exp(-logs)
    pareto_k = np.full(len(logs), np.nan)
    least = logs.min(axis=1)  # where the weight is largest
    has_tail = (logs == least[:, None]).sum(axis=1) < tail_length(count, draw_efficiency)
    is_uneven = np.exp(elpd - least) >= even_weight
    smoothed = np.flatnonzero(has_tail & is_uneven)
    if len(smoothed):
        log_weights, shapes = left_out_weights(logs[smoothed], draw_efficiency)
        is_fitted = np.isfinite(log_weights).all(axis=1)
        smoothed_elpd = log_mean_exp(logs[smoothed] + log_weights) + np.log(count)
        elpd[smoothed[is_fitted]] = smoothed_elpd[is_fitted]
        pareto_k[smoothed[is_fitted]] = shapes[is_fitted]
    penalty = log_mean_exp(logs) - elpd
    return [each[labels] for each in (elpd, penalty, pareto_k)]


def held_out_figures(log_likelihoods: Floats) -> list[Floats]:
    """Each held-out unit's elpd, and the effective number of draws in that mean."""
    elpd = log_mean_exp(log_likelihoods)
    effective_share = np.exp(2 * elpd - log_mean_exp(2 * log_likelihoods))
    return [elpd, log_likelihoods.shape[1] * effective_share]


def waic_figures(log_likelihoods: Floats) -> list[Floats]:
    """Each unit's elpd and penalty, by WAIC."""
    penalty = log_likelihoods.var(axis=1)
    return [log_mean_exp(log_likelihoods) - penalty, penalty]


def at_posterior_means(posterior: Posterior, likelihood: Likelihood) -> Floats:
    """Each unit's log likelihood, with the unknowns that it reads at their posterior means."""
    memory = likelihood.memory.copy()
    wanted = mask_of(memory.size, likelihood.totals)
    steps = steps_for(restrict_steps(likelihood.steps, ~memory.known), wanted)
    state = posterior.bound.graph.state
    inputs = state[(read_by(memory.size, steps) & ~memory.known)[state]]
    steps, _ = simplify_steps(memory, protect_ties(steps, (), memory.size), ())
    values = memory.values.copy()
    if len(inputs):
        means = [block.mean(axis=(1, 2)) for block in derive_in_blocks(posterior, inputs)]
        values[inputs] = np.concatenate(means)
    return run_steps(steps, values)[likelihood.totals]
