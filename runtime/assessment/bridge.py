"""The marginal likelihood by bridge sampling (Meng and Wong, 1996), with their third warp.

Whatever can be summed or integrated out is, and the rest is mapped to free coordinates. The first
half of each chain fits the warp, and the second meets as many draws from a standard normal.
"""

from math import lgamma

import numpy as np
from scipy.linalg import solve_triangular

from bmodel.dsl.ir.evaluator import log_density
from bmodel.dsl.ir.evaluator import run_steps as run_steps
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.memory import RESULT
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.dsl.reductions.transforms import unconstrain
from bmodel.grammar.errors import ModelError
from bmodel.runtime.assessment.criteria import log_mean_exp
from bmodel.runtime.assessment.log_likelihoods import most_for
from bmodel.runtime.assessment.relabelling import in_one_labelling
from bmodel.runtime.codegen.compiler import joint_density, kernel_of, program_for_cells
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.statistics.mixing import mean_error
from bmodel.runtime.target import Target

LARGEST_DENSE, MOST_ROUNDS, FEWEST_DRAWS = 2000, 1000, 50


def reduced(reductions: Reductions) -> Graph:
    if reductions.has_cut:
        raise ModelError("a model with cut() has no marginal likelihood")
    graph = reductions.integrate_effects(reductions.sum_out_discrete().graph).graph
    for unknown in (each for each in graph.unknowns if each.discrete):
        message = f"bridge sampling needs continuous unknowns, and {unknown.node.name} is discrete"
        hint = "It cannot be summed out here. If it has few values, compare the model at each."
        raise ModelError(message, unknown.node.span, hint=hint)
    return graph


def root_of(x: Floats) -> Floats:
    """Of the covariance of (draws, coordinates), with noisy correlations shrunk away."""
    scale, (count, size) = x.std(axis=0), x.shape
    if not 1 < size <= LARGEST_DENSE:
        return np.asarray(scale)
    r, off = np.asarray(np.corrcoef(x.T)), ~np.eye(size, dtype=bool)
    shrinkage = np.clip(((1 - r[off] ** 2) ** 2).sum() / count / (r[off] ** 2).sum(), 1e-9, 1)
    return np.asarray(scale[:, None] * np.linalg.cholesky(np.where(off, r * (1 - shrinkage), 1)))


def bridged(own: Floats, proposed: Floats) -> tuple[float, float]:
    """From log(target / proposal) at the draws of each, as (chains, draws): log mass and error.

    The error is Fruhwirth-Schnatter's (2004), with the autocorrelation of the posterior's draws.
    """
    level = float(np.median(own))
    for _ in range(MOST_ROUNDS):
        above = -np.logaddexp(0, level - proposed)
        below = -np.logaddexp(0, own - level)
        means = [float(log_mean_exp(each.ravel())) for each in (above, below)]
        level += means[0] - means[1]
        if not abs(means[0] - means[1]) > 1e-10:
            break
    variance = np.exp(above - means[0]).var() / above.size
    return level, float(np.sqrt(variance + mean_error(np.exp(below - means[1])[None])[0] ** 2))


def log_marginal(run: Posterior, graph: Graph) -> tuple[float, float]:
    """The estimate and its standard error, on the model's reduced graph."""
    if not graph.unknowns:
        return log_density(graph.terms, run_steps(graph.steps, graph.memory.values.copy())), 0
    cores = run.settings.cores
    joint = Target(graph)
    target = Target(graph)
    graph = target.graph
    moved = unconstrain(graph, graph.unknowns)
    at, states = moved.position, run.derive(graph.state, most=most_for(run, 3 * len(graph.state)))
    if states.shape[2] < FEWEST_DRAWS:
        raise ModelError(f"bridge sampling needs at least {FEWEST_DRAWS} draws in each chain")

    def log_joint(points: Floats) -> Floats:
        return joint.log_densities(points.transpose(1, 2, 0), cores)[None]

    states, increasing = in_one_labelling(graph, states, log_joint)
    keys = graph.state[increasing]
    entry = kernel_of(
        graph, program_for_cells(graph.memory, moved.entry, graph.mask(at), graph.unknowns)
    )
    finding_keys = program_for_cells(graph.memory, moved.graph.steps, graph.mask(keys), ())
    density = kernel_of(moved.graph, [*finding_keys, *joint_density(moved.graph)])
    x = target.replay(entry, at, states.transpose(1, 2, 0), cores=cores).transpose(1, 2, 0)
    first, second = np.array_split(x, 2, axis=1)
    if not np.isfinite(x).all() or not np.ptp(first, axis=(0, 1)).all():
        raise ModelError("bridge sampling failed: an unknown is stuck, or lies on its bound")
    centre, root = first.mean(axis=(0, 1)), root_of(first.reshape(-1, len(at)))
    dense = root.ndim == 2
    constant = np.log(np.diag(root) if dense else root).sum() + len(at) * np.log(2 * np.pi) / 2

    def log_target(points: Floats) -> Floats:
        """The density is that of one labelling alone."""
        found = target.replay(density, np.append(RESULT, keys), points, at, cores=cores)
        is_ordered = (np.diff(found[1:], axis=0) >= 0).all(axis=0)
        return np.where(is_ordered, np.fmax(found[0], -np.inf), -np.inf)

    def log_ratio(shifts: Floats, noise: Floats) -> Floats:
        heights = [log_target(centre + shifts), log_target(centre - shifts)]
        return np.asarray(np.logaddexp(*heights) - np.log(2) + constant + (noise**2).sum(-1) / 2)

    shifts = second - centre
    flat = shifts.reshape(-1, len(at))
    whitened = solve_triangular(root, flat.T, lower=True).T if dense else flat / root
    noise = np.random.default_rng([run.settings.seed, 2]).standard_normal(shifts.shape)
    with np.errstate(all="ignore"):
        own = log_ratio(shifts, whitened.reshape(shifts.shape))
        level, error = bridged(own, log_ratio(noise @ root.T if dense else noise * root, noise))
    if not np.isfinite(level):
        raise ModelError("bridge sampling failed: the posterior is too far from normal")
    return level + lgamma(len(keys) + 1), error
