"""Drawing nodes from their own distributions."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.expr import take
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.noise import noise_for, tag_of
from bmodel.dsl.ir.steps import Call, Step
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import build_draw
from bmodel.dsl.lowering.laws import can_draw
from bmodel.grammar.errors import Code, ModelError


def drawable(node: Node) -> bool:
    """Whether the node is a proper distribution that can be drawn from, given its parents."""
    censored = node.bounded and not node.normalised
    return can_draw(node.distribution, node.bounded) and not censored and not node.ring


def _keyed(steps: Iterable[Step], node: Node, purpose: str) -> list[Step]:
    """The steps of a node's draw, with each variate keyed by the row of the node that it serves."""
    result: list[Step] = []
    variates = 0
    for step in steps:
        if isinstance(step, Call) and step.routine.random:
            variates += 1
            noise = noise_for(node.first, len(step.outputs), tag_of(purpose, variates))
            result.append(replace(step, noise=noise))
        else:
            result.append(step)
    return result


def build_forward_steps(builder: Builder, nodes: Iterable[Node], purpose: str = "") -> list[Step]:
    """Steps that draw the cells of these nodes that are not known. Purposes share no noise."""
    inner = Builder(builder.memory)
    for node in nodes:
        missing = np.flatnonzero(~inner.memory.known[node.cells])
        if not len(missing):
            continue
        if not drawable(node):
            message = f"{node.name} cannot be simulated: {node.distribution.name} has no draws here"
            raise ModelError(message, node.span, code=Code.UNSUPPORTED)
        first = len(inner.steps)
        inner.write(node.cells[missing], take(build_draw(inner, node), missing))
        inner.steps[first:] = _keyed(inner.steps[first:], node, purpose)
    return inner.steps
