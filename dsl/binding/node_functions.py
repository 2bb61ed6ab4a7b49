"""OpenBUGS's functions of a stochastic node's distribution, such as `replicate.post(y[i])`."""

from dataclasses import replace

import numpy as np

from bmodel.dsl.binding.expressions import NodeRequest, Scope
from bmodel.dsl.ir.expr import Expr, apply, load, take
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.relocation import relocated_node, relocated_step
from bmodel.dsl.ir.rows import equal_pairs, mask_of
from bmodel.dsl.ir.steps import Wired
from bmodel.dsl.lowering.builder import Builder, Misuse
from bmodel.dsl.lowering.densities import law_of
from bmodel.dsl.lowering.law_functions import law_function
from bmodel.dsl.lowering.simulation import forward_steps
from bmodel.grammar.errors import ModelError

PREFIXES = {"cumulative": "cdf.", "density": "pdf.", "deviance": "dev."}


def answer_requests(scope: Scope, nodes: list[Node]) -> None:
    builder = scope.builder
    for request in scope.requests:
        answered = 0
        for node in (node for node in nodes if node.distribution.scalar):
            asked, rows = equal_pairs(request.nodes, node.first)
            if len(asked):
                try:
                    value = answer(
                        builder, request, node.take(rows), take(request.argument, asked), nodes
                    )
                except Misuse as misuse:
                    raise ModelError(
                        f"{request.call.name} {misuse.message}", request.call.span
                    ) from None
                builder.write(request.cells[asked], value)
                answered += len(asked)
        if answered < len(request.cells):
            message = f"{request.call.name} needs a node that has a distribution of one number"
            raise ModelError(message, request.call.args[0].span)
    scope.requests.clear()


def answer(builder: Builder, request: NodeRequest, node: Node, x: Expr, nodes: list[Node]) -> Expr:
    name = request.call.name
    if name in PREFIXES:
        return builder.reduce("add", law_function(law_of(builder, node), PREFIXES[name], x))
    purpose = request.call.span.text  # separate queries use the same cells for their copies
    if "prior" in name:
        node = with_new_ancestors(builder, node, nodes, purpose)
    copy = replace(node, table=builder.memory.allocate(node.frame.count)[:, None])
    builder.steps += forward_steps(builder, [copy], purpose)
    return load(copy.cells) if name.startswith("replicate") else apply("lt", load(copy.cells), x)


def with_new_ancestors(builder: Builder, node: Node, nodes: list[Node], purpose: str) -> Node:
    """The node, given a fresh draw from the prior of all its unknown ancestors."""
    memory, latent = builder.memory, [each for each in nodes if not each.observed]
    flow: Flow[Wired] = Flow([*builder.steps, *latent], memory.size)
    parents = mask_of(memory.size, *(sources for sources, _ in node.edges))
    above = flow.above(parents)
    # A copy of all of memory keeps every random index's strides.
    known, start = np.flatnonzero(memory.known), memory.reserve(memory.size)
    memory.fix(start + known, memory.values[known])
    moved = np.arange(start) + start
    steps = [relocated_step(part, moved) for step in builder.steps for part in step.only(above)]
    ancestors = [
        relocated_node(part, moved) for each in latent for part in each.where(above[each.first])
    ]
    builder.steps += steps + forward_steps(builder, ancestors, purpose)
    return relocated_node(node, moved)
