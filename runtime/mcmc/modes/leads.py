"""Starts that the modes found so far suggest: reflections, plateaus and crosses."""

from collections.abc import Iterator, Sequence
from itertools import combinations, compress, islice

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.runtime.mcmc.modes.plateaus import plateaus_of
from bmodel.runtime.mcmc.modes.weighing import Landscape, Mode
from bmodel.stdlib.native.tasks import aligned_copy

MOST_PLATEAUS = 4
CROSSES = 6
TRIED_CROSSES = 48  # of which most may fall in a mode that is known


def leads_from(landscape: Landscape, mode: Mode) -> Iterator[Floats]:
    """Workspaces at the mode with its signs turned, with its arrays reversed, and on plateaus."""
    plan = landscape.plan
    state = mode.values[landscape.cells]
    scales = landscape.scales
    is_free = np.isinf(scales.lower) & np.isinf(scales.upper)
    states = [np.where(is_free, -state, state)]
    rows = [mode.values[each.table[::-1]].ravel() for each in plan.graph.unknowns]
    states.append(np.concatenate(rows))
    plateaus = list(plateaus_of(plan, mode.values))
    plateaus.sort(key=lambda each: -each.height)
    states += [np.where(landscape.cells == p.cell, p.far, state) for p in plateaus[:MOST_PLATEAUS]]
    return _valid(landscape, mode, states)


def crosses_of(
    landscape: Landscape, modes: Sequence[Mode], rng: np.random.Generator
) -> Iterator[Floats]:
    """Workspaces with some cells from one mode and the rest from another.

    Where parts of a model each have two modes, the whole has a mode for every combination.
    """
    pairs = list(combinations(modes, 2))
    states = []
    for pair in rng.integers(len(pairs), size=TRIED_CROSSES):
        first, second = (mode.values[landscape.cells] for mode in pairs[pair])
        taken = [
            np.repeat(rng.random(len(each)) < 0.5, each.table.shape[1])
            for each in landscape.plan.graph.unknowns
        ]
        states.append(np.where(np.concatenate(taken), first, second))
    points = landscape.scales.free(np.array(states))
    is_known = np.any([mode.outline.holds(points) for mode in modes], axis=0)
    return islice(_valid(landscape, modes[0], list(compress(states, ~is_known))), CROSSES)


def _valid(landscape: Landscape, mode: Mode, states: Sequence[Floats]) -> Iterator[Floats]:
    """A copy of the mode's workspace at each of the states that is new and possible."""
    scales = landscape.scales
    for state in states:
        is_inside = ((scales.lower <= state) & (state <= scales.upper)).all()
        if is_inside and not np.array_equal(state, mode.values[landscape.cells]):
            values = aligned_copy(mode.values)
            landscape.move(values, state)
            if np.isfinite(landscape.plan.log_density(values)):
                yield values
