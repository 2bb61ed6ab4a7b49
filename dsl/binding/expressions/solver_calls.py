"""The arguments of `ode`, `ode.block`, `integral` and `solution`, as cells.

The solves are written later, once all the relations that they depend on have been lowered.
"""

import numpy as np

from bmodel.dsl.binding.expressions.references import References
from bmodel.dsl.binding.expressions.scope import SolverRequest
from bmodel.dsl.binding.functionals import SOLVERS, function_named_in, variables_in
from bmodel.dsl.ir.expr import ONE, Expr, apply, data, load, pick
from bmodel.dsl.ir.memory import ZERO_CELL
from bmodel.dsl.ir.rows import Ints, broadcast_rows, concat_indices, ints, starts_of
from bmodel.dsl.ir.system import Problem
from bmodel.dsl.ir.values import Array, Value
from bmodel.dsl.lowering.builder import Builder, Misuse
from bmodel.dsl.lowering.inspection import dims_of, shape_text
from bmodel.dsl.lowering.solves import Solve
from bmodel.grammar import tree
from bmodel.grammar.errors import Code
from bmodel.grammar.wording import number_text, plural

# A looser tolerance would leave errors in the posterior, and a tighter one cannot be met.
LOOSEST = 1e-6
TIGHTEST = 1e-13


def lower_solver_call(lowering: References, call: tree.Call) -> Value:
    """The cells that will hold a call's result."""
    if lowering.scope.is_solved:
        raise Misuse("can stand only in a model's relations", code=Code.UNSUPPORTED)
    if call.name == "piecewise":
        return _piecewise(lowering, call)
    if SOLVERS[call.name].problem is Problem.EQUATIONS:
        return _equations(lowering, call)
    return _functional(lowering, call)


def _cells_by_row(builder: Builder, value: Value) -> list[Ints]:
    """Cells that hold each row's elements."""
    rows, expr = builder.expand(value)
    if expr.op == "load":
        cells = broadcast_rows(expr.array, len(rows))
    else:
        cells = builder.store(expr, len(rows)) + np.arange(len(rows))
    return np.split(cells, starts_of(np.bincount(rows, minlength=builder.count))[1:])


def _function_cells(lowering: References, call: tree.Call) -> tuple[list[Ints], list[Ints]]:
    """Each row's variables and the function's values, from `D(C[], t)` or `F(x)`."""
    builder = lowering.builder
    head = call.args[SOLVERS[call.name].place]
    assert isinstance(head, tree.Call)
    values, *variables = (
        _cells_by_row(builder, lowering.value(reference))
        for reference in (function_named_in(head), *variables_in(head))
    )
    for row, last in enumerate(variables[-1]):
        if len(last) != 1:
            raise Misuse(f"needs one number as {head.args[-1].span.text}", row)
    return [concat_indices(row) for row in zip(*variables, strict=True)], values


def _tolerances(lowering: References, call: tree.Call) -> list[float]:
    role = f"the tolerance of {call.name}"
    lowering.known(call.args[-1], role)
    given = broadcast_rows(lowering.number(call.args[-1], role).array, lowering.frame.count)
    if not (given > 0).all():
        raise Misuse("needs a positive tolerance", int(np.argmin(given > 0)), Code.VALUE)
    return list(np.clip(given, TIGHTEST, LOOSEST).tolist())


def _equations(lowering: References, call: tree.Call) -> Array:
    builder = lowering.builder
    has_blocks = call.name == "ode.block"
    inits = lowering.value(call.args[0], unread=has_blocks)
    init_dims = broadcast_rows(dims_of(inits), builder.count)
    origin = call.args[3]
    origins = lowering.value(origin) if has_blocks else lowering.number(origin, "the origin")
    columns = zip(
        *_function_cells(lowering, call),
        _cells_by_row(builder, origins),
        _cells_by_row(builder, lowering.value(call.args[1])),
        _cells_by_row(builder, inits),
        _tolerances(lowering, call),
        strict=True,
    )
    solves = []
    results = []
    for row, (variables, rates, starts, times, given, tolerance) in enumerate(columns):
        try:
            doses = _doses(builder, given, init_dims[row], len(starts), len(rates))
            order = _order_of_times(builder, times, starts)
        except Misuse as misuse:
            raise Misuse(misuse.message, row, misuse.code) from None
        cells = builder.memory.allocate(len(times) * len(rates))
        by_time = cells.reshape(len(rates), -1).T[order]
        solves.append(Solve(variables, rates, starts, times[order], doses, tolerance, by_time))
        results.append(cells)
    lowering.scope.solves.append(SolverRequest(call, lowering.frame, solves))
    dims = ints([solve.results.shape for solve in solves])
    return Array(load(concat_indices(results)), dims, np.arange(builder.count))


def _doses(builder: Builder, given: Ints, dims: Ints, blocks: int, size: int) -> Ints:
    """The cells of what each block adds to each state. What is left out or undefined is 0."""
    long_axes = dims[dims != 1]
    is_table = len(long_axes) == 2 and long_axes[1] == size
    is_line = len(long_axes) < 2 and (size == 1 or len(given) == size)
    if not (is_table or is_line) or len(given) > blocks * size:
        wanted = plural(size, "starting value")
        if blocks > 1:
            wanted = f"at most {blocks} rows of {plural(size, 'value')}, one for each origin"
        raise Misuse(f"needs {wanted}, not {shape_text(dims)}")
    doses = np.full((blocks, size), ZERO_CELL)
    doses[: len(given) // size] = given.reshape(size, -1).T
    undefined = builder.memory.known[doses] & np.isnan(builder.memory.values[doses])
    if undefined[0].any():
        raise Misuse("needs a starting value for each state", code=Code.UNDEFINED)
    return np.where(undefined, ZERO_CELL, doses)


def _order_of_times(builder: Builder, times: Ints, origins: Ints) -> Ints:
    """What sorts the times, if the data give them. Those that they give must make sense."""
    memory = builder.memory
    if not len(times):
        raise Misuse("needs at least one time")
    starts = memory.values[origins[memory.known[origins]]]
    if (np.diff(starts) < 0).any():
        raise Misuse("needs its origins in increasing order", code=Code.VALUE)
    known = memory.values[times[memory.known[times]]]
    if memory.known[origins[0]] and (known < starts[0]).any():
        time, origin = number_text(known.min()), number_text(starts[0])
        raise Misuse(f"is asked for time {time}, before its origin {origin}", code=Code.VALUE)
    return np.argsort(known, kind="stable") if len(known) == len(times) else np.arange(len(times))


def _functional(lowering: References, call: tree.Call) -> Expr:
    """An integral or a root."""
    builder = lowering.builder
    lower, upper = (lowering.number(end, f"a limit of {call.name}") for end in call.args[1:3])
    sign = ONE
    if SOLVERS[call.name].problem is Problem.INTEGRAL:
        sign = apply("ifelse", apply("lt", upper, lower), -1, 1)
        lower, upper = apply("min", lower, upper), apply("max", upper, lower)
    results = builder.memory.allocate(builder.count)
    columns = zip(
        *_function_cells(lowering, call),
        _cells_by_row(builder, lower),
        _cells_by_row(builder, upper),
        _tolerances(lowering, call),
        results.reshape(-1, 1, 1),
        strict=True,
    )
    solves = [
        Solve(variable, value, start, end, ints([[ZERO_CELL]]), tolerance, result)
        for variable, value, start, end, tolerance, result in columns
    ]
    lowering.scope.solves.append(SolverRequest(call, lowering.frame, solves))
    return sign * load(results)


def _piecewise(lowering: References, call: tree.Call) -> Expr:
    """The element that belongs to the current block of `ode.block`."""
    builder = lowering.builder
    rows, values = builder.expand(lowering.value(call.args[0]))
    sizes = np.bincount(rows, minlength=builder.count)
    block = builder.memory.reserve(1)
    lowering.scope.block_cells.append(block)
    return pick(
        builder.store(values, len(rows)) + starts_of(sizes), [load(block), ONE, data(sizes)]
    )
