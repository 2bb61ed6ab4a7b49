"""Starting values that the user gives."""

from collections.abc import Mapping

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.mistakes.violations import violation
from bmodel.dsl.binding.new_data.recoding import values_in_model_order
from bmodel.dsl.ir.evaluator import run_steps
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Term
from bmodel.dsl.ir.rows import Floats, Ints, Mask, broadcast_rows, concat_indices, mask_of
from bmodel.dsl.lowering.inspection import shape_text
from bmodel.dsl.simplify.normal_form import simplify_steps
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import number_text

MOST_NAMED = 4  # nodes or relations, in one message


def given_cells(
    bound: BoundModel, inits: Mapping[str, Datum], role: str = "an initial value"
) -> tuple[Ints, Floats]:
    """The cells of unknowns that have values. Names that the model lacks are passed over."""
    graph = bound.graph
    memory = graph.memory
    is_unknown = graph.mask(graph.state)
    cells = []
    numbers = [np.zeros(0)]
    for name, datum in inits.items():
        if name not in memory.variables:
            continue
        if datum.problem:
            raise datum.problem
        variable = memory.variables[name]
        datum = values_in_model_order(bound, name, datum)
        if shape_text(datum.values.shape) != shape_text(variable.shape):
            raise ModelError(
                f"{name} is {shape_text(variable.shape)}, "
                f"but is given {role} that is {shape_text(datum.values.shape)}",
                code=Code.SHAPE,
            )
        own = variable.cells.ravel(order="F")
        values = datum.values.ravel(order="F")
        has_value = ~np.isnan(values)
        # A value that repeats a constant, as for a corner constraint, says nothing new.
        repeats_constant = memory.known[own] & ~(np.abs(memory.values[own] - values) > 0)
        stray = has_value & ~is_unknown[own] & ~repeats_constant
        if stray.any():
            raise _not_an_unknown(bound, int(own[np.argmax(stray)]), role)
        keep = has_value & is_unknown[own]
        cells.append(own[keep])
        numbers.append(values[keep])
    return concat_indices(cells), np.concatenate(numbers)


def _not_an_unknown(bound: BoundModel, cell: int, role: str) -> ModelError:
    memory = bound.graph.memory
    element = memory.name(cell)
    name = element.partition("[")[0]
    relations = [each.relation for each in bound.relations if each.target.name == name]
    if memory.known[cell]:
        return ModelError(
            f"{element} is given {role}, but the data fix it at {number_text(memory.values[cell])}",
            relations[0].span if relations else None,
            hint="Put NA there.",
            code=Code.DUPLICATE,
        )
    return ModelError(
        f"{element} is given {role}, but it is computed with <-",
        next((each.span for each in relations if isinstance(each, tree.Deterministic)), None),
        hint="Give values to the ~ nodes that it is computed from.",
        code=Code.DUPLICATE,
    )


def _culprits_of(bound: BoundModel, term: Term, head: int, suspects: Mask) -> Ints:
    """The suspects on which the term's row at `head` depends."""
    size = len(suspects)
    row = term.node.where(term.node.first == head)
    above = Flow(bound.graph.steps, size).above(read_by(size, row) | mask_of(size, row[0].cells))
    return np.flatnonzero(above & suspects)


def other_claims(bound: BoundModel, term: Term, head: int, suspects: Mask) -> str:
    """The other relations that bear on the unknowns behind an impossible row."""
    graph = bound.graph
    culprits = _culprits_of(bound, term, head, suspects)
    moved = Flow(graph.steps, graph.memory.size).below(graph.mask(culprits))
    spans = {
        each.node.span.start: each.node.span
        for each in graph.terms
        if each.node.relation is not term.node.relation and each.reads(moved).any()
    }
    lines = [f"  line {span.line}: {span.text}" for _, span in sorted(spans.items())]
    return "\n".join(["These must hold as well:", *lines[:MOST_NAMED], ""]) if lines else ""


def blamed(
    bound: BoundModel, term: Term, head: int, values: Floats, suspects: Mask
) -> tuple[ModelError, str]:
    """Why a node's row is impossible, and the values of the suspects that it depends on."""
    memory = bound.graph.memory
    culprits = _culprits_of(bound, term, head, suspects)
    listed = [
        f"{memory.name(cell)} = {number_text(values[cell])}" for cell in culprits[:MOST_NAMED]
    ]
    if len(culprits) > MOST_NAMED:
        listed.append("...")
    return violation(bound.scope, term, head, values), ", ".join(listed)


def check_inits(bound: BoundModel, cells: Ints, numbers: Floats) -> None:
    """Refuse values that are impossible, whatever the other unknowns are."""
    graph = bound.graph
    memory = graph.memory.copy()
    memory.fix(cells, numbers)
    steps = steps_for(graph.steps, read_by(memory.size, graph.terms))
    _, inliner = simplify_steps(memory, steps, graph.unknowns_but(cells))
    for term in graph.terms:
        for part in inliner(term):
            highest = broadcast_rows(inliner.ranges.of(part.value, by_row=True).high, len(part))
            ruled_out = highest <= (0 if term.hard else -np.inf)
            if not ruled_out.any():
                continue
            values = run_steps(steps_for(graph.steps, ~memory.known), memory.values.copy())
            head = int(part.cells[np.argmax(ruled_out)])
            error, listed = blamed(bound, term, head, values, graph.mask(cells))
            before = f"the initial values are impossible, with {listed}: "
            advice = "Leave them out, and bmodel finds valid ones."
            raise error.reworded(before, advice) if listed else error
