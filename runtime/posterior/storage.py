"""The draws that a run has kept."""

import warnings

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints, Mask
from bmodel.runtime.progress import SamplingNotice
from bmodel.runtime.recording import DrawBatch
from bmodel.runtime.settings import Settings


def most_draws(settings: Settings, columns: int) -> int:
    """As many in each chain as the memory limit allows. Summaries need room for a second copy."""
    return max(int(settings.max_memory / (20 * settings.chains * max(columns, 1))), 8)


def check_memory(settings: Settings, columns: int) -> None:
    """Thinning is no help if too few draws fit for the ESS that is wanted."""
    fitting = most_draws(settings, columns) * settings.chains
    if settings.draws is None and fitting < 2 * settings.ess:
        warnings.warn(
            f"only {fitting:,} draws of {columns:,} monitored values fit in "
            f"{settings.max_memory / 1e9:g} GB, too few to reach an ESS of {settings.ess:,}. "
            "Monitor less, or raise the memory limit",
            SamplingNotice,
            stacklevel=3,
        )


class DrawStore:
    """Monitored columns for every draw, and the sampler's state for every `stride`-th.

    `diverging` says, as (chains, draws), whether a trajectory has diverged since the last draw.
    `inherited` has the model's own unknowns at the first states, if a saved fit supplied those.
    """

    def __init__(self, chains: int, columns: int, state_size: int) -> None:
        self.blocks = [DrawBatch(np.zeros((chains, columns, 0)), np.zeros((chains, 0, state_size)))]
        self.count, self.stride, self.diverging = 0, 1, np.zeros((chains, 0), dtype=bool)
        self.inherited: Floats = np.zeros((chains, 0, 0))

    def add(self, block: DrawBatch, diverging: Mask) -> None:
        self.blocks = [*self.blocks, block] if self.count else [block]
        self.diverging = np.hstack([self.diverging, diverging])
        self.count += block.columns.shape[2]

    def columns(self, which: Ints | slice = slice(None)) -> Floats:
        """As (columns, chains, draws)."""
        return np.concatenate(
            [block.columns[:, which].transpose(1, 0, 2) for block in self.blocks], axis=2
        )

    def states(self) -> Floats:
        """As (chains, kept draws, cells)."""
        if len(self.blocks) > 1:
            self.blocks = [
                DrawBatch(
                    self.columns().transpose(1, 0, 2),
                    np.concatenate([block.states for block in self.blocks], axis=1),
                )
            ]
        return self.blocks[0].states

    @property
    def due(self) -> range:
        """The draws at which a state is to be kept."""
        return range(0, self.count, self.stride)

    @property
    def kept(self) -> range:
        """The draws that have a state. A run that resumed with another plan lacks its first."""
        return self.due[len(self.due) - self.states().shape[1] :]

    def halve_states(self) -> None:
        first = self.kept.start // self.stride % 2
        states = self.states()[:, first::2].copy()
        self.inherited = self.inherited[:, first::2].copy()
        self.blocks[0].states, self.stride = states, 2 * self.stride

    def halve(self) -> None:
        """Keep every other draw."""
        if self.stride == 1:
            self.halve_states()
        states = self.states()
        self.blocks = [DrawBatch(self.blocks[0].columns[:, :, ::2].copy(), states)]
        self.diverging = np.diff(self.diverging.cumsum(axis=1)[:, ::2], prepend=0) > 0
        self.count, self.stride = (self.count + 1) // 2, self.stride // 2
