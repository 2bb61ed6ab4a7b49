"""Random indices that fall outside their arrays: where they are, and what to tell the user."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.evaluator import term_values
from bmodel.dsl.ir.expr import evaluate, load
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Graph, Term
from bmodel.dsl.ir.rows import Floats, Mask, broadcast_rows, concat_indices, ints
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.reductions.hazards import RandomIndex, with_clamped_indices, with_strict_comparisons
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.source import Span
from bmodel.runtime.diagnostics.proposals import some_states
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.probe import Probe
from bmodel.runtime.target import Target

MOST_OPERATIONS = 30_000  # of NumPy, in a look at the predictions
FEWEST_STATES = 8  # whatever they cost


@dataclass(frozen=True)
class Stray:
    """A value that an index took outside its array."""

    index: RandomIndex
    row: int  # of the piece that uses the index
    value: float


def _index_values(index: RandomIndex, workspace: Floats) -> Floats:
    return broadcast_rows(evaluate(index.index, workspace), len(index.user))


def stray_rows(index: RandomIndex, workspace: Floats) -> Mask:
    """The rows in which an index is a number that selects no element."""
    values = _index_values(index, workspace)
    return np.asarray((values < 1) | (values > index.extent.array) | (values > np.floor(values)))


def first_stray(indices: Sequence[RandomIndex], workspace: Floats) -> Stray | None:
    for index in indices:
        if len(rows := np.flatnonzero(stray_rows(index, workspace))):
            return Stray(index, int(rows[0]), _index_values(index, workspace)[rows[0]])
    return None


def index_error(bound: BoundModel, graph: Graph, stray: Stray) -> ModelError:
    extents = ints(broadcast_rows(stray.index.extent.array, len(stray.index.user)))
    return ModelError(
        f"a random index can fall outside its array: it can be {stray.value:g}, "
        f"and must be a whole number from 1 to {extents[stray.row]:,}",
        _span_of_index(bound, graph, stray),
        hint="Confine the unknown behind it, as with T(,) or dcat, or lengthen the array. "
        "If the last element stands for all that follow, write min(index, length).",
        code=Code.CUT_OFF,
    )


def _span_of_index(bound: BoundModel, graph: Graph, stray: Stray) -> Span:
    """The relation that has the index: that of the first node which its element goes into."""
    user = stray.index.user
    if isinstance(user, Term):
        return user.node.span
    memory = graph.memory
    reached = graph.mask(user.cells[[stray.row]])
    for step in Flow(graph.steps, memory.size).ordered():
        if reached[step.cells].any() or (read_by(memory.size, [step]) & reached).any():
            written = step.cells[Flow([step], memory.size).below(reached)[step.cells]]
            if len(written) and (variable := memory.variable_at(written[0])):
                return _span_of_definition(bound, variable.name)
            reached[written] = True
    return next(term.node.span for term in graph.terms if term.reads(reached).any())


def _span_of_definition(bound: BoundModel, name: str) -> Span:
    """Of a variable's relations, the first that has an unknown in a subscript, if any has."""
    memory = bound.graph.memory
    random = {each.name for each in memory.variables.values() if not memory.known[each.span].all()}
    relations = [each.relation for each in bound.relations if each.target.name == name]
    for relation in relations:
        for subscripted in (each for each in tree.walk(relation) if isinstance(each, tree.Index)):
            parts = tree.walk(*filter(None, subscripted.slots))
            if any(isinstance(part, tree.Name) and part.name in random for part in parts):
                return relation.span
    return relations[0].span


def stray_prediction(posterior: Posterior) -> ModelError | None:
    """What to say if, in some draw, an index out of range leaves any node undefined.

    Only a node that no data depend on can be so in a draw.
    """
    if (hazards := posterior.reductions.prediction_hazards) is None:
        return None
    graph = with_strict_comparisons(hazards.graph)
    computed = concat_indices(step.cells for step in graph.steps)
    is_named = graph.mask(*(variable.cells for variable in graph.memory.variables.values()))
    named = computed[is_named[computed]]
    readers: list[Piece] = list(graph.terms)
    if len(computed):
        readers.append(Piece(computed, load(computed)))
    strict = Target(graph).probe(readers)
    clamped = Target(with_clamped_indices(graph)).probe(readers)

    def undefined(probe: Probe, state: Floats) -> Mask:
        """Which computed nodes are NaN, and then which rows of the density are impossible."""
        values = probe.move_to(state)
        impossible = (term_values(term, values) == -np.inf for term in probe.graph.terms)
        return np.concatenate([np.isnan(values[named]), *impossible])

    def is_spoilt_by_index(state: Floats) -> bool:
        if np.isnan(state).any():  # drawn from an undefined law, which no clamping undoes
            return True
        return bool((undefined(strict, state) & ~undefined(clamped, state)).any())

    affordable = FEWEST_STATES + int(MOST_OPERATIONS / strict.cost)
    for state in some_states(posterior, graph)[:affordable]:
        stray = first_stray(hazards.indices, strict.move_to(state))
        if stray and is_spoilt_by_index(state):
            return index_error(posterior.bound, hazards.graph, stray)
    return None
