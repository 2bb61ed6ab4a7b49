"""The arrays of a Hamiltonian block, and the operations with its metric.

Moves work with velocities instead of momenta, so a leapfrog step applies the covariance once.
"""

import math
from typing import NamedTuple

from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.stdlib.native.abi import LANES, IntPointer, Reals, multiply_panel, shift
from bmodel.stdlib.routines.variates import normal


class Hamiltonian(NamedTuple):
    """The native job of a block. Matrices are stored in panels of LANES rows.

    A metric that is not `dense` has the covariance S (I + U diag(gains) U') S.
    """

    # Tasks.
    enter: IntPointer  # computes `position` from the unknowns
    leave: IntPointer  # computes the unknowns from `position`
    compute_gradient: IntPointer
    compute_both: IntPointer  # returns the log density too
    compute_value: IntPointer
    # Sizes.
    gradient_cost: int  # instructions for a leapfrog step
    value_cost: int  # instructions for the rest of an update
    size: int
    padded: int  # the cells of each vector
    dense: int
    # Cells.
    control: Reals  # the chain's, as in `sweep.py`
    state: Reals  # as in `__init__.py`
    position: Reals
    gradient: Reals  # of the log density at `position`
    start: Reals  # the last accepted position
    start_gradient: Reals
    start_preconditioned: Reals
    scratch: Reals
    preconditioned: Reals  # the covariance times the gradient
    velocity: Reals
    projection: Reals  # scratch for a product with U'
    # The metric.
    mean: Reals  # of the independence proposal
    scales: Reals  # S
    gains: Reals
    covariance: Reals  # if not dense: U
    root: Reals  # the covariance's square root; if not dense: the gains of that root
    whiten: Reals  # the root's inverse; if not dense: U'


def multiply(out: Reals, matrix: Reals, vector: Reals, rows: int, columns: int) -> None:
    for row in range(0, rows, LANES):
        multiply_panel(shift(out, row), shift(matrix, row * columns), vector, columns)


def _multiply_low_rank(job: Hamiltonian, out: Reals, vector: Reals, gains: Reals) -> None:
    """Set `out` to S (I + U diag(gains) U') vector."""
    rank = int(job.state[hmc.RANK])
    if rank:
        multiply(job.projection, job.whiten, vector, rank, job.padded)
        for k in range(rank):
            job.projection[k] *= gains[k]
        multiply(out, job.covariance, job.projection, job.padded, rank)
        for i in range(job.padded):
            out[i] = job.scales[i] * (vector[i] + out[i])
    else:
        for i in range(job.padded):
            out[i] = job.scales[i] * vector[i]


def precondition(job: Hamiltonian) -> None:
    """Bring `preconditioned` up to date with `gradient`."""
    if job.dense:
        multiply(job.preconditioned, job.covariance, job.gradient, job.padded, job.padded)
    else:
        for i in range(job.padded):
            job.scratch[i] = job.scales[i] * job.gradient[i]
        _multiply_low_rank(job, job.preconditioned, job.scratch, job.gains)


def draw_velocity(memory: Reals, job: Hamiltonian) -> float:
    """Draw `velocity` with the covariance. Return the squared length of the noise behind it."""
    squared_length = 0.0
    for i in range(job.size):
        job.scratch[i] = normal(memory)
        squared_length += job.scratch[i] ** 2
    if job.dense:
        multiply(job.velocity, job.root, job.scratch, job.padded, job.padded)
    else:
        _multiply_low_rank(job, job.velocity, job.scratch, job.root)
    return squared_length


def accept_position(job: Hamiltonian, density: float) -> None:
    """Make `position`, whose gradients are up to date, the start of the next move."""
    for i in range(job.padded):
        # All loads before any store, since the compiler must allow for overlapping arrays.
        point = (job.position[i], job.gradient[i], job.preconditioned[i])
        job.start[i], job.start_gradient[i], job.start_preconditioned[i] = point
    job.state[hmc.DENSITY] = density
    job.state[hmc.UP_TO_DATE] = hmc.VALUE_AND_GRADIENT
    job.state[hmc.PROPOSAL_DENSITY] = math.nan
