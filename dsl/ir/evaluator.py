"""The plain evaluator: steps and terms in NumPy, with no rewrites. It is the tests' oracle."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from bmodel.dsl.ir.expr import evaluate
from bmodel.dsl.ir.flow import Flow, restrict_steps
from bmodel.dsl.ir.graph import Term
from bmodel.dsl.ir.interpreter import InterpretedScan, Uninterpretable
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Floats, Ints, broadcast_rows, rows_by_label
from bmodel.dsl.ir.steps import IDENTITY, LARGE_IF_SELDOM, LARGE_MATRIX, Assign, Call, Piece, Step
from bmodel.stdlib.native.abi import C_FUNCTION
from bmodel.stdlib.native.blas import running_native_code
from bmodel.stdlib.native.compiled import address_of

REDUCERS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
FEWEST_SCANNED = 4  # rounds of a recursion, for which the interpreter is quicker than NumPy

Runnable = Step | InterpretedScan


def run_call(call: Call, memories: Floats, large: int = LARGE_MATRIX) -> None:
    """Run a call in each of some memories, in place."""
    forward, _ = call.passes(large)
    function = C_FUNCTION(address_of(forward))
    jobs, _ = call.jobs()
    addresses = range(jobs.address, jobs.address + jobs.array.nbytes, jobs.array.strides[0])
    first = memories.ctypes.data
    with running_native_code():
        for place in range(len(memories)):
            for job in addresses:
                function(first + place * memories.strides[0], job, 0)


def run_step(step: Runnable, values: Floats) -> None:
    """Run a scan, or one step that has no recursion in it, in place."""
    if isinstance(step, InterpretedScan):
        step.run(values)
        return
    if isinstance(step, Call):
        run_call(step, values[None], LARGE_IF_SELDOM)
        return
    results = [evaluate(piece.value, values) for piece in step.pieces]
    if step.combine:
        values[step.cells] = IDENTITY[step.combine]
    for piece, result in zip(step.pieces, results, strict=True):
        if step.combine:
            with np.errstate(all="ignore"):
                REDUCERS[step.combine].at(values, piece.cells, broadcast_rows(result, len(piece)))
        else:
            values[piece.cells] = result


def _by_stage(step: Step, stages: Ints) -> dict[int, Step]:
    """The step's rows at each stage of a recursion."""
    if isinstance(step, Call):
        return {
            int(stages[step.outputs[r[0]]]): step.take(r)
            for r in rows_by_label(stages[step.outputs])
        }
    parts: dict[int, Step] = {}
    for piece in (part for whole in step.pieces for part in whole.split(stages[whole.cells])):
        stage = int(stages[piece.cells[0]])
        earlier = parts.get(stage)
        pieces = earlier.pieces if isinstance(earlier, Assign) else ()
        parts[stage] = Assign((*pieces, piece), step.combine)
    return parts


def rounds_of(steps: Iterable[Step], stages: Ints) -> list[Step]:
    """A recursion cut into its rounds, in running order."""
    parts = [part for step in steps for part in _by_stage(step, stages).items()]
    return [step for stage, step in sorted(parts, key=lambda part: part[0]) if stage >= 0]


def _recursion(steps: list[Step], stages: Ints) -> Sequence[Runnable]:
    """A recursion as one scan, or else as its rounds."""
    assignments = [step for step in steps if isinstance(step, Assign)]
    if len(assignments) == len(steps) and stages.max() + 1 >= FEWEST_SCANNED:
        with suppress(Uninterpretable):
            return [InterpretedScan(assignments, stages)]
    return rounds_of(steps, stages)


def running_order(flow: Flow[Step]) -> list[Runnable]:
    """The steps in running order."""
    ordered: list[Runnable] = []
    for group in flow.groups:
        if group.links is None:
            ordered += group.units
        else:
            ordered += _recursion(group.units, group.stages(flow.size))
    return ordered


def pieces_of(steps: Iterable[Runnable]) -> list[Piece]:
    """All that the steps assign."""
    return [piece for step in steps if not isinstance(step, Call) for piece in step.pieces]


def run_steps(steps: Iterable[Step], values: Floats) -> Floats:
    """Run the steps on the values, in place."""
    for step in running_order(Flow(steps, len(values))):
        run_step(step, values)
    return values


def term_values(term: Term, values: Floats) -> Floats:
    """Each row's contribution to the log density. Anything undefined counts as impossible."""
    result = evaluate(term.value, values)
    result = np.where(result > 0, 0, -np.inf) if term.hard else result
    return broadcast_rows(np.where(np.isnan(result), -np.inf, result), len(term))


def log_density(terms: Iterable[Term], values: Floats) -> float:
    with np.errstate(all="ignore"):
        result = float(sum(term_values(term, values).sum() for term in terms))
    return -np.inf if np.isnan(result) else result


def fold_constants(memory: Memory, steps: Iterable[Step]) -> list[Step]:
    """Compute the rows of the steps that depend on known cells only. Return the other rows."""
    flow = Flow(steps, memory.size)
    open_cells = ~memory.known & (flow.owner < 0)
    for step in flow.units:
        if isinstance(step, Call) and step.routine.random:
            open_cells[step.cells] = True
    for group in flow.groups:
        if group.links:
            open_cells |= group.stages(memory.size) < 0
    varying = flow.below(open_cells)
    if constant := restrict_steps(flow.units, ~varying):
        run_steps(constant, memory.values)
        memory.known[~varying & (flow.owner >= 0)] = True
    return restrict_steps(flow.ordered(), varying)
