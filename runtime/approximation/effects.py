"""Which unknowns are random effects, and the means to whiten them.

A hierarchy's joint mode lies in the neck of its funnel, and says nothing. So effects are
integrated out, and a mode is sought only for the other unknowns, which are the parameters.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from bmodel.dsl.conjugacy.gaussian import quadratic_in
from bmodel.dsl.conjugacy.statistics import Obstacle
from bmodel.dsl.ir.evaluator import pieces_of
from bmodel.dsl.ir.expr import ZERO, Expr, memory_reads, possible_addresses, postorder
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Node, Unknown
from bmodel.dsl.ir.rows import Mask
from bmodel.dsl.lowering.inspection import elements
from bmodel.dsl.reductions.fields import Field, Predictor, may_be_in_field
from bmodel.dsl.reductions.pipeline import FEWEST_EFFECTS
from bmodel.dsl.reductions.whitening import Whitener, whitener_of
from bmodel.runtime.recording import NO_CELLS
from bmodel.stdlib.distributions.continuous import NORMAL

SUMS = {"add", "plus"}
PRODUCTS = {"mul", "times", "div"}
NO_STAND_IN = Predictor(ZERO, ZERO, NO_CELLS, NO_CELLS)  # all that a normal likelihood needs


def effect_names(graph: Graph) -> set[str]:
    """The arrays whose priors have unknown parameters, and those that are non-centred by hand.

    The graph is the model's own, before it is simplified.
    """
    flow = Flow(graph.steps, graph.memory.size)
    random = flow.below(graph.mask(graph.state))
    plates: dict[str, list[Unknown]] = {}
    for unknown in graph.unknowns:
        if not unknown.discrete:
            plates.setdefault(unknown.node.name, []).append(unknown)

    def are_effects(own: list[Unknown]) -> bool:
        if any(each.node.reads(random).any() for each in own):
            return True
        if not all(_is_standard_normal(each.node) for each in own):
            return False
        return _is_scaled(graph, graph.mask(*(each.cells for each in own)), random)

    return {
        name
        for name, own in plates.items()
        if sum(each.table.size for each in own) >= FEWEST_EFFECTS and are_effects(own)
    }


def _is_standard_normal(node: Node) -> bool:
    if node.distribution is not NORMAL or node.bounded:
        return False
    return [elements(each).number for each in node.arguments.values()] == [0, 1]


def _is_scaled(graph: Graph, own: Mask, random: Mask) -> bool:
    """Whether the model multiplies any of the `own` cells by something else that is random."""
    for product in _products(graph):
        is_own = [_is_linear_in(factor, own) for factor in product.args]
        others = (factor for factor, mine in zip(product.args, is_own, strict=True) if not mine)
        if any(is_own) and any(_reads(factor, random) for factor in others):
            return True
    return False


def _products(graph: Graph) -> Iterator[Expr]:
    arguments = (elements(each) for node in graph.nodes for each in node.arguments.values())
    values = (piece.value for piece in pieces_of(graph.steps))
    return (each for each in postorder(*arguments, *values) if each.op in PRODUCTS)


def _is_linear_in(expr: Expr, marked: Mask) -> bool:
    """Whether a marked cell enters it through nothing but arithmetic."""
    if expr.op in SUMS | PRODUCTS:
        return any(_is_linear_in(each, marked) for each in expr.args)
    return expr.op in ("load", "pick") and _reads(expr, marked)


def _reads(expr: Expr, marked: Mask) -> bool:
    return any(np.any(marked[possible_addresses(leaf)]) for leaf in memory_reads(expr))


def whitener_for(graph: Graph, effects: Sequence[Unknown]) -> tuple[Whitener | None, bool]:
    """The means to whiten as many of the effects as can be, and whether all are then normal."""
    if not effects:
        return None, False
    if whitener := whitener_of(graph, effects, []):
        return whitener, False
    if all(map(may_be_in_field, effects)) and sum(e.geometry == "sum_zero" for e in effects) < 2:
        quadratic = quadratic_in(graph, effects)
        if not isinstance(quadratic, Obstacle):
            return Whitener(Field(tuple(effects), (NO_STAND_IN,), quadratic)), True
    return None, False
