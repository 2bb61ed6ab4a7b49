"""What can be said in a few numbers about a Dirichlet vector or a Wishart matrix."""

from collections.abc import Callable

import numpy as np

from bmodel.dsl.exact.integration.sources import Sources
from bmodel.dsl.exact.refusal import require
from bmodel.dsl.exact.solving.parts import Arrays
from bmodel.dsl.exact.variables import RandomVariable
from bmodel.dsl.ir.evaluator import run_steps
from bmodel.dsl.ir.expr import ONE, ZERO, Expr, evaluate, postorder
from bmodel.dsl.ir.flow import read_by, steps_for
from bmodel.dsl.ir.rows import Floats, broadcast_rows, ints
from bmodel.dsl.ir.steps import Assign, Piece
from bmodel.stdlib.distributions.continuous import BETA, GAMMA
from bmodel.stdlib.distributions.multivariate import DIRICHLET, WISHART
from bmodel.stdlib.routines.matrices import INVERSE

TWICE = "it depends on a random vector or matrix in more than one way"


class RandomArrays:
    """`register` names a new variable. Rows go by their first cell."""

    def __init__(self, register: Callable[[RandomVariable], Expr]) -> None:
        self.register = register
        self.sticks: dict[int, tuple[Expr, Floats]] = {}
        self.spent: set[int] = set()
        self.directions: dict[int, tuple[Floats, Expr]] = {}

    def spend(self, plate: Arrays, row: int) -> None:
        """For a marginal law, which says nothing of how it goes with the rest of the row."""
        first = int(plate.table[row, 0])
        require(first not in self.spent and first not in self.sticks, TWICE)
        self.spent.add(first)

    def element(self, plate: Arrays, row: int, place: int) -> Expr:
        if plate.distribution is DIRICHLET:
            return self.share(plate, row, place)
        i, j = divmod(place, size := plate.shape[0])
        require(i == j, "an element off a random matrix's diagonal has no law in closed form")
        if plate.distribution is not WISHART:
            return self.spread_along(plate, row, np.diag(np.eye(size)[i]))
        self.spend(plate, row)
        rate = 0.5 / np.linalg.inv(plate.parameter(row))[i, i]
        return self.register(RandomVariable.of(ZERO, GAMMA, shape=plate.df[row] / 2, rate=rate))

    def share(self, plate: Arrays, row: int, place: int) -> Expr:
        """Each element asked for takes a beta share of what the earlier ones have left."""
        first = int(plate.table[row, 0])
        require(first not in self.spent, TWICE)
        left, alpha = self.sticks.get(first, (ONE, plate.parameter(row).copy()))
        own, alpha[place] = alpha[place], 0
        if not alpha.any():
            return left
        share = self.register(RandomVariable.of(ZERO, BETA, shape1=own, shape2=alpha.sum()))
        self.sticks[first] = left * (1 - share), alpha
        return left * share

    def predictive(self, plate: Arrays, row: int) -> Floats:
        require(plate.distribution is DIRICHLET, TWICE)
        self.spend(plate, row)
        return np.asarray(plate.parameter(row) / plate.parameter(row).sum())

    def spread_along(self, plate: Arrays, row: int, square: Floats) -> Expr:
        """v Sigma v is inverse gamma, where `square` is the outer product of v with itself."""
        first, size = int(plate.table[row, 0]), np.trace(square)
        unit = square / size
        require(np.abs(unit @ unit - unit).max() < 1e-13, TWICE)
        if first not in self.directions or np.abs(self.directions[first][0] - unit).max() > 1e-13:
            self.spend(plate, row)
            shape, rate = (
                (plate.df[row] - len(unit) + 1) / 2,
                (unit * plate.parameter(row)).sum() / 2,
            )
            t = self.register(RandomVariable.of(ZERO, GAMMA, shape=shape, rate=rate))
            self.directions[first] = unit, t**-1
        return float(size) * self.directions[first][1]


def multiple_of_matrix(
    sources: Sources, precision: Expr, array_at: Callable[[int], tuple[Arrays, int] | None]
) -> tuple[int, float] | None:
    """The first cell of a random matrix, if the precision is a number times the one that it gives.

    Only products and inverses may lead there, so what holds at a random matrix always does.
    """
    memory, wanted = sources.memory, Piece(ints([0]), precision)
    steps = steps_for(sources.steps, read_by(memory.size, [wanted]))
    read = np.flatnonzero(read_by(memory.size, [wanted, *steps]) & ~memory.known)
    read = read[sources.step_of[read] < 0]
    if not len(read) or not (found := array_at(int(read[0]))) or found[0].distribution is DIRICHLET:
        return None
    (plate, row), values = found, memory.values.copy()
    pieces = [wanted, *(p for step in steps if isinstance(step, Assign) for p in step.pieces)]
    require(
        np.isin(read, plate.table[row]).all()
        and {node.op for node in postorder(*(p.value for p in pieces))}
        <= {"load", "data", "mul", "times", "div"}
        and all(isinstance(step, Assign) or step.routine is INVERSE for step in steps),
        TWICE,
    )
    ratios, rng = [], np.random.default_rng(0)
    for _ in range(2):
        root = rng.normal(size=(plate.shape[0], 3 * plate.shape[0]))
        values[plate.table[row]] = (matrix := root @ root.T).ravel()
        own = matrix if plate.distribution is WISHART else np.linalg.inv(matrix)
        result = evaluate(precision, run_steps(steps, values))
        require(len(result) == own.size, TWICE)
        ratios.append(broadcast_rows(result, own.size) / own.ravel())
    require(np.ptp(ratios) <= 1e-9 * ratios[0][0], TWICE)
    return int(plate.table[row, 0]), float(ratios[0][0])
