"""Hamiltonian Monte Carlo with jittered static trajectories, and a fitted independence proposal.

The leapfrog works with velocities, so a step applies the inverse metric once. Inner steps need the
gradient alone: any deterministic force gives a valid proposal, and the end point's density decides.
"""

import math
from typing import NamedTuple

from bmodel.runtime.mcmc.samplers.sweep import LAST_UPDATE
from bmodel.stdlib.native.abi import (
    LANES,
    IntPointer,
    Reals,
    exponential,
    gamma,
    invoke,
    multiply_panel,
    reordered,
    shift,
    uniform,
    unpack,
)
from bmodel.stdlib.routines.matrices import copy
from bmodel.stdlib.routines.variates import normal

# The cells of `Hamiltonian.state`: the settings, the current point's figures, and the counts.
STEP_SIZE, LENGTH, MOST_STEPS, TARGET, RANK, JUMP_SHARE, DEGREES_OF_FREEDOM = range(7)
DENSITY, JUMP_DENSITY, FRESH = range(7, 10)
TRAJECTORIES, DIVERGENCES, STEP_WEIGHTS, LOG_STEPS, JUMPS, ACCEPTANCES, STATE_SIZE = range(10, 17)
# What FRESH says is up to date: nothing, the density, or its gradient too.
STALE, VALUED, SLOPED = range(3)
DIVERGENT = 1000.0
# Sweeps at the start of each window of warm-up, and the instructions that each may spend on leaps.
LEAPING, LEAPING_COST = 50, 30_000
CAUTIOUS_SHARE = 0.06  # of trajectories, which take short steps so as to enter narrow regions


class Hamiltonian(NamedTuple):
    """Vectors are padded to `padded` cells, and matrices are stored in panels of LANES rows.

    If `dense`, the covariance is `covariance`, with the square root `root` and its inverse
    `whiten`. Otherwise it is S (I + U diag(gains) U') S, with S in `scales`, U in `covariance` and
    U' in `whiten`, and `root` holds the gains of its square root.
    """

    enter: IntPointer
    leave: IntPointer
    gradient: IntPointer
    value_and_gradient: IntPointer
    value: IntPointer
    gradient_cost: int
    value_cost: int
    size: int
    padded: int
    dense: int
    control: Reals
    state: Reals
    position: Reals
    slopes: Reals
    start: Reals
    start_slopes: Reals
    start_push: Reals
    force: Reals
    push: Reals
    velocity: Reals
    work: Reals
    mean: Reals
    scales: Reals
    gains: Reals
    covariance: Reals
    root: Reals
    whiten: Reals


def multiply(out: Reals, matrix: Reals, vector: Reals, rows: int, columns: int) -> None:
    for row in range(0, rows, LANES):
        multiply_panel(shift(out, row), shift(matrix, row * columns), vector, columns)


def stretch(job: Hamiltonian, out: Reals, vector: Reals, gains: Reals) -> None:
    """out = S (I + U diag(gains) U') vector"""
    rank = int(job.state[RANK])
    if rank:
        multiply(job.work, job.whiten, vector, rank, job.padded)
        for k in range(rank):
            job.work[k] *= gains[k]
        multiply(out, job.covariance, job.work, job.padded, rank)
        for i in range(job.padded):
            out[i] = job.scales[i] * (vector[i] + out[i])
    else:
        for i in range(job.padded):
            out[i] = job.scales[i] * vector[i]


def set_push(job: Hamiltonian) -> None:
    """push = covariance times the slopes"""
    if job.dense:
        multiply(job.push, job.covariance, job.slopes, job.padded, job.padded)
    else:
        for i in range(job.padded):
            job.force[i] = job.scales[i] * job.slopes[i]
        stretch(job, job.push, job.force, job.gains)


def draw_velocity(memory: Reals, job: Hamiltonian) -> float:
    """Return the squared length of the standard normal draw behind it."""
    length = 0.0
    for i in range(job.size):
        job.force[i] = normal(memory)
        length += job.force[i] ** 2
    if job.dense:
        multiply(job.velocity, job.root, job.force, job.padded, job.padded)
    else:
        stretch(job, job.velocity, job.force, job.root)
    return length


@reordered
def kick(job: Hamiltonian, slopes: Reals, push: Reals, time: float, drift: float) -> float:
    """Change the velocity, then move for the time `drift`. Return the gain in kinetic energy."""
    gain = 0.0
    for i in range(job.padded):
        change = time * push[i]
        gain += slopes[i] * (job.velocity[i] + change / 2)
        job.velocity[i] += change
        job.position[i] += drift * job.velocity[i]
    return time * gain


def remember(job: Hamiltonian, density: float) -> None:
    for i in range(job.padded):
        job.start[i], job.start_slopes[i], job.start_push[i] = (
            job.position[i],
            job.slopes[i],
            job.push[i],
        )
    job.state[DENSITY], job.state[FRESH], job.state[JUMP_DENSITY] = density, SLOPED, math.nan


def trajectory(memory: Reals, job: Hamiltonian, step: int) -> int:
    """Return the number of gradients."""
    state, extra = job.state, 0
    if state[FRESH] != SLOPED:
        density, extra = invoke(job.value_and_gradient, memory, 0), 1
        set_push(job)
        remember(job, density)
    draw_velocity(memory, job)
    size, jitter = state[STEP_SIZE] * (0.8 + 0.4 * uniform(memory)), uniform(memory)
    steps = int(
        max(1.0, min(state[MOST_STEPS], state[LENGTH] * (0.5 + uniform(memory)) / size + 0.5))
    )
    cautious = jitter < CAUTIOUS_SHARE
    if cautious:
        size *= (0.1 + 0.9 * jitter / CAUTIOUS_SHARE) ** 2
    kinetic, taken = kick(job, job.start_slopes, job.start_push, size / 2, size), 1
    while taken < steps and kinetic == kinetic:
        invoke(job.gradient, memory, 0)
        set_push(job)
        kinetic, taken = kinetic + kick(job, job.slopes, job.push, size, size), taken + 1
    density = invoke(job.value_and_gradient, memory, 0)
    set_push(job)
    kinetic += kick(job, job.slopes, job.push, size / 2, 0.0)
    error = kinetic + state[DENSITY] - density
    if -math.inf < error < exponential(memory):
        remember(job, density)
    else:
        copy(job.position, job.start, job.padded)
    state[TRAJECTORIES] += 1
    state[DIVERGENCES] += not abs(kinetic) < math.inf or (error > DIVERGENT and density > -math.inf)
    if step and not cautious:
        chance = math.exp(-error) if error > 0 else 1.0 if error > -math.inf else 0.0
        state[STEP_SIZE] = min(
            state[STEP_SIZE] * math.exp((chance - state[TARGET]) * 3 / (step + 2) ** 0.7), 1e3
        )
        state[STEP_WEIGHTS] += step
        state[LOG_STEPS] += step * math.log(state[STEP_SIZE])
    return taken + extra


def t_density(job: Hamiltonian, squared_length: float) -> float:
    return float(
        -(job.state[DEGREES_OF_FREEDOM] + job.size)
        / 2
        * math.log(1 + squared_length / job.state[DEGREES_OF_FREEDOM])
    )


def independence_proposal(memory: Reals, job: Hamiltonian) -> None:
    """Propose from a multivariate t that ignores the current point."""
    state = job.state
    if state[JUMP_DENSITY] != state[JUMP_DENSITY]:
        for i in range(job.padded):
            job.push[i] = job.position[i] - job.mean[i]
        multiply(job.velocity, job.whiten, job.push, job.padded, job.padded)
        length = 0.0
        for i in range(job.padded):
            length += job.velocity[i] ** 2
        state[JUMP_DENSITY] = t_density(job, length)
    widening = state[DEGREES_OF_FREEDOM] / (2 * gamma(memory, state[DEGREES_OF_FREEDOM] / 2))
    proposed, spread = t_density(job, draw_velocity(memory, job) * widening), math.sqrt(widening)
    for i in range(job.padded):
        job.position[i] = job.mean[i] + spread * job.velocity[i]
    density = invoke(job.value, memory, 0)
    state[JUMPS] += 1
    if -math.inf < state[DENSITY] - state[JUMP_DENSITY] - density + proposed < exponential(memory):
        copy(job.start, job.position, job.padded)
        state[DENSITY], state[JUMP_DENSITY], state[FRESH] = density, proposed, VALUED
        state[ACCEPTANCES] += 1
    else:
        copy(job.position, job.start, job.padded)


def mode_hop(memory: Reals, job: Hamiltonian) -> None:
    """Propose a far value for one coordinate, where a mode may lie that no trajectory reaches."""
    i = int(uniform(memory) * job.size)
    # Not much further: on a log scale that would be where densities lose their precision.
    reach = max(0.3, job.scales[i] / 10) * math.exp(4 * uniform(memory))
    job.position[i] += reach if uniform(memory) < 0.5 else -reach
    density = invoke(job.value_and_gradient, memory, 0)
    if -math.inf < job.state[DENSITY] - density < exponential(memory):
        set_push(job)
        remember(job, density)
    else:
        job.position[i] = job.start[i]


def hamiltonian(memory: Reals, packed: IntPointer, step: int) -> float:
    job = unpack(Hamiltonian, memory, packed)
    state = job.state
    if job.control[LAST_UPDATE] != 0:  # it is the first update of a sweep, so another has run since
        invoke(job.enter, memory, 0)
        state[FRESH] = STALE
    if state[FRESH] != STALE and state[JUMP_SHARE] > 0 and uniform(memory) < state[JUMP_SHARE]:
        independence_proposal(memory, job)
        cost = job.value_cost
    else:
        cost = job.gradient_cost * trajectory(memory, job, step) + job.value_cost
        for _ in range(min(LEAPING_COST // job.gradient_cost, 8) if 0 < step <= LEAPING else 0):
            mode_hop(memory, job)
    invoke(job.leave, memory, 0)
    return float(cost)
