"""Estimates of how well a model predicts, from log likelihoods as (units, draws)."""

from collections.abc import Callable

import numpy as np

from bmodel.dsl.ir import evaluator
from bmodel.dsl.ir.flow import read_by, restrict_steps, steps_for
from bmodel.dsl.ir.rows import Floats, evenly, first_rows, label_rows, mask_of
from bmodel.dsl.predictive.pointwise import Likelihood
from bmodel.dsl.simplify.normal_form import simplify_steps
from bmodel.dsl.simplify.ties import protect_ties
from bmodel.runtime.assessment.log_likelihoods import blocks, pointwise, shape_of
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.statistics.mixing import batches, halves, plain_ess, varies

Smoother = Callable[[Floats, float], tuple[Floats, Floats]]
"""From log likelihoods and the draws' efficiency, normalised log weights and each Pareto k."""


def log_mean_exp(x: Floats) -> Floats:
    top = np.nan_to_num(x.max(axis=-1), neginf=0)
    with np.errstate(divide="ignore"):
        return np.asarray(top + np.log(np.exp(x - top[..., None]).mean(axis=-1)))


def by_unit(
    run: Posterior,
    found: Likelihood,
    figures: Callable[[Floats], list[Floats]],
    advance: Callable[[int], None],
) -> Floats:
    """Some figures of each unit's draws, as (figures, units)."""
    parts = []
    for batch in (each for block in pointwise(run, found) for each in batches(block)):
        with np.errstate(all="ignore"):
            parts.append(figures(batch.reshape(len(batch), -1)))
        advance(len(batch))
    return np.hstack(parts)


def efficiency(run: Posterior) -> float:
    """The monitored scalars' mean ESS for each draw, as ArviZ takes it."""
    x = run.draws.columns(evenly(np.arange(len(run.names)), 100))[:, :, :: run.draws.stride]
    with np.errstate(all="ignore"):
        sizes = plain_ess(halves(x[varies(x)])) if len(x) and varies(x).any() else np.zeros(0)
    sizes = sizes[np.isfinite(sizes)]
    return float(sizes.mean() / np.prod(shape_of(run))) if len(sizes) else 1.0


def leave_one_out(x: Floats, smooth: Smoother, efficient: float, even: float) -> list[Floats]:
    """Each unit's elpd, penalty and Pareto k.

    Weights that take few values, or are all under `even` times their mean, are used as they are,
    and have no k.
    """
    labels = label_rows([x.sum(axis=1), x[:, 0], x[:, x.shape[1] // 2], x[:, -1]], len(x))
    x, count = x[first_rows(labels)], x.shape[1]  # counts and binary data repeat a lot
    elpd, k, least = -log_mean_exp(-x), np.full(len(x), np.nan), x.min(axis=1)
    tail = min(count / 5, 3 * np.sqrt(count / efficient))
    distinct = (x == least[:, None]).sum(axis=1) < tail // 1
    if len(fitting := np.flatnonzero(distinct & (np.exp(elpd - least) >= even))):
        weights, shapes = smooth(x[fitting], efficient)
        good = np.isfinite(weights).all(axis=1)
        elpd[fitting[good]] = log_mean_exp(x[fitting] + weights)[good] + np.log(count)
        k[fitting[good]] = shapes[good]
    return [each[labels] for each in (elpd, log_mean_exp(x) - elpd, k)]


def held_out_figures(x: Floats) -> list[Floats]:
    """Each held-out unit's elpd, and the effective number of draws in that mean."""
    elpd = log_mean_exp(x)
    return [elpd, x.shape[1] * np.exp(2 * elpd - log_mean_exp(2 * x))]


def widely_applicable(x: Floats) -> list[Floats]:
    """Each unit's elpd and penalty."""
    penalty = x.var(axis=1)
    return [log_mean_exp(x) - penalty, penalty]


def at_posterior_means(run: Posterior, found: Likelihood) -> Floats:
    """Each unit's log likelihood, with the unknowns that it reads at their posterior means."""
    memory = found.memory.copy()
    steps = steps_for(
        restrict_steps(found.steps, ~memory.known), mask_of(memory.size, found.totals)
    )
    state = run.bound.graph.state
    inputs = state[(read_by(memory.size, steps) & ~memory.known)[state]]
    steps, _ = simplify_steps(memory, protect_ties(steps, (), memory.size), ())
    values = memory.values.copy()
    values[inputs] = np.hstack([[], *(block.mean(axis=(1, 2)) for block in blocks(run, inputs))])
    return evaluator.run_steps(steps, values)[found.totals]
