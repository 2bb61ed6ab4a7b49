"""A trajectory that moves counts too: they leave their whole values, and are rounded at its end.

The trajectory keeps the relaxed density, in which the counts are continuous. A second Metropolis
test then makes the whole move exact, as in a surrogate transition.
Each count is moved off its value along the slope of the density, so that this test seldom fails.
"""

import math
from typing import NamedTuple

import numpy as np

from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.runtime.mcmc.samplers.hamiltonian.job import Hamiltonian, accept_position, precondition
from bmodel.runtime.mcmc.samplers.hamiltonian.trajectory import trajectory
from bmodel.stdlib.native.abi import IntPointer, Reals, exponential, invoke, uniform, unpack
from bmodel.stdlib.routines.columns import copy

# Any slope is valid. Within these its exponential is accurate.
LEAST_SLOPE = 1e-3
STEEPEST_SLOPE = 30.0
EXTRA_GRADIENTS = 3


class Rounding(NamedTuple):
    """The job of a block that has counts."""

    block: IntPointer  # its `Hamiltonian` job
    size: int
    places: IntPointer  # of the counts, in the position
    lenient: Reals  # as in `dsl.reductions.relaxation.Relaxed`
    fractions: Reals  # by which the counts are off their whole values
    origin: Reals  # the position before the move


def _exact_density(memory: Reals, job: Rounding, block: Hamiltonian) -> float:
    """At a position whose counts are whole. It also computes the gradient."""
    job.lenient[0] = 0
    density = invoke(block.compute_both, memory, 0)
    job.lenient[0] = 1
    return density


def _slope(job: Rounding, block: Hamiltonian, which: int) -> float:
    slope = float(block.gradient[job.places[which]])
    if abs(slope) > LEAST_SLOPE:
        return min(max(slope, -STEEPEST_SLOPE), STEEPEST_SLOPE)
    return LEAST_SLOPE


def _log_fractions(job: Rounding, block: Hamiltonian) -> float:
    """Their log density: that of exponentials with the slopes, cut off at -1/2 and 1/2."""
    total = 0.0
    for which in range(job.size):
        slope = _slope(job, block, which)
        total += slope * (job.fractions[which] + 0.5) + math.log(slope / (math.exp(slope) - 1))
    return total


def _spread(memory: Reals, job: Rounding, block: Hamiltonian) -> float:
    """Move the counts off their values. Return the log weight of the new point."""
    exact = _exact_density(memory, job, block)
    for which in range(job.size):
        slope = _slope(job, block, which)
        job.fractions[which] = math.log(1 + uniform(memory) * (math.exp(slope) - 1)) / slope - 0.5
        block.position[job.places[which]] += job.fractions[which]
    exact += _log_fractions(job, block)
    relaxed = invoke(block.compute_both, memory, 0)
    if relaxed > -math.inf:
        precondition(block)
        accept_position(block, relaxed)
    return exact - relaxed


def _round(memory: Reals, job: Rounding, block: Hamiltonian) -> float:
    """Round the counts. Return the log weight of the point that they left."""
    for which in range(job.size):
        value = block.position[job.places[which]]
        block.position[job.places[which]] = np.floor(value + 0.5)
        job.fractions[which] = value - np.floor(value + 0.5)
    exact = _exact_density(memory, job, block)
    return float(exact + _log_fractions(job, block) - block.state[hmc.DENSITY])


def rounded_trajectory(memory: Reals, packed: IntPointer, warmup_sweep: int) -> float:
    job = unpack(Rounding, memory, packed)
    block = unpack(Hamiltonian, memory, job.block)
    invoke(block.enter, memory, 0)
    copy(job.origin, block.position, block.padded)
    gradients = EXTRA_GRADIENTS
    gain = -math.inf
    weight = _spread(memory, job, block)
    if abs(weight) < math.inf:
        gradients += trajectory(memory, block, warmup_sweep)
        gain = _round(memory, job, block) - weight
    if not -exponential(memory) < gain < math.inf:
        copy(block.position, job.origin, block.padded)
    invoke(block.leave, memory, 0)
    return float(block.value_cost + block.gradient_cost * gradients)
