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
from bmodel.dsl.lowering.densities import shaped
from bmodel.dsl.lowering.formulas import operate
from bmodel.dsl.reductions.summation import sum_out, summable

HOW = "drawn from its exact posterior"
MOST_OUTCOMES = 5000


def choice(builder: Builder, probabilities: Floats) -> Expr:
    weights = shaped(1, probabilities.shape, data(probabilities))
    return load(builder.store(as_number(operate(builder, "random_category", weights)), 1))


def draw_parts(builder: Builder, case: Case, moved: Ints) -> None:
    for part in case.parts:
        builder.write(moved[part.cells], part.draws(builder, moved))


def draw_cases(builder: Builder, solution: Solution, cells: Ints) -> None:
    """Draw from every case, and keep one."""
    chosen, pieces = choice(builder, solution.weights), []
    for number, case in enumerate(solution.cases, 1):
        moved = np.arange(len(case.point))
        moved[cells] = builder.memory.allocate(len(cells))
        fixed = np.intersect1d(case.fixed, cells)
        builder.memory.fix(moved[fixed], case.point[fixed])
        draw_parts(builder, case, moved)
        pieces.append(Piece(cells, apply("eq", chosen, number) * load(moved[cells])))
    builder.emit(Assign(tuple(pieces), "add"))


def finite_drawn(builder: Builder, case: Case, graph: Graph) -> Graph:
    """By the native elimination where it applies, and otherwise from a list of all outcomes."""
    cells, chosen = concat_indices(each.first for each in case.finite), summable(graph)
    if sum(map(len, chosen)) == len(cells) and isinstance(summed := sum_out(graph, chosen), Graph):
        values = summed.memory.values.copy()
        values[summed.state] = case.point[summed.state]
        require(log_density(summed.terms, run_steps(summed.steps, values)) > -np.inf, IMPOSSIBLE)
        return summed
    outcomes = case.network([]).outcomes(cells.tolist())
    count = len(outcomes.values)
    require(count <= MOST_OUTCOMES, "there are too many outcomes to list")
    start = builder.store(data(outcomes.values.ravel()), outcomes.values.size)
    triple = choice(builder, outcomes.probabilities.astype(float)), data(len(cells)), data(count)
    builder.write(cells, pick(start + np.arange(len(cells)), triple))
    return graph


def independently_drawn(solution: Solution, graph: Graph) -> Graph:
    """`graph` is the one that was solved."""
    builder, first = Builder(graph.memory), solution.cases[0]
    if len(solution.cases) > 1 or np.isin(graph.state, first.fixed).any():
        draw_cases(builder, solution, graph.state)
    else:
        draw_parts(builder, first, np.arange(len(first.point)))
        graph = finite_drawn(builder, first, graph) if first.finite else graph
    recovery = Recovery(tuple(builder.steps), graph.unknowns, HOW)
    return replace(graph, steps=(), terms=(), unknowns=(), recoveries=(*graph.recoveries, recovery))
