"""Random indices that fall outside their arrays: where they are, and what to tell the user."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bmodel.dsl.binding.build import Bound
from bmodel.dsl.ir.evaluator import term_values
from bmodel.dsl.ir.expr import evaluate, load
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Graph, Term
from bmodel.dsl.ir.rows import Floats, Mask, broadcast_rows, concat_indices, ints
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.reductions.hazards import RandomIndex, with_clamped_indices, with_strict_comparisons
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.grammar.source import Span
from bmodel.runtime.diagnostics.probing import Probe, some_states
from bmodel.runtime.posterior.posterior import Posterior

MOST_OPERATIONS = 30_000  # of NumPy, in a look at the predictions
FEWEST_STATES = 8


@dataclass(frozen=True)
class Stray:
    """A value that an index took outside its array, in one row of the piece that uses it."""

    index: RandomIndex
    row: int
    value: float


def is_outside(each: RandomIndex, index: Floats) -> Mask:
    """Which of an index's values are numbers that select no element."""
    return np.asarray((index < 1) | (index > each.extent.array) | (index > np.floor(index)))


def index_values(each: RandomIndex, values: Floats) -> Floats:
    return broadcast_rows(evaluate(each.index, values), len(each.user))


def first_stray(indices: Sequence[RandomIndex], values: Floats) -> Stray | None:
    for each in indices:
        index = index_values(each, values)
        if (outside := is_outside(each, index)).any():
            row = int(np.argmax(outside))
            return Stray(each, row, index[row])
    return None


def span_of(bound: Bound, graph: Graph, stray: Stray) -> Span:
    """The relation that has the index: that of the first node which its element goes into."""
    user = stray.index.user
    if isinstance(user, Term):
        return user.node.span
    memory = graph.memory
    reached = graph.mask(user.cells[[stray.row]])
    for step in Flow(graph.steps, memory.size).ordered():
        if reached[step.cells].any() or (read_by(memory.size, [step]) & reached).any():
            own = step.cells[Flow([step], memory.size).below(reached)[step.cells]]
            if len(own) and (variable := memory.variable_at(own[0])):
                return definition_of(bound, variable.name)
            reached[own] = True
    return next(term.node.span for term in graph.terms if term.reads(reached).any())


def definition_of(bound: Bound, name: str) -> Span:
    """Of a variable's relations, the first that has an unknown in a subscript, if any has."""
    memory = bound.graph.memory
    random = {each.name for each in memory.variables.values() if not memory.known[each.span].all()}
    relations = [each.relation for each in bound.relations if each.target.name == name]
    for relation in relations:
        subscripted = (each for each in tree.walk(relation) if isinstance(each, tree.Index))
        for each in subscripted:
            inner = tree.walk(*filter(None, each.slots))
            if any(isinstance(part, tree.Name) and part.name in random for part in inner):
                return relation.span
    return relations[0].span


def index_error(bound: Bound, graph: Graph, stray: Stray) -> ModelError:
    extent = ints(broadcast_rows(stray.index.extent.array, len(stray.index.user)))[stray.row]
    return ModelError(
        f"a random index can fall outside its array: it can be {stray.value:g}, "
        f"and must be a whole number from 1 to {extent:,}",
        span_of(bound, graph, stray),
        hint="Confine the unknown behind it, as with T(,) or dcat, or lengthen the array. "
        "If the last element stands for all that follow, write min(index, length).",
    )


def stray_prediction(run: Posterior) -> ModelError | None:
    """What to say if, in some draw, an index out of range leaves any node undefined.

    Only a node that no data depend on can be so in a draw.
    """
    if (hazards := run.reductions.prediction_hazards) is None:
        return None
    graph = with_strict_comparisons(hazards.graph)
    computed = concat_indices(step.cells for step in graph.steps)
    named = computed[graph.mask(*(v.cells for v in graph.memory.variables.values()))[computed]]
    readers = [Piece(computed, load(computed)), *graph.terms] if len(computed) else graph.terms
    strict = Probe(graph, readers)
    clamped = Probe(with_clamped_indices(graph), readers)

    def undefined(probe: Probe, state: Floats) -> Mask:
        values = probe.at(state)
        impossible = (term_values(term, values) == -np.inf for term in probe.graph.terms)
        return np.concatenate([np.isnan(values[named]), *impossible])

    states = some_states(run, graph)
    for state in states[: FEWEST_STATES + int(MOST_OPERATIONS / strict.cost)]:
        stray = first_stray(hazards.indices, strict.at(state))
        # A node that was drawn from an undefined law is NaN under both.
        lost = np.isnan(state).any()
        if stray and (lost or (undefined(strict, state) & ~undefined(clamped, state)).any()):
            return index_error(run.bound, hazards.graph, stray)
    return None
