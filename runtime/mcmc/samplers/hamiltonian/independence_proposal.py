"""Metropolis-Hastings with a multivariate t that ignores the current point.

Warm-up fits its mean and its dense covariance. It needs no gradient, and for a posterior that is
nearly normal it gives a nearly independent draw for one evaluation of the density.
"""

import math

from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.runtime.mcmc.samplers.hamiltonian.job import Hamiltonian, draw_velocity, multiply
from bmodel.stdlib.native.abi import Reals, exponential, gamma, invoke
from bmodel.stdlib.routines.columns import copy


def _log_proposal(job: Hamiltonian, squared_distance: float) -> float:
    """The t's log density, up to a constant, at this Mahalanobis distance from its mean."""
    freedom = job.state[hmc.DEGREES_OF_FREEDOM]
    return float(-(freedom + job.size) / 2 * math.log(1 + squared_distance / freedom))


def _measure_distance(job: Hamiltonian) -> float:
    """The squared Mahalanobis distance of `position`. Two vectors serve as scratch."""
    gap = job.preconditioned
    whitened = job.velocity
    for i in range(job.padded):
        gap[i] = job.position[i] - job.mean[i]
    multiply(whitened, job.whiten, gap, job.padded, job.padded)
    squared_distance = 0.0
    for i in range(job.padded):
        squared_distance += whitened[i] ** 2
    return squared_distance


def independence_proposal(memory: Reals, job: Hamiltonian) -> None:
    """Propose one point, and accept or reject it. The current density must be up to date."""
    state = job.state
    if math.isnan(state[hmc.PROPOSAL_DENSITY]):
        state[hmc.PROPOSAL_DENSITY] = _log_proposal(job, _measure_distance(job))
    freedom = state[hmc.DEGREES_OF_FREEDOM]
    variance = freedom / (2 * gamma(memory, freedom / 2))
    log_proposal = _log_proposal(job, draw_velocity(memory, job) * variance)
    spread = math.sqrt(variance)
    for i in range(job.padded):
        job.position[i] = job.mean[i] + spread * job.velocity[i]
    density = invoke(job.compute_value, memory, 0)
    state[hmc.PROPOSALS] += 1
    loss = state[hmc.DENSITY] - state[hmc.PROPOSAL_DENSITY] - density + log_proposal
    if -math.inf < loss < exponential(memory):
        copy(job.start, job.position, job.padded)
        state[hmc.DENSITY] = density
        state[hmc.PROPOSAL_DENSITY] = log_proposal
        state[hmc.UP_TO_DATE] = hmc.VALUE
        state[hmc.ACCEPTANCES] += 1
    else:
        copy(job.position, job.start, job.padded)
