"""Warm-up: windows of doubling length, until the chains have settled and are tuned.

Its length and every choice in it follow from the draws and from counted instructions, never from
the clock, so a seed fixes them.
"""

from dataclasses import dataclass, field

import numpy as np

from bmodel.dsl.ir.memory import RESULT
from bmodel.dsl.ir.rows import Floats, Ints, joined
from bmodel.runtime.chains import Chain, Recorder, Runner, Schedule
from bmodel.runtime.codegen.compiler import kernel_of
from bmodel.runtime.diagnostics import plain_ess, plain_rhat
from bmodel.runtime.planning.plans import Plan
from bmodel.runtime.planning.tuning import Tuner
from bmodel.runtime.samplers import hamiltonian as hmc
from bmodel.runtime.samplers import sweep

FIRST_WINDOW, SHORTEST_LAST, LONGEST_WINDOW = 12, 90, 50_000
# Instructions for each chain: what polish may cost, and what settling may.
POLISH, PATIENCE = 2.5e8, 1e10
WATCHED = 48
DIVERGENT_SHARE = 0.005
MOST_STEPS = 512


@dataclass
class Outcome:
    """`cost` is the instructions for one effective draw of the slowest quantity."""

    plan: Plan
    chains: list[Chain]
    schedule: Schedule
    sweeps: int = 0
    cost: float = np.inf
    rhat: float = np.nan
    divergent: float = 0
    restarts: int = 0
    abandoned: bool = False
    highest: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def score(self) -> float:
        """A stuck chain can show a fine ESS, and a divergence marks a region hard to enter."""
        return (
            self.cost
            * (1 + 50 * max(np.nan_to_num(self.rhat, nan=1) - 1.05, 0))
            * (1 + 200 * max(self.divergent - DIVERGENT_SHARE, 0))
        )


@dataclass
class Window:
    """`density` is (chains, draws), and `watched` (cells, chains, draws)."""

    density: Floats
    watched: Floats
    tuning: Floats
    work: float

    def ess(self) -> float:
        """The least among the cells and their squared deviations. Each chain is centred."""
        centred = self.watched - self.watched.mean(axis=2, keepdims=True)
        if not centred.size or centred.shape[2] < 8:
            return float(self.density.size)
        with np.errstate(all="ignore"):
            deviations = np.abs(centred) / np.abs(centred).mean(axis=2, keepdims=True)
            found = plain_ess(np.nan_to_num(np.concatenate([centred, deviations - 1])))
        # Among many estimates the very least is mostly noise.
        found = np.sort(found[np.isfinite(found)])
        return float(found[: 1 + len(found) // 30].mean()) if len(found) else 1.0

    def rhat(self, of: Floats) -> float:
        half = of.shape[2] // 2
        with np.errstate(all="ignore"):
            found = (
                plain_rhat(np.concatenate([of[:, :, :half], of[:, :, half : 2 * half]], axis=1))
                if half > 1
                else np.ones(1)
            )
        return float(np.nanmax(found, initial=1))


def watched_cells(plan: Plan) -> Ints:
    """All of each small plate, and an even sample of each large one."""
    plates = [each.cells for each in plan.graph.unknowns if not each.discrete or len(each) < 8] or [
        plan.graph.state
    ]
    share = (
        max(WATCHED // sum(len(cells) > 24 or not len(cells) for cells in plates) // 3, 2)
        if any(len(c) > 24 for c in plates)
        else 0
    )
    cells = joined(
        c if len(c) <= 24 else c[np.linspace(0, len(c) - 1, share).astype(int)] for c in plates
    )
    return np.asarray(
        cells[np.unique(np.linspace(0, len(cells) - 1, min(len(cells), 2 * WATCHED)).astype(int))]
    )


class WarmUp:
    def __init__(
        self,
        plan: Plan,
        chains: list[Chain],
        runner: Runner,
        rng: np.random.Generator,
        may_restart: bool,
    ) -> None:
        self.plan, self.chains, self.runner, self.may_restart = plan, chains, runner, may_restart
        self.outcome = Outcome(plan, chains, plan.schedule())
        self.tuner = Tuner(plan.block, rng) if plan.block else None
        self.watched, self.spent = watched_cells(plan), 0.0
        self.groups = [chains]
        self.counts = joined(
            each.first
            for each in plan.graph.unknowns
            if each.discrete and np.isinf(each.upper).all()
        )
        if self.tuner and plan.block and plan.block.alone:
            derive, density = kernel_of(plan.graph, []), self.tuner.state + hmc.DENSITY
        else:
            derive, density = plan.log_density, RESULT
        self.recorder = Recorder(
            derive,
            np.append(density, self.watched),
            np.append(self.tuner.watched if self.tuner else self.counts[:0], self.counts),
        )
        self.catch_up()
        for chain in chains if self.tuner else ():
            assert self.tuner
            self.tuner.begin(chain)

    def catch_up(self) -> None:
        for chain in self.chains:
            chain.catch_up(self.plan.graph.memory)

    def run(self, length: int, adapting: bool = True, thin: int = 1) -> Window:
        control = self.plan.control
        for chain in self.chains:
            chain.values[[control + sweep.WORK, control + sweep.STEP]] = 0
        if self.tuner:
            self.tuner.clear_counts(self.chains)
        thin = max(thin, 1 + length * len(self.recorder.state) // 4_000_000)
        block = self.runner.advance(
            self.chains,
            self.outcome.schedule,
            self.recorder,
            length // thin,
            thin,
            adapting=adapting,
        )
        work = sum(chain.values[control + sweep.WORK] + 30 * length for chain in self.chains)
        self.spent += work / len(self.chains)
        self.outcome.sweeps += length // thin * thin
        tuned = block.states.shape[2] - len(self.counts)
        self.outcome.highest = np.zeros(self.plan.graph.memory.size)
        self.outcome.highest[self.counts] = block.states[..., tuned:].max(axis=(0, 1), initial=0)
        return Window(
            block.columns[:, 0],
            block.columns[:, 1:].transpose(1, 0, 2),
            block.states[..., :tuned],
            work,
        )

    def adapt(self, window: Window, settled: bool, recentre: bool) -> None:
        """Chains in different modes each keep their own settings."""
        if not self.tuner or window.tuning.shape[1] < 4:
            return
        recorded = window.tuning if settled else window.tuning[:, window.tuning.shape[1] // 3 :]
        together = window.rhat(window.watched[:, :, -recorded.shape[1] :]) < 2.5
        self.groups = [self.chains] if together else [[chain] for chain in self.chains]
        for place, group in enumerate(self.groups):
            self.tuner.adapt(group, recorded if together else recorded[place : place + 1], recentre)

    def restart_stragglers(self, window: Window) -> None:
        """A chain caught where the density is next to nothing takes up the best chain's state."""
        late = window.density[:, window.density.shape[1] // 2 :]
        level, best = late.mean(axis=1), int(np.argmax(late.mean(axis=1)))
        climb = level - window.density[:, : window.density.shape[1] // 2].mean(axis=1)
        for place in np.flatnonzero(
            level + 4 * np.maximum(climb, 0) < level[best] - 25 - 6 * late[best].std()
        ):
            self.chains[place].values[1:] = self.chains[best].values[1:]
            window.tuning[place], window.watched[:, place] = (
                window.tuning[best],
                window.watched[:, best],
            )
            self.outcome.restarts += 1

    def tune_length(self, window: Window, history: list[tuple[float, float]]) -> None:
        """Lengthen trajectories while the slowest cell barely moves in one, and that pays."""
        assert self.tuner
        centred = window.watched - window.watched.mean(axis=2, keepdims=True)
        with np.errstate(all="ignore"):
            lag = float(
                np.nanmax(
                    (centred[..., 1:] * centred[..., :-1]).sum(axis=(1, 2))
                    / (centred**2).sum(axis=(1, 2)),
                    initial=-1,
                )
            )
        length = self.tuner.total(self.chains, hmc.LENGTH) / len(self.chains)
        history.append((length, (1 - lag) / (1 + abs(lag)) * window.density.size / window.work))
        if len(history) > 1 and length > history[-2][0] and history[-1][1] < 0.85 * history[-2][1]:
            length = history[-2][0]
        elif lag > 0.4 + 2 / np.sqrt(window.density.size):
            length *= min(1.25 / np.arccos(min(lag, 0.99)), 2.2)
        self.tuner.set(self.chains, hmc.LENGTH, length)

    def settle(self, length: int | None, limit: float) -> int:
        """Run the windows, and return the last one's length. `limit` is in instructions."""
        size, history, tuned_windows = FIRST_WINDOW, list[tuple[float, float]](), 0
        while True:
            left = (
                np.inf
                if length is None
                else (0.85 if self.tuner else 1) * length - self.outcome.sweeps
            )
            window = self.run(size := int(size if left >= 3 * size else left))
            settled = window.rhat(window.density[None]) < 1.15
            if self.may_restart and self.plan.block and size >= 2 * FIRST_WINDOW:
                self.restart_stragglers(window)
            if self.tuner:
                if tuned_windows and size >= 40:
                    self.tune_length(window, history)
                self.tuner.set(self.chains, hmc.MOST_STEPS, min(2 * size + 24, MOST_STEPS))
            tuned_windows += settled
            wanted = 60 * len(self.chains) + (
                40 * min(self.plan.block.size, 100) + 400 if self.plan.block else 0
            )
            ready = size >= SHORTEST_LAST and settled and tuned_windows > bool(self.tuner)
            done = (
                ready
                and (ess := window.ess()) > 10 * len(self.chains)
                and (ess > wanted or self.spent > POLISH)
            )
            done = (
                done or size >= LONGEST_WINDOW or (self.spent > PATIENCE and size >= SHORTEST_LAST)
            )
            done = size + 1 > left if length is not None else done
            self.adapt(window, settled, recentre=not done or tuned_windows < 3)
            self.outcome.abandoned = self.spent > limit and not done
            if done or self.outcome.abandoned:
                return size
            size *= 2

    def measure(self, length: int) -> Window:
        window = self.run(length, adapting=False)
        outcome = self.outcome
        outcome.cost, outcome.rhat = window.work / window.ess(), window.rhat(window.density[None])
        if self.tuner:
            outcome.divergent = self.tuner.total(self.chains, hmc.DIVERGENCES) / max(
                self.tuner.total(self.chains, hmc.TRAJECTORIES), 1
            )
        return window

    def fix_step_size(self, length: int) -> None:
        assert self.tuner
        self.run(length)
        for group in self.groups:
            self.tuner.settle_step_size(group)

    def try_jumps(self, length: int) -> None:
        """Keep the independence proposal if it lands often enough to beat trajectories."""
        assert self.tuner
        outcome, before = self.outcome, (self.outcome.cost, self.outcome.schedule)
        outcome.schedule = self.plan.schedule(jumping=True)
        self.catch_up()
        self.tuner.set(self.chains, hmc.JUMP_SHARE, 0.9)
        rates = {}
        for freedom in (6, 20, 100):
            self.tuner.set(self.chains, hmc.FREEDOM, freedom)
            window = self.run(length // 2, adapting=False)
            rates[freedom] = self.tuner.total(self.chains, hmc.LANDINGS) / max(
                self.tuner.total(self.chains, hmc.JUMPS), 1
            )
            if (
                rates[freedom] < max(rates.values()) + 0.02 * (len(rates) > 1)
                or rates[freedom] < 0.25
            ):
                break
            chosen = freedom
        if (rate := max(rates.values())) >= 0.25:
            self.tuner.set(self.chains, hmc.FREEDOM, chosen)
            # Sticking in the tails makes an independence sampler worse than its rate suggests.
            cost = window.work / window.density.size / (rate / (2 - rate)) ** 1.5
            if cost < before[0]:
                outcome.cost = cost
                return
        self.tuner.set(self.chains, hmc.JUMP_SHARE, 0)
        outcome.cost, outcome.schedule = before

    def complete(self, length: int | None, compared: bool, limit: float = np.inf) -> Outcome:
        """`length` fixes the number of sweeps. If `compared`, the plan's cost is needed."""
        if not self.plan.graph.unknowns:
            self.outcome.cost = 0
            return self.outcome
        last = self.settle(length, limit) if length != 0 else 0
        if self.outcome.abandoned:
            return self.outcome
        if length is not None:
            if self.tuner and length > self.outcome.sweeps:
                self.fix_step_size(length - self.outcome.sweeps)
            return self.outcome
        pilot = max(min(last, 2000), 60)
        if not self.tuner:
            if compared:
                self.measure(pilot)
            return self.outcome
        for target in (0.8, 0.92, 0.98):
            self.tuner.set(self.chains, hmc.TARGET, target)
            self.fix_step_size(max(pilot // 3, 40))
            self.measure(pilot)
            if self.outcome.divergent <= DIVERGENT_SHARE:
                break
        block = self.plan.block
        if block and block.alone and block.dense:
            self.try_jumps(pilot)
        return self.outcome
