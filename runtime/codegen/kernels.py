"""A program to a native function. Its data and addresses go in the job, never in the code."""

from collections.abc import Sequence

import numpy as np

from bmodel.clock import Stage, check_time
from bmodel.clock import stage as waiting_for
from bmodel.dsl.ir.memory import RESULT
from bmodel.dsl.ir.rows import Mask
from bmodel.dsl.ir.steps import JOB_WORDS
from bmodel.runtime.codegen.assembly import Carried, Register
from bmodel.runtime.codegen.loops import LoopWriter
from bmodel.runtime.codegen.program import Calls, Instruction, Loop, Only, Part, Rounds
from bmodel.runtime.codegen.scans import ScanWriter, is_narrow
from bmodel.runtime.codegen.writer import KernelWriter
from bmodel.stdlib.native.compiled import Compiled
from bmodel.stdlib.native.generated import ENTRY, loaded
from bmodel.stdlib.native.llvm import vector_width
from bmodel.stdlib.native.tasks import Task

SLACK = 16  # cells past the end of memory, which a vector's spare lanes may touch
# Rough costs, in instructions.
PER_CALL = 20
PER_ROUND = 6  # for each block in it
PER_LINE = 100_000  # of code, to write it and to compile it
# How many runs of a kernel to expect.
OFTEN = 200_000  # within a sweep
EACH_DRAW = 4_000
WORTH_OPTIMISING = 6_000_000  # instructions to be run, for each line of a kernel


class Kernel(Task):
    """A generated function with its job."""

    cost: float = 0  # instructions for one call, or their average over its stages


class KernelCode:
    """Code that runs a program at the stage k, and returns what its loops add to RESULT.

    `computed` marks the cells that may hold an infinity or NaN. All stages are expected to be run
    about `runs` times.
    """

    @waiting_for(Stage.COMPILING)
    def __init__(
        self,
        program: Sequence[Instruction],
        computed: Mask,
        stage_count: int = 1,
        runs: int = OFTEN,
    ) -> None:
        writer = KernelWriter(computed, vector_width(), PER_LINE / runs)
        code = writer.code
        result = code.memory.at(RESULT)
        result.store(code.constant(0))
        self._cost = _write_blocks(writer, program, stage_count)
        # Optimising may change the rounding, so the choice depends on counts alone.
        optimised = runs * stage_count * self._cost > WORTH_OPTIMISING * len(code.lines)
        self._code = loaded(code.module(ENTRY, result.load(), writer.lanes, optimised))
        self._writer = writer

    def kernel(self, *parts: Part) -> Kernel:
        """The kernel that runs these parts, and all that belongs to no part."""
        kernel = Kernel(self._code, self._writer.job(parts))
        skipped = sum(cost for part, cost in self._writer.own_costs.items() if part not in parts)
        kernel.cost = PER_CALL + self._cost - skipped
        return kernel


def compile_kernel(
    program: Sequence[Instruction], computed: Mask, stage_count: int = 1, runs: int = OFTEN
) -> Kernel:
    """The kernel of a program that has no parts. See `KernelCode`."""
    return KernelCode(program, computed, stage_count, runs).kernel()


def _write_blocks(writer: KernelWriter, blocks: Sequence[Instruction], stage_count: int) -> float:
    """Write blocks that run at the kernel's own stage, and return the instructions for a call."""
    cost = 0.0
    for block in blocks:
        block_cost = _write_block(writer, block, writer.code.argument, stage_count)
        is_staged = isinstance(block, Loop | Calls) and block.stages is not None
        cost += block_cost / stage_count if is_staged else block_cost
    return cost


def _write_block(
    writer: KernelWriter, block: Instruction, stage: Register, stage_count: int
) -> float:
    """Write a block's code, and return the instructions for all its stages."""
    check_time()
    if isinstance(block, Only):
        return _write_part(writer, block, stage_count)
    if isinstance(block, Rounds):
        return _write_rounds(writer, block)
    if isinstance(block, Calls):
        return _write_calls(writer, block, stage, stage_count)
    return LoopWriter(writer, block).write(stage, stage_count)


def _write_part(writer: KernelWriter, only: Only, stage_count: int) -> float:
    cost = 0.0

    def body() -> Carried:
        nonlocal cost
        cost = _write_blocks(writer, only.blocks, stage_count)
        return []

    if only.blocks:
        writer.in_part(only.part, body)
    writer.own_costs[only.part] += cost
    return cost


def _write_rounds(writer: KernelWriter, rounds: Rounds) -> float:
    if is_narrow(rounds):
        return ScanWriter(
            writer, [each for each in rounds.blocks if isinstance(each, Loop)]
        ).write()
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
    forward, backward = call.passes()
    native = forward if block.adjoints is None else backward
    assert native is not None
    function = writer.add_pointer(Compiled(native))
    table = writer.add_pointer(jobs)

    def one_call(row: Register, _: Carried) -> Carried:
        code.invoke(function, table.at(row * JOB_WORDS), writer.runs_part(Part.GRADIENT))
        return []

    job_stages = None if stages is None else stages[first_rows]
    code.loop(*writer.add_span(job_stages, len(first_rows), stage, stage_count), one_call)
    return PER_CALL * len(first_rows) + call.work
