"""The search for modes that comes before warm-up, and what the run does with its result."""

from dataclasses import dataclass, field, replace

import numpy as np

from bmodel.dsl.ir.graph import Graph
from bmodel.grammar.wording import plural
from bmodel.runtime.mcmc.adaptation.outcome import Outcome
from bmodel.runtime.mcmc.adaptation.windows import Window, largest_rhat
from bmodel.runtime.mcmc.chains import Chain, Runner
from bmodel.runtime.mcmc.initialisation.starter import Starter
from bmodel.runtime.mcmc.modes.census import Census, carried_over, take_census
from bmodel.runtime.mcmc.modes.climbing import CLIMBING_SWEEPS, HOPED_GAINS, Climber
from bmodel.runtime.mcmc.modes.hops import Hopper
from bmodel.runtime.mcmc.modes.mirrors import add_mirrors
from bmodel.runtime.mcmc.modes.multistart import climb_widely
from bmodel.runtime.mcmc.modes.plateaus import long_moves
from bmodel.runtime.mcmc.modes.weighing import NEGLIGIBLE, Landscape
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.posterior.atlas import Atlas
from bmodel.runtime.recording import NO_CELLS, Recorder

DENSITY_ERRORS = 6  # standard deviations of the log density, by which a chain may lag by chance
APART = 2.0  # an R-hat at which chains may be in different modes
SHARING = 100  # sweeps, in which the chains come to be in each mode by its mass


@dataclass
class Survey:
    """What is known of a posterior's modes. As `Survey()`, it leaves the chains alone."""

    climber: Climber | None = None  # of the plan that was surveyed
    model: Graph | None = None  # whose unknowns every plan can recover
    census: Census | None = None  # if several modes seemed to have mass
    dropped: int = 0  # chains that were taken out of a mode of negligible mass
    apart: set[Plan] = field(default_factory=set)  # whose last window had chains in two places

    @property
    def text(self) -> str:
        """What `explain` says of it."""
        sentences = [self.census.text] if self.census else []
        if self.dropped:
            chains = plural(self.dropped, "chain")
            sentences.append(f"{chains} left a mode of negligible mass for a heavier one.")
        return " ".join(filter(None, sentences))

    @property
    def atlas(self) -> Atlas | None:
        """The modes in the model's own terms, if there are several."""
        return self.census.atlas if self.census else None

    def admits(self, plan: Plan) -> bool:
        """Whether the plan may be able to give each mode its share."""
        census = self.census
        if census is None or len(census.modes) == 1:
            return True
        if census.plan.has_pole:
            return not plan.has_pole  # the modes may be no more than the sides of the pole
        is_weighed = census.is_connected and not any(mode.drift for mode in census.modes)
        if plan is census.plan:
            return is_weighed or bool(plan.block and plan.block.alone)
        if is_weighed and census.plan.block:
            # Hops that arrive in one plan do so in another that has the same coordinates.
            has_as_few = len(plan.graph.state) <= len(census.plan.graph.state)
            return has_as_few and not census.plan.block.is_retuned
        return plan.block is not None

    @np.errstate(all="ignore")
    def review(self, plan: Plan, chains: list[Chain], window: Window) -> dict[int, int]:
        """Replace the chains that a window of warm-up shows to be caught where there is no mass.

        Return the place of each, with that of the chain whose state and tuning it took up.
        """
        if self.climber is None or len(chains) == 1:
            return {}
        self.apart.discard(plan)
        if largest_rhat(window.watched[:, :, window.draws // 2 :]) < APART:
            return {}
        self.apart.add(plan)
        early, late = np.array_split(window.density.clip(-1e100), 2, axis=1)
        levels = late.mean(axis=1)
        hoped = levels + HOPED_GAINS * np.maximum(levels - early.mean(axis=1), 0)
        noise = late[np.argmax(levels)].std()
        if (hoped > levels.max() - NEGLIGIBLE - DENSITY_ERRORS * noise).all():
            return {}
        climber = self._climber_of(plan)
        copies = [climber.chain_at(chain.values) for chain in chains]
        modes = climber.sample(copies, 0, 2 * CLIMBING_SWEEPS)
        best = int(np.argmax([mode.least_log_mass for mode in modes]))
        is_negligible = climber.landscape.is_negligible
        hopes = [replace(mode, log_mass=mode.log_mass + mode.rise) for mode in modes]
        behind = [place for place, mode in enumerate(hopes) if is_negligible(mode, modes[best])]
        for place in behind:
            chains[place].take_up(chains[best].values)
        self.dropped += len(behind)
        return dict.fromkeys(behind, best)

    def _climber_of(self, plan: Plan) -> Climber:
        first = self.climber
        assert first is not None
        if first.plan is plan:
            return first
        return Climber(Landscape(plan), first.runner, *first.seed.spawn(1))

    @np.errstate(all="ignore")
    def add_hops(self, outcome: Outcome, runner: Runner) -> None:
        """End each sweep of a warmed-up plan with moves between the modes, if there are several."""
        plan = outcome.plan
        if self.climber is None or not plan.graph.unknowns:
            return
        plain = outcome.schedule
        were_gathered = self.census is not None and self.census.is_connected
        self._renew_census(outcome)
        census = self.census
        if census and len(census.modes) > 1 and (census.is_connected or were_gathered):
            _deal_out_with_hops(outcome, census)
        in_each_mode = outcome.chains[: len(census.modes) if census else 1]
        if updates := long_moves(plan, [chain.values for chain in in_each_mode]):
            outcome.add_updates(updates)
        if census and census.atlas and census.atlas.symmetries:
            add_mirrors(outcome, census.atlas, census.has_even_images)
        if outcome.schedule is not plain:
            recorder = Recorder(plan.log_density, NO_CELLS)
            runner.advance(outcome.chains, outcome.schedule, recorder, SHARING)
            outcome.sweeps += SHARING

    def _renew_census(self, outcome: Outcome) -> None:
        """Carry the census over to the plan in use, or take one if warm-up has shown a new mode."""
        plan = outcome.plan
        tuning = outcome.chains[0].values
        if self.census and len(self.census.modes) > 1:
            if self.census.plan is not plan:
                self.census = carried_over(self.census, self._climber_of(plan), tuning)
        elif plan in self.apart:
            climber = self._climber_of(plan)
            landscape = climber.landscape
            starts = [climber.chain_at(tuning) for _ in outcome.chains]
            for start, chain in zip(starts, outcome.chains, strict=True):
                state = chain.values[landscape.cells][None]
                landscape.move(start.values, landscape.retuned(state, chain.values, tuning)[0])
            if len(rough := landscape.heavy(climber.climb(starts))) > 1:
                assert self.model is not None
                self.census = take_census(climber, self.model, rough)


def _deal_out_with_hops(outcome: Outcome, census: Census) -> None:
    """Add the hops, and put the chains in different modes, so that R-hat judges the hops."""
    landscape = census.landscape
    tuning = outcome.chains[0].values.copy()
    hopper = Hopper(landscape, census.modes, tuning)
    for place, chain in enumerate(outcome.chains):
        turn, mode = divmod(place, len(hopper.states))
        own = hopper.states[mode]
        chain.take_up(tuning)
        landscape.move(chain.values, own[-1 - turn % len(own)])
    outcome.plan.target = hopper.target
    outcome.plan.title += f", with hops between {len(census.modes)} modes"
    outcome.add_updates(hopper.updates)


@np.errstate(all="ignore")
def survey(
    plan: Plan, chains: list[Chain], starter: Starter, seed: np.random.SeedSequence, runner: Runner
) -> Survey:
    """Look for the modes of the plan's posterior, and leave its started chains in heavy ones."""
    if starter.reductions.has_cut or not plan.graph.unknowns:
        return Survey()  # below a cut no one density is the target
    if plan.graph.has_partition:
        return Survey()  # each labelling of a partition would pass for a mode of its own
    landscape = Landscape(plan)
    climber = Climber(landscape, runner, seed)
    found = Survey(climber, starter.reductions.compressed)
    if plan.has_tied_counts:
        # They hardly move in a climb, so each start would pass for a mode. Warm-up shows real ones.
        climber.climb(chains)
        return found
    climbed = climb_widely(climber, chains, starter)
    if all(mode.log_mass == -np.inf for mode in climbed):
        return found
    modes = landscape.heavy(climbed)
    if len(modes) > 1:
        modes = climber.confirmed(modes)
    if len(modes) > 1:
        found.census = census = take_census(climber, starter.reductions.compressed, modes)
        # Chains that will hop share the tuning of the heaviest mode. Others need their own.
        modes = census.modes[:1] if census.is_connected else census.modes
    for place, chain in enumerate(chains):
        wanted = modes[place % len(modes)]
        own = climbed[place]
        is_light = landscape.is_negligible(own, modes[0])
        is_elsewhere = not landscape.is_same(own, wanted)
        if is_light or is_elsewhere:
            chain.take_up(wanted.values)
        if is_light and is_elsewhere and not own.is_rising:
            # A few sweeps may end anywhere, as in the neck of a funnel. A mode draws others too.
            is_shared = any(
                own.outline.overlaps(each.outline) for each in climbed if each is not own
            )
            found.dropped += climber.only_ascends or is_shared
    return found
