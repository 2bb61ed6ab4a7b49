"""The deviance as BUGS monitors it, in steps that follow the model's own."""

import numpy as np

from bmodel.dsl.ir.expr import Expr, total
from bmodel.dsl.ir.graph import Graph, Node
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import law_of, terms_of
from bmodel.dsl.predictive.observations import censorable


def row_densities(builder: Builder, node: Node) -> Expr:
    """Each row's own log density, at the values in memory."""
    order = np.argsort(node.first)
    terms = [term for term in terms_of(builder, node) if not term.hard]
    pieces = [
        Piece(order[np.searchsorted(node.first[order], term.cells)], term.value) for term in terms
    ]
    return builder.gather_all(pieces, node.frame.count)


def deviance_of(builder: Builder, graph: Graph) -> Expr:
    """Minus twice the observed nodes' log density, with the probability of any censored data."""
    parts = [(node, row_densities(builder, node)) for node in graph.nodes if node.observed]
    hideable = censorable(graph, {node.name for node in graph.nodes if node.observed})
    censored = (
        part
        for node in graph.nodes
        if node.bounded and not node.normalised
        for part in node.where(hideable[node.first])
    )
    parts += [(node, law_of(builder, node).log_mass(node.lower, node.upper)) for node in censored]
    return -2 * total(
        builder.gather(value, np.zeros(node.frame.count, dtype=np.int64), 1)
        for node, value in parts
    )
