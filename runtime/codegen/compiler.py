"""The kernels that samplers use, made from a graph."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from bmodel.dsl.ir.expr import load, total
from bmodel.dsl.ir.flow import Flow, restrict_steps, steps_for
from bmodel.dsl.ir.graph import Graph, Term, Unknown
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Ints, Mask, mask_of
from bmodel.dsl.ir.steps import Piece, Step, is_cut
from bmodel.dsl.reductions.recovery import recovery_phases
from bmodel.runtime.codegen.derivatives import Differentiator
from bmodel.runtime.codegen.hoisting import prepare_steps
from bmodel.runtime.codegen.kernels import OFTEN, Kernel, KernelCode, compile_kernel
from bmodel.runtime.codegen.program import (
    Instruction,
    Only,
    Part,
    addend,
    cells_read,
    forward,
    loop_of,
    summing,
)


def computed_cells(memory: Memory, unknowns: Iterable[Unknown]) -> Mask:
    """The cells that may hold an infinity or NaN."""
    finite_data = memory.known & np.isfinite(memory.values)
    return ~(finite_data | mask_of(memory.size, *(each.cells for each in unknowns)))


def program_for_outputs(
    memory: Memory, steps: Iterable[Step], outputs: Sequence[Piece], unknowns: Sequence[Unknown]
) -> list[Instruction]:
    """A program that stores the outputs, after the steps that they need."""
    steps, outputs = prepare_steps(memory, steps, outputs, unknowns)
    stores = (loop_of(piece) for piece in outputs if piece.value != load(piece.cells))
    return [*forward(Flow(steps, memory.size)), *stores]


def program_for_cells(
    memory: Memory, steps: Sequence[Step], wanted: Mask, unknowns: Sequence[Unknown]
) -> list[Instruction]:
    """A program that leaves those wanted cells that the steps write up to date."""
    cells = [step.cells[wanted[step.cells]] for step in steps]
    outputs = [Piece(each, load(each)) for each in cells if len(each)]
    return program_for_outputs(memory, steps, outputs, unknowns)


def kernel_of(
    graph: Graph, program: Sequence[Instruction], stage_count: int = 1, runs: int = OFTEN
) -> Kernel:
    """The program compiled for about so many runs, given that the graph's unknowns are finite."""
    return compile_kernel(program, computed_cells(graph.memory, graph.unknowns), stage_count, runs)


def terms_moved_by(graph: Graph, cells: Ints) -> list[Term]:
    """The rows of the terms that depend on the cells, less the summands that do not."""
    steps = [step for step in graph.steps if not is_cut(step)]
    moved = Flow(steps, graph.memory.size).below(graph.mask(cells))
    terms = []
    for term in (part for whole in graph.terms for part in whole.where(whole.reads(moved))):
        parts = term.value.args if term.value.op == "add" and not term.hard else (term.value,)
        terms.append(term.to(total(part for part in parts if term.to(part).reads(moved).any())))
    return terms


class Density:
    """Kernels for the log density as a function of `position`, up to what is free of it.

    `still` computes what does not depend on the position, and must run first whenever another
    unknown has changed. The kernels for the value, the gradient and both have the same code.
    """

    def __init__(self, graph: Graph, position: Ints) -> None:
        self.graph = graph
        self.position = position
        memory = graph.memory
        outputs = [addend(term) for term in terms_moved_by(graph, position)]
        steps, self.outputs = prepare_steps(memory, graph.steps, outputs, graph.unknowns, position)
        moving = Flow(steps, memory.size).below(graph.mask(position))
        self.still_steps = restrict_steps(steps, ~moving)
        self.steps = restrict_steps(steps, moving)

    @property
    def still(self) -> list[Instruction]:
        return forward(Flow(self.still_steps, self.graph.memory.size))

    @cached_property
    def differentiator(self) -> Differentiator:
        memory = self.graph.memory
        return Differentiator(memory, Flow(self.steps, memory.size), self.position, self.outputs)

    @property
    def adjoints(self) -> Ints:
        """The cells in which the gradient kernels leave the derivatives."""
        return np.asarray(self.differentiator.adjoints[self.position], dtype=np.int64)

    def _forward_for(self, blocks: Sequence[Instruction]) -> list[Instruction]:
        """The steps that the blocks need. Those that only the value needs run with that part."""
        size = self.graph.memory.size
        steps = steps_for(self.steps, cells_read(blocks, size))
        for_gradient = steps_for(steps, cells_read(blocks, size, without=Part.VALUE))
        shared = self.graph.mask(*(step.cells for step in for_gradient))
        for_value = forward(Flow(restrict_steps(steps, ~shared), size))
        return [*forward(Flow(for_gradient, size)), Only(Part.VALUE, tuple(for_value))]

    @cached_property
    def _code(self) -> KernelCode:
        blocks = self.differentiator.value_and_gradient(self.outputs)
        computed = computed_cells(self.graph.memory, self.graph.unknowns)
        return KernelCode([*self._forward_for(blocks), *blocks], computed)

    @cached_property
    def value(self) -> Kernel:
        return self._code.kernel(Part.VALUE)

    @cached_property
    def gradient(self) -> Kernel:
        return self._code.kernel(Part.GRADIENT)

    @cached_property
    def value_and_gradient(self) -> Kernel:
        return self._code.kernel(Part.VALUE, Part.GRADIENT)


def recovery_program(graph: Graph, cells: Ints, last: Sequence[Step] = ()) -> list[Instruction]:
    """A program that fills the cells from the graph's unknowns, by undoing its rewrites."""
    return [
        block
        for steps, wanted in recovery_phases(graph, cells, last)
        for block in program_for_cells(graph.memory, steps, wanted, ())
    ]


def joint_density(graph: Graph) -> list[Instruction]:
    """A program that sums all the terms."""
    addends = [addend(term) for term in graph.terms]
    steps, outputs = prepare_steps(graph.memory, graph.steps, addends, graph.unknowns)
    return [*forward(Flow(steps, graph.memory.size)), *summing(outputs)]
