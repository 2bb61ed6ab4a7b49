"""Writing a model's solves, and taking the relations that only they use out of its steps."""

import numpy as np

from bmodel.dsl.binding.expressions.scope import Scope, SolverRequest
from bmodel.dsl.binding.functionals import SOLVERS, is_function_name, why_it_fails
from bmodel.dsl.ir.evaluator import fold_constants
from bmodel.dsl.ir.flow import Flow, read_by, restrict_steps
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Mask, concat_indices, ints, mask_of
from bmodel.dsl.ir.steps import Step
from bmodel.dsl.lowering.builder import Misuse
from bmodel.dsl.lowering.solves import SolveWriter
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.source import Span
from bmodel.stdlib.solvers.frame import FAILURE_RATE


def write_solves(scope: Scope, nodes: list[Node]) -> None:
    """Write the cells of all the solvers' calls. Their own variables then leave the model."""
    scope.is_solved = True
    if not scope.own_variables and not scope.block_cells:
        return
    builder = scope.builder
    memory = builder.memory
    flow = Flow(builder.steps, memory.size)
    blocks = mask_of(memory.size, ints(scope.block_cells))
    own = mask_of(memory.size, *(memory.variables[name].cells for name in scope.own_variables))
    inner = flow.below(blocks | (own & ~memory.known))
    for node in nodes:
        _refuse_inner(memory, flow, inner, read_by(memory.size, [node]), node.span)
    for call, _, solves in scope.solves:
        read = (cells for each in solves for cells in (each.origins, each.times, each.doses[0]))
        _refuse_inner(memory, flow, inner, mask_of(memory.size, concat_indices(read)), call.span)

    builder.steps[:] = restrict_steps(builder.steps, ~inner)
    assert scope.library.compile_system is not None
    writer = SolveWriter(builder, flow, inner, blocks, scope.library.compile_system)
    for request in scope.solves:
        _write(scope, writer, request)
    memory.fix(np.flatnonzero(inner), np.nan)
    for name, variable in list(memory.variables.items()):
        if inner[variable.span].all() or name in scope.own_variables or is_function_name(name):
            del memory.variables[name]
    builder.steps[:] = fold_constants(memory, builder.steps)
    for request in scope.solves:
        _refuse_failed(memory, request)
    scope.solves.clear()


def _write(scope: Scope, writer: SolveWriter, request: SolverRequest) -> None:
    call = request.call
    try:
        work = concat_indices(writer.write(SOLVERS[call.name].problem, request.solves))
    except Misuse as misuse:
        when = request.frame.when(misuse.row)
        message = f"{call.name} {misuse.message}"
        raise ModelError(message, call.span, when, code=misuse.code) from None
    scope.failure_rates[call] = work + FAILURE_RATE


def _refuse_inner(memory: Memory, flow: Flow[Step], inner: Mask, read: Mask, span: Span) -> None:
    """Refuse to read, outside a solver's function, what has a value only inside it."""
    if not (read & inner).any():
        return
    cell = int(np.argmax(flow.above(read) & inner & (flow.owner < 0)))
    name = memory.name(cell) if memory.variable_at(cell) else "piecewise(...)"
    message = f"this depends on {name}, which has a value only inside D(...) <- or F(...) <-"
    hint = "Use the solver's result, which has a row for each time. Solvers cannot be nested."
    raise ModelError(message, span, hint=hint, code=Code.UNDEFINED)


def _refuse_failed(memory: Memory, request: SolverRequest) -> None:
    """Refuse a solve that the data decide, and that fails."""
    call = request.call
    for row, solve in enumerate(request.solves):
        if (memory.known[solve.results] & np.isnan(memory.values[solve.results])).any():
            message = f"{call.name} has no value: {why_it_fails(call)}"
            raise ModelError(message, call.span, request.frame.when(row), code=Code.VALUE)
