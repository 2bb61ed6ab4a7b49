"""The likelihood of held-out data, with their own effects integrated out.

A new group's data pin its effects down far more tightly than the population does, so hardly any
draw from the population fits them. Averaging over such draws gives far too low a score.

Instead, at each draw of the training fit, its effects are joined by candidates from a proposal,
and the likelihood is averaged over all of them with normalised importance weights. As one of them
is an exact draw, that average is unbiased whatever the proposal, and needs no normalising
constant. The proposal is an even mixture of two regressions on the other unknowns: one fitted to
the training fit, and one to a fit of all the data, which knows where the held-out data are likely.
"""

from dataclasses import dataclass
from functools import cached_property
from math import lgamma, log, pi

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints, rows_by_label
from bmodel.dsl.predictive.conditionals import OwnEffects, incidence
from bmodel.runtime.assessment.functions import compiled
from bmodel.runtime.assessment.log_likelihoods import most_for
from bmodel.runtime.blas import one_blas_thread
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.statistics.covariance import covariance_root

CANDIDATES = 32  # at each draw
DRAWS_PER_REGRESSOR = 20
EXTRA_DEGREES_OF_FREEDOM = 4  # beyond the dimension: a fixed number would be too wide in many
COPIES_IN_MEMORY = 8  # of the draws, as coordinates, regressors, candidates and weights


@dataclass(frozen=True)
class Proposal:
    """A multivariate t. `centres` is (coordinates, draws), and `root` the scale's lower factor."""

    centres: Floats
    root: Floats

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


def regression(coordinates: Floats, regressors: Floats, new_regressors: Floats) -> Proposal:
    """The law of the coordinates at new values of the regressors. All have a column for a draw."""
    usable = np.isfinite(coordinates).all(axis=0)
    if usable.sum() < DRAWS_PER_REGRESSOR or not np.ptp(coordinates[:, usable], axis=1).all():
        # These draws say nothing. Any proposal is valid, and a poor one shows in the weights.
        size = len(coordinates)
        return Proposal(np.zeros((size, new_regressors.shape[1])), np.eye(size))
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
    return Proposal(centres, root if root.ndim == 2 else np.diag(root))


def flat(draws: Floats) -> Floats:
    return draws.reshape(len(draws), draws.shape[1] * draws.shape[2])


def draws_for(run: Posterior, effects: OwnEffects) -> Floats:
    """The run's draws of the unknowns that bear on the effects, within its memory limit."""
    most = most_for(run, COPIES_IN_MEMORY * (len(effects.unknowns) + len(effects.units)))
    return run.derive(effects.unknowns, most=most)


def regressors_of_blocks(effects: OwnEffects, count: int) -> list[Ints]:
    """For each block, the places in `effects.others` of the unknowns that its densities read."""
    block_of_output = np.append(effects.block_of_unit, np.arange(count))
    size = len(block_of_output)
    membership = incidence(np.arange(size), block_of_output, (size, count))
    reads = (effects.densities.dependence(effects.others) @ membership).tocsc()
    return np.split(reads.indices, reads.indptr[1:-1])


@one_blas_thread()
def integrated_likelihood(run: Posterior, effects: OwnEffects, guide: Floats) -> Floats:
    """The log likelihoods at the training run's draws, as (units, chains, draws).

    `guide` is what `draws_for` gives for a fit of all the data.
    """
    own = draws_for(run, effects)
    shape = own.shape[1:]
    to_coordinates = compiled(run, effects.coordinates)
    densities = compiled(run, effects.densities)

    def rows(cells: Ints) -> Ints:
        return np.searchsorted(effects.unknowns, cells)

    coordinates = [flat(to_coordinates(x[rows(effects.coordinates.inputs)])) for x in (own, guide)]
    others = [flat(x[rows(effects.others)]) for x in (own, guide)]
    positive = run.bound.graph.bounds()[0][effects.others] == 0
    positive &= (others[0] > 0).all(axis=1) & (others[1] > 0).all(axis=1)
    regressors = [np.log(x, out=x.copy(), where=positive[:, None]) for x in others]
    blocks = rows_by_label(effects.block_of_coordinate)
    mixtures = [
        [
            regression(y[block], x[read], regressors[0][read])
            for y, x in zip(coordinates, regressors, strict=True)
        ]
        for block, read in zip(blocks, regressors_of_blocks(effects, len(blocks)), strict=True)
    ]

    cells = np.append(effects.others, effects.coordinates.outputs)
    order = np.argsort(cells)[np.searchsorted(np.sort(cells), effects.densities.inputs)]
    rng = np.random.default_rng([run.settings.seed, 3])
    points = coordinates[0].copy()
    weighted = np.full((len(effects.units), points.shape[1]), -np.inf)
    total = np.full((len(blocks), points.shape[1]), -np.inf)
    for candidate in range(1 + CANDIDATES):
        inputs = np.vstack([others[0], points])[order]
        outputs = flat(densities(inputs.reshape(-1, *shape)))
        likelihoods, weights = np.split(outputs, [len(effects.units)])
        for weight, block, (wide, narrow) in zip(weights, blocks, mixtures, strict=True):
            at = points[block]
            weight -= np.logaddexp(wide.log_density(at), narrow.log_density(at))
            is_wide = rng.random(len(weight)) < 0.5
            points[block] = np.where(is_wide, wide.draw(rng), narrow.draw(rng))
        # A draw that has rounded to a bound stands for all the mass there, and for it alone.
        if candidate == 0:
            on_bound = ~np.isfinite(weights)
            weights[on_bound] = 0
        else:
            weights[on_bound | ~np.isfinite(weights)] = -np.inf
        total = np.logaddexp(total, weights)
        weighted = np.logaddexp(
            weighted, np.fmax(likelihoods + weights[effects.block_of_unit], -np.inf)
        )
    averages: Floats = np.fmax(weighted - total[effects.block_of_unit], -np.inf)
    return averages.reshape(-1, *shape)
