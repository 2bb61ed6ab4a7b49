"""Finding unknowns that multiply other unknowns, as the loadings of a factor model do."""

import numpy as np

from bmodel.dsl.ir.expr import loads, postorder
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Ints, concat_indices, distinct
from bmodel.dsl.ir.steps import Assign


def factors_of(graph: Graph) -> list[Ints]:
    """The cells of each factor in a simplified graph.

    A factor is some unknowns that may have either sign, and that multiply at least as many others.
    """
    signed = graph.mask()
    for unknown in graph.unknowns:
        if unknown.geometry == "free" and not unknown.discrete:
            signed[unknown.table] = ((unknown.lower < 0) & (unknown.upper > 0))[:, None]
    assignments = (step for step in graph.steps if isinstance(step, Assign))
    pieces = [piece for step in assignments for piece in step.pieces]
    nodes = postorder(*(piece.value for piece in (*pieces, *graph.terms)))
    found: dict[bytes, Ints] = {}
    for product in (node for node in nodes if node.op == "mul"):
        for leaf in product.args:
            if leaf.op != "load" or not signed[leaf.array].any():
                continue
            others = loads(*(arg for arg in product.args if arg is not leaf))
            read = concat_indices(each.array for each in others)
            cells = distinct(leaf.array[signed[leaf.array]])
            partners = len(np.setdiff1d(read[signed[read]], cells))
            if partners >= len(cells):
                found.setdefault(cells.tobytes(), cells)
    return list(found.values())
