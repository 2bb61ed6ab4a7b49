"""The draws that a run has kept, and how many fit in memory."""

import warnings

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints, Mask
from bmodel.runtime.progress import SamplingNotice
from bmodel.runtime.recording import DrawBatch
from bmodel.runtime.settings import Settings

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
        empty = DrawBatch(np.zeros((chains, columns, 0)), np.zeros((chains, 0, state_size)))
        self._batches = [empty]
        self.count = 0  # of the draws in each chain
        self.stride = 1
        # Whether a trajectory has diverged since the draw before, as (chains, draws).
        self.diverging: Mask = np.zeros((chains, 0), dtype=bool)
        # The model's own unknowns at the first states, if a saved fit supplied those.
        self.inherited: Floats = np.zeros((chains, 0, 0))

    def add(self, batch: DrawBatch, diverging: Mask) -> None:
        self._batches = [*self._batches, batch] if self.count else [batch]
        self.diverging = np.hstack([self.diverging, diverging])
        self.count += batch.columns.shape[2]

    def columns(self, which: Ints | slice = slice(None)) -> Floats:
        """A copy of some monitored columns, as (columns, chains, draws)."""
        parts = [batch.columns[:, which].transpose(1, 0, 2) for batch in self._batches]
        return np.concatenate(parts, axis=2)

    def states(self) -> Floats:
        """The kept states, as (chains, states, cells)."""
        return self._merge().states

    def _merge(self) -> DrawBatch:
        """Join the batches into one, and return it."""
        if len(self._batches) > 1:
            columns = self.columns().transpose(1, 0, 2)
            states = np.concatenate([batch.states for batch in self._batches], axis=1)
            self._batches = [DrawBatch(columns, states)]
        return self._batches[0]

    @property
    def due(self) -> range:
        """The draws at which a state is to be kept."""
        return range(0, self.count, self.stride)

    @property
    def kept(self) -> range:
        """The draws that have a state. A run that resumed with another plan lacks its first."""
        return self.due[len(self.due) - self.states().shape[1] :]

    def halve_states(self) -> None:
        """Keep every other state, and so double the stride."""
        first = self.kept.start // self.stride % 2
        batch = self._merge()
        batch.states = batch.states[:, first::2].copy()
        self.inherited = self.inherited[:, first::2].copy()
        self.stride *= 2

    def halve(self) -> None:
        """Keep every other draw."""
        if self.stride == 1:
            self.halve_states()
        batch = self._merge()
        self._batches = [DrawBatch(batch.columns[:, :, ::2].copy(), batch.states)]
        divergences_so_far = self.diverging.cumsum(axis=1)[:, ::2]
        self.diverging = np.diff(divergences_so_far, prepend=0) > 0
        self.count = (self.count + 1) // 2
        self.stride //= 2
