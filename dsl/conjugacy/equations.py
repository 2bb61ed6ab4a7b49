"""The linear equations that `dsum`, `dmulti` and the like put on unknowns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bmodel.dsl.conjugacy.linear_forms import Linearity
from bmodel.dsl.conjugacy.statistics import NotCollectable
from bmodel.dsl.ir.connectivity import component_labels
from bmodel.dsl.ir.flow import read_by, steps_for
from bmodel.dsl.ir.graph import Graph, Term
from bmodel.dsl.ir.rows import Floats, Ints, broadcast_rows, concat_indices, distinct, rows_by_label
from bmodel.grammar.errors import Code, ModelError


@dataclass(frozen=True)
class Equations:
    """A sparse system of linear equations in cells."""

    # Entry e puts weights[e] times the cell read[e] into the equation rows[e].
    rows: Ints
    read: Ints
    weights: Floats
    totals: Floats  # the right side of each equation

    @property
    def cells(self) -> Ints:
        return distinct(self.read)

    def systems(self) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Each set of equations that share cells: the cells, the matrix and the right side."""
        count = len(self.totals)  # the equations are the first vertices, and the cells follow
        columns = np.searchsorted(self.cells, self.read)
        component = component_labels(count + len(self.cells), self.rows, count + columns)
        for entries in rows_by_label(component[self.rows]):
            rows, i = np.unique(self.rows[entries], return_inverse=True)
            cells, j = np.unique(self.read[entries], return_inverse=True)
            matrix = np.zeros((len(rows), len(cells)))
            np.add.at(matrix, (i, j), self.weights[entries])
            yield cells, matrix, self.totals[rows]


def equations_of(graph: Graph) -> dict[bool, Equations]:
    """The equations, by whether their unknowns are discrete. A kind that has none is left out."""
    terms = [term for term in graph.terms if term.hard and term.value.op == "equation"]
    if not terms:
        return {}
    steps = steps_for(graph.steps, read_by(graph.memory.size, terms))
    linearity = Linearity(graph, graph.state, steps)
    discrete = graph.mask(*(each.cells for each in graph.unknowns if each.discrete))
    parts: dict[bool, list[Equations]] = {}
    for term in terms:
        found = as_equations(term, linearity, graph.state)
        if found is None:
            ancestors = linearity.flow.above(read_by(len(linearity.site), [term]))
            if discrete[graph.state[ancestors[graph.state]]].all():
                continue  # counts can still meet it by chance, or be summed out
            raise _refusal(term, "be unknowns times constants")
        kinds = np.unique(discrete[found.read])
        if len(kinds) > 1:
            raise _refusal(term, "be all discrete or all continuous")
        if len(kinds):
            parts.setdefault(bool(kinds[0]), []).append(found)
    return {is_discrete: stacked(own) for is_discrete, own in parts.items()}


def as_equations(term: Term, linearity: Linearity, state: Ints) -> Equations | None:
    """An equation for each row of the term, if it is linear with known coefficients."""
    left, right = term.value.args
    try:
        if not linearity.entries:
            linearity.open_steps()
        form = linearity.linear(left - right, len(term))
    except NotCollectable:
        return None
    if not form.offset.known or not all(each.weights.known for each in form.entries):
        return None
    weights = [broadcast_rows(each.weights.array, len(each.rows)) for each in form.entries]
    return Equations(
        rows=concat_indices(each.rows for each in form.entries),
        read=state[concat_indices(each.sites for each in form.entries)],
        weights=np.concatenate([np.zeros(0), *weights]),
        totals=-broadcast_rows(form.offset.array, len(term)),
    )


def stacked(parts: list[Equations]) -> Equations:
    """All the equations as one system."""
    starts = np.cumsum([0, *(len(part.totals) for part in parts[:-1])])
    return Equations(
        rows=concat_indices(part.rows + start for part, start in zip(parts, starts, strict=True)),
        read=concat_indices(part.read for part in parts),
        weights=np.concatenate([part.weights for part in parts]),
        totals=np.concatenate([part.totals for part in parts]),
    )


def _refusal(term: Term, demand: str) -> ModelError:
    message = f"the terms of {term.node.distribution.name} must {demand}"
    return ModelError(message, term.node.span, code=Code.UNSUPPORTED)
