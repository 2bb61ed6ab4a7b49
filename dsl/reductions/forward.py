"""Nodes with no observed descendant leave the sampler, and are drawn afterwards."""

from dataclasses import replace

from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Node, Recovery
from bmodel.dsl.ir.rows import Mask, concat_indices
from bmodel.dsl.ir.steps import Wired
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import terms_of
from bmodel.dsl.lowering.simulation import drawable, forward_steps


def without_rows(graph: Graph, gone: Mask) -> tuple[Graph, list[Node]]:
    """Remove the nodes' rows whose heads are marked, with their terms. Also return those rows."""
    builder, nodes, removed = Builder(graph.memory), [], []
    terms = [term for term in graph.terms if not gone[term.node.first].any()]
    for node in graph.nodes:
        kept = node.where(~gone[node.first])
        removed += node.where(gone[node.first])
        nodes += kept
        if kept and kept[0] is not node:
            terms += terms_of(builder, kept[0])
    unknowns = graph.unknowns_but(concat_indices(node.cells for node in removed))
    steps = (*graph.steps, *builder.steps)
    return replace(
        graph, nodes=tuple(nodes), terms=tuple(terms), unknowns=unknowns, steps=steps
    ), removed


def draw_forward(graph: Graph) -> Graph:
    """The first rewrite. Its recovery also computes every deterministic node of the model."""
    memory = graph.memory
    anchors = [
        node.first
        if node.observed or not drawable(node)
        else node.first[
            memory.known[node.table].any(axis=1) & (node.distribution.geometry == "free")
        ]
        for node in graph.nodes
    ]
    flow: Flow[Wired] = Flow([*graph.steps, *graph.nodes], memory.size)
    reduced, leaves = without_rows(graph, ~flow.above(graph.mask(*anchors)))
    steps = (*graph.steps, *forward_steps(Builder(memory), leaves))
    how = "drawn forward: it has no observed descendant"
    return replace(reduced, recoveries=(Recovery(steps, graph.unknowns_but(reduced.state), how),))
