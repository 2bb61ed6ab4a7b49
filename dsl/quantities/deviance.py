"""The deviance as BUGS monitors it, in steps that follow the model's own."""

import numpy as np

from bmodel.dsl.ir.expr import Expr, total
from bmodel.dsl.ir.graph import Graph, Node
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import build_terms, law_of
from bmodel.dsl.quantities.censored_rows import censorable


def row_densities(builder: Builder, node: Node) -> Expr:
    """Each row's own log density, at the values in memory."""
    order = np.argsort(node.first)
    terms = [term for term in build_terms(builder, node) if not term.hard]
    pieces = [
        Piece(order[np.searchsorted(node.first[order], term.cells)], term.value) for term in terms
    ]
    return builder.gather_all(pieces, node.frame.count)


def deviance_of(builder: Builder, graph: Graph) -> Expr:
    """Minus twice the observed nodes' log density, with the probability of any censored data."""
    observed = [node for node in graph.nodes if node.observed]
    densities = [(node, row_densities(builder, node)) for node in observed]
    may_be_censored = censorable(graph, {node.name for node in observed})
    for node in graph.nodes:
        if node.bounded and not node.normalised:
            for censored in node.where(may_be_censored[node.first]):
                log_mass = law_of(builder, censored).log_mass(censored.lower, censored.upper)
                densities.append((censored, log_mass))
    return -2 * total(
        builder.gather(by_row, np.zeros(node.frame.count, dtype=np.int64), 1)
        for node, by_row in densities
    )
