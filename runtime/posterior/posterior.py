"""Draws from a posterior, and any of the model's cells at those draws."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.expressions.scope import Scope
from bmodel.dsl.exact.attempt import solution_of
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.dsl.ir.steps import Step
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.quantities.monitors import DEVIANCE, Monitors, names_of
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.runtime.codegen.kernels import Kernel
from bmodel.runtime.posterior.storage import DrawStore, most_draws
from bmodel.runtime.recording import draw_keys
from bmodel.runtime.settings import Settings
from bmodel.runtime.target import Target

if TYPE_CHECKING:
    from bmodel.dsl.exact.solution import Solution  # slow to load, and seldom needed

STATE_SHARE = 0.2  # of the memory limit, that the kept states may take
FEWEST_STATES = 64  # in each chain, whatever the limit


class Posterior:
    """Monitored columns and kept states, from which any other cell can be derived.

    A state is a value for each unknown of `target`. By itself a posterior has no sampler, as when
    it comes from a file, and those unknowns are all that cannot be drawn forward.
    """

    def __init__(self, bound: BoundModel, settings: Settings) -> None:
        self.bound = bound
        self.settings = settings
        self.reductions = Reductions(bound.graph, settings.plan == "auto", settings.samplers)
        self.warmup = 0  # sweeps
        self.thin = 1
        # Each chain's memory, where its states have a meaning only beside its tuning.
        self.workspaces: Sequence[Floats] = ()

    @cached_property
    def target(self) -> Target:
        """What the states are states of. A sampler replaces it by that of its plan."""
        return Target(self.reductions.plain)

    @property
    def graph(self) -> Graph:
        return self.target.graph

    @cached_property
    def solution(self) -> "Solution | None":
        """The posterior in closed form, if it has one that is cheap to draw from."""
        return solution_of(self.reductions)

    @property
    def has_model_states(self) -> bool:
        """Whether a state is the model's own unknowns, less only those drawn forward."""
        return self.graph.recoveries is self.reductions.plain.recoveries

    def watch(self, monitors: Monitors, thin: int) -> None:
        """Forget the draws so far, and keep these monitors from now on."""
        self.monitors = monitors
        self.thin = thin
        self.names = [*names_of(self.bound.graph.memory, monitors.cells), *monitors.expressions]
        if monitors.deviance:
            self.names.append(DEVIANCE)
        self.draws = DrawStore(self.settings.chains, len(self.names), len(self.graph.state))

    def scratch(self) -> "Posterior":
        """The same draws on an extended target, to which one query can add its cells."""
        other = copy.copy(self)
        other.target = self.target.extended()
        return other

    def scope(self) -> Scope:
        """Where a `scratch()` lowers expressions, whose steps `derive` can then run."""
        return replace(self.bound.scope, builder=Builder(self.target.memory), requests=[])

    @property
    def most_draws(self) -> int:
        """How many draws each chain may keep."""
        return most_draws(self.settings, len(self.names))

    def most_states(self, size: int) -> float:
        """How many states of this many cells each chain may keep."""
        state_bytes = 8 * self.settings.chains * max(size, 1)
        return max(STATE_SHARE * self.settings.max_memory / state_bytes, FEWEST_STATES)

    def workspace(self, chain: int) -> Floats:
        """A new workspace of the target, in which that chain's states have their meaning."""
        return self.target.workspace(self.workspaces[chain] if self.workspaces else None)

    def replay(
        self,
        target: Target,
        kernel: Kernel,
        cells: Ints,
        states: Floats,
        at: Ints | None = None,
        draws: range | None = None,
    ) -> Floats:
        """As `Target.replay`, with each chain's tuning, and the noise that belongs to `draws`."""
        numbers = draws or range(states.shape[1])
        seed = self.settings.seed
        keys = [draw_keys(seed, chain, numbers, self.thin) for chain in range(len(states))]
        cores = self.settings.cores
        return target.replay(
            kernel, cells, states, at, cores=cores, carried=self.workspaces, keys=keys
        )

    def recover(
        self,
        states: Floats,
        cells: Ints,
        steps: Sequence[Step] = (),
        draws: range | None = None,
        graph: Graph | None = None,
    ) -> Floats:
        """The cells as (cells, chains, draws), from states of this or another graph's unknowns."""
        target = self.target.extended(graph)
        kernel = target.compile_recovery(cells, steps)
        return self.replay(target, kernel, cells, states, draws=draws)

    def derive(self, cells: Ints, steps: Sequence[Step] = (), most: int | None = None) -> Floats:
        """Any cells at the kept states, or at up to `most` of them for each chain."""
        monitored = None if self.has_model_states else self.monitored_states()
        if monitored is None:
            return self.derive_at(_spaced(self.draws.kept, most), cells, steps)
        draws = self.draws.due[_spaced(self.draws.due, most)]
        states = monitored[:, :, draws].transpose(1, 2, 0)
        return self.recover(states, cells, steps, draws, self.reductions.plain)

    def derive_at(self, which: slice, cells: Ints, steps: Sequence[Step] = ()) -> Floats:
        """Any cells at some of the kept states, as (cells, chains, states)."""
        draws = self.draws.kept[which]
        states = self.draws.states()[:, which]
        inherited = self.draws.inherited[:, which]
        if not (split := inherited.shape[1]):
            return self.recover(states, cells, steps, draws)
        # This run's plan would recover other values than those that the saved fit had.
        earlier = self.recover(inherited, cells, steps, draws[:split], self.reductions.plain)
        later = self.recover(states[:, split:], cells, steps, draws[split:])
        return np.concatenate([earlier, later], axis=2)

    def monitored_states(self) -> Floats | None:
        """The columns of the unknowns that cannot be drawn forward, if all are monitored."""
        cells = self.reductions.plain.state
        monitored = self.monitors.cells
        if not np.isin(cells, monitored).all():
            return None
        order = np.argsort(monitored)
        return self.draws.columns(order[np.searchsorted(monitored, cells, sorter=order)])


def _spaced(draws: range, most: int | None) -> slice:
    """Evenly spaced places among the draws, of which there are no more than `most`."""
    stride = ceil(len(draws) / most) if most else 1
    return slice(0, None, max(stride, 1))
