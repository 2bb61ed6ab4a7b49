"""The draws that a run has kept, and how many fit in memory."""

import warnings
from collections.abc import Callable
from copy import copy
from threading import Event

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints, Mask, ints, starts_of
from bmodel.runtime.progress import SamplingNotice
from bmodel.runtime.recording import DrawBatch
from bmodel.runtime.settings import Settings
from bmodel.runtime.statistics.mixing import CACHED_BATCH, Diagnostics, batch_slices, diagnose
from bmodel.runtime.threads import run_on_threads

BYTES_PER_VALUE = 20  # a double, with room for the second copy that a summary needs
FEWEST_DRAWS = 8  # in each chain, whatever the limit
DRAWS_PER_EFFECTIVE = 2  # that must fit, for a run to have a fair chance of its ESS


def most_draws(settings: Settings, columns: int) -> int:
    """How many draws of this many columns each chain may keep."""
    draw_bytes = BYTES_PER_VALUE * settings.chains * max(columns, 1)
    return max(int(settings.max_memory / draw_bytes), FEWEST_DRAWS)


def check_memory(settings: Settings, columns: int) -> None:
    """Warn if too few draws fit for the ESS that is wanted, which no thinning can help."""
    fitting = most_draws(settings, columns) * settings.chains
    if settings.draws is None and fitting < DRAWS_PER_EFFECTIVE * settings.ess:
        warnings.warn(
            f"only {fitting:,} draws of {columns:,} monitored values fit in "
            f"{settings.max_memory / 1e9:g} GB, too few to reach an ESS of {settings.ess:,}. "
            "Monitor less, or raise the memory limit",
            SamplingNotice,
            stacklevel=3,
        )


class DrawStore:
    """Monitored columns for every draw, and the sampler's state for every `stride`-th."""

    def __init__(self, chains: int, columns: int, state_size: int) -> None:
        # Each has a part for each batch, as in a `DrawBatch`.
        self._columns: list[Floats] = [np.zeros((chains, columns, 0))]
        self._states: list[Floats] = [np.zeros((chains, 0, state_size))]
        self._log_densities: Floats = np.zeros((chains, 0))  # of the first states
        self._diagnostics = np.zeros((len(Diagnostics._fields), columns))
        self._is_diagnosed = np.zeros(columns, dtype=bool)
        self.count = 0  # of the draws in each chain
        self.stride = 1
        # Whether a trajectory has diverged since the draw before, as (chains, draws).
        self.diverging: Mask = np.zeros((chains, 0), dtype=bool)
        # The model's own unknowns at the first states, if a saved fit supplied those.
        self.inherited: Floats = np.zeros((chains, 0, 0))

    def add(self, batch: DrawBatch, diverging: Mask) -> None:
        self._columns = [*self._columns, batch.columns] if self.count else [batch.columns]
        self._states = [*self._states, batch.states] if self.count else [batch.states]
        self.diverging = np.hstack([self.diverging, diverging])
        self.count += batch.columns.shape[2]
        self._is_diagnosed[:] = False

    def columns(self, which: Ints | slice = slice(None)) -> Floats:
        """A copy of some monitored columns, as (columns, chains, draws)."""
        parts = [part[:, which].transpose(1, 0, 2) for part in self._columns]
        chains = len(self.diverging)
        return np.concatenate(parts, axis=2, out=np.empty((len(parts[0]), chains, self.count)))

    def diagnostics(self, cores: int, which: Ints) -> Diagnostics:
        """Those of some columns. They are found a few at a time, and kept till the draws change."""
        found = self._diagnostics
        new = which[~self._is_diagnosed[which]]
        groups = [new[each] for each in batch_slices(len(new), self.diverging.size, CACHED_BATCH)]

        def diagnose_group(place: int, stop: Event) -> None:
            if not stop.is_set():
                found[:, groups[place]] = diagnose(self.columns(groups[place]))

        if len(groups) == 1:
            diagnose_group(0, Event())
        elif groups and run_on_threads(diagnose_group, len(groups), cores):
            raise KeyboardInterrupt
        self._is_diagnosed[new] = True
        return Diagnostics(*found[:, which])

    def states(self) -> Floats:
        """The kept states, as (chains, states, cells)."""
        if len(self._states) > 1:
            self._states = [np.concatenate(self._states, axis=1)]
        return self._states[0]

    def log_densities(self, compute: Callable[[Floats], Floats]) -> Floats:
        """That of each kept state, as (chains, states). `compute` gets only the new states."""
        new = self.states()[:, self._log_densities.shape[1] :]
        if new.shape[1]:
            self._log_densities = np.hstack([self._log_densities, compute(new)])
        return self._log_densities

    @property
    def due(self) -> range:
        """The draws at which a state is to be kept."""
        return range(0, self.count, self.stride)

    @property
    def kept(self) -> range:
        """The draws that have a state. A run that resumed with another plan lacks its first."""
        return self.due[len(self.due) - self.states().shape[1] :]

    def with_fewer_states(self, least: int) -> "DrawStore":
        """A copy to derive from, whose states are as far apart as leaves this many in a chain."""
        step = max(len(self.kept) // least, 1)
        other = copy(self)
        other._keep_states(step)
        return other

    def halve_states(self) -> None:
        """Keep every other state, and so double the stride."""
        self._keep_states(2)

    def _keep_states(self, step: int) -> None:
        kept = slice(-(self.kept.start // self.stride) % step, None, step)
        self._states = [self.states()[:, kept].copy()]
        self._log_densities = self._log_densities[:, kept]
        self.inherited = self.inherited[:, kept].copy()
        self.stride *= step

    def halve(self) -> None:
        """Keep every other draw."""
        if self.stride == 1:
            self.halve_states()
        firsts = starts_of(ints([part.shape[2] for part in self._columns])) % 2
        parts = [part[:, :, first::2] for part, first in zip(self._columns, firsts, strict=True)]
        self._columns = [np.concatenate(parts, axis=2)]
        divergences_so_far = self.diverging.cumsum(axis=1)[:, ::2]
        self.diverging = np.diff(divergences_so_far, prepend=0) > 0
        self.count = (self.count + 1) // 2
        self.stride //= 2
        self._is_diagnosed[:] = False
