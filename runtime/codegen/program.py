"""A kernel before it is laid out: loops that store or accumulate, and calls of routines."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bmodel.dsl.ir.expr import (
    Expr,
    apply,
    data,
    fold,
    load,
    memory_reads,
    possible_addresses,
    total,
    with_args,
)
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Term
from bmodel.dsl.ir.memory import RESULT
from bmodel.dsl.ir.rows import Ints, Mask, concat_ranges
from bmodel.dsl.ir.steps import IDENTITY, Assign, Call, Combine, Piece, Step

LARGEST_SHAPE = 1e11


@dataclass(frozen=True)
class Sink:
    """Each row's value goes to the cell that `target`, a load or a pick, would read."""

    target: Expr
    value: Expr
    combine: Combine = ""


@dataclass(frozen=True)
class Loop:
    """With `stages`, only the rows of the current stage run. No row reads what another writes."""

    count: int
    sinks: tuple[Sink, ...]
    stages: Ints | None = None


@dataclass(frozen=True)
class Calls:
    """With `slopes`, which maps cells to the cells of their slopes, this is the backward pass."""

    call: Call
    stages: Ints | None = None
    slopes: Ints | None = None


@dataclass(frozen=True)
class Rounds:
    """Run the blocks for each stage in turn. Elsewhere the stage is the kernel's argument."""

    blocks: tuple["Loop | Calls", ...]
    count: int


Instruction = Loop | Calls | Rounds


def loop_of(piece: Piece, combine: Combine = "", stages: Ints | None = None) -> Loop:
    return Loop(len(piece), (Sink(load(piece.cells), piece.value, combine),), stages)


def filled(cells: Ints, value: float) -> list[Loop]:
    return [loop_of(Piece(cells, data(value)))] if len(cells) else []


def clearing(step: Step) -> list[Loop]:
    return (
        filled(step.cells, IDENTITY[step.combine])
        if isinstance(step, Assign) and step.combine
        else []
    )


def blocks_of(step: Step, stages: Ints | None = None) -> list[Loop | Calls]:
    """The step, once its cells are cleared. `stages` is by cell."""
    if isinstance(step, Call):
        return [Calls(step, None if stages is None else stages[step.outputs])]
    return [
        loop_of(piece, step.combine, None if stages is None else stages[piece.cells])
        for piece in step.pieces
    ]


def forward(flow: Flow[Step]) -> list[Instruction]:
    program: list[Instruction] = []
    for group in flow.groups:
        program += [loop for step in group.units for loop in clearing(step)]
        stages = group.stages(flow.size) if group.links else None
        blocks = [block for step in group.units for block in blocks_of(step, stages)]
        program += blocks if stages is None else [Rounds(tuple(blocks), int(stages.max()) + 1)]
    return program


def cells_read(blocks: Iterable[Instruction], size: int) -> Mask:
    marked = np.zeros(size, dtype=bool)
    for block in blocks:
        if isinstance(block, Rounds):
            marked |= cells_read(block.blocks, size)
        elif isinstance(block, Calls):
            marked[concat_ranges(block.call.inputs, block.call.input_sizes)] = marked[
                block.call.cells
            ] = True
        else:
            for leaf in memory_reads(
                *(root for sink in block.sinks for root in (sink.value, *sink.target.args))
            ):
                marked[possible_addresses(leaf)] = True
    return marked


def unknown_part(expr: Expr) -> Expr:
    return total(part for part in (expr.args if expr.op == "add" else [expr]) if not part.known)


def within_precision(node: Expr, args: list[Expr]) -> Expr:
    """Log gammas come in pairs that nearly cancel, so at a huge shape only rounding is left.

    That can pass for a high density, and trap a chain. Undefined, it is rejected.
    """
    if node.op == "lgamma":
        args = [apply("ifelse", apply("lt", unknown_part(args[0]), LARGEST_SHAPE), args[0], np.nan)]
    return with_args(node, args)


def addend(term: Term) -> Piece:
    """The term as rows that add to the kernel's result."""
    value = (
        apply("ifelse", term.value, 0, -np.inf) if term.hard else fold(term.value, within_precision)
    )
    return Piece(np.broadcast_to(RESULT, len(term)), value)


def summing(pieces: Iterable[Piece]) -> Sequence[Loop]:
    return [loop_of(piece, "add") for piece in pieces]
