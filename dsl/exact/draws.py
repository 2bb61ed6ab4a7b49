"""Independent draws from a solution, as a graph with no unknowns left."""

from dataclasses import replace

import numpy as np

from bmodel.dsl.exact.refusal import require
from bmodel.dsl.exact.solution import IMPOSSIBLE, Case, Solution
from bmodel.dsl.ir.evaluator import log_density, run_steps
from bmodel.dsl.ir.expr import Expr, apply, data, load, pick
from bmodel.dsl.ir.graph import Graph, Recovery
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices
from bmodel.dsl.ir.steps import Assign, Piece
from bmodel.dsl.ir.values import as_number
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import rows_of_shape
from bmodel.dsl.lowering.formulas import operate
from bmodel.dsl.reductions.summation import sum_out, summable

MOST_OUTCOMES = 5000  # that are listed to draw from


def add_exact_draws(solution: Solution, graph: Graph) -> Graph:
    """The graph that was solved, with a recovery that draws all its unknowns."""
    builder = Builder(graph.memory)
    case, *others = solution.cases
    if others or np.isin(graph.state, case.fixed).any():
        _draw_cases(builder, solution, graph.state)
    else:
        _draw_parts(builder, case, np.arange(len(case.point)))
        if case.finite:
            graph = _draw_finite(builder, case, graph)
    recovery = Recovery(tuple(builder.steps), graph.unknowns, "drawn from its exact posterior")
    return replace(graph, steps=(), terms=(), unknowns=(), recoveries=(*graph.recoveries, recovery))


def _draw_category(builder: Builder, probabilities: Floats) -> Expr:
    weights = rows_of_shape(1, probabilities.shape, data(probabilities))
    return load(builder.store(as_number(operate(builder, "random_category", weights)), 1))


def _draw_parts(builder: Builder, case: Case, moved: Ints) -> None:
    """`moved` has the place that each of the model's cells is drawn into."""
    for part in case.parts:
        builder.write(moved[part.cells], part.draws(builder, moved))


def _draw_cases(builder: Builder, solution: Solution, cells: Ints) -> None:
    """Draw from every case, and keep one."""
    chosen = _draw_category(builder, solution.weights)
    pieces = []
    for number, case in enumerate(solution.cases, 1):
        moved = np.arange(len(case.point))
        moved[cells] = builder.memory.allocate(len(cells))
        fixed = np.intersect1d(case.fixed, cells)
        builder.memory.fix(moved[fixed], case.point[fixed])
        _draw_parts(builder, case, moved)
        pieces.append(Piece(cells, apply("eq", chosen, number) * load(moved[cells])))
    builder.emit(Assign(tuple(pieces), "add"))


def _draw_finite(builder: Builder, case: Case, graph: Graph) -> Graph:
    """Draw the finite unknowns: by elimination where it applies, or from a list of all outcomes."""
    cells = concat_indices(each.first for each in case.finite)
    chosen = summable(graph)
    if sum(map(len, chosen)) == len(cells) and isinstance(summed := sum_out(graph, chosen), Graph):
        values = summed.memory.values.copy()
        values[summed.state] = case.point[summed.state]
        require(log_density(summed.terms, run_steps(summed.steps, values)) > -np.inf, IMPOSSIBLE)
        return summed
    outcomes = case.network([]).outcomes(cells.tolist())
    count = len(outcomes.values)
    require(count <= MOST_OUTCOMES, "there are too many outcomes to list")
    start = builder.store(data(outcomes.values.ravel()), outcomes.values.size)
    row = _draw_category(builder, outcomes.probabilities.astype(float))
    builder.write(cells, pick(start + np.arange(len(cells)), (row, data(len(cells)), data(count))))
    return graph
