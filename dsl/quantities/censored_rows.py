"""Which bounds are censoring, and so count in the likelihood, and which belong to a prior."""

from collections.abc import Collection

from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Mask


def parents_in(graph: Graph) -> Mask:
    """The cells that some distribution depends on. An observable function does not count."""
    proper = (node for node in graph.nodes if not node.distribution.value)
    return Flow(graph.steps, graph.memory.size).above(read_by(graph.memory.size, proper))


def censorable(graph: Graph, data_names: Collection[str]) -> Mask:
    """The first cells of the unknown rows whose bounds would be censoring.

    Bounds on a parameter confine its prior. Bounds on a datum or on a leaf are news of it.
    """
    parents = parents_in(graph)
    return graph.mask(
        *(
            node.first[~parents[node.first] | (node.name in data_names)]
            for node in graph.nodes
            if not node.observed and node.distribution.has_cdf and not node.ring
        )
    )
