"""OpenBUGS's functions of a stochastic node's distribution, such as `replicate.post(y[i])`."""

from dataclasses import replace

import numpy as np

from bmodel.dsl.binding.expressions.scope import NodeRequest, Scope
from bmodel.dsl.ir.expr import Expr, apply, load, take
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.relocation import relocated_node, relocated_step
from bmodel.dsl.ir.rows import equal_pairs, mask_of
from bmodel.dsl.ir.steps import Wired
from bmodel.dsl.lowering.builder import Builder, Misuse
from bmodel.dsl.lowering.densities import law_of
from bmodel.dsl.lowering.law_functions import law_function
from bmodel.dsl.lowering.simulation import build_forward_steps
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError

# The functions that need no draw, and the prefix that gives the same for a named distribution.
PREFIXES = {"cumulative": "cdf.", "density": "pdf.", "deviance": "dev."}


def answer_requests(scope: Scope, nodes: list[Node]) -> None:
    """Write the cells of all the calls that have been waiting for the nodes."""
    for request in scope.requests:
        try:
            _answer(scope.builder, request, nodes)
        except Misuse as misuse:
            message = f"{request.call.name} {misuse.message}"
            raise ModelError(message, request.call.span, code=misuse.code) from None
    scope.requests.clear()


def _answer(builder: Builder, request: NodeRequest, nodes: list[Node]) -> None:
    answered = 0
    for node in nodes:
        if not node.distribution.scalar:
            continue
        asked, rows = equal_pairs(request.nodes, node.first)
        if len(asked):
            x = take(request.argument, asked)
            value = _lower_call(builder, request.call, node.take(rows), x, nodes)
            builder.write(request.cells[asked], value)
            answered += len(asked)
    if answered < len(request.cells):
        message = f"{request.call.name} needs a node that has a distribution of one number"
        raise ModelError(message, request.call.args[0].span, code=Code.SHAPE)


def _lower_call(builder: Builder, call: tree.Call, node: Node, x: Expr, nodes: list[Node]) -> Expr:
    """The call's value for the rows of one node, where `x` is its last argument."""
    if call.name in PREFIXES:
        return builder.reduce("add", law_function(law_of(builder, node), PREFIXES[call.name], x))
    purpose = call.span.text  # separate queries use the same cells for their copies
    if "prior" in call.name:
        node = _redraw_ancestors(builder, node, nodes, purpose)
    replicate = replace(node, table=builder.memory.allocate(node.frame.count)[:, None])
    builder.steps += build_forward_steps(builder, [replicate], purpose)
    if call.name.startswith("replicate"):
        return load(replicate.cells)
    return apply("lt", load(replicate.cells), x)


def _redraw_ancestors(builder: Builder, node: Node, nodes: list[Node], purpose: str) -> Node:
    """Draw copies of a node's unknown ancestors from the prior, and return it as their child."""
    memory = builder.memory
    latent = [each for each in nodes if not each.observed]
    flow: Flow[Wired] = Flow([*builder.steps, *latent], memory.size)
    parents = mask_of(memory.size, *(sources for sources, _ in node.edges))
    above = flow.above(parents)
    # A copy of all of memory keeps every random index's strides.
    known = np.flatnonzero(memory.known)
    start = memory.reserve(memory.size)
    memory.fix(start + known, memory.values[known])
    moved = np.arange(start) + start
    steps = [relocated_step(part, moved) for step in builder.steps for part in step.only(above)]
    ancestors = [
        relocated_node(part, moved) for each in latent for part in each.where(above[each.first])
    ]
    builder.steps += steps + build_forward_steps(builder, ancestors, purpose)
    return relocated_node(node, moved)
