"""The draws that a run has kept."""

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.runtime.chains import Block


class Draws:
    """Monitored columns for every draw, and the sampler's state for every `stride`-th."""

    def __init__(self, chains: int, columns: int, state_size: int) -> None:
        self.blocks = [Block(np.zeros((chains, columns, 0)), np.zeros((chains, 0, state_size)))]
        self.count, self.stride = 0, 1

    def add(self, block: Block) -> None:
        self.blocks.append(block)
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
                Block(
                    self.columns().transpose(1, 0, 2),
                    np.concatenate([block.states for block in self.blocks], axis=1),
                )
            ]
        return self.blocks[0].states

    def halve_states(self) -> None:
        states = self.states()[:, ::2].copy()
        self.blocks[0].states, self.stride = states, 2 * self.stride

    def halve(self) -> None:
        """Keep every other draw."""
        if self.stride == 1:
            self.halve_states()
        states = self.states()
        self.blocks = [Block(self.blocks[0].columns[:, :, ::2].copy(), states)]
        self.count, self.stride = (self.count + 1) // 2, self.stride // 2
