"""The joint log density of a model, at given values of its unknowns."""

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.evaluator import log_density, run_steps
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.dsl.simplify.normal_form import simplify_steps
from bmodel.dsl.simplify.ties import protect_ties
from bmodel.grammar.errors import Code, ModelError


def log_density_at(bound: BoundModel, cells: Ints, numbers: Floats) -> float:
    """The joint log density, with these numbers in the unknowns' cells.

    Conditions are checked as written. Densities are simplified, for the tails' sake.
    """
    graph = bound.graph
    memory = graph.memory.copy()
    if len(missing := np.setdiff1d(graph.state, cells)):
        message = f"the log density needs a value for {memory.name(missing[0])}"
        raise ModelError(message, code=Code.UNDEFINED)
    steps, inliner = simplify_steps(memory, protect_ties(graph.steps, graph.terms, memory.size), ())
    smooth = inliner.all(term for term in graph.terms if not term.hard)
    conditions = [term for term in graph.terms if term.hard]
    values = memory.values.copy()
    values[cells] = numbers
    if log_density(conditions, run_steps(graph.steps, values)) < 0:
        return -np.inf
    return log_density(smooth, run_steps(steps, values))
