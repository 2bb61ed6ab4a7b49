"""From a start to the mode that it leads to: a quick climb, and a longer look if that matters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bmodel import clock
from bmodel.dsl.ir.memory import RESULT
from bmodel.dsl.ir.rows import Floats, Ints, ints
from bmodel.runtime.mcmc.adaptation.block_warmup import BlockWarmUp
from bmodel.runtime.mcmc.adaptation.outcome import Goal
from bmodel.runtime.mcmc.adaptation.warmup import WarmUp
from bmodel.runtime.mcmc.chains import Chain, Runner, Schedule
from bmodel.runtime.mcmc.initialisation.settling import settle_counts
from bmodel.runtime.mcmc.modes.weighing import DRAWS_PER_CORRELATED, Landscape, Mode
from bmodel.runtime.mcmc.rules.hamiltonian_block import HamiltonianBlock
from bmodel.runtime.mcmc.samplers import ascent
from bmodel.runtime.recording import Recorder
from bmodel.stdlib.native.compiled import task

CLIMBING_SWEEPS = 12  # before as many again, in which the mode is measured
FURTHER_CLIMBS = 2  # each twice as long, for starts that are still rising
CONFIRMING_SWEEPS = 60  # in place of the first, once there seem to be several modes
HOPED_GAINS = 4  # times its late gain, which a start that is still rising is credited with
STEPS_PER_SWEEP = 4  # of an ascent, in place of sweeps
# The points of an ascent's box, as rows, with their opposites. The columns are orthogonal, and each
# is spread like a standard normal. At equal distances, the points could sit in several modes.
FOUR_POINTS = np.array(
    [
        [0.17, -0.53, -0.97, -1.66],
        [0.53, 0.17, -1.66, 0.97],
        [0.97, 1.66, 0.17, -0.53],
        [1.66, -0.97, 0.53, 0.17],
    ]
)
TWO_POINTS = np.array([[0.38, -1.36], [1.36, 0.38]])
MOST_FOR_FOUR_POINTS = 24  # coordinates
TURNS = 3  # of an ascent and sweeps, where a plan has both
FIRST_WIDTH = 0.1  # of the box
FAR_FIELD = 2.5  # the root mean square of whitened coordinates
EXPLORING = Goal(ess=100, warmup=150)
FEWEST_EXPLORED = 200  # draws
MOST_EXPLORED = 1500
LEAST_OWN_SHARE = 0.2  # of a chain's draws, that must be in the mode that it explores
MOST_RECORDED = 2_000_000  # numbers, for one mode


class Climber:
    """Takes chains of one plan uphill."""

    def __init__(self, landscape: Landscape, runner: Runner, seed: np.random.SeedSequence) -> None:
        self.landscape = landscape
        self.plan = landscape.plan
        self.runner = runner
        self.seed = seed
        self.rng = np.random.default_rng(*seed.spawn(1))
        self._recorder = Recorder(self.plan.log_density, ints([RESULT]), landscape.cells)
        self._ascent = self.plan.block and _Ascent(self.plan.block, self.rng)

    @property
    def only_ascends(self) -> bool:
        """Whether a climb needs no sweeps."""
        return bool(self.plan.block and self.plan.block.alone)

    def chain_at(self, values: Floats) -> Chain:
        """A chain with streams of its own, which takes up a workspace."""
        chain = self.plan.new_chain(*self.seed.spawn(1))
        chain.take_up(values[: len(chain.values)])
        return chain

    def climb(self, chains: Sequence[Chain], best: Mode | None = None) -> list[Mode]:
        """Move each chain up to a typical point, and return a rough account of its mode."""
        for chain in chains:
            settle_counts(self.plan, chain.values)
        modes = self._climb(chains, CLIMBING_SWEEPS)
        for doubling in range(1, FURTHER_CLIMBS + 1):
            highest = max([*modes, best or modes[0]], key=lambda mode: mode.least_log_mass)
            rising = [
                place
                for place, mode in enumerate(modes)
                if mode.is_rising and mode.log_mass + mode.rise > highest.least_log_mass
            ]
            if not rising:
                break
            further = self._climb([chains[k] for k in rising], CLIMBING_SWEEPS * 2**doubling)
            for place, mode in zip(rising, further, strict=True):
                modes[place] = mode
        return modes

    def confirmed(self, modes: Sequence[Mode]) -> list[Mode]:
        """Those of some heavy modes that stay apart in a longer ascent, which is still cheap."""
        if not self.only_ascends:
            return list(modes)  # sweeps may leave a true mode by chance
        chains = [self.chain_at(mode.values) for mode in modes]
        return self.landscape.heavy(self._climb(chains, CONFIRMING_SWEEPS))

    def _climb(self, chains: Sequence[Chain], sweeps: int) -> list[Mode]:
        if self._ascent:
            return [self._ascend(chain, self._ascent, STEPS_PER_SWEEP * sweeps) for chain in chains]
        return self.sample(chains, sweeps, sweeps)

    def sample(self, chains: Sequence[Chain], skipped: int, draws: int) -> list[Mode]:
        """The mode of each chain's draws, after some sweeps."""
        schedule = self.plan.schedule()
        sweeps = skipped + draws
        batch = self.runner.advance(chains, schedule, self._recorder, sweeps, adapting=True)
        modes = []
        for chain, columns, states in zip(chains, batch.columns, batch.states, strict=True):
            densities = columns[0, skipped:]
            early, late = (half.mean() for half in np.array_split(densities, 2))
            gain = max(late - early - np.abs(np.diff(densities[draws // 2 :])).mean(), 0)
            values = chain.values.copy()
            modes.append(
                self.landscape.mode_of(values, states[skipped:], densities, HOPED_GAINS * gain)
            )
        return modes

    def _ascend(self, chain: Chain, ascending: "_Ascent", steps: int) -> Mode:
        """The block ascends, in turn with any other updates."""
        clock.check_time()
        plan = self.plan
        block = ascending.block
        cells = self.landscape.cells
        values = chain.values
        start = values.copy()
        updates = [each for each in plan.updates_at(0) if each.period < CLIMBING_SWEEPS]
        is_other = ~np.isin(cells, block.cells)
        for _ in range(TURNS if updates else 1):
            block.enter(values)
            gain = ascending.run(values, steps)
            corners = []
            densities = []
            for corner in self.rng.permutation(ascending.corners):
                ascending.move(values, corner)
                corners.append(values[cells])
                densities.append(plan.log_density(values))
            if not np.isfinite(densities).all():
                chain.take_up(start)
                return self.landscape.mode_of(start, start[cells][None], np.array([-np.inf]))
            states = np.array(corners)
            for number, state in enumerate(states if updates else [], 1):
                for update in updates:
                    update.task(values, number)
                state[is_other] = values[cells[is_other]]
        level = np.mean(densities, keepdims=True)
        return self.landscape.mode_of(values.copy(), states, level, HOPED_GAINS * gain)

    def explore(self, rough: Mode, rivals: Sequence[Mode], tuning: Floats) -> list[Mode]:
        """A closer account of a mode from a chain that warms up in it, and of any that it left for.

        All states are in the coordinates that the workspace `tuning` gives.
        """
        plan = self.plan
        landscape = self.landscape
        chain = self.chain_at(rough.values)
        if plan.block:
            warming: WarmUp = BlockWarmUp(plan, [chain], self.runner, EXPLORING, self.rng)
        else:
            warming = WarmUp(plan, [chain], self.runner, EXPLORING)
        schedule = warming.complete().schedule
        mode = self._measure(chain, schedule, [rough, *rivals], tuning)
        # An ascent's log mass is a lower bound, but for an overfit of under one for each
        # coordinate. So a chain that shows less has been stuck.
        if self.only_ascends and mode.log_mass + len(landscape.cells) < rough.log_mass:
            return [rough]
        if landscape.is_same(rough, mode):
            return [mode]
        is_plateau = landscape.is_wider(rough, mode)
        if self.only_ascends or is_plateau:
            if rough.is_rising:
                return [mode]
            # That a chain soon leaves a plateau does not show that it can enter it.
            log_mass = min(rough.log_mass, mode.log_mass - 1)
            return [mode, replace(rough, log_mass=log_mass, is_transient=not is_plateau)]
        # Untuned steps can cross a valley that tuned ones never will.
        landscape.move(chain.values, rough.states[-1])
        return [mode, self._measure(chain, schedule, [rough, *rivals], tuning)]

    def _measure(
        self, chain: Chain, schedule: Schedule, near: Sequence[Mode], tuning: Floats
    ) -> Mode:
        """The mode of a tuned chain's draws: the first of some near ones, unless it leaves that."""
        landscape = self.landscape
        size = len(landscape.cells)
        wanted = np.clip(3 * DRAWS_PER_CORRELATED * size, FEWEST_EXPLORED, MOST_EXPLORED)
        if wanted < DRAWS_PER_CORRELATED * size:
            wanted = np.clip(MOST_RECORDED // size, CLIMBING_SWEEPS, FEWEST_EXPLORED)
        batch = self.runner.advance([chain], schedule, self._recorder, int(wanted))
        densities = batch.columns[0, 0]
        states = landscape.retuned(batch.states[0], chain.values, tuning)
        points = landscape.scales.free(states)
        nearest = np.argmax([each.outline.fits(points) for each in near], axis=0)
        is_own = nearest == 0
        if is_own.mean() < LEAST_OWN_SHARE:
            is_own = nearest == np.bincount(nearest).argmax()
        states = states[is_own]
        values = tuning.copy()
        landscape.move(values, states[-1])
        mode = landscape.mode_of(values, batch.states[0, is_own], densities[is_own])
        return replace(mode, states=states, outline=landscape.scales.outline(states))


class _Ascent:
    """The native ascent of a Hamiltonian block. All starts climb the same objective."""

    def __init__(self, block: HamiltonianBlock, rng: np.random.Generator) -> None:
        self.block = block
        size = block.size
        pattern = FOUR_POINTS if size <= MOST_FOR_FOUR_POINTS else TWO_POINTS
        half = pattern[:, np.arange(size) % len(pattern)] * rng.choice([-1.0, 1.0], size)
        self.corners = np.concatenate([half, -half])
        self._box = np.empty((2, size))
        rooms = ("widths", "slope", "trial", "trial_slope", "direction")
        self._task = task(
            ascent.ascend,
            ascent.Ascent,
            density=block.density.value_and_gradient,
            size=size,
            position=block.position[0],
            gradient=block.gradient_cell,
            corner_count=len(self.corners),
            corners=self.corners,
            box=self._box,
            **{name: np.zeros(2 * size) for name in rooms},
            steps=np.zeros((ascent.HISTORY, 2 * size)),
            bends=np.zeros((ascent.HISTORY, 2 * size)),
            curvatures=np.zeros(ascent.HISTORY),
            weights=np.zeros(ascent.HISTORY),
        )

    def run(self, values: Floats, steps: int) -> float:
        """Ascend from the workspace's position. Return the late gain, if it did not finish."""
        self._box[1] = np.log(FIRST_WIDTH)
        if whitening := self.block.moved.whitening:
            self._gather_field(values, whitening.coordinates)
            self._box[1, -len(whitening.coordinates) :] = 0
        self._box[0] = values[self.block.position]
        return self._task(values, steps)

    def _gather_field(self, values: Floats, coordinates: Ints) -> None:
        """Put a whitened field that is far from its centre there, if that is higher."""
        start = values[coordinates]
        if np.mean(start**2) > FAR_FIELD**2:
            before = self.block.density.value(values)
            values[coordinates] = 0
            if not self.block.density.value(values) > before:
                values[coordinates] = start

    def move(self, values: Floats, corner: Floats) -> None:
        """Put the workspace at one of the `corners` of the box."""
        centre, log_widths = self._box
        values[self.block.position] = centre + corner * np.exp(log_widths)
        if not self.block.alone:
            self.block.to_unknowns(values)
