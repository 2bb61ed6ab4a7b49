"""Nodes with no observed descendant leave the sampler, and are drawn afterwards."""

from dataclasses import replace

from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Node, Recovery
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Ints, Mask, concat_indices
from bmodel.dsl.ir.steps import Wired
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import build_terms
from bmodel.dsl.lowering.simulation import build_forward_steps, drawable


def without_rows(graph: Graph, gone: Mask) -> tuple[Graph, list[Node]]:
    """Remove the nodes' rows whose heads are marked, with their terms. Also return those rows."""
    builder = Builder(graph.memory)
    nodes = []
    removed = []
    terms = [term for term in graph.terms if not gone[term.node.first].any()]
    for node in graph.nodes:
        kept = node.where(~gone[node.first])
        removed += node.where(gone[node.first])
        nodes += kept
        if kept and kept[0] is not node:
            terms += build_terms(builder, kept[0])
    unknowns = graph.unknowns_but(concat_indices(node.cells for node in removed))
    steps = (*graph.steps, *builder.steps)
    reduced = replace(graph, nodes=tuple(nodes), terms=tuple(terms), unknowns=unknowns, steps=steps)
    return reduced, removed


def _anchored_rows(node: Node, memory: Memory) -> Ints:
    """The heads of the rows that cannot be drawn forward, whatever lies below them."""
    if node.observed or not drawable(node):
        return node.first
    is_partly_observed = memory.known[node.table].any(axis=1)
    return node.first[is_partly_observed & (node.distribution.geometry == "free")]


def draw_forward(graph: Graph) -> Graph:
    """The graph without its predictions. It is the first rewrite.

    Its recovery also computes every deterministic node of the model.
    """
    memory = graph.memory
    anchors = [_anchored_rows(node, memory) for node in graph.nodes]
    flow: Flow[Wired] = Flow([*graph.steps, *graph.nodes], memory.size)
    reduced, leaves = without_rows(graph, ~flow.above(graph.mask(*anchors)))
    steps = (*graph.steps, *build_forward_steps(Builder(memory), leaves))
    how = "drawn forward: it has no observed descendant"
    return replace(reduced, recoveries=(Recovery(steps, graph.unknowns_but(reduced.state), how),))
