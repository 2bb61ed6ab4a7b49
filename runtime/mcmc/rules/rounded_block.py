"""A Hamiltonian block that has large counts among its unknowns, beside their rates."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bmodel.dsl.ir.expr import apply, load
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import concat_indices
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.reductions.relaxation import relax
from bmodel.runtime.codegen.program import Instruction, loop_of
from bmodel.runtime.mcmc.rules.hamiltonian_block import HamiltonianBlock
from bmodel.runtime.mcmc.samplers.hamiltonian.rounding import Rounding, rounded_trajectory
from bmodel.stdlib.native.compiled import task
from bmodel.stdlib.native.tasks import Task


class RoundedBlock(HamiltonianBlock):
    """Its coordinates are continuous, but the chain's counts are always whole."""

    def __init__(self, graph: Graph, smooth: Sequence[Unknown], counts: Sequence[Unknown]) -> None:
        self.relaxed = relax(graph, counts)
        super().__init__(self.relaxed.graph, [*smooth, *self.relaxed.counts], non_centred=True)
        self.outer = graph
        self.unknowns = (*smooth, *counts)
        self.alone = False  # the counts have updates of their own too
        self._counts = concat_indices(each.cells for each in counts)

    def _leaving(self) -> list[Instruction]:
        rounding = Piece(self._counts, apply("rint", load(self._counts)))
        return [*super()._leaving(), loop_of(rounding)]

    @cached_property
    def _room(self) -> dict[str, int]:
        sizes = {"fractions": len(self._counts), "origin": self.padded}
        return {name: self.outer.memory.preset(np.zeros(size)) for name, size in sizes.items()}

    def task(self, control: int, jumping: bool = False) -> Task:
        return task(
            rounded_trajectory,
            Rounding,
            block=super().task(control).job,
            size=len(self._counts),
            places=np.arange(self.size - len(self._counts), self.size),
            lenient=self.relaxed.lenient,
            **self._room,
        )
