"""Telling a chain that is caught where the posterior has next to no mass."""

from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.evaluator import log_density, run_steps
from bmodel.dsl.ir.flow import read_by
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.dsl.reductions.transforms import free_size
from bmodel.runtime.mcmc.adaptation.windows import Window, watched_cells
from bmodel.runtime.mcmc.chains import Chain
from bmodel.runtime.mcmc.plans import Plan

FAR_BELOW = 25  # in log density; half of it in log mass, and without the priors of effects
HOPED_GAINS = 4  # times its gain within the window, which a climbing chain is credited with
# Standard deviations of the best chain's log density, which are added to those gaps.
DENSITY_ERRORS = 6
OUTER_DENSITY_ERRORS = 3
DRAWS_PER_CORRELATED = 10  # for each cell, without which their correlations are mostly noise
TIED = 1e-13  # a variance of standardised cells that is only rounding


def _densities_without_effect_priors(plan: Plan, chains: list[Chain]) -> Floats | None:
    """Each chain's log density less the priors of random effects, or None if there are none.

    Those grow without limit as the effects shrink together, while the room for them vanishes.
    """
    graph = plan.base
    random = ~graph.memory.known
    latent = {
        each.node
        for each in graph.unknowns
        if not each.discrete and (read_by(len(random), [each.node]) & random).any()
    }
    if not latent:
        return None
    terms = [term for term in graph.terms if term.node not in latent]
    found = []
    for chain in chains:
        values = run_steps(plan.graph.steps, chain.values.copy())
        found.append(log_density(terms, run_steps(graph.steps, values)))
    return np.array(found)


@np.errstate(all="ignore")
def log_masses(graph: Graph, window: Window) -> Floats:
    """The log mass of the mode that each chain is in, up to a constant that they share.

    It is the mean log density plus the entropy of a normal fitted to the draws. The watched cells
    of a large plate stand for all its cells. Discrete unknowns add no entropy.
    """
    cells = watched_cells(graph)
    weights = np.zeros(len(cells))
    for unknown in graph.unknowns:
        own = np.isin(cells, unknown.cells)
        if own.any() and not unknown.discrete:
            weights[own] = len(unknown) * free_size(unknown) / own.sum()
    spreads = window.watched.std(axis=2)
    varying = (weights > 0) & (spreads > 0).any(axis=1)
    entropies = weights[varying] @ np.log(spreads[varying])
    if 1 < varying.sum() <= window.draws / DRAWS_PER_CORRELATED:
        entropies += [_log_volume(own) for own in window.watched[varying].transpose(1, 0, 2)]
    masses = window.density.mean(axis=1) + entropies
    return np.where(np.isfinite(masses), masses, -np.inf)


def _log_volume(draws: Floats) -> float:
    """What correlations take from the entropy of (cells, draws). Exact ties count for nothing."""
    variances = np.linalg.eigvalsh(np.nan_to_num(np.corrcoef(draws)))
    return float(np.log(variances[variances > TIED]).sum() / 2)


def stragglers(plan: Plan, chains: list[Chain], window: Window) -> tuple[Ints, int]:
    """The places of the chains that are far below the best and not gaining, and the best's.

    A chain must be below in mass as well as in density: a narrow mode can be high and yet empty.
    """
    early, late = np.array_split(window.density.clip(-1e100), 2, axis=1)
    level = late.mean(axis=1)
    best = int(np.argmax(level))
    hoped = level + HOPED_GAINS * np.maximum(level - early.mean(axis=1), 0)
    noise = late[best].std()
    behind = hoped < level[best] - FAR_BELOW - DENSITY_ERRORS * noise
    if behind.any():
        recent = replace(window, density=late, watched=window.watched[:, :, early.shape[1] :])
        masses = log_masses(plan.graph, recent)
        behind &= masses < masses[best] - FAR_BELOW / 2
    if behind.any() and (outer := _densities_without_effect_priors(plan, chains)) is not None:
        behind &= outer < outer[best] - FAR_BELOW / 2 - OUTER_DENSITY_ERRORS * noise
    return np.flatnonzero(behind), best
