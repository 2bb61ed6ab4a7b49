"""Drawing nodes from their own distributions."""

from collections.abc import Iterable

import numpy as np

from bmodel.dsl.ir.expr import take
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.steps import Step
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import draw_of
from bmodel.dsl.lowering.laws import can_draw
from bmodel.grammar.errors import ModelError


def drawable(node: Node) -> bool:
    """Whether the node is a proper distribution that can be drawn from, given its parents."""
    censored = node.bounded and not node.normalised
    return can_draw(node.distribution, node.bounded) and not censored and not node.ring


def forward_steps(builder: Builder, nodes: Iterable[Node]) -> list[Step]:
    """Steps that draw the cells of these nodes that are not known."""
    inner = Builder(builder.memory)
    for node in nodes:
        if len(missing := np.flatnonzero(~inner.memory.known[node.cells])):
            if not drawable(node):
                message = (
                    f"{node.name} cannot be simulated: {node.distribution.name} has no draws here"
                )
                raise ModelError(message, node.span)
            inner.write(node.cells[missing], take(draw_of(inner, node), missing))
    return inner.steps
