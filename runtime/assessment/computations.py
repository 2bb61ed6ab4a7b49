"""Computations compiled to run at any points, and not only at a fit's own draws."""

from collections.abc import Callable

from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.predictive.conditionals import Computation
from bmodel.runtime.target import Target

Function = Callable[[Floats], Floats]
"""From (inputs, chains, draws) to (outputs, chains, draws)."""


def compile_computation(computation: Computation, cores: int) -> Function:
    """The computation as a function, which shares the chains among this many cores."""
    target = Target(Graph(computation.memory, (), (), (), ()))
    kernel = target.compile_steps(computation.steps, computation.outputs)

    def function(points: Floats) -> Floats:
        states = points.transpose(1, 2, 0)
        return target.replay(kernel, computation.outputs, states, computation.inputs, cores=cores)

    return function
