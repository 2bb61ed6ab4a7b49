"""A posterior with warmed-up chains that can add to its draws."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bmodel import clock
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.memory import RESULT, ZERO_CELL
from bmodel.dsl.ir.rows import Floats, concat_indices, ints
from bmodel.dsl.quantities.deviance import deviance_of
from bmodel.dsl.quantities.monitors import Monitors
from bmodel.dsl.quantities.queries import add_expressions, parse_text
from bmodel.runtime.codegen.compiler import kernel_of, program_for_cells
from bmodel.runtime.diagnostics.failed_solves import failed_solves
from bmodel.runtime.diagnostics.sampler_report import SamplerReport
from bmodel.runtime.mcmc.adaptation.cut_sweeps import settle_below_cuts
from bmodel.runtime.mcmc.adaptation.outcome import Goal, Pilot, Precedent
from bmodel.runtime.mcmc.chains import Runner, Stopped
from bmodel.runtime.mcmc.initialisation.starter import Given, Starter
from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.runtime.mcmc.selection.candidates import Candidates
from bmodel.runtime.mcmc.selection.prospects import first_prospects
from bmodel.runtime.mcmc.selection.trial import Trial
from bmodel.runtime.mcmc.selection.widening import widen_count_ranges
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.progress import Progress, SamplingNotice
from bmodel.runtime.recording import NO_CELLS, DrawBatch, Recorder
from bmodel.runtime.settings import SEED_RANGE, Settings

LEAST_WORTH = 0.2  # effective draws, that a user who fixes their number expects of each


class Run(Posterior):
    """A posterior that has a sampler. Building one warms it up, or raises `Stopped`."""

    def __init__(
        self,
        bound: BoundModel,
        settings: Settings,
        monitors: Monitors,
        inits: Sequence[Given],
        progress: Progress,
        precedent: Precedent | None = None,
    ) -> None:
        progress.stage("warming up")
        super().__init__(bound, settings)
        self.progress = progress
        self.runner = Runner(settings.cores, clock.deadline(), progress.advance)
        self.had_inits = any(len(cells) for cells, _ in inits)
        self.trial = self._warm_up(inits, precedent)
        self.plan = self.trial.best.plan
        self.chains = self.trial.best.chains
        self.warmup = self.trial.best.sweeps
        self.pilot: Pilot | None = None  # while it can supply the first draws
        self.goal = 0  # the number of draws that it is working toward
        self.suspects = NO_CELLS  # the columns that were furthest from converged at the last check
        self.watch(monitors, settings.thin)
        self.detach()
        self._take_pilot()

    def _warm_up(self, inits: Sequence[Given], precedent: Precedent | None) -> Trial:
        settings = self.settings
        sweeps = (settings.draws or np.inf) * settings.thin
        least_ess_share = LEAST_WORTH / settings.thin if settings.draws else 0
        candidates = Candidates(self.reductions, settings.samplers, settings.plan == "auto")
        trial = Trial(
            candidates,
            Starter(self.bound, self.reductions, inits),
            self.runner,
            np.random.SeedSequence(settings.seed),
            Goal(settings.wanted_ess, settings.warmup, sweeps, precedent, least_ess_share),
            list(first_prospects(candidates, self.solution)),
        )
        trial.run()
        if settings.warmup != 0:
            widen_count_ranges(trial)
            settle_below_cuts(trial.best, self.runner)
        trial.survey.add_hops(trial.best, self.runner)
        return trial

    def _take_pilot(self) -> None:
        """Let the pilot supply the first draws, if it ran with the updates that sampling has."""
        best = self.trial.best
        counts = np.zeros((len(self.chains), 2))
        if best.pilot and best.pilot.schedule is best.schedule and best.pilot.length:
            self.pilot = best.pilot
            counts[:, 0] = best.pilot.trajectories
            counts[:, 1] = best.pilot.divergences[:, -1]
        if block := self.plan.block:
            for chain, own in zip(self.chains, counts, strict=True):
                chain.values[block.at["state"] + ints([hmc.TRAJECTORIES, hmc.DIVERGENCES])] = own

    def detach(self) -> None:
        """Aim at no more draws, and make any further ones in this process, in one batch."""
        self.goal = self.draws.count
        self.sampler = self.runner
        self.on_batch: Callable[[], None] = lambda: None
        self.batch_size: Callable[[int], int] = lambda left: left

    def watch(self, monitors: Monitors, thin: int) -> None:
        """Forget the draws so far, and move the chains to a target that derives these monitors."""
        self.target = self.plan.target.extended(self.plan.graph)
        super().watch(monitors, thin)
        scope = self.scope()
        expressions = [parse_text(text) for text in monitors.expressions]
        found = add_expressions(self.bound, expressions, scope)
        cells = concat_indices([monitors.cells, *found.cells])
        builder = scope.builder
        if monitors.deviance:
            cells = np.append(cells, builder.store(deviance_of(builder, self.bound.graph), 1))
        derive = self.target.compile_recovery(cells, builder.steps)
        block = self.plan.block
        divergences = block.at["state"] + hmc.DIVERGENCES if block else ZERO_CELL
        self.recorder = Recorder(derive, np.append(cells, divergences), self.graph.state)
        for chain in self.chains:
            chain.move_to(self.target)
        self.workspaces = [chain.values for chain in self.chains]
        self.goal = 0
        self.pilot = None

    def start_afresh(self, monitors: Monitors, thin: int) -> None:
        """As `watch`, after draws were handed out, whose noise the new ones must not repeat."""
        seed = int(np.random.default_rng(self.settings.seed).integers(SEED_RANGE))
        self.settings = replace(self.settings, seed=seed)
        self.suspects = NO_CELLS
        self.watch(monitors, thin)

    def current_values(self) -> list[dict[str, Floats]]:
        """Where each chain stands: each variable that has unknowns, with NaN in its other cells."""
        graph = self.bound.graph
        states = np.stack([chain.values[self.graph.state] for chain in self.chains])[:, None]
        found = []
        for unknowns in self.recover(states, graph.state)[:, :, 0].T:
            values = np.full(graph.memory.size, np.nan)
            values[graph.state] = unknowns
            variables = {name: values[each.cells] for name, each in graph.memory.variables.items()}
            found.append({name: x for name, x in variables.items() if not np.isnan(x).all()})
        return found

    def adopt(self, earlier: Posterior) -> None:
        """Put a saved fit's draws before those to come, with states in this plan's coordinates."""
        target = self.target.extended()
        graph = target.graph
        program = []
        for entry in (recovery.entry for recovery in graph.recoveries if recovery.entry):
            written = graph.mask(*(step.cells for step in entry))
            program += program_for_cells(graph.memory, entry, written, ())
        draws = earlier.draws
        kernel = kernel_of(graph, program)
        states = self.replay(target, kernel, graph.state, draws.states(), earlier.graph.state)
        batch = DrawBatch(draws.columns().transpose(1, 0, 2), states.transpose(1, 2, 0))
        self.draws.add(batch, draws.diverging)
        self.draws.stride = draws.stride
        self.draws.inherited = draws.states()
        self.settings = earlier.settings
        self.thin = earlier.thin
        self.warmup = earlier.warmup
        self.goal = draws.count
        self.pilot = None

    def extend(self, count: int, most: int | None = None) -> None:
        """Move the goal on by this many draws, and reach it. Thin all so as to keep at `most`."""
        self.goal += count
        while most and self.goal > most:
            self._halve()
        if self.goal > self.most_draws:
            while self.goal > self.most_draws:
                self._halve()
            warnings.warn(
                f"to fit in {self.settings.max_memory / 1e9:g} GB, the draws are thinned to 1 in "
                f"{self.thin:,}. To keep more, monitor less or raise the memory limit",
                SamplingNotice,
                stacklevel=2,
            )
        while self.goal / self.draws.stride > self.most_states(len(self.graph.state)):
            self.draws.halve_states()
        self.recorder.stride = self.draws.stride
        self.recorder.seed = self.settings.seed
        if self.pilot:
            self._add_from_pilot(self.pilot)
        while (left := self.goal - self.draws.count) > 0:
            self._add_batch(self.batch_size(left))
            self.on_batch()

    def _halve(self) -> None:
        self.draws.halve()
        self.thin *= 2
        self.goal = (self.goal + 1) // 2

    def _add_from_pilot(self, pilot: Pilot) -> None:
        """Add those draws up to the goal whose sweeps the pilot has already made."""
        numbers = range(self.draws.count, min(self.goal, pilot.length // self.thin))
        if not numbers:
            return
        ends = self.thin * np.arange(numbers.start, numbers.stop + 1)  # in sweeps
        states = pilot.states[:, ends[1:] - 1]
        recorder = self.recorder
        columns = self.replay(
            self.target, recorder.derive, recorder.cells[:-1], states, None, numbers
        )
        kept = states[:, -numbers.start % self.draws.stride :: self.draws.stride]
        divergences = np.pad(pilot.divergences, ((0, 0), (1, 0)))[:, ends]
        self.draws.add(DrawBatch(columns.transpose(1, 0, 2), kept), np.diff(divergences) > 0)
        self.progress.advance(len(numbers) * self.thin * len(self.chains))

    def _add_batch(self, size: int) -> None:
        # The last cell that is recorded counts the divergences.
        before = np.array([chain.values[self.recorder.cells[-1:]] for chain in self.chains])

        def keep(batch: DrawBatch) -> None:
            diverging = np.diff(batch.columns[:, -1], prepend=before) > 0
            self.draws.add(DrawBatch(batch.columns[:, :-1], batch.states), diverging)

        schedule = self.trial.best.schedule
        first = self.draws.count
        try:
            keep(self.sampler.advance(self.chains, schedule, self.recorder, size, self.thin, first))
        except Stopped as stopped:
            keep(stopped.batch)
            self.goal = self.draws.count
            raise

    def log_densities(self) -> Floats:
        """The joint log density of each kept state, up to a constant, as (chains, states)."""
        kernel = self.plan.log_density
        return self.draws.log_densities(
            lambda states: self.replay(self.target, kernel, ints([RESULT]), states)[0]
        )

    def _hamiltonian_values(self, cell: int) -> Floats:
        """One cell of each chain's Hamiltonian state. It is empty if the plan has no block."""
        block = self.plan.block
        if block is None:
            return np.zeros(0)
        return np.array([chain.values[block.at["state"] + cell] for chain in self.chains])

    def report(self) -> SamplerReport:
        return SamplerReport(
            log_densities=self.log_densities,
            is_hamiltonian=bool(self.plan.block and self.plan.block.alone),
            count_ranges=self.plan.count_ranges,
            unsettled=list(dict.fromkeys(self.plan.unsettled)),
            trajectories=int(self._hamiltonian_values(hmc.TRAJECTORIES).sum()),
            divergences=int(self._hamiltonian_values(hmc.DIVERGENCES).sum()),
            tolerated_divergence=self.trial.best.tolerated,
            atlas=self.trial.survey.atlas,
            failed_solves=failed_solves(self.bound, [chain.values for chain in self.chains]),
        )

    def statistics(self) -> dict[str, Floats]:
        """What is known of the sampler at each draw, as (chains, draws), by ArviZ's names."""
        shape = len(self.chains), self.draws.count
        found = {}
        if len(self.graph.state):
            found["lp"] = np.full(shape, np.nan)
            found["lp"][:, self.draws.kept] = self.log_densities()
        if self.plan.block:
            found["step_size"] = self._hamiltonian_values(hmc.STEP_SIZE)[:, None] * np.ones(shape)
            found["diverging"] = self.draws.diverging.astype(float)
        return found
