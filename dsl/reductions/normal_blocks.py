"""Unknowns that can be drawn, or integrated out, as one normal block."""

from collections.abc import Sequence

from bmodel.dsl.conjugacy.factorisation import System
from bmodel.dsl.conjugacy.gaussian import Quadratic, quadratic_in
from bmodel.dsl.conjugacy.statistics import Obstacle
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.reductions.integration import system_of

COSTLIEST_FACTOR = 3e7  # instructions
TOO_LARGE = Obstacle("its precision matrix is too large to factor")


def gaussian_block(
    graph: Graph, unknowns: Sequence[Unknown]
) -> tuple[Quadratic, System] | Obstacle:
    """The unknowns' joint normal conditional and its system, if that is affordable to solve."""
    quadratic = quadratic_in(graph, unknowns)
    if isinstance(quadratic, Obstacle):
        return quadratic
    system = system_of(quadratic)
    if system.work > COSTLIEST_FACTOR:
        return TOO_LARGE
    return quadratic, system
