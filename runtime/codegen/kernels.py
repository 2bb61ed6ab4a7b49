"""A program to a native function. Its data and addresses go in the job, never in the code."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from bmodel.dsl.ir.memory import RESULT
from bmodel.dsl.ir.rows import Mask
from bmodel.dsl.ir.steps import JOB_WORDS
from bmodel.runtime.codegen.assembly import Carried, Register
from bmodel.runtime.codegen.loops import LoopWriter
from bmodel.runtime.codegen.program import Calls, Instruction, Rounds
from bmodel.runtime.codegen.writer import KernelWriter
from bmodel.stdlib.native.compiled import Compiled
from bmodel.stdlib.native.llvm import MachineCode, assemble, vector_width
from bmodel.stdlib.native.tasks import Task

SLACK = 16  # cells past the end of memory, which a vector's spare lanes may touch
# Rough costs, in instructions.
PER_CALL = 20
PER_ROUND = 6  # for each block in it


class Kernel(Task):
    """A generated function with its job."""

    cost: float = 0  # instructions for one call, or their average over its stages


@lru_cache(maxsize=256)
def loaded(text: str) -> MachineCode:
    """The machine code of a module. Kernels of one form share it, whatever their data."""
    return MachineCode(assemble(text))


class _GeneratedCode:
    """A kernel's code. Another process compiles it again, for its own processor."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._machine_code = loaded(text)
        self.address = self._machine_code.address("kernel")

    def __reduce__(self) -> tuple[Any, ...]:
        return _GeneratedCode, (self.text,)


def compile_kernel(program: Sequence[Instruction], computed: Mask, stage_count: int = 1) -> Kernel:
    """The kernel that runs a program at the stage k, and returns what its loops add to RESULT.

    `computed` marks the cells that may hold an infinity or NaN.
    """
    writer = KernelWriter(computed, vector_width())
    code = writer.code
    result = code.memory.at(RESULT)
    result.store(code.constant(0))
    cost = 0.0
    for block in program:
        block_cost = _write_block(writer, block, code.argument, stage_count)
        runs_whole = isinstance(block, Rounds) or block.stages is None
        cost += block_cost if runs_whole else block_cost / stage_count
    text = code.module("kernel", result.load(), writer.lanes)
    kernel = Kernel(_GeneratedCode(text), writer.job())
    kernel.cost = PER_CALL + cost
    return kernel


def _write_block(
    writer: KernelWriter, block: Instruction, stage: Register, stage_count: int
) -> float:
    """Write a block's code, and return the instructions for all its stages."""
    if isinstance(block, Rounds):
        return _write_rounds(writer, block)
    if isinstance(block, Calls):
        return _write_calls(writer, block, stage, stage_count)
    return LoopWriter(writer, block).write(stage, stage_count)


def _write_rounds(writer: KernelWriter, rounds: Rounds) -> float:
    costs: list[float] = []

    def one_round(stage: Register, _: Carried) -> Carried:
        costs.extend(_write_block(writer, block, stage, rounds.count) for block in rounds.blocks)
        return []

    writer.code.loop(0, writer.add_word(rounds.count), one_round)
    return sum(costs) + PER_ROUND * rounds.count * len(rounds.blocks)


def _write_calls(writer: KernelWriter, block: Calls, stage: Register, stage_count: int) -> float:
    code = writer.code
    call = block.call
    stages = block.stages
    if stages is not None:
        order = np.argsort(stages, kind="stable")
        call = call.take(order)
        stages = stages[order]
    jobs, first_rows = call.jobs(block.adjoints, stages)
    native = call.routine.forward if block.adjoints is None else call.routine.backward
    assert native is not None
    function = writer.add_pointer(Compiled(native))
    table = writer.add_pointer(jobs)

    def one_call(row: Register, _: Carried) -> Carried:
        job = table.at(row * JOB_WORDS)
        code.emit(f"call double {function.name}({code.memory}, {job}, i64 0)", "double")
        return []

    job_stages = None if stages is None else stages[first_rows]
    code.loop(*writer.add_span(job_stages, len(first_rows), stage, stage_count), one_call)
    return PER_CALL * len(first_rows) + call.work
