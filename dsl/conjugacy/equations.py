"""The linear equations that `dsum`, `dmulti` and the like put on unknowns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bmodel.dsl.conjugacy.gaussian import Linearity
from bmodel.dsl.conjugacy.statistics import NotCollectable
from bmodel.dsl.ir.flow import read_by, steps_for
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints, broadcast_rows, concat_indices, distinct, rows_by_label
from bmodel.grammar.errors import ModelError


@dataclass(frozen=True)
class Equations:
    """Entry e puts weights[e] times the cell read[e] into the equation rows[e]."""

    rows: Ints
    read: Ints
    weights: Floats
    totals: Floats

    @property
    def cells(self) -> Ints:
        return distinct(self.read)

    def systems(self) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Each set of equations that share cells: the cells, the matrix and the right side."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        columns = np.searchsorted(self.cells, self.read)
        incidence = coo_array((np.ones(len(columns)), (self.rows, columns))).tocsr()
        component = connected_components(incidence @ incidence.T, directed=False)[1]
        for entries in rows_by_label(component[self.rows]):
            rows, i = np.unique(self.rows[entries], return_inverse=True)
            cells, j = np.unique(self.read[entries], return_inverse=True)
            matrix = np.zeros((len(rows), len(cells)))
            np.add.at(matrix, (i, j), self.weights[entries])
            yield cells, matrix, self.totals[rows]


def equations_of(graph: Graph) -> dict[bool, Equations]:
    """The equations among discrete unknowns, and those among continuous ones."""
    terms = [term for term in graph.terms if term.hard and term.value.op == "equation"]
    if not terms:
        return {}
    steps = steps_for(graph.steps, read_by(graph.memory.size, terms))
    linearity, whole = (
        Linearity(graph, graph.state, steps),
        graph.mask(*(each.cells for each in graph.unknowns if each.discrete)),
    )
    parts: dict[bool, list[Equations]] = {}
    for term in terms:
        try:
            if not linearity.entries:
                linearity.open_steps()
            form = linearity.linear(term.value.args[0] - term.value.args[1], len(term))
        except NotCollectable:
            form = None
        if (
            form is None
            or not form.offset.known
            or not all(each.weights.known for each in form.entries)
        ):
            if whole[graph.state][
                linearity.flow.above(read_by(len(linearity.site), [term]))[graph.state]
            ].all():
                continue  # counts can still meet it by chance, or be summed out
            raise ModelError(
                f"the terms of {term.node.distribution.name} must be unknowns times constants",
                term.node.span,
            )
        read = graph.state[concat_indices(each.sites for each in form.entries)]
        if len(kinds := np.unique(whole[read])) > 1:
            raise ModelError(
                f"the terms of {term.node.distribution.name} must "
                "be all discrete or all continuous",
                term.node.span,
            )
        if len(kinds):
            earlier = parts.setdefault(bool(kinds[0]), [])
            rows = concat_indices(each.rows for each in form.entries) + sum(
                len(each.totals) for each in earlier
            )
            weights = np.concatenate(
                [broadcast_rows(each.weights.array, len(each.rows)) for each in form.entries]
            )
            earlier.append(
                Equations(rows, read, weights, -broadcast_rows(form.offset.array, len(term)))
            )
    fields = ("rows", "read", "weights", "totals")
    return {
        kind: Equations(*(np.concatenate([getattr(e, name) for e in found]) for name in fields))
        for kind, found in parts.items()
    }
