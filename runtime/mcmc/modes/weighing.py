"""Telling modes apart and weighing them by mass, from a few draws of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bmodel.dsl.ir.evaluator import log_density, run_steps
from bmodel.dsl.ir.flow import read_by
from bmodel.dsl.ir.graph import Term
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.reductions.transforms import free_size
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.samplers import sweep
from bmodel.runtime.posterior.atlas import Outline, Scales
from bmodel.runtime.recording import replay_in
from bmodel.stdlib.native.tasks import aligned_copy

NEGLIGIBLE = np.log(10_000)  # a ratio of masses
# The error of a log mass is taken to be the root of the dimension, or for a rough one these.
ROUGH_ERROR = 6.0
ROUGH_ERROR_PER_ROOT = 2.0
DRAWS_PER_CORRELATED = 10  # for each cell, without which their correlations are mostly noise
SPARE_DRAWS = 30  # beyond two for each cell, without which correlations are left out
STEADY = 3.0  # times the root of the dimension: the most that a settled log density varies
MEAN_LOG_NORMAL = -0.635  # the mean of log |z| for a standard normal z
TIED = 1e-13  # a variance of standardised cells that is only rounding
WIDER = 20  # times in some cell, at which a region is a mode of its own even with no valley
VALLEY = 3.0  # in log density
WAYPOINTS = (0.45, 0.55, 0.25, 0.75, 0.08, 0.92)  # on the line between two modes


@dataclass(frozen=True, eq=False)
class Mode:
    """A region that a climb or a chain has come to."""

    values: Floats  # a workspace at a typical point of it
    states: Floats  # as (draws, cells)
    outline: Outline
    log_mass: float  # up to a constant that all share
    error: float  # that the log mass is allowed
    is_rough: bool  # it has too few draws to show their correlations
    drift: float  # the spread of its log density, if that is far more than a normal's
    rise: float  # of the log density of late, if it was still on its way up
    is_transient: bool = False  # it is no plateau, and the chain that explored it left

    @property
    def is_rising(self) -> bool:
        """Whether its climb is clearly unfinished, so that it may be no mode at all."""
        return self.rise > self.error

    @property
    def least_log_mass(self) -> float:
        """By this modes are ranked, so that none comes first by being badly measured."""
        return self.log_mass - self.error - self.drift


class Landscape:
    """The density of a plan's states, as the survey measures it."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        graph = plan.graph
        self.cells = graph.state
        self.scales = Scales(graph)
        # Of a coordinate that each cell is worth: a simplex has one less than it has cells.
        self._shares = np.concatenate(
            [np.full(u.table.size, free_size(u) / u.table.shape[1]) for u in graph.unknowns]
        )
        counts = (u.cells for u in graph.unknowns if u.node.distribution.support.lower != 1)
        self._is_category = self.scales.is_discrete & ~graph.mask(*counts)[self.cells]

    def mode_of(self, values: Floats, states: Floats, densities: Floats, rise: float = 0) -> Mode:
        """The mode of some draws. Its log mass is their mean log density plus their entropy."""
        outline = self.scales.outline(states)
        is_discrete = self.scales.is_discrete
        varies = np.ptp(states, axis=0) > 0
        entropies = np.fmin(np.log(outline.spreads), _log_spreads(self.scales.free(states)))
        entropies += self.scales.log_stretches(states)
        entropies[is_discrete] = np.log1p(2 * np.pi * np.e * states[:, is_discrete].var(axis=0)) / 2
        log_mass = densities.mean() + entropies[varies] @ self._shares[varies]
        is_smooth = varies & ~is_discrete
        if len(states) > 2 * len(self.cells) + SPARE_DRAWS and is_smooth.sum() > 1:
            log_mass += _log_volume(states[:, is_smooth])
        is_rough = len(states) < DRAWS_PER_CORRELATED * len(self.cells)
        error = np.sqrt(len(self.cells))
        drift = densities.std() if densities.std() > STEADY * error else 0
        if is_rough:
            error = ROUGH_ERROR + ROUGH_ERROR_PER_ROOT * error
        if not np.isfinite(log_mass + drift):
            return Mode(values, states, outline, -np.inf, error, is_rough, 0, 0)
        return Mode(values, states, outline, log_mass, error, is_rough, drift, rise)

    def is_negligible(self, mode: Mode, heaviest: Mode) -> bool:
        """Whether the mode has next to no mass beside the heaviest, where it now is."""
        hoped = mode.log_mass + (0 if mode.is_rough else mode.drift)
        if not hoped < heaviest.least_log_mass - NEGLIGIBLE:
            return False
        if not heaviest.is_rough or not self._outer_terms:
            return True
        # Without its correlations, the neck of a funnel seems to have much room.
        return self._outer_density(mode) < self._outer_density(heaviest) + heaviest.error

    @cached_property
    def _outer_terms(self) -> list[Term]:
        """All terms but the priors of random effects, or none if there are no such effects."""
        graph = self.plan.base
        random = ~graph.memory.known
        latent = {
            each.node
            for each in graph.unknowns
            if not each.discrete and (read_by(len(random), [each.node]) & random).any()
        }
        return [term for term in graph.terms if term.node not in latent] if latent else []

    def _outer_density(self, mode: Mode) -> float:
        values = run_steps(self.plan.graph.steps, mode.values.copy())
        return log_density(self._outer_terms, run_steps(self.plan.base.steps, values))

    def heavy(self, modes: Sequence[Mode]) -> list[Mode]:
        """The distinct modes whose mass is not negligible, the heaviest first."""
        heaviest, *others = sorted(modes, key=lambda mode: -mode.least_log_mass)
        kept = [heaviest]
        for mode in others:
            if not any(self.is_same(mode, each) for each in kept):
                if not self.is_negligible(mode, heaviest):
                    kept.append(mode)
        return kept

    def is_same(self, first: Mode, second: Mode) -> bool:
        """Whether local moves get from one to the other: they overlap, or no valley parts them."""
        if first.outline.overlaps(second.outline):
            return True
        if self.is_wider(first, second) or self.is_wider(second, first):
            return False
        return not self._has_valley(first, second)

    def is_wider(self, first: Mode, second: Mode) -> bool:
        """Whether the first is a plateau beside the second, which that one's steps cannot cross."""
        wide = first.outline
        narrow = second.outline
        is_far = np.abs(wide.means - narrow.means) > WIDER * narrow.spreads
        has_moved = np.ptp(second.states, axis=0) > 0
        return bool((is_far & has_moved & (wide.spreads > WIDER * narrow.spreads)).any())

    def _has_valley(self, first: Mode, second: Mode) -> bool:
        probe = aligned_copy(first.values)
        start = self._centre(first, probe)
        end = self._centre(second, probe)

        def density_at(share: float) -> float:
            point = start + share * (end - start)
            point[self.scales.is_discrete] = point[self.scales.is_discrete].round()
            point[self._is_category] = (end if share > 0.5 else start)[self._is_category]
            probe[self.cells] = point
            return self.plan.log_density(probe)

        floor = min(density_at(0), density_at(1)) - VALLEY
        return not (floor > -np.inf and all(density_at(each) > floor for each in WAYPOINTS))

    def _centre(self, mode: Mode, probe: Floats) -> Floats:
        """Its mean, with the last draw's discrete cells, which are sure to suit each other.

        If its draws lie on both sides of a valley, the last of them has to stand for it.
        """
        last: Floats = mode.states[-1]
        mean: Floats = np.where(self.scales.is_discrete, last, mode.states.mean(axis=0))
        probe[self.cells] = last
        floor = self.plan.log_density(probe) - NEGLIGIBLE
        probe[self.cells] = mean
        return last if self.plan.log_density(probe) < floor else mean

    def move(self, values: Floats, state: Floats) -> None:
        """Put a workspace at a state, and leave it its tuning."""
        values[self.cells] = state
        values[self.plan.control + sweep.LAST_UPDATE] = -1
        if self.plan.block and not self.plan.block.alone:
            self.plan.block.to_coordinates(values)

    def retuned(self, states: Floats, source: Floats, target: Floats) -> Floats:
        """States of the source workspace, in the coordinates that the target's tuning gives."""
        block = self.plan.block
        if not (block and block.alone and block.is_retuned):
            return states
        source = aligned_copy(source)
        target = aligned_copy(target)
        unknowns = replay_in(source, block.to_unknowns, self.cells, states, block.cells)
        moved = replay_in(target, block.to_coordinates, block.cells, unknowns, self.cells)
        return np.ascontiguousarray(moved)


def _log_spreads(draws: Floats) -> Floats:
    """The mean log standard deviation of each of the (draws, cells), if it varies with the rest."""
    ordered = np.sort(draws, axis=0)
    medians = (ordered[len(draws) // 2] + ordered[(len(draws) - 1) // 2]) / 2
    gaps = np.abs(draws - medians)
    is_seen = gaps > 0
    logs = np.log(gaps, out=np.zeros_like(gaps), where=is_seen)
    return np.asarray(logs.sum(axis=0) / is_seen.sum(axis=0) - MEAN_LOG_NORMAL)


def _log_volume(draws: Floats) -> float:
    """What correlations take from the entropy of (draws, cells). Exact ties count for nothing."""
    variances = np.linalg.eigvalsh(np.nan_to_num(np.corrcoef(draws.T)))
    variances = variances[variances > TIED]
    by_chance = np.log1p(-np.arange(len(variances)) / len(draws)).sum()
    return float(np.log(variances).sum() - by_chance) / 2
