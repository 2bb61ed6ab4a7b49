"""Finding unknowns whose sign the data may leave open: those in products and in squares."""

import numpy as np

from bmodel.dsl.ir.evaluator import pieces_of
from bmodel.dsl.ir.expr import Expr, loads, postorder
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Ints, concat_indices, distinct


class Products:
    """The products in a simplified graph. Only unknowns that may have either sign count."""

    def __init__(self, graph: Graph) -> None:
        self._is_signed = graph.mask()
        for unknown in graph.unknowns:
            if unknown.geometry == "free" and not unknown.discrete:
                has_either_sign = (unknown.lower < 0) & (unknown.upper > 0)
                self._is_signed[unknown.table] = has_either_sign[:, None]
        steps = [piece.value for piece in pieces_of(graph.steps)]
        self._nodes = postorder(*steps, *(term.value for term in graph.terms))
        # A normal prior has a square of its own, which says nothing.
        likelihood = (term.value for term in graph.terms if term.node.observed)
        self._likelihood_nodes = postorder(*steps, *likelihood)

    def factors(self) -> list[Ints]:
        """Each set of unknowns that multiplies at least as many others, as loadings do scores."""
        found: dict[bytes, Ints] = {}
        for product in (node for node in self._nodes if node.op == "mul"):
            for leaf in product.args:
                if not len(cells := self._cells_of(leaf)):
                    continue
                others = loads(*(arg for arg in product.args if arg is not leaf))
                partners = concat_indices(self._cells_of(each) for each in others)
                if len(np.setdiff1d(partners, cells)) >= len(cells):
                    found[cells.tobytes()] = cells
        return list(found.values())

    def squared(self) -> list[Ints]:
        """Each set of unknowns that the likelihood raises to a power, or takes the size of."""
        bases = (node.args[0] for node in self._likelihood_nodes if node.op in ("pow", "abs"))
        found = {cells.tobytes(): cells for cells in map(self._cells_of, bases) if len(cells)}
        return list(found.values())

    def _cells_of(self, node: Expr) -> Ints:
        """The signed unknowns that the node is, if it is a leaf."""
        if node.op != "load":
            return concat_indices([])
        return distinct(node.array[self._is_signed[node.array]])
