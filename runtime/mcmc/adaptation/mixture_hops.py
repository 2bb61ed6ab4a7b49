"""Hops between separate modes, so that each gets its share of the draws."""

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.runtime.mcmc.adaptation.metric import matrix_power
from bmodel.runtime.mcmc.adaptation.outcome import Outcome
from bmodel.runtime.mcmc.chains import Update
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.samplers import mixture
from bmodel.stdlib.native.compiled import task

MOST_COORDINATES = 12  # beyond which a proposal that ignores the state is seldom accepted
RIDGE = 1e-10  # added to correlations, which draws that never moved would leave singular
REPEATS = 3  # of the hop, in each sweep
SHARING = 200  # sweeps, in which the chains come to be in each mode by its mass


def can_hop(plan: Plan) -> bool:
    """Whether the whole state is a few coordinates, whose meaning warm-up does not change."""
    block = plan.block
    if block is None or not block.alone or block.moved.centrings:
        return False
    return block.size <= MOST_COORDINATES


def covariance_root(draws: Floats) -> Floats:
    """An invertible square root of the covariance of (cells, draws), whatever their units."""
    spreads = draws.std(axis=1, keepdims=True).clip(1e-100)
    correlations = np.atleast_2d(np.cov(draws / spreads))
    return np.asarray(spreads * matrix_power(correlations + RIDGE * np.eye(len(draws)), 0.5))


def add_hops(outcome: Outcome, cells: Ints, modes: list[Floats]) -> None:
    """Add an update that hops between the modes. Each is given by draws, as (cells, draws)."""
    plan = outcome.plan
    roots = np.array([covariance_root(draws) for draws in modes])
    plan.target = plan.target.extended()
    hop = task(
        mixture.mixture_metropolis,
        mixture.Mixture,
        density=plan.log_density,
        cells=cells,
        size=len(cells),
        component_count=len(modes),
        means=np.array([draws.mean(axis=1) for draws in modes]),
        roots=roots,
        inverse_roots=np.linalg.inv(roots),
        log_determinants=np.linalg.slogdet(roots)[1],
        before=plan.target.memory.reserve(len(cells)),
        noise=plan.target.memory.reserve(len(cells)),
    )
    outcome.add_updates([Update(hop, 1, 2.0 * plan.log_density.cost)] * REPEATS)
