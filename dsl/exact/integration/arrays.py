"""What can be said in a few numbers about a Dirichlet vector or a Wishart matrix."""

from collections.abc import Callable

import numpy as np

from bmodel.dsl.exact.closed_forms.parts import ArrayPart
from bmodel.dsl.exact.integration.sources import Sources
from bmodel.dsl.exact.refusal import require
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
    """Writes what is asked of random vectors and matrices in variables, which `register` names.

    Each vector or matrix goes by its first cell.
    """

    def __init__(self, register: Callable[[RandomVariable], Expr]) -> None:
        self.register = register
        # What is left of a Dirichlet vector, and the weights of the elements not yet asked for.
        self._sticks: dict[int, tuple[Expr, Floats]] = {}
        self._spent: set[int] = set()
        # The one projection that has been asked of a matrix, and the variance along it.
        self._directions: dict[int, tuple[Floats, Expr]] = {}

    def _spend(self, plate: ArrayPart, row: int) -> None:
        """Use a row up for a marginal law, which says nothing of how it goes with the rest."""
        first = int(plate.table[row, 0])
        require(first not in self._spent and first not in self._sticks, TWICE)
        self._spent.add(first)

    def element(self, plate: ArrayPart, row: int, place: int) -> Expr:
        if plate.distribution is DIRICHLET:
            return self._share(plate, row, place)
        size = plate.shape[0]
        i, j = divmod(place, size)
        require(i == j, "an element off a random matrix's diagonal has no law in closed form")
        if plate.distribution is not WISHART:
            return self.spread_along(plate, row, np.diag(np.eye(size)[i]))
        self._spend(plate, row)
        rate = 0.5 / np.linalg.inv(plate.parameter(row))[i, i]
        return self.register(RandomVariable.of(ZERO, GAMMA, shape=plate.df[row] / 2, rate=rate))

    def _share(self, plate: ArrayPart, row: int, place: int) -> Expr:
        """Each element asked for takes a beta share of what the earlier ones have left."""
        first = int(plate.table[row, 0])
        require(first not in self._spent, TWICE)
        left, alpha = self._sticks.get(first, (ONE, plate.parameter(row).copy()))
        own = alpha[place]
        alpha[place] = 0
        if not alpha.any():
            return left
        share = self.register(RandomVariable.of(ZERO, BETA, shape1=own, shape2=alpha.sum()))
        self._sticks[first] = left * (1 - share), alpha
        return left * share

    def predictive(self, plate: ArrayPart, row: int) -> Floats:
        """The probabilities of one category that is drawn with a Dirichlet vector."""
        require(plate.distribution is DIRICHLET, TWICE)
        self._spend(plate, row)
        return np.asarray(plate.parameter(row) / plate.parameter(row).sum())

    def spread_along(self, plate: ArrayPart, row: int, square: Floats) -> Expr:
        """v Sigma v is inverse gamma, where `square` is the outer product of v with itself."""
        first = int(plate.table[row, 0])
        size = np.trace(square)
        unit = square / size
        require(np.abs(unit @ unit - unit).max() < 1e-13, TWICE)
        if first not in self._directions or np.abs(self._directions[first][0] - unit).max() > 1e-13:
            self._spend(plate, row)
            shape = (plate.df[row] - len(unit) + 1) / 2
            rate = (unit * plate.parameter(row)).sum() / 2
            t = self.register(RandomVariable.of(ZERO, GAMMA, shape=shape, rate=rate))
            self._directions[first] = unit, t**-1
        return float(size) * self._directions[first][1]


def multiple_of_matrix(
    sources: Sources, precision: Expr, array_at: Callable[[int], tuple[ArrayPart, int] | None]
) -> tuple[int, float] | None:
    """If a precision is a number times that of a random matrix: its first cell, and the number.

    Only products and inverses may lead there, so what holds at a random matrix always does.
    """
    memory = sources.memory
    wanted = Piece(ints([0]), precision)
    steps = steps_for(sources.steps, read_by(memory.size, [wanted]))
    read = np.flatnonzero(read_by(memory.size, [wanted, *steps]) & ~memory.known)
    read = read[sources.step_of[read] < 0]
    if not len(read) or not (found := array_at(int(read[0]))):
        return None
    plate, row = found
    if plate.distribution is DIRICHLET:
        return None
    pieces = [wanted, *(p for step in steps if isinstance(step, Assign) for p in step.pieces)]
    operations = {node.op for node in postorder(*(piece.value for piece in pieces))}
    require(np.isin(read, plate.table[row]).all(), TWICE)
    require(operations <= {"load", "data", "mul", "times", "div"}, TWICE)
    require(all(isinstance(step, Assign) or step.routine is INVERSE for step in steps), TWICE)
    values = memory.values.copy()
    rng = np.random.default_rng(0)
    ratios = []
    for _ in range(2):
        root = rng.normal(size=(plate.shape[0], 3 * plate.shape[0]))
        matrix = root @ root.T
        values[plate.table[row]] = matrix.ravel()
        own = matrix if plate.distribution is WISHART else np.linalg.inv(matrix)
        result = evaluate(precision, run_steps(steps, values))
        require(len(result) == own.size, TWICE)
        ratios.append(broadcast_rows(result, own.size) / own.ravel())
    require(np.ptp(ratios) <= 1e-9 * ratios[0][0], TWICE)
    return int(plate.table[row, 0]), float(ratios[0][0])
