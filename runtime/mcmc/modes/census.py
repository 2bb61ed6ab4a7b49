"""The closer look that is taken once there is evidence of several modes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Mask
from bmodel.grammar.wording import listed
from bmodel.runtime.codegen.kernels import Kernel
from bmodel.runtime.mcmc.initialisation.entrance import Entrance
from bmodel.runtime.mcmc.modes.climbing import Climber
from bmodel.runtime.mcmc.modes.hops import Hopper, shares_of
from bmodel.runtime.mcmc.modes.leads import crosses_of, leads_from
from bmodel.runtime.mcmc.modes.weighing import NEGLIGIBLE, Landscape, Mode
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.posterior.atlas import Atlas, Scales
from bmodel.runtime.posterior.symmetries import Symmetry, find_symmetries
from bmodel.runtime.recording import NO_CELLS
from bmodel.runtime.target import Target

MOST_EXPLORED = 8  # in one round
MOST_MODES = 16
ROUNDS = 6  # of new starts, unless one finds nothing new
LEAST_FLOW = 0.04  # the share of the hops from one mode to another that must arrive
CHARTED_DRAWS = 200  # of each mode
TIE = 2.0  # in log mass, within which ascents may have come to mirror images of one mode


@dataclass(frozen=True)
class Census:
    """The modes that have mass, but for those that are mirror images of another."""

    landscape: Landscape
    modes: list[Mode]  # the heaviest first
    atlas: Atlas | None = None  # unless it was all one mode after all

    @property
    def is_connected(self) -> bool:
        return self.atlas is None or self.atlas.is_connected

    @property
    def plan(self) -> Plan:
        return self.landscape.plan

    @property
    def has_even_images(self) -> bool:
        """Whether each mode has as many images, so that hops need not leave the ones known."""
        atlas = self.atlas
        assert atlas is not None
        counts = {sum(_parting(atlas, s, own) for s in atlas.symmetries) for own in atlas.modes}
        return len(counts) == 1 or not self.is_connected

    @property
    def text(self) -> str:
        """What `explain` says of it."""
        sentences = []
        if len(self.modes) > 1:
            shares = listed([f"{share:.1%}" for share in shares_of(self.modes)])
            how = "The chains hop between" if self.is_connected else "No hop joins all of"
            sentences.append(f"{how} {len(self.modes)} modes, first weighed at about {shares}.")
        if self.atlas and self.atlas.symmetries:
            sentences.append("Each draw is put in a random one of its exact mirror images.")
        return " ".join(sentences)


def take_census(climber: Climber, model: Graph, rough: Sequence[Mode]) -> Census:
    """Explore these modes, and those that they lead to, until no new one turns up."""
    landscape = climber.landscape
    chart = _Chart(landscape, model)
    is_tied = np.ptp([mode.log_mass for mode in rough]) < TIE
    if is_tied and climber.only_ascends and len(chart.without_images(rough)) == 1:
        return Census(landscape, [rough[0]], chart.atlas(rough[:1]))
    tuning = rough[0].values
    modes: list[Mode] = []
    seen = list(rough[:MOST_EXPLORED])
    fresh = list(seen)
    for _ in range(ROUNDS):
        known = modes
        modes = landscape.heavy([*known, *_explored(climber, fresh, seen, tuning)])
        if len(modes) == 1 and not chart.symmetries:
            return Census(landscape, modes)
        modes = chart.without_images(modes)
        if len(modes) == 1:
            return Census(landscape, modes, chart.atlas(modes))
        flows = Hopper(landscape, modes, tuning).flows(climber.chain_at(tuning))
        kept = np.flatnonzero(~_are_drained(modes, flows))
        modes = [modes[place] for place in kept]
        if len(modes) > MOST_MODES or not _are_joined(flows[np.ix_(kept, kept)]):
            break
        if len(modes) <= max(len(known), 1):
            return Census(landscape, modes, chart.atlas(modes))
        starts = list(crosses_of(landscape, modes, climber.rng))
        starts += [
            start for mode in modes if mode not in known for start in leads_from(landscape, mode)
        ]
        climbed = (
            climber.climb([climber.chain_at(each) for each in starts], rough[0]) if starts else []
        )
        fresh = [
            mode
            for mode in landscape.heavy([rough[0], *climbed])
            if not any(landscape.is_same(mode, each) for each in seen)
        ][:MOST_EXPLORED]
        seen += fresh
        if not fresh:
            return Census(landscape, modes, chart.atlas(modes))
    return Census(landscape, modes, chart.atlas(modes, is_connected=False))


def carried_over(census: Census, climber: Climber, tuning: Floats) -> Census:
    """The same modes as states of another plan, in the coordinates that `tuning` gives."""
    atlas = census.atlas
    assert atlas is not None
    landscape = climber.landscape
    cells = atlas.graph.state
    entrance = Entrance(climber.plan, cells)
    values = climber.chain_at(tuning).values
    proposal = np.zeros(atlas.graph.memory.size)
    modes = []
    for earlier, draws in zip(census.modes, atlas.modes, strict=True):
        densities = []
        states = []
        for draw in draws:
            proposal[cells] = draw
            if (density := entrance.admit(proposal, values, NO_CELLS)) > -np.inf:
                densities.append(density)
                states.append(values[landscape.cells])
        if not states:
            return replace(census, atlas=replace(atlas, is_connected=False))
        mode = landscape.mode_of(values.copy(), np.array(states), np.array(densities))
        modes.append(replace(mode, log_mass=earlier.log_mass))
    flows = Hopper(landscape, modes, tuning).flows(climber.chain_at(tuning))
    return Census(landscape, modes, replace(atlas, is_connected=_are_joined(flows)))


def _are_drained(modes: Sequence[Mode], flows: Floats) -> Mask:
    """Which modes no hop enters, though a chain has left them, or they are light and hops do."""
    between = flows - np.diag(np.diag(flows))
    is_light = shares_of(modes) < np.exp(-NEGLIGIBLE)
    is_light &= [not mode.drift for mode in modes]
    is_left = between[:, ~is_light].sum(axis=1) > LEAST_FLOW
    is_transient = np.array([False, *(mode.is_transient for mode in modes[1:])])
    is_abandoned = is_transient & ~between[~is_transient].any(axis=0)
    return np.asarray(is_abandoned | (is_light & is_left & ~between[~is_light].any(axis=0)))


def _are_joined(flows: Floats) -> bool:
    """Whether hops lead from the first mode to all the others, or back."""
    is_joined = flows + flows.T > LEAST_FLOW
    reached = np.arange(len(flows)) == 0
    for _ in flows:
        reached |= is_joined[reached].any(axis=0)
    return bool(reached.all())


def _explored(
    climber: Climber, rough: Sequence[Mode], seen: Sequence[Mode], tuning: Floats
) -> list[Mode]:
    """A closer account of each, unless that of an earlier one has already settled it."""
    landscape = climber.landscape
    modes: list[Mode] = []
    for each in rough:
        if not any(landscape.is_same(each, mode) for mode in modes):
            modes += climber.explore(each, seen, tuning)
    return modes


class _Chart:
    """Modes in terms of the model's own unknowns, where its symmetries show."""

    def __init__(self, landscape: Landscape, model: Graph) -> None:
        self.plan = landscape.plan
        self.model = model
        self.symmetries: list[Symmetry] = []
        self._is_searched = False
        self._draws: dict[Mode, Floats] = {}

    @cached_property
    def _recovery(self) -> tuple[Target, Kernel]:
        target = self.plan.target.extended(self.plan.graph)
        return target, target.compile_recovery(self.model.state)

    def draws_of(self, mode: Mode) -> Floats:
        """Some of the mode's draws, as (draws, the model's unknowns)."""
        if mode not in self._draws:
            target, kernel = self._recovery
            states = mode.states[np.linspace(0, len(mode.states) - 1, CHARTED_DRAWS).astype(int)]
            columns = target.replay(kernel, self.model.state, states[None], carried=[mode.values])
            self._draws[mode] = columns[:, 0].T
        return self._draws[mode]

    def atlas(self, modes: Sequence[Mode], is_connected: bool = True) -> Atlas:
        draws = [self.draws_of(mode) for mode in modes]
        return Atlas(self.model, draws, self.symmetries, is_connected)

    def without_images(self, modes: Sequence[Mode]) -> list[Mode]:
        """The modes that are no mirror image of an earlier one."""
        if not self._is_searched:
            self._is_searched = True
            atlas = self.atlas(modes)
            self.symmetries = [
                each
                for each in find_symmetries(self.model, np.concatenate(atlas.modes))
                if any(_parting(atlas, each, own) for own in atlas.modes)
            ]
        kept = list(modes[:1])
        for mode in modes[1:]:
            if not (self.symmetries and self._is_image(mode, self.atlas(kept))):
                kept.append(mode)
        return kept

    def _is_image(self, mode: Mode, atlas: Atlas) -> bool:
        scales = Scales(self.model)
        for place, own in enumerate(atlas.modes):
            # Both are turned, in case either has come to straddle two images.
            first, second = (atlas.turned_to(place, each) for each in (own, self.draws_of(mode)))
            if scales.outline(first).overlaps(scales.outline(second)):
                return True
        return False


def _parting(atlas: Atlas, symmetry: Symmetry, states: Floats) -> int:
    """How many of a symmetry's moves take the mode of these draws to another."""
    scales = Scales(atlas.graph)
    outline = scales.outline(states)
    return sum(not outline.overlaps(scales.outline(move.of(states))) for move in symmetry.moves)
