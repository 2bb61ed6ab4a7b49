"""Moves between modes: by mapping one fitted normal onto another, and by exact symmetries."""

import math
from typing import NamedTuple

from bmodel.runtime.mcmc.samplers.enumeration import LEAST_EXPONENT
from bmodel.stdlib.native.abi import (
    IntPointer,
    Reals,
    Table,
    exponential,
    invoke,
    shift,
    uniform,
    unpack,
)
from bmodel.stdlib.routines.variates import normal

MISMATCH = 12.0  # in log density: how much a switch at another value counts against a mode
PURE_SHARE = 0.5  # of the hops to another mode, which add no noise


class Hops(NamedTuple):
    """The job of hopping between modes, each of which is a normal and a value of each switch."""

    # Tasks.
    enter: IntPointer  # computes `position` from the state
    leave: IntPointer  # computes the state from `position`, and returns the log Jacobian
    density: IntPointer
    settle: IntPointer  # brings a Hamiltonian block's coordinates up to date with the state
    # Sizes.
    mode_count: int
    size: int  # the number of coordinates
    dense: int  # 1 if the roots are lower triangles, row by row, and 0 if they are diagonals
    switch_count: int
    state_count: int
    # Cells.
    position: Reals
    switches: IntPointer  # the discrete cells in which the modes differ
    state: IntPointer
    saved: Reals  # room for the state
    whitened: Reals  # room for the coordinates
    scores: Reals  # room for a number for each mode
    divergences: Reals  # a Hamiltonian block's count of them
    counted: Reals  # that count after the last hop
    # For each cell of the state.
    lower: Table
    upper: Table
    # For each mode.
    chances: Table  # of being proposed
    means: Table
    roots: Table  # of the covariances
    log_volumes: Table  # the log determinants of the roots
    settings: Table  # of the switches


def _whiten(job: Hops, mode: int) -> float:
    """Set `whitened` to the position in the mode's standard units. Return its squared length."""
    n = job.size
    squared_length = 0.0
    for i in range(n):
        gap = job.position[i] - job.means[mode * n + i]
        if job.dense:
            row = shift(job.roots, (mode * n + i) * n)
            for j in range(i):
                gap -= row[j] * job.whitened[j]
            job.whitened[i] = gap / row[i]
        else:
            job.whitened[i] = gap / job.roots[mode * n + i]
        squared_length += job.whitened[i] ** 2
    return squared_length


def _unwhiten(job: Hops, mode: int) -> None:
    n = job.size
    for i in range(n):
        value = job.means[mode * n + i]
        if job.dense:
            row = shift(job.roots, (mode * n + i) * n)
            for j in range(i + 1):
                value += row[j] * job.whitened[j]
        else:
            value += job.roots[mode * n + i] * job.whitened[i]
        job.position[i] = value


def _score_modes(memory: Reals, job: Hops) -> None:
    """Set `scores` to the chance that the state belongs to each mode."""
    best = -math.inf
    for mode in range(job.mode_count):
        score = -job.log_volumes[mode] - _whiten(job, mode) / 2
        for i in range(job.switch_count):
            if memory[job.switches[i]] != job.settings[mode * job.switch_count + i]:
                score -= MISMATCH
        job.scores[mode] = score
        best = max(best, score)
    total = 0.0
    for mode in range(job.mode_count):
        gap = job.scores[mode] - best
        job.scores[mode] = job.chances[mode] * math.exp(gap) if gap > LEAST_EXPONENT else 0.0
        total += job.scores[mode]
    for mode in range(job.mode_count):
        job.scores[mode] /= total


def _stir(memory: Reals, job: Hops) -> float:
    """Mix noise into `whitened`, in a way that keeps a standard normal. Return the log odds."""
    share = uniform(memory) ** 2
    log_odds = 0.0
    for i in range(job.size):
        before = job.whitened[i]
        job.whitened[i] = math.sqrt(1 - share) * before + math.sqrt(share) * normal(memory)
        log_odds += (job.whitened[i] ** 2 - before**2) / 2
    return log_odds


def hop(memory: Reals, packed: IntPointer, warmup_sweep: int) -> float:
    """One Metropolis move from the mode that the state seems to be in, to one chosen by chance."""
    job = unpack(Hops, memory, packed)
    for i in range(job.state_count):
        job.saved[i] = memory[job.state[i]]
    log_ratio = -invoke(job.density, memory, 0)
    invoke(job.enter, memory, 0)
    log_ratio -= invoke(job.leave, memory, 0)
    _score_modes(memory, job)
    source = 0
    left = uniform(memory) - job.scores[0]
    while left > 0 and source < job.mode_count - 1:
        source += 1
        left -= job.scores[source]
    target = 0
    left = uniform(memory) - job.chances[0]
    while left > 0 and target < job.mode_count - 1:
        target += 1
        left -= job.chances[target]

    # Trajectories are tuned for the first mode. In the others, these moves do their work.
    if source:
        job.divergences[0] = min(job.divergences[0], job.counted[0])
    job.counted[0] = job.divergences[0]

    log_ratio -= math.log(job.scores[source] / job.chances[source]) + job.log_volumes[source]
    _whiten(job, source)
    if target == source or uniform(memory) > PURE_SHARE:
        log_ratio += _stir(memory, job)
    _unwhiten(job, target)
    for i in range(job.switch_count):
        change = job.settings[target * job.switch_count + i]
        change -= job.settings[source * job.switch_count + i]
        memory[job.switches[i]] += change
    log_ratio += invoke(job.leave, memory, 0)
    _score_modes(memory, job)
    log_ratio += math.log(job.scores[target] / job.chances[target]) + job.log_volumes[target]
    is_inside = _is_inside(memory, job)
    if is_inside and -exponential(memory) < log_ratio + invoke(job.density, memory, 0) < math.inf:
        invoke(job.settle, memory, 0)
    else:
        for i in range(job.state_count):
            memory[job.state[i]] = job.saved[i]
    return 0.0


def _is_inside(memory: Reals, job: Hops) -> bool:
    """Whether the state is finite and within its bounds, as kernels take for granted."""
    for i in range(job.state_count):
        value = memory[job.state[i]]
        if not (job.lower[i] <= value <= job.upper[i] and abs(value) < math.inf):
            return False
    return True


class Mirrors(NamedTuple):
    """The job of showing the state in a random one of its mirror images.

    The moves are those of `posterior/symmetries.py`, one after another.
    """

    leave: IntPointer  # computes the model's own unknowns from the state
    enter: IntPointer  # computes the state from those
    first_update: IntPointer  # of a sweep, which `unmirror` runs
    state_count: int
    state: IntPointer
    saved: Reals  # the state before it was mirrored
    scratch: Reals  # room for one move's entries
    picks: int  # of a move, for each image
    move_count: int
    starts: IntPointer  # each move's first entry; one more ends the last
    # For each entry.
    cells: IntPointer
    sources: IntPointer
    totals: Table
    labels: Table


def mirror(memory: Reals, packed: IntPointer, warmup_sweep: int) -> float:
    job = unpack(Mirrors, memory, packed)
    for i in range(job.state_count):
        job.saved[i] = memory[job.state[i]]
    invoke(job.leave, memory, 0)
    # An even or an odd number of moves is as likely.
    for _ in range(job.picks + int(2 * uniform(memory))):
        move = int(uniform(memory) * job.move_count)
        start = job.starts[move]
        for entry in range(start, job.starts[move + 1]):
            value = memory[job.sources[entry]]
            image = job.totals[entry] - value
            label = job.labels[entry]
            is_turned = math.isnan(label) or value == label or image == label
            job.scratch[entry - start] = image if is_turned and not math.isnan(image) else value
        for entry in range(start, job.starts[move + 1]):
            memory[job.cells[entry]] = job.scratch[entry - start]
    invoke(job.enter, memory, 0)
    return 0.0


def unmirror(memory: Reals, packed: IntPointer, warmup_sweep: int) -> float:
    """Go back to the image that the updates are tuned for, and begin the sweep."""
    job = unpack(Mirrors, memory, packed)
    for i in range(job.state_count):
        memory[job.state[i]] = job.saved[i]
    return invoke(job.first_update, memory, warmup_sweep)
