"""Draws from the normal approximation at a mode, reweighted by importance."""

from dataclasses import dataclass

import numpy as np

from bmodel.clock import check_time
from bmodel.dsl.ir.memory import RESULT
from bmodel.dsl.ir.rows import Floats, Ints, ints
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.approximation.peaks import wide_root
from bmodel.runtime.approximation.summit import USE_SAMPLING, Summit
from bmodel.runtime.statistics.pareto import smoothed_weights

# Weights that are as good as this need no refit.
GOOD_K = 0.5
GOOD_SHARE = 0.5  # of the draws, that are effective
MOST_REFITS = 2
SHORTEST_PILOT = 400  # draws
MOST_FOR_EACH = 20  # proposals for a draw that is kept
SPARE_WORK = 3e8  # instructions, for a pilot or for more draws than were asked for
COORDINATE_COST = 300  # instructions, to draw one and to store it
FEWEST_DEGREES = 4  # of freedom in a refit, which gets one more for every two parameters
DRAWS_PER_PARAMETER = 2  # effective ones, that the earlier covariance is worth in a refit
SLIGHT_SKEW = 0.3  # standard deviations from the mode of an effect to its mean
BATCH = 256  # draws between two looks at the clock


@dataclass(frozen=True)
class Weighted:
    """Independent draws, and how much each counts."""

    points: Floats  # as (draws, coordinates)
    log_densities: Floats
    weights: Floats  # they add up to 1
    pareto_k: float
    is_refitted: bool = False  # whether they are from a t, fitted to earlier weighted draws

    @classmethod
    def even(cls, count: int) -> "Weighted":
        """The draws of a graph that has no unknowns left."""
        return cls(np.zeros((count, 0)), np.zeros(count), np.full(count, 1 / count), -np.inf)

    @property
    def effective_draws(self) -> float:
        return float(1 / (self.weights @ self.weights))

    def resampled(self, count: int, rng: np.random.Generator) -> Ints:
        """The places of so many draws that count equally, by systematic resampling.

        The copies of a draw stay side by side. So they show as autocorrelation, and the usual
        effective sizes and Monte Carlo errors allow for the weights.
        """
        edges = np.cumsum(self.weights)
        marks = (np.arange(count) + rng.random()) / count * edges[-1]
        return np.asarray(np.searchsorted(edges, marks))


@dataclass(frozen=True)
class _Proposal:
    """A normal or t distribution of the parameters, in the coordinates that the mode whitens."""

    centre: Floats
    root: Floats
    degrees: float = np.inf

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draws as rows, and their log densities up to a constant."""
        size = len(self.centre)
        noise = rng.standard_normal((count, size))
        if self.degrees == np.inf:
            return self.centre + noise @ self.root.T, -(noise**2).sum(axis=1) / 2
        noise /= np.sqrt(rng.chisquare(self.degrees, (count, 1)) / self.degrees)
        log_densities = -(self.degrees + size) / 2 * np.log1p((noise**2).sum(1) / self.degrees)
        return self.centre + noise @ self.root.T, log_densities

    def refitted(self, draws: Floats, weighted: Weighted) -> "_Proposal":
        """One with heavier tails, and with the weighted draws' moments as far as those are sure."""
        size = len(self.centre)
        trust = weighted.effective_draws / (weighted.effective_draws + DRAWS_PER_PARAMETER * size)
        centre = self.centre + trust * (weighted.weights @ draws - self.centre)
        gaps = draws - centre
        covariance = trust * (gaps.T * weighted.weights) @ gaps
        covariance += (1 - trust) * self.root @ self.root.T
        root = np.linalg.cholesky(covariance).astype(float)
        return _Proposal(centre, root, FEWEST_DEGREES + size / 2)


class _Sampler:
    """Draws all the coordinates: the parameters from a proposal, and the effects given those."""

    def __init__(self, summit: Summit, cores: int, rng: np.random.Generator) -> None:
        self.summit = summit
        self.cores = cores
        self.rng = rng
        marginal = summit.marginal
        root = summit.peak.root
        if not summit.peak.is_smooth:
            root = wide_root(marginal, summit.peak.point)
            marginal(summit.peak.point)
        self.moves = marginal.with_effects(root)
        self.centre = marginal.point.copy()
        # A skew that is slight is taken to be each effect's own, and any other for a mere shift.
        self.bends = np.zeros(len(marginal.effects))
        if marginal.root is None:
            self.bends = np.where(np.abs(marginal.skew) < SLIGHT_SKEW, marginal.skew / 3, 0)
        self.centre[marginal.effects] += marginal.skew - self.bends

    def draw(self, proposal: _Proposal, count: int) -> tuple[Floats, Weighted]:
        """The proposal's own draws, and the weighted points that they give."""
        marginal = self.summit.marginal
        draws, log_proposals = proposal.draw(count, self.rng)
        noise = self.rng.standard_normal((count, len(marginal.effects)))
        log_proposals -= np.einsum("ij,ij->i", noise, noise) / 2
        if self.bends.any():  # Hall's (1992) cubic, which matches a third cumulant and is monotone
            bent = self.bends * noise
            log_proposals -= np.log((1 + bent) ** 2).sum(axis=1)
            noise *= 1 + bent * (1 + bent / 3)
        points = self.centre + draws @ self.moves.T
        points[:, marginal.effects] += marginal.coloured(noise)
        log_densities = _log_densities(self.summit, points, self.cores)
        weights, pareto_k = smoothed_weights(log_densities - log_proposals)
        return draws, Weighted(points, log_densities, weights, pareto_k, proposal.degrees < np.inf)


@np.errstate(all="ignore")
def weighted_draws(summit: Summit, count: int, cores: int, rng: np.random.Generator) -> Weighted:
    """At least so many draws from the approximation.

    If their weights are uneven it is fitted to them, and more are drawn as far as that is cheap.
    """
    sampler = _Sampler(summit, cores, rng)
    size = sampler.moves.shape[1]
    proposal = _Proposal(np.zeros(size), np.eye(size))
    block = summit.marginal.block
    affordable = SPARE_WORK / (block.density.value.cost + COORDINATE_COST * block.size)
    pilot = int(np.clip(affordable, min(SHORTEST_PILOT, count), count))
    for _ in range(MOST_REFITS):
        draws, weighted = sampler.draw(proposal, pilot)
        share = weighted.effective_draws / pilot
        if weighted.pareto_k < GOOD_K and share > GOOD_SHARE:
            break
        proposal = proposal.refitted(draws, weighted)
    # These draws have had no say in the proposal, so their Pareto k is a fair test of it.
    return sampler.draw(
        proposal, int(max(min(count / share, MOST_FOR_EACH * count, affordable), count))
    )[1]


def _log_densities(summit: Summit, points: Floats, cores: int) -> Floats:
    """That of each point. What is undefined counts as impossible."""
    target = summit.plan.target.extended()  # whose workspaces take over the stand-ins
    block = summit.marginal.block
    carried = [summit.marginal.values] * cores
    found = np.empty(len(points))
    for start in range(0, len(points), BATCH * cores):
        check_time()
        batch = points[start : start + BATCH * cores]
        shares = np.resize(batch, (cores, -(-len(batch) // cores), block.size))
        columns = target.replay(
            block.density.value,
            ints([RESULT]),
            shares,
            block.position,
            cores=cores,
            carried=carried,
        )
        found[start : start + len(batch)] = columns.ravel()[: len(batch)]
    if not np.isfinite(found).any():
        message = "every draw from the normal approximation is impossible under the model"
        raise ModelError(message, hint=USE_SAMPLING, code=Code.UNSUPPORTED)
    return np.where(np.isfinite(found), found, -np.inf)
