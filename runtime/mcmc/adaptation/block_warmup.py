"""The warm-up of a plan that has a Hamiltonian block: when each adapter runs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.rows import Ints
from bmodel.runtime.codegen.compiler import kernel_of
from bmodel.runtime.codegen.kernels import Kernel
from bmodel.runtime.mcmc.adaptation.options import OPTIONS, WarmupOptions
from bmodel.runtime.mcmc.adaptation.outcome import Goal, Pilot
from bmodel.runtime.mcmc.adaptation.proposal_tails import choose_tails
from bmodel.runtime.mcmc.adaptation.trajectory_length import LengthTrial, next_length, step_limit
from bmodel.runtime.mcmc.adaptation.tuning import Tuner
from bmodel.runtime.mcmc.adaptation.warmup import Review, WarmUp
from bmodel.runtime.mcmc.adaptation.windows import Window, largest_rhat
from bmodel.runtime.mcmc.chains import Chain, Runner
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.runtime.recording import NO_CELLS


class BlockWarmUp(WarmUp):
    """A warm-up that also runs the adapters of the plan's Hamiltonian block."""

    def __init__(
        self,
        plan: Plan,
        chains: list[Chain],
        runner: Runner,
        goal: Goal,
        rng: np.random.Generator,
        review: Review | None = None,
        options: WarmupOptions = OPTIONS,
    ) -> None:
        super().__init__(plan, chains, runner, goal, review, options)
        assert plan.block is not None
        self.block = plan.block
        self.tuner = Tuner(plan.block, rng, options)
        self._nothing = kernel_of(plan.graph, [])
        self._groups = [chains]  # of chains that share their metric and step size
        self._length_trial: LengthTrial | None = None
        self._adaptations = 0
        with self.tuner.leaving_in_place(chains):
            self.tuner.begin(chains)
        self._unnoticed_work = options.unnoticed_work
        if goal.precedent and goal.precedent.title == plan.title:
            self._unnoticed_work = 0  # over many refits it would add up
            for cell, value in zip(hmc.CARRIED, goal.precedent.settings, strict=False):
                self.tuner.set(chains, cell, value)

    def _all_stages(self) -> Iterator[None]:
        length = self.goal.warmup
        if length == 0:
            return
        if length is None:
            yield from self._settle(None)
            self._fix_step_size(self._step_window)
        else:
            step_window = length // self.options.step_part_of_warmup
            yield from self._settle(length - step_window)
            self._fix_step_size(step_window)
        pilot = self._run_pilot()
        self.outcome.pilot = pilot
        if length is None or length >= self.options.shortest_refined_warmup:
            yield
            self._refine(pilot)

    def run(self, length: int, recorded: Ints = NO_CELLS, adapting: bool = True) -> Window:
        self.tuner.clear_counts(self.chains)
        return super().run(length, recorded, adapting)

    @property
    def _hoped_gain(self) -> float:
        return self.options.hoped_gain_of_block

    @property
    def _density_source(self) -> tuple[Kernel, int]:
        if self.block.alone:  # the update has just computed it
            return self._nothing, self.block.at["state"] + hmc.DENSITY
        return super()._density_source

    @property
    def _tuning_cells(self) -> Ints:
        return self.tuner.recorded_cells

    @property
    def _divergence_cell(self) -> int:
        return self.block.at["state"] + hmc.DIVERGENCES

    def _may_gain(self, window: Window) -> bool:
        options = self.options
        if not self._adaptations and self.block.is_retuned:
            return True  # the first centring has seen only the starting points
        coordinates = min(self.block.size, options.most_counted_coordinates)
        ample = options.ample_ess + options.ample_ess_per_coordinate * coordinates
        return window.ess < ample and self._repays(2 * window.work, window.cost)

    def _repays(self, work: float, cost: float) -> bool:
        """Whether tuning is worth this work, if an effective draw now has this cost."""
        options = self.options
        gain = options.tuning_share * cost * self.goal.ess
        return work + options.window_overhead < gain + self._unnoticed_work

    def _adapt(self, window: Window, settled_windows: int, is_last: bool) -> None:
        options = self.options
        if window.draws < options.shortest_adapted_window:
            return
        self._adaptations += 1
        if settled_windows and window.draws >= options.shortest_length_window:
            self._adapt_length(window)
        self.tuner.set(self.chains, hmc.MOST_STEPS, step_limit(window.draws, is_last, options))
        with self.tuner.leaving_in_place(self.chains):
            self._adapt_geometry(window, settled_windows, is_last)
        self.spent += options.adaptation_overhead

    def _adapt_geometry(self, window: Window, settled_windows: int, is_last: bool) -> None:
        """Fit the centrings and the metric."""
        options = self.options
        start = 0 if settled_windows else window.draws // options.transient_part
        recorded = window.recorded[:, start:]
        same_mode = largest_rhat(window.watched[:, :, start:]) < options.same_mode_rhat
        self._groups = [self.chains] if same_mode else [[chain] for chain in self.chains]
        is_steady = is_last and settled_windows >= options.steady_centring_windows
        if self.block.is_retuned and not is_steady:
            # In the end all need the same coordinates, or their densities could not be compared.
            may_be_last = is_last or 2 * window.draws >= options.shortest_last_window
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

    def _run_pilot(self, earlier: Pilot | None = None) -> Pilot:
        pilot = super()._run_pilot(earlier)
        trajectories = self.tuner.get(self.chains, hmc.TRAJECTORIES)
        divergences = self.tuner.get(self.chains, hmc.DIVERGENCES).sum()
        if earlier:
            trajectories += earlier.trajectories
            divergences += earlier.divergences[:, -1].sum()
        divergent = divergences / trajectories.sum() if divergences > 1 else 0
        return replace(pilot, trajectories=trajectories, divergent=divergent)

    def _refine(self, pilot: Pilot) -> None:
        """Try the changes that only a pilot can judge. The last pilot to be accepted stays."""
        outcome = self.outcome
        pilot = self._with_longer_trajectories(pilot)
        if pilot.divergent > outcome.tolerated:
            outcome.first_divergent = pilot.divergent
            pilot = self._with_shorter_steps(pilot)
        elif self.block.alone and self.block.dense and self._may_try_another(pilot):
            pilot = self._with_independence_proposal(pilot)
        outcome.pilot = pilot

    def _may_try_another(self, pilot: Pilot) -> bool:
        return self._repays(self._pilot_length * self._sweep_work, pilot.cost)

    def _with_longer_trajectories(self, pilot: Pilot) -> Pilot:
        """A plateau or a long tail shows in the ESS, though hardly from one draw to the next."""
        options = self.options
        while pilot.window.ess_share < options.poor_ess_share and self._may_try_another(pilot):
            length = self._length
            self.tuner.set(self.chains, hmc.LENGTH, 2 * length)
            longer = self._run_pilot()
            if longer.cost > options.doubling_cost_ratio * pilot.cost:
                self.tuner.set(self.chains, hmc.LENGTH, length)
                break
            pilot = longer
        return pilot

    def _with_shorter_steps(self, pilot: Pilot) -> Pilot:
        """Steps that shrink without end have met a wall or rounding, and would cure nothing."""
        options = self.options
        alarm = options.divergence_alarm * self.outcome.tolerated
        for target in options.cautious_acceptances:
            if pilot.divergent <= alarm:
                break
            step_sizes = self.tuner.get(self.chains, hmc.STEP_SIZE)
            self.tuner.set(self.chains, hmc.TARGET_ACCEPTANCE, target)
            self._fix_step_size(self._step_window)
            shrinkage = step_sizes / self.tuner.get(self.chains, hmc.STEP_SIZE)
            if shrinkage.min() > options.most_shrinkage:
                for chain, step_size in zip(self.chains, step_sizes, strict=True):
                    self.tuner.set([chain], hmc.STEP_SIZE, step_size)
                return self._run_pilot()
            pilot = self._run_pilot()
        return pilot

    def _with_independence_proposal(self, pilot: Pilot) -> Pilot:
        """Keep it if it beats trajectories, by a margin that grows with its rejections."""
        self.outcome.schedule = self.plan.schedule(jumping=True)
        self.tuner.set(self.chains, hmc.INDEPENDENCE_SHARE, self.options.independence_share)
        if tails := choose_tails(self._measure_acceptance, self.options):
            self.tuner.set(self.chains, hmc.DEGREES_OF_FREEDOM, tails.degrees_of_freedom)
            jumping = self._run_pilot()
            if jumping.cost * (2 - tails.acceptance) < pilot.cost:
                return jumping
        self.tuner.set(self.chains, hmc.INDEPENDENCE_SHARE, 0)
        self.outcome.schedule = pilot.schedule
        return pilot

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
        return float(self.tuner.get(self.chains, hmc.LENGTH).mean())

    @property
    def _step_window(self) -> int:
        """The sweeps in which only the step size adapts."""
        part = self._pilot_length // self.options.step_part_of_pilot
        return max(part, self.options.shortest_step_window)
