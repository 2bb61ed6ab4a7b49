"""The refusal of a model whose density depends on a division by a zero in the data."""

from dataclasses import replace

import numpy as np

from bmodel.dsl.binding.build import BoundModel, build_block
from bmodel.dsl.binding.expressions.scope import ZeroDivision
from bmodel.dsl.binding.mistakes.tracing import Place, Tracer
from bmodel.dsl.ir.evaluator import run_steps, term_values
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices, ints
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.ranges import widen_ranges
from bmodel.stdlib.native.abi import STREAM, stream_address

# Inside the support of most continuous distributions.
ARBITRARY_RANGE = (0.4, 0.6)
# Any two numbers that are not zero. A term that differs between them depends on the divisor.
STAND_INS = (2, 3)


def arbitrary_state(graph: Graph) -> Floats:
    """The cells, with values for the unknowns that most distributions allow."""
    values = graph.memory.values.copy()
    rng = np.random.default_rng(0)
    for unknown in graph.unknowns:
        values[unknown.cells] = rng.uniform(*ARBITRARY_RANGE, unknown.cells.shape)
        if unknown.discrete:
            values[unknown.cells] = 1
    return values


def _values_with(graph: Graph, divisors: Ints, divisor: float) -> Floats:
    """All cells at an arbitrary state, with this number for each divisor."""
    values = arbitrary_state(graph)
    values[divisors] = divisor
    rng = np.random.default_rng(0)
    values[STREAM] = stream_address(rng)
    return run_steps(steps_for(graph.steps, read_by(graph.memory.size, graph.terms)), values)


def _felt_division(probe: BoundModel) -> ModelError | None:
    """The error for the first zero divisor that changes a term when other numbers replace it."""
    graph = probe.graph
    divisors = concat_indices(each.cells for each in probe.scope.zero_divisions)
    first, second = (_values_with(graph, divisors, divisor) for divisor in STAND_INS)
    for term in graph.terms:
        changed = term_values(term, first) != term_values(term, second)
        if changed.any():
            size = graph.memory.size
            above = Flow(graph.steps, size).above(read_by(size, term.where(changed)))
            for division in probe.scope.zero_divisions:
                if len(rows := division.rows[above[division.cells]]):
                    return _division_error(probe, division, int(rows[0]))
    return None


def _division_error(bound: BoundModel, division: ZeroDivision, row: int) -> ModelError:
    call = division.call
    tracer = Tracer(replace(bound.scope, frees_divisors=False), bound.graph.memory.values)
    frame = division.frame.take(ints([row]))
    element = int(np.argmax(tracer.numbers(call.args[1], frame) == 0))
    sources = tracer.sources(Place(call.args[1], frame, element))
    message = f"{call.span.text} divides by zero"
    if sources:
        message += f", with {sources}"
    hint = "Correct the data, or give this case a value of its own with ifelse."
    return ModelError(message, call.span, division.frame.when(row), hint, code=Code.VALUE)


def check_divisions(program: tree.Program, bound: BoundModel) -> None:
    """Refuse a division by a zero in the data, unless `ifelse` guards it or no `~` reads it."""
    scope = bound.scope
    if not scope.zero_divisions:
        return
    if scope.library.behaviours.wide_ranges:
        program = widen_ranges(program)
    try:
        probe = build_block(
            program.model, program.declarations, scope.data, scope.library, frees_divisors=True
        )
    except ModelError:  # an index or a size needs the quotient, and binding has checked those
        return
    if error := _felt_division(probe):
        raise error
