"""Telling a chain that is caught where the posterior has next to no mass."""

import numpy as np

from bmodel.dsl.ir.evaluator import log_density, run
from bmodel.dsl.ir.flow import read_by
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.runtime.chains import Chain
from bmodel.runtime.planning.plans import Plan

FAR_BELOW = 25


def outer_densities(plan: Plan, chains: list[Chain]) -> Floats | None:
    """Without the priors of latent effects, or None if there are none.

    Those grow without limit as the effects shrink together, while the room for them vanishes.
    """
    graph, random = plan.base, ~plan.base.memory.known
    latent = {
        each.node
        for each in graph.unknowns
        if not each.discrete and (read_by(len(random), [each.node]) & random).any()
    }
    if not latent:
        return None
    terms, found = [term for term in graph.terms if term.node not in latent], []
    for chain in chains:
        values = run(plan.graph.steps, chain.catch_up(graph.memory).copy())
        found.append(log_density(terms, run(graph.steps, values)))
    return np.array(found)


def stragglers(plan: Plan, chains: list[Chain], density: Floats) -> tuple[Ints, int]:
    """The places of the chains that are far below the best and not gaining, and the best's."""
    early, late = np.array_split(density.clip(-1e100), 2, axis=1)
    level, best = late.mean(axis=1), int(np.argmax(late.mean(axis=1)))
    hoped, noise = level + 4 * np.maximum(level - early.mean(axis=1), 0), late[best].std()
    behind = hoped < level[best] - FAR_BELOW - 6 * noise
    if behind.any() and (outer := outer_densities(plan, chains)) is not None:
        behind &= outer < outer[best] - FAR_BELOW / 2 - 3 * noise
    return np.flatnonzero(behind), best
