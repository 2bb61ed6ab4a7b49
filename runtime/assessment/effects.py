"""The likelihood of held-out data, with their own effects integrated out.

A new group's data pin its effects down far more tightly than the population does, so hardly any
draw from the population fits them. Averaging over such draws gives far too low a score.

Instead, at each draw of the training fit, its effects are joined by candidates from a proposal,
and the likelihood is averaged over all of them with normalised importance weights. As one of them
is an exact draw, that average is unbiased whatever the proposal, and needs no normalising
constant. The proposal is an even mixture of two regressions on the other unknowns: one fitted to
the training fit, and one to a fit of all the data, which knows where the held-out data are likely.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import lgamma, log, pi

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints, Mask, rows_by_label
from bmodel.dsl.predictive.conditionals import OwnEffects, incidence
from bmodel.runtime.assessment.computations import compile_computation
from bmodel.runtime.assessment.log_likelihoods import draws_that_fit
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.statistics.covariance import covariance_root
from bmodel.stdlib.native.blas import one_blas_thread

CANDIDATES = 32  # at each draw
DRAWS_PER_REGRESSOR = 20  # at least, so the least relevant regressors may be dropped
EXTRA_DEGREES_OF_FREEDOM = 4  # beyond the dimension: a fixed number would be too wide in many
COPIES_IN_MEMORY = 8  # of the draws, as coordinates, regressors, candidates and weights
CANDIDATE_STREAM = 3  # joins the seed, so that the candidates share no random numbers with the run


@dataclass(frozen=True)
class _Proposal:
    """A multivariate t law for one block's coordinates, with a centre for each draw."""

    centres: Floats  # as (coordinates, draws)
    root: Floats  # the lower Cholesky factor of the scale matrix

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.root) + EXTRA_DEGREES_OF_FREEDOM

    @cached_property
    def whitener(self) -> Floats:
        return np.asarray(np.linalg.inv(self.root))

    def draw(self, rng: np.random.Generator) -> Floats:
        df = self.degrees_of_freedom
        noise = rng.standard_normal(self.centres.shape)
        noise *= np.sqrt(df / rng.chisquare(df, noise.shape[1]))
        return np.asarray(self.centres + self.root @ noise)

    def log_density(self, points: Floats) -> Floats:
        df = self.degrees_of_freedom
        size = len(self.root)
        white = self.whitener @ (points - self.centres)
        constant = lgamma((df + size) / 2) - lgamma(df / 2) - size * log(df * pi) / 2
        kernel = -(df + size) / 2 * np.log1p((white**2).sum(axis=0) / df)
        return np.asarray(constant - np.log(np.diag(self.root)).sum() + kernel)


@dataclass(frozen=True)
class _Draws:
    """One fit's draws, with a column for each."""

    coordinates: Floats  # of the effects
    others: Floats  # the other unknowns that the densities read


_Mixture = tuple[_Proposal, _Proposal]  # from the training fit, and from the fit of all the data


def pool_chains(draws: Floats) -> Floats:
    """(values, chains, draws) with the chains end to end."""
    return draws.reshape(len(draws), draws.shape[1] * draws.shape[2])


def draws_for_effects(posterior: Posterior, effects: OwnEffects) -> Floats:
    """The draws of the unknowns that bear on the effects, within the memory limit."""
    most = draws_that_fit(
        posterior, COPIES_IN_MEMORY * (len(effects.unknowns) + len(effects.units))
    )
    return posterior.derive(effects.unknowns, most=most)


@one_blas_thread()
def integrated_likelihood(training: Posterior, effects: OwnEffects, guide: Floats) -> Floats:
    """The log likelihoods at the training fit's draws, as (units, chains, draws).

    `guide` has the draws that bear on the effects, from a fit of all the data.
    """
    draws = draws_for_effects(training, effects)
    cores = training.settings.cores
    to_coordinates = compile_computation(effects.coordinates, cores)
    densities = compile_computation(effects.densities, cores)

    def split(unknowns: Floats) -> _Draws:
        own = np.searchsorted(effects.unknowns, effects.coordinates.inputs)
        others = np.searchsorted(effects.unknowns, effects.others)
        return _Draws(pool_chains(to_coordinates(unknowns[own])), pool_chains(unknowns[others]))

    exact = split(draws)
    lower, _ = training.bound.graph.bounds()
    mixtures = _fit_mixtures(effects, exact, split(guide), lower[effects.others] == 0)
    cells = np.append(effects.others, effects.coordinates.outputs)
    input_rows = np.argsort(cells)[np.searchsorted(np.sort(cells), effects.densities.inputs)]

    def log_densities(coordinates: Floats) -> Floats:
        inputs = np.vstack([exact.others, coordinates])[input_rows]
        return pool_chains(densities(inputs.reshape(-1, *draws.shape[1:])))

    rng = np.random.default_rng([training.settings.seed, CANDIDATE_STREAM])
    averages = _importance_averages(effects, log_densities, exact.coordinates, mixtures, rng)
    return averages.reshape(-1, *draws.shape[1:])


def _importance_averages(
    effects: OwnEffects,
    log_densities: Callable[[Floats], Floats],
    exact: Floats,
    mixtures: list[_Mixture],
    rng: np.random.Generator,
) -> Floats:
    """Each unit's log mean likelihood, over the `exact` coordinates and the candidates."""
    blocks = rows_by_label(effects.block_of_coordinate)
    points = exact.copy()
    weighted_sum = np.full((len(effects.units), points.shape[1]), -np.inf)
    weight_sum = np.full((len(blocks), points.shape[1]), -np.inf)
    for candidate in range(1 + CANDIDATES):
        log_likelihoods, log_weights = np.split(log_densities(points), [len(effects.units)])
        for log_weight, block, (wide, narrow) in zip(log_weights, blocks, mixtures, strict=True):
            present = points[block]
            log_weight -= np.logaddexp(wide.log_density(present), narrow.log_density(present))
            is_wide = rng.random(len(log_weight)) < 0.5
            points[block] = np.where(is_wide, wide.draw(rng), narrow.draw(rng))  # the next one
        # A draw that has rounded to a bound stands for all the mass there, and for it alone.
        if candidate == 0:
            on_bound = ~np.isfinite(log_weights)
            log_weights[on_bound] = 0
        else:
            log_weights[on_bound | ~np.isfinite(log_weights)] = -np.inf
        weighted = np.fmax(log_likelihoods + log_weights[effects.block_of_unit], -np.inf)
        weighted_sum = np.logaddexp(weighted_sum, weighted)
        weight_sum = np.logaddexp(weight_sum, log_weights)
    return np.asarray(np.fmax(weighted_sum - weight_sum[effects.block_of_unit], -np.inf))


def _fit_mixtures(
    effects: OwnEffects, training: _Draws, guide: _Draws, bounded_at_zero: Mask
) -> list[_Mixture]:
    """Each block's proposal at the training draws. A positive regressor enters by its log."""
    is_positive = bounded_at_zero & (training.others > 0).all(axis=1)
    is_positive &= (guide.others > 0).all(axis=1)
    training_x, guide_x = (
        np.log(each.others, out=each.others.copy(), where=is_positive[:, None])
        for each in (training, guide)
    )
    blocks = rows_by_label(effects.block_of_coordinate)
    mixtures = []
    for block, read in zip(blocks, _regressors_of_blocks(effects, len(blocks)), strict=True):
        wide = _regression(training.coordinates[block], training_x[read], training_x[read])
        narrow = _regression(guide.coordinates[block], guide_x[read], training_x[read])
        mixtures.append((wide, narrow))
    return mixtures


def _regressors_of_blocks(effects: OwnEffects, count: int) -> list[Ints]:
    """For each block, the places in `effects.others` of the unknowns that its densities read."""
    block_of_output = np.append(effects.block_of_unit, np.arange(count))
    size = len(block_of_output)
    membership = incidence(np.arange(size), block_of_output, (size, count))
    reads = (effects.densities.dependence(effects.others) @ membership).tocsc()
    return np.split(reads.indices, reads.indptr[1:-1])


def _regression(coordinates: Floats, regressors: Floats, new_regressors: Floats) -> _Proposal:
    """The law of the coordinates at new values of the regressors. All have a column for a draw."""
    usable = np.isfinite(coordinates).all(axis=0)
    if usable.sum() < DRAWS_PER_REGRESSOR or not np.ptp(coordinates[:, usable], axis=1).all():
        # These draws say nothing. Any proposal is valid, and a poor one shows in the weights.
        size = len(coordinates)
        return _Proposal(np.zeros((size, new_regressors.shape[1])), np.eye(size))
    centre = coordinates[:, usable].mean(axis=1, keepdims=True)
    y = coordinates[:, usable] - centre
    x = regressors[:, usable]
    mean = x.mean(axis=1, keepdims=True)
    sd = x.std(axis=1, keepdims=True)
    sd[sd == 0] = np.inf
    x = (x - mean) / sd
    relevance = np.abs(x @ y.T / y.std(axis=1)).max(axis=1)
    chosen = np.argsort(-relevance)[: y.shape[1] // DRAWS_PER_REGRESSOR]
    slopes = np.linalg.lstsq(x[chosen].T, y.T, rcond=None)[0].T
    root = covariance_root((y - slopes @ x[chosen]).T)
    centres = centre + slopes @ ((new_regressors - mean) / sd)[chosen]
    return _Proposal(centres, root if root.ndim == 2 else np.diag(root))
