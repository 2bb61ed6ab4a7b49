"""Warm-up: windows of doubling length, until the chains have settled and are tuned.

Its length and every choice in it follow from the draws and from counted instructions, never from
the clock, so a seed fixes them.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from bmodel.dsl.ir.memory import RESULT
from bmodel.dsl.ir.rows import Floats, concat_indices
from bmodel.runtime.codegen.compiler import kernel_of
from bmodel.runtime.mcmc.adaptation.options import OPTIONS, WarmupOptions
from bmodel.runtime.mcmc.adaptation.proposal_tails import choose_tails
from bmodel.runtime.mcmc.adaptation.stragglers import stragglers
from bmodel.runtime.mcmc.adaptation.trajectory_length import LengthTrial, next_length, step_limit
from bmodel.runtime.mcmc.adaptation.tuning import Tuner
from bmodel.runtime.mcmc.adaptation.windows import Window, largest_rhat, watched_cells
from bmodel.runtime.mcmc.chains import Chain, Runner, Schedule, Update
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.runtime.mcmc.samplers import sweep
from bmodel.runtime.recording import Recorder

# The trial among plans. A rival may always spend LEAST_ALLOWANCE instructions. Beyond that, it may
# spend the cost of CHEAP_DRAWS effective draws of the best plan, or of DEAR_DRAWS and SPARE more.
LEAST_ALLOWANCE = 3e8
CHEAP_DRAWS = 600
DEAR_DRAWS = 60
SPARE = 2e9
HOPELESS_RATIO = 4  # of a rival's cost to the best score
# Chains disagree in so far as the R-hat of n draws is above AGREEING_RHAT + RHAT_NOISE / n.
AGREEING_RHAT = 1.1
RHAT_NOISE = 15


@dataclass
class Outcome:
    """Warmed-up chains, and what their warm-up showed about their plan."""

    plan: Plan
    chains: list[Chain]
    schedule: Schedule
    sweeps: int = 0
    cost: float = np.inf  # instructions for one effective draw of the slowest quantity
    disagreement: float = 0  # the excess of the log density's R-hat over what chance gives
    divergent: float = 0  # the share of trajectories that diverged before steps were shortened
    restarts: int = 0
    abandoned: bool = False
    stalled: bool = False
    smooth: bool = False  # its trajectories could take long steps
    highest: Floats = field(default_factory=lambda: np.zeros(0))  # of unbounded counts, by cell

    def add_updates(self, updates: list[Update]) -> None:
        """End each sweep with these, and move the chains to the plan's extended target."""
        self.schedule = replace(self.schedule, updates=[*self.schedule.updates, *updates])
        for chain in self.chains:
            chain.move_to(self.plan.target)

    @property
    def tolerated(self) -> float:
        """The share of trajectories that may diverge."""
        if self.plan.block and self.plan.block.shared:
            return OPTIONS.tolerated_divergence_with_sweeps
        return OPTIONS.tolerated_divergence

    @property
    def score(self) -> float:
        """The cost with penalties: a stuck chain can show a fine ESS, and divergences a bias."""
        divergence_penalty = 5 + 200 * self.divergent if self.divergent > self.tolerated else 1
        return self.cost * (1 + 50 * self.disagreement) * divergence_penalty


@dataclass(frozen=True)
class Budget:
    """What a plan is up against in its warm-up."""

    score: float = np.inf  # the best of the rivals so far
    may_stall: bool = False  # it may give up, since Gibbs sweeps can start it anew
    rivals: int = 0

    def beats(self, spent: float, sweep_work: float, window: Window) -> bool:
        """Whether the rivals have won against a plan that has spent so many instructions."""
        if spent <= LEAST_ALLOWANCE or np.isinf(self.score):
            return False
        # A short window says what a sweep costs, and a longer one what an effective draw does.
        telling = window.draws >= 2 * OPTIONS.shortest_last_window
        cost = window.work / window.ess() if telling else sweep_work
        allowance = min(CHEAP_DRAWS * self.score, DEAR_DRAWS * self.score + SPARE)
        return cost > HOPELESS_RATIO * self.score or spent > allowance / self.rivals


class WarmUp:
    """The warm-up of one plan's chains. `BlockWarmUp` adds the tuning of a Hamiltonian block."""

    def __init__(
        self,
        plan: Plan,
        chains: list[Chain],
        runner: Runner,
        may_restart: bool,
        options: WarmupOptions = OPTIONS,
    ) -> None:
        self.plan = plan
        self.chains = chains
        self.runner = runner
        self.may_restart = may_restart  # chains that straggle
        self.options = options
        self.outcome = Outcome(plan, chains, plan.schedule())
        self.spent = 0.0  # instructions for each chain, so far
        self.first_warmup_sweep = 0  # from which each window numbers its sweeps
        self._sweep_work = 1.0  # instructions for one sweep of the last window
        self._last_window = 0  # the length of the last one that adapted
        self._ess_share = 1.0  # of the draws of the last pilot
        self._unbounded_counts = concat_indices(
            each.first
            for each in plan.graph.unknowns
            if each.discrete and np.isinf(each.upper).all()
        )
        self._recorder = self._new_recorder()

    def complete(self, length: int | None, compared: bool, budget: Budget) -> Outcome:
        """Warm up, for `length` sweeps if given. A plan to be `compared` then runs a pilot."""
        self.settle(length, budget)
        if compared and not self.outcome.abandoned:
            self.outcome.cost = self._run_pilot()
        return self.outcome

    def settle(self, length: int | None, budget: Budget) -> None:
        """Run windows for `length` sweeps or for as many as it takes, unless a rival is better."""
        options = self.options
        outcome = self.outcome
        size = options.first_window
        settled_windows = 0  # in a row
        done = length == 0
        while not done:
            if length is not None:
                left = length - outcome.sweeps
                done = left < 3 * size  # no room for this window and a doubled one
                size = left if done else size
            window = self.run(size)
            settled_windows = settled_windows + 1 if window.rhat < options.settled_rhat else 0
            if length is None:
                done = self._may_end(window, size, settled_windows)
            outcome.stalled = not done and budget.may_stall and self._is_stalled(window)
            beaten = not done and budget.beats(self.spent, self._sweep_work, window)
            outcome.abandoned = beaten or outcome.stalled
            if outcome.abandoned:
                return
            if self.may_restart and window.draws >= options.shortest_restart_window:
                self._restart_stragglers(window)
            self._adapt(window, settled_windows, done)
            size *= 2
        self._last_window = size // 2

    def run(self, length: int, adapting: bool = True) -> Window:
        """Run one window of this many sweeps."""
        options = self.options
        control = self.plan.control
        outcome = self.outcome
        for chain in self.chains:
            chain.values[control + sweep.WORK] = 0
            chain.values[control + sweep.WARMUP_SWEEP] = self.first_warmup_sweep
        numbers = length * (len(self._recorder.state) + len(self._recorder.cells))
        thin = 1 + min(numbers // options.most_recorded, length // options.fewest_recorded)
        batch = self.runner.advance(
            self.chains, outcome.schedule, self._recorder, length // thin, thin, adapting=adapting
        )
        overhead = options.sweep_overhead * length
        work = sum(chain.values[control + sweep.WORK] + overhead for chain in self.chains)
        self._sweep_work = work / len(self.chains) / max(length, 1)
        self.spent += work / len(self.chains)
        outcome.sweeps += length // thin * thin
        counts, tuning = np.split(batch.states, [len(self._unbounded_counts)], axis=2)
        if len(self._unbounded_counts):
            outcome.highest = np.zeros(self.plan.graph.memory.size)
            outcome.highest[self._unbounded_counts] = counts.max(axis=(0, 1), initial=0)
        return Window(batch.columns[:, 0], batch.columns[:, 1:].transpose(1, 0, 2), tuning, work)

    def _new_recorder(self) -> Recorder:
        cells = np.append(RESULT, watched_cells(self.plan.graph))
        return Recorder(self.plan.log_density, cells, self._unbounded_counts)

    def _may_end(self, window: Window, size: int, settled_windows: int) -> bool:
        if size < self.options.shortest_last_window:
            return False
        if size >= self.options.longest_window or self.spent > self.options.most_work:
            return True
        return self._is_ready(window, settled_windows)

    def _is_ready(self, window: Window, settled_windows: int) -> bool:
        wanted = self.options.wanted_ess_per_chain * len(self.chains)
        return settled_windows > 0 and self._has_mixed(window, wanted)

    def _has_mixed(self, window: Window, wanted_ess: float) -> bool:
        ess = window.ess()
        is_enough = ess > wanted_ess or self.spent > self.options.polish_work
        return is_enough and ess > self.options.least_ess_per_chain * len(self.chains)

    def _is_stalled(self, window: Window) -> bool:
        return False

    def _adapt(self, window: Window, settled_windows: int, is_last: bool) -> None:
        """Change settings after a window. Slice widths and Metropolis proposals adapt within it."""

    def _restart_stragglers(self, window: Window) -> None:
        """A chain caught where the density is next to nothing takes up the best chain's state."""
        behind, best = stragglers(self.plan, self.chains, window)
        for place in behind:
            self.chains[place].take_up(self.chains[best].values)
            window.tuning[place] = window.tuning[best]
            window.watched[:, place] = window.watched[:, best]
            self.outcome.restarts += 1

    @property
    def _pilot_length(self) -> int:
        affordable = self.options.pilot_work / self._sweep_work
        clipped = np.clip(affordable, self.options.shortest_pilot, self.options.longest_pilot)
        return int(max(clipped, self._last_window / 2))

    def _run_pilot(self) -> float:
        """Run a window without adapting, and return the instructions for an effective draw."""
        window = self.run(self._pilot_length, adapting=False)
        self.outcome.disagreement = max(window.rhat - AGREEING_RHAT - RHAT_NOISE / window.draws, 0)
        ess = window.ess()
        self._ess_share = ess / window.density.size
        return window.work / ess


class BlockWarmUp(WarmUp):
    """A warm-up that also runs the adapters of the plan's Hamiltonian block."""

    def __init__(
        self,
        plan: Plan,
        chains: list[Chain],
        runner: Runner,
        rng: np.random.Generator,
        may_restart: bool,
        options: WarmupOptions = OPTIONS,
    ) -> None:
        assert plan.block is not None
        self.block = plan.block
        self.tuner = Tuner(plan.block, rng, options)
        super().__init__(plan, chains, runner, may_restart, options)
        self._groups = [chains]  # of chains that share their metric and step size
        self._length_trial: LengthTrial | None = None
        for chain in chains:
            self.tuner.begin(chain)

    def complete(self, length: int | None, compared: bool, budget: Budget) -> Outcome:
        outcome = self.outcome
        if length is None:
            self.settle(None, budget)
            step_window = self._step_window
        else:
            step_window = length // self.options.step_part_of_warmup
            self.settle(length - step_window, budget)
        if outcome.abandoned:
            return outcome
        self._fix_step_size(step_window)
        if not compared and length is not None:
            return outcome
        outcome.cost = self._run_pilot()
        self._try_longer_trajectories()
        if self.tuner.get(self.chains, hmc.DIVERGENCES).sum() > 1:
            outcome.divergent = self._share(hmc.DIVERGENCES, hmc.TRAJECTORIES)
        self._shorten_steps_that_diverge()
        if outcome.divergent <= outcome.tolerated:
            outcome.smooth = self._least_step_size > self.options.smooth_step_size
            if self.block.alone and self.block.dense:
                self._try_independence_proposal()
        return outcome

    def run(self, length: int, adapting: bool = True) -> Window:
        self.tuner.clear_counts(self.chains)
        return super().run(length, adapting)

    def _new_recorder(self) -> Recorder:
        graph = self.plan.graph
        state = np.append(self._unbounded_counts, self.tuner.recorded_cells)
        if self.block.alone:  # the update has just computed the density
            cells = np.append(self.block.at["state"] + hmc.DENSITY, watched_cells(graph))
            return Recorder(kernel_of(graph, []), cells, state)
        return Recorder(self.plan.log_density, np.append(RESULT, watched_cells(graph)), state)

    def _is_ready(self, window: Window, settled_windows: int) -> bool:
        options = self.options
        coordinates = min(self.block.size, options.most_counted_coordinates)
        wanted = options.wanted_ess_for_metric + options.wanted_ess_per_coordinate * coordinates
        return settled_windows > 1 and self._has_mixed(window, wanted)

    def _is_stalled(self, window: Window) -> bool:
        """Far from the posterior, a few stiff coordinates can hold back all the others."""
        options = self.options
        if self.spent <= options.polish_work or window.draws <= options.first_window:
            return False
        crawling = window.draws >= options.crawling_window and window.rhat > options.crawling_rhat
        return crawling or self._least_step_size < options.stalled_step_size

    def _adapt(self, window: Window, settled_windows: int, is_last: bool) -> None:
        options = self.options
        if window.draws < options.shortest_adapted_window:
            return
        if settled_windows and window.draws >= options.shortest_length_window:
            self._adapt_length(window)
        self.tuner.set(self.chains, hmc.MOST_STEPS, step_limit(window.draws, is_last, options))

        start = 0 if settled_windows else window.draws // options.transient_part
        recorded = window.tuning[:, start:]
        same_mode = largest_rhat(window.watched[:, :, start:]) < options.same_mode_rhat
        self._groups = [self.chains] if same_mode else [[chain] for chain in self.chains]
        is_steady = is_last and settled_windows >= options.steady_centring_windows
        if self.block.moved.centrings and not is_steady:
            # In the end all need the same coordinates, or their densities could not be compared.
            may_be_last = is_last or window.draws >= options.shortest_last_window
            groups = [self.chains] if may_be_last else self._groups
            parts = zip(groups, np.split(recorded, len(groups)), strict=True)
            recorded = np.concatenate([self.tuner.adapt_centring(*part) for part in parts])
        for group, own in zip(self._groups, np.split(recorded, len(self._groups)), strict=True):
            self.tuner.adapt_metric(group, own)

    def _adapt_length(self, window: Window) -> None:
        trial = LengthTrial(self._length, window.slowest_lag(), window.density.size, window.work)
        length = next_length(trial, self._length_trial, self.options)
        self.tuner.set(self.chains, hmc.LENGTH, length)
        self._length_trial = trial

    def _fix_step_size(self, sweeps: int) -> None:
        self.run(sweeps)
        for group in self._groups:
            self.tuner.fix_step_size(group)

    def _try_longer_trajectories(self) -> None:
        """A plateau or a long tail shows in the ESS, though hardly from one draw to the next."""
        options = self.options
        while self._ess_share < options.poor_ess_share and self.spent < options.doubling_work:
            length = self._length
            self.tuner.set(self.chains, hmc.LENGTH, 2 * length)
            cost = self._run_pilot()
            if cost > options.doubling_cost_ratio * self.outcome.cost:
                self.tuner.set(self.chains, hmc.LENGTH, length)
                return
            self.outcome.cost = cost

    def _shorten_steps_that_diverge(self) -> None:
        alarming = self.options.divergence_alarm * self.outcome.tolerated
        for target in self.options.cautious_acceptances:
            if self._share(hmc.DIVERGENCES, hmc.TRAJECTORIES) > alarming:
                self.tuner.set(self.chains, hmc.TARGET_ACCEPTANCE, target)
                self._fix_step_size(self._step_window)
                self.outcome.cost = self._run_pilot()

    def _try_independence_proposal(self) -> None:
        """Keep it if it beats trajectories, by a margin that grows with its rejections."""
        outcome = self.outcome
        plain = outcome.schedule
        outcome.schedule = self.plan.schedule(jumping=True)
        self.tuner.set(self.chains, hmc.INDEPENDENCE_SHARE, self.options.independence_share)
        if tails := choose_tails(self._measure_acceptance, self.options):
            self.tuner.set(self.chains, hmc.DEGREES_OF_FREEDOM, tails.degrees_of_freedom)
            cost = self._run_pilot()
            if cost * (2 - tails.acceptance) < outcome.cost:
                outcome.cost = cost
                return
        self.tuner.set(self.chains, hmc.INDEPENDENCE_SHARE, 0)
        outcome.schedule = plain

    def _measure_acceptance(self, degrees_of_freedom: int) -> float:
        self.tuner.set(self.chains, hmc.DEGREES_OF_FREEDOM, degrees_of_freedom)
        self.run(min(self._pilot_length, self.options.longest_proposal_trial), adapting=False)
        return self._share(hmc.ACCEPTANCES, hmc.PROPOSALS)

    def _share(self, part: int, whole: int) -> float:
        """The ratio of two counts of the last window, over all chains."""
        total = self.tuner.get(self.chains, whole).sum()
        return float(self.tuner.get(self.chains, part).sum() / max(total, 1))

    @property
    def _length(self) -> float:
        return float(sum(self.tuner.get(self.chains, hmc.LENGTH)) / len(self.chains))

    @property
    def _least_step_size(self) -> float:
        return float(min(self.tuner.get(self.chains, hmc.STEP_SIZE)))

    @property
    def _step_window(self) -> int:
        """The sweeps in which only the step size adapts."""
        part = self._pilot_length // self.options.step_part_of_pilot
        return max(part, self.options.shortest_step_window)
