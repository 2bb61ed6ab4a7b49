"""A kernel before it is laid out: loops that store or accumulate, and calls of routines."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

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

LARGEST_SHAPE = 1e11  # of an unknown argument of lgamma


class Part(IntEnum):
    """What a density's code can be told to compute. The parts share the rest of it."""

    VALUE = 0
    GRADIENT = 1


@dataclass(frozen=True)
class Sink:
    """Where a loop's values go: to the cell that `target`, a load or a pick, would read."""

    target: Expr
    value: Expr
    combine: Combine = ""
    part: Part | None = None  # without which it is skipped. Only in a loop of several rows


@dataclass(frozen=True)
class Loop:
    """Rows that are computed side by side: none reads what another writes."""

    count: int
    sinks: tuple[Sink, ...]
    stages: Ints | None = None  # of each row; only those of the current stage run


@dataclass(frozen=True)
class Calls:
    """The calls of a routine, or of its derivative."""

    call: Call
    stages: Ints | None = None  # as in a loop
    adjoints: Ints | None = None  # for the backward pass: the cell of each cell's adjoint


@dataclass(frozen=True)
class Rounds:
    """A recursion: the blocks run for each stage in turn. Elsewhere the kernel's k is the stage."""

    blocks: tuple["Loop | Calls", ...]
    count: int


@dataclass(frozen=True)
class Only:
    """Blocks that are skipped unless the kernel is to run this part."""

    part: Part
    blocks: tuple["Instruction", ...]


Instruction = Loop | Calls | Rounds | Only


def roots_of(sinks: Iterable[Sink]) -> list[Expr]:
    """The expressions that the sinks compute: their values, and the indices of their picks."""
    return [root for sink in sinks for root in (sink.value, *sink.target.args)]


def loop_of(piece: Piece, combine: Combine = "", stages: Ints | None = None) -> Loop:
    return Loop(len(piece), (Sink(load(piece.cells), piece.value, combine),), stages)


def filled(cells: Ints, value: float) -> list[Loop]:
    """The loop, if one is needed, that sets the cells to a value."""
    return [loop_of(Piece(cells, data(value)))] if len(cells) else []


def clearing(step: Step) -> list[Loop]:
    """The loop, if one is needed, that starts a step's running total afresh."""
    if isinstance(step, Assign) and step.combine:
        return filled(step.cells, IDENTITY[step.combine])
    return []


def blocks_of(step: Step, stages: Ints | None = None) -> list[Loop | Calls]:
    """The blocks that run a step whose cells have been cleared. `stages` is by cell."""
    if isinstance(step, Call):
        return [Calls(step, None if stages is None else stages[step.outputs])]
    return [
        loop_of(piece, step.combine, None if stages is None else stages[piece.cells])
        for piece in step.pieces
    ]


def forward(flow: Flow[Step]) -> list[Instruction]:
    """The program that runs all the steps of a flow."""
    program: list[Instruction] = []
    for group in flow.groups:
        program += [loop for step in group.units for loop in clearing(step)]
        stages = group.stages(flow.size) if group.links else None
        blocks = [block for step in group.units for block in blocks_of(step, stages)]
        program += blocks if stages is None else [Rounds(tuple(blocks), int(stages.max()) + 1)]
    return program


def cells_read(blocks: Iterable[Instruction], size: int, without: Part | None = None) -> Mask:
    """The cells that the blocks read, if a part is left out. A call's backward pass reads its
    results too.
    """
    marked = np.zeros(size, dtype=bool)
    for block in blocks:
        if isinstance(block, Only) and block.part is without:
            continue
        if isinstance(block, Rounds | Only):
            marked |= cells_read(block.blocks, size, without)
        elif isinstance(block, Calls):
            marked[concat_ranges(block.call.inputs, block.call.input_sizes)] = True
            marked[block.call.cells] = True
        else:
            sinks = [sink for sink in block.sinks if without is None or sink.part is not without]
            for leaf in memory_reads(*roots_of(sinks)):
                marked[possible_addresses(leaf)] = True
    return marked


def unknown_part(expr: Expr) -> Expr:
    """A sum without its known terms."""
    return total(part for part in (expr.args if expr.op == "add" else [expr]) if not part.known)


def _within_precision(node: Expr, args: list[Expr]) -> Expr:
    """The node with these arguments, made undefined if it is the log gamma of a huge unknown.

    Log gammas come in pairs that nearly cancel, so there only rounding is left. That can pass for
    a high density, and trap a chain. Undefined, it is rejected.
    """
    if node.op == "lgamma":
        args = [apply("ifelse", apply("lt", unknown_part(args[0]), LARGEST_SHAPE), args[0], np.nan)]
    return with_args(node, args)


def addend(term: Term) -> Piece:
    """The term as rows that add to the kernel's result."""
    value = term.log_density if term.hard else fold(term.value, _within_precision)
    return Piece(np.broadcast_to(RESULT, len(term)), value)


def summing(pieces: Iterable[Piece]) -> Sequence[Loop]:
    """The loops that add the pieces to their cells."""
    return [loop_of(piece, "add") for piece in pieces]
