"""Letting counts come to suit the rates of a start, before the rates come to suit the counts.

A repair leaves counts at any values that are possible. Rates that were fitted to those could land
far along the ridge where many individuals are each seldom seen, and would take long to come back.
"""

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.runtime.mcmc.plans import Plan

MOST_SWEEPS = 100


def settle_counts(plan: Plan, values: Floats) -> None:
    """Update only the counts that have no upper limit, for as long as the density rises."""
    moves = [
        move
        for claim, move in plan.moves
        if any(each.discrete and np.isinf(each.upper).any() for each in claim.unknowns)
    ]
    density = -np.inf
    for _ in range(MOST_SWEEPS if moves else 0):
        for move in moves:
            move.task(values, 1)  # as in a first sweep, when steps adapt fastest
        before, density = density, plan.log_density(values)
        if density <= before:
            return
