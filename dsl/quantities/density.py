"""The joint log density at given values, and the value of an expression in data."""

from collections.abc import Sequence

import numpy as np

from bmodel.dsl.binding.build import Bound, build_block
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.library import Library
from bmodel.dsl.ir.evaluator import log_density, run_steps
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.dsl.simplify.normal_form import simplify_steps
from bmodel.dsl.simplify.ties import protect_ties
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError


def log_density_at(bound: Bound, cells: Ints, numbers: Floats) -> float:
    """Conditions are checked as written. Densities are simplified, for the tails' sake."""
    graph, memory = bound.graph, bound.graph.memory.copy()
    if len(missing := np.setdiff1d(graph.state, cells)):
        raise ModelError(f"the log density needs a value for {memory.name(missing[0])}")
    steps, inliner = simplify_steps(memory, protect_ties(graph.steps, graph.terms, memory.size), ())
    smooth = inliner.all(term for term in graph.terms if not term.hard)
    values = memory.values.copy()
    values[cells] = numbers
    if log_density((term for term in graph.terms if term.hard), run_steps(graph.steps, values)) < 0:
        return -np.inf
    return log_density(smooth, run_steps(steps, values))


def value_of(
    expression: tree.Expression,
    data: dict[str, Datum],
    library: Library,
    beside: Sequence[tree.Statement] = (),
) -> Floats:
    target = tree.Target("the result", None, expression.span)
    bound = build_block(
        [*beside, tree.Deterministic(target, expression, expression.span)], (), data, library
    )
    memory = bound.graph.memory
    cells = memory.variables[target.name].cells
    if not memory.known[cells].all():
        raise ModelError(
            f"{expression.span.text} is random, so it has no single value", expression.span
        )
    return np.squeeze(memory.values[cells])
