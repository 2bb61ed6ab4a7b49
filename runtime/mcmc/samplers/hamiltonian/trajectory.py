"""Hamiltonian Monte Carlo with static trajectories of jittered step size and length.

Inner steps need the gradient alone: any deterministic force gives a valid proposal, and the end
point's density decides.
"""

import math

from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.runtime.mcmc.samplers.hamiltonian.job import (
    Hamiltonian,
    accept_position,
    draw_velocity,
    precondition,
)
from bmodel.runtime.mcmc.samplers.hamiltonian.step_size import adapt_step_size
from bmodel.stdlib.native.abi import Reals, exponential, invoke, reordered, uniform
from bmodel.stdlib.routines.columns import copy

DIVERGENT_ERROR = 1000.0  # in the energy
# The shares by which the step size and the length vary either way, so that no orbit is periodic.
STEP_JITTER = 0.2
LENGTH_JITTER = 0.5
LONGEST_STEP = 0.5  # of the length. Longer steps would land near the mirror image of their start
CAUTIOUS_SHARE = 0.06  # of trajectories, which take short steps so as to enter narrow regions


@reordered
def _kick_and_drift(
    job: Hamiltonian, gradient: Reals, preconditioned: Reals, kick: float, drift: float
) -> float:
    """Accelerate for the time `kick` and move for the time `drift`. Return the kinetic gain."""
    gain = 0.0
    for i in range(job.padded):
        change = kick * preconditioned[i]
        gain += gradient[i] * (job.velocity[i] + change / 2)
        job.velocity[i] += change
        job.position[i] += drift * job.velocity[i]
    return kick * gain


def trajectory(memory: Reals, job: Hamiltonian, warmup_sweep: int) -> int:
    """Make one Hamiltonian move, and return the number of gradients that it took."""
    state = job.state
    refreshes = 0
    if state[hmc.UP_TO_DATE] != hmc.VALUE_AND_GRADIENT:
        density = invoke(job.compute_both, memory, 0)
        precondition(job)
        accept_position(job, density)
        refreshes = 1

    draw_velocity(memory, job)
    size = min(state[hmc.STEP_SIZE], LONGEST_STEP * state[hmc.LENGTH])
    size *= 1 - STEP_JITTER + 2 * STEP_JITTER * uniform(memory)
    boldness = uniform(memory)
    length = state[hmc.LENGTH] * (1 - LENGTH_JITTER + 2 * LENGTH_JITTER * uniform(memory))
    steps = int(max(1.0, min(state[hmc.MOST_STEPS], length / size + 0.5)))
    cautious = boldness < CAUTIOUS_SHARE
    if cautious:  # down to a hundredth
        size *= (0.1 + 0.9 * boldness / CAUTIOUS_SHARE) ** 2

    # With these in place of size / 2 and size, a step is exact for the normal that the metric fits.
    kick = math.tan(size / 2)
    drift = math.sin(size)
    kinetic = _kick_and_drift(job, job.start_gradient, job.start_preconditioned, kick, drift)
    taken = 1
    while taken < steps and not math.isnan(kinetic):
        invoke(job.compute_gradient, memory, 0)
        precondition(job)
        kinetic += _kick_and_drift(job, job.gradient, job.preconditioned, 2 * kick, drift)
        taken += 1
    density = invoke(job.compute_both, memory, 0)
    precondition(job)
    kinetic += _kick_and_drift(job, job.gradient, job.preconditioned, kick, 0.0)

    energy_error = kinetic + state[hmc.DENSITY] - density
    if -math.inf < energy_error < exponential(memory):
        accept_position(job, density)
    else:
        copy(job.position, job.start, job.padded)
    state[hmc.TRAJECTORIES] += 1
    # Leaving the support is a plain rejection.
    if not abs(kinetic) < math.inf or (energy_error > DIVERGENT_ERROR and density > -math.inf):
        state[hmc.DIVERGENCES] += 1
    if warmup_sweep and not cautious:
        adapt_step_size(state, energy_error, warmup_sweep)
    return taken + refreshes
