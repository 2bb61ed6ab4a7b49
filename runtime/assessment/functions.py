"""Computations compiled to run at any points, and not only at a fit's own draws."""

from collections.abc import Callable

from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.predictive.conditionals import Computation
from bmodel.runtime.codegen.compiler import kernel_of, program_for_cells
from bmodel.runtime.posterior.model_states import Restored
from bmodel.runtime.posterior.posterior import Posterior

Function = Callable[[Floats], Floats]
"""From (inputs, chains, draws) to (outputs, chains, draws)."""


def compiled(run: Posterior, computation: Computation) -> Function:
    """The function takes as many chains as the run has, and uses the run's cores."""
    side = Restored(run.bound, run.settings, 0, "", {})
    side.graph = graph = Graph(computation.memory.copy(), (), (), (), ())
    wanted = graph.mask(computation.outputs)
    kernel = kernel_of(graph, program_for_cells(graph.memory, computation.steps, wanted, ()))

    def function(points: Floats) -> Floats:
        states = points.transpose(1, 2, 0)
        return side.replayed(kernel, computation.outputs, states, computation.inputs)

    return function
