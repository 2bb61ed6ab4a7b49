"""Starting values that the user gives."""

from collections.abc import Mapping

import numpy as np

from bmodel.dsl.binding.build import Bound
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.recoding import values_in_model_order
from bmodel.dsl.binding.violations import violation
from bmodel.dsl.ir.evaluator import run_steps
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Term
from bmodel.dsl.ir.rows import Floats, Ints, Mask, broadcast_rows, concat_indices, mask_of
from bmodel.dsl.lowering.builder import shape_text
from bmodel.dsl.simplify.normal_form import simplify_steps
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import number_text

NAMED = 4


def given_cells(
    bound: Bound, inits: Mapping[str, Datum], role: str = "an initial value"
) -> tuple[Ints, Floats]:
    """The cells of unknowns that have values. Names that the model lacks are passed over."""
    graph, memory = bound.graph, bound.graph.memory
    unknown, cells, numbers = graph.mask(graph.state), [], [np.zeros(0)]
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
                f"but is given {role} that is {shape_text(datum.values.shape)}"
            )
        own, values = variable.cells.ravel(order="F"), datum.values.ravel(order="F")
        # A value that repeats a constant, as for a corner constraint, says nothing new.
        stray = (
            ~np.isnan(values)
            & ~unknown[own]
            & ~(memory.known[own] & ~(np.abs(memory.values[own] - values) > 0))
        )
        if stray.any():
            raise not_an_unknown(bound, int(own[np.argmax(stray)]), role)
        keep = ~np.isnan(values) & unknown[own]
        cells.append(own[keep])
        numbers.append(values[keep])
    return concat_indices(cells), np.concatenate(numbers)


def not_an_unknown(bound: Bound, cell: int, role: str) -> ModelError:
    memory = bound.graph.memory
    element = memory.name(cell)
    relations = [
        each.relation for each in bound.relations if each.target.name == element.partition("[")[0]
    ]
    if memory.known[cell]:
        message = (
            f"{element} is given {role}, but the data fix it at {number_text(memory.values[cell])}"
        )
        return ModelError(message, relations[0].span if relations else None, hint="Put NA there.")
    span = next((each.span for each in relations if isinstance(each, tree.Deterministic)), None)
    return ModelError(
        f"{element} is given {role}, but it is computed with <-",
        span,
        hint="Give values to the ~ nodes that it is computed from.",
    )


def culprits_of(bound: Bound, term: Term, head: int, suspects: Mask) -> Ints:
    size, row = len(suspects), term.node.where(term.node.first == head)
    above = Flow(bound.graph.steps, size).above(read_by(size, row) | mask_of(size, row[0].cells))
    return np.flatnonzero(above & suspects)


def other_claims(bound: Bound, term: Term, head: int, suspects: Mask) -> str:
    """The other relations that bear on the unknowns behind an impossible row."""
    graph, culprits = bound.graph, culprits_of(bound, term, head, suspects)
    moved = Flow(graph.steps, graph.memory.size).below(graph.mask(culprits))
    spans = {
        each.node.span.start: each.node.span
        for each in graph.terms
        if each.node.relation is not term.node.relation and each.reads(moved).any()
    }
    lines = [f"  line {span.line}: {span.text}" for _, span in sorted(spans.items())][:NAMED]
    return "\n".join(["These must hold as well:", *lines, ""]) if lines else ""


def blamed(
    bound: Bound, term: Term, head: int, values: Floats, suspects: Mask
) -> tuple[ModelError, str]:
    """Why a node's row is impossible, and the values of the suspects that it depends on."""
    graph, culprits = bound.graph, culprits_of(bound, term, head, suspects)
    listed = ", ".join(
        f"{graph.memory.name(cell)} = {number_text(values[cell])}" for cell in culprits[:NAMED]
    )
    return violation(bound.scope, term, head, values), listed + ", ..." * (len(culprits) > NAMED)


def check_inits(bound: Bound, cells: Ints, numbers: Floats) -> None:
    """Refuse values that are impossible, whatever the other unknowns are."""
    graph, memory = bound.graph, bound.graph.memory.copy()
    memory.fix(cells, numbers)
    _, inliner = simplify_steps(
        memory, steps_for(graph.steps, read_by(memory.size, graph.terms)), graph.unknowns_but(cells)
    )
    for term in graph.terms:
        for part in inliner(term):
            if (
                ruled_out := broadcast_rows(
                    inliner.ranges.of(part.value, by_row=True).high, len(part)
                )
                <= (0 if term.hard else -np.inf)
            ).any():
                values = run_steps(steps_for(graph.steps, ~memory.known), memory.values.copy())
                error, listed = blamed(
                    bound, term, int(part.cells[np.argmax(ruled_out)]), values, graph.mask(cells)
                )
                before = f"the initial values are impossible, with {listed}: "
                advice = "Leave them out, and bmodel finds valid ones."
                raise error.reworded(before, advice) if listed else error
