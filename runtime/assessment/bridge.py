"""The marginal likelihood by bridge sampling (Meng and Wong, 1996), with their third warp.

Whatever can be summed or integrated out is, and the rest is mapped to free coordinates. The first
half of each chain fits the warp, and the second meets as many draws from a standard normal.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Mask
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.assessment.criteria import log_mean_exp
from bmodel.runtime.assessment.folding import Folding
from bmodel.runtime.assessment.log_likelihoods import draws_that_fit
from bmodel.runtime.posterior.atlas import Atlas, Outline
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.statistics.covariance import covariance_root
from bmodel.runtime.statistics.mixing import mean_error
from bmodel.runtime.target import Target, Unconstrained

FEWEST_DRAWS = 50  # in each chain
COPIES_IN_MEMORY = 3  # of the draws: as states, as coordinates and as proposals
PROPOSAL_STREAM = 2  # joins the seed, so that the proposals share no random numbers with the run
# For each bound, a gap from it that doubles can still halve with some digits to spare.
LEAST_GAPS = {0: 2.0**-1000, 1: 2.0**-46}
FEWEST_IN_MODE = 10  # draws
STUCK = "bridge sampling failed: an unknown is stuck, or lies on its bound"


def bridge_graph(reductions: Reductions) -> Graph:
    """The graph to bridge, with as few unknowns as can be. They must all be continuous."""
    if reductions.has_cut:
        raise ModelError("a model with cut() has no marginal likelihood", code=Code.UNSUPPORTED)
    graph = reductions.integrate_effects(reductions.sum_out_discrete().graph).graph
    for unknown in graph.unknowns:
        if unknown.discrete:
            raise ModelError(
                f"bridge sampling needs continuous unknowns, and {unknown.node.name} is discrete",
                unknown.node.span,
                hint="It cannot be summed out here. "
                "If it has few values, compare the model at each.",
                code=Code.UNSUPPORTED,
            )
    return graph


def log_marginal(posterior: Posterior, graph: Graph, atlas: Atlas | None) -> tuple[float, float]:
    """The log marginal likelihood and its standard error, on a graph that is fit to bridge.

    It bridges one image of one mode, and divides by the share of the posterior that lies there.
    """
    target = Target(graph)
    if not graph.unknowns:
        return target.density_probe().log_density(np.zeros(0)), 0
    located = atlas.graph.state if atlas and len(atlas.modes) > 1 else graph.state[:0]
    cells = np.append(graph.state, located)
    most = draws_that_fit(posterior, COPIES_IN_MEMORY * len(cells))
    draws = posterior.derive(cells, most=most).transpose(1, 2, 0)
    if draws.shape[1] < FEWEST_DRAWS:
        message = f"bridge sampling needs at least {FEWEST_DRAWS} draws in each chain"
        raise ModelError(message, code=Code.OPTION)
    states, model_states = np.split(draws.reshape(-1, len(cells)), [len(graph.state)], axis=1)
    modes = np.zeros(len(states), dtype=np.int64)
    if atlas and len(located):
        modes = atlas.locate(model_states)[0]
    counts = np.bincount(modes)
    seen = [mode for mode in np.argsort(-counts) if counts[mode] >= FEWEST_IN_MODE]
    folding = Folding(graph, states, modes == seen[0])
    free = Unconstrained(target, posterior.settings.cores)
    rng = np.random.default_rng([posterior.settings.seed, PROPOSAL_STREAM])
    (points,) = _points_of(folding.folded[None], graph, free, rng)
    if not np.isfinite(points).all():
        raise ModelError(STUCK, code=Code.LIMIT)
    # Draws and proposals are told apart by one rule, in coordinates that never round to a bound.
    outlines = [Outline.of(points[modes == mode]) for mode in seen]

    def is_in_main_mode(points: Floats) -> Mask:
        return np.asarray(np.argmax([each.fits(points) for each in outlines], axis=0) == 0)

    def log_density(points: Floats) -> Floats:
        """That of one image of the main mode alone. What is undefined is impossible."""
        densities = np.fmax(free.log_densities(points), -np.inf)
        if len(outlines) > 1:
            densities[~is_in_main_mode(points)] = -np.inf
        if folding.log_images:
            is_ordered = folding.contains(free.states(points).reshape(-1, len(graph.state)))
            densities[~is_ordered.reshape(densities.shape)] = -np.inf
        return densities

    is_inside = is_in_main_mode(points)
    # The draws within the mode, cut into as many equal stretches as there were chains.
    chains = min(len(draws), max(is_inside.sum() // FEWEST_DRAWS, 1))
    inside = points[is_inside][: is_inside.sum() // chains * chains]
    log_mass, error = _warped_bridge(log_density, inside.reshape(chains, -1, inside.shape[1]), rng)
    share = is_inside.mean()
    share_error = mean_error(is_inside.reshape(1, len(draws), -1).astype(float))[0] / share
    return log_mass + folding.log_images - np.log(share), float(np.hypot(error, share_error))


def _points_of(
    states: Floats, graph: Graph, free: Unconstrained, rng: np.random.Generator
) -> Floats:
    """The coordinates of the draws, with those that stopped at the last double drawn again.

    So near a bound the density is a power of the gap, and the log of the gap is exponential.
    """
    lower, upper = (bound[graph.state] for bound in graph.bounds())
    numbers = graph.mask(*(each.cells for each in graph.unknowns if each.geometry == "free"))
    shares = graph.mask(*(each.cells for each in graph.unknowns if each.geometry == "simplex"))
    least = np.where((lower == 0) & (numbers | shares)[graph.state], LEAST_GAPS[0], -np.inf)
    greatest = np.where((upper == 1) & numbers[graph.state], 1 - LEAST_GAPS[1], np.inf)
    clipped = np.clip(states, least, greatest)
    is_beyond = clipped != states
    points = free.points(clipped)
    for place in np.flatnonzero(is_beyond.any(axis=(0, 1))):
        chosen = is_beyond[..., place]
        edge = clipped[chosen][None]
        halfway = edge.copy()
        halfway[..., place] = (edge[..., place] + edge[..., place].round()) / 2
        step = free.points(halfway) - free.points(edge)
        start = points[chosen][None]
        with np.errstate(all="ignore"):
            fall = free.log_densities(start) - free.log_densities(start + step)
            halvings = rng.standard_exponential(fall.shape) / np.where(fall > 0, fall, np.nan)
        points[chosen] = (start + halvings[..., None] * step)[0]
    return points


@dataclass(frozen=True)
class _Warp:
    """The map `centre + root @ z`, which takes a standard normal z near to the posterior."""

    centre: Floats
    root: Floats  # lower triangular, or only a diagonal

    @property
    def log_determinant(self) -> float:
        diagonal = self.root if self.root.ndim == 1 else np.diag(self.root)
        return float(np.log(diagonal).sum())

    def shifts(self, z: Floats) -> Floats:
        """The points for these z, less the centre."""
        return z * self.root if self.root.ndim == 1 else z @ self.root.T

    def whitened(self, shifts: Floats) -> Floats:
        """The inverse of `shifts`."""
        if self.root.ndim == 1:
            return shifts / self.root
        columns = shifts.reshape(-1, len(self.centre)).T
        return np.asarray(solve_triangular(self.root, columns, lower=True).T.reshape(shifts.shape))


def _warped_bridge(
    log_density: Callable[[Floats], Floats], points: Floats, rng: np.random.Generator
) -> tuple[float, float]:
    """The log of a density's mass and its error, from draws as (chains, draws, coordinates)."""
    size = points.shape[2]
    first_half, second_half = np.array_split(points, 2, axis=1)
    if not np.ptp(first_half, axis=(0, 1)).all():
        raise ModelError(STUCK, code=Code.LIMIT)
    warp = _Warp(first_half.mean(axis=(0, 1)), covariance_root(first_half.reshape(-1, size)))

    def log_ratio(shifts: Floats, z: Floats) -> Floats:
        """Of the warped density, made symmetric about the centre, to the standard normal's."""
        both_sides = log_density(warp.centre + shifts), log_density(warp.centre - shifts)
        log_warped = np.logaddexp(*both_sides) - np.log(2) + warp.log_determinant
        log_normal = -((z**2).sum(axis=-1) + size * np.log(2 * np.pi)) / 2
        return np.asarray(log_warped - log_normal)

    shifts = second_half - warp.centre
    proposals = rng.standard_normal(shifts.shape)
    with np.errstate(all="ignore"):
        at_draws = log_ratio(shifts, warp.whitened(shifts))
        at_proposals = log_ratio(warp.shifts(proposals), proposals)
        return _optimal_bridge(at_draws, at_proposals)


def _optimal_bridge(at_draws: Floats, at_proposals: Floats) -> tuple[float, float]:
    """The log mass and its error, from log(target / proposal) at the (chains, draws) of each.

    At the estimate, each sample has the same mean chance of having come from the other's law. The
    error is Fruhwirth-Schnatter's (2004), with the autocorrelation of the posterior's draws.
    """
    from scipy.optimize.elementwise import bracket_root, find_root

    def log_chances(log_mass: float) -> tuple[Floats, Floats]:
        return -np.logaddexp(0, log_mass - at_proposals), -np.logaddexp(0, at_draws - log_mass)

    def imbalance(log_mass: float) -> float:
        of_proposals, of_draws = log_chances(log_mass)
        return float(log_mean_exp(of_proposals.ravel()) - log_mean_exp(of_draws.ravel()))

    guess = np.median(at_draws)
    imbalances = np.vectorize(imbalance, otypes=[float])
    root = find_root(imbalances, bracket_root(imbalances, guess - 1, guess + 1).bracket)
    if not root.success:
        message = "bridge sampling failed: the posterior is too far from normal"
        raise ModelError(message, code=Code.LIMIT)
    log_mass = float(root.x)
    # Each sample's chances over their mean, so that their errors are relative ones.
    of_proposals, of_draws = (
        np.exp(each - log_mean_exp(each.ravel())) for each in log_chances(log_mass)
    )
    variance = of_proposals.var() / of_proposals.size + mean_error(of_draws[None])[0] ** 2
    return log_mass, float(np.sqrt(variance))
