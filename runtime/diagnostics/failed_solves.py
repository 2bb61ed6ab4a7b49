"""Solvers that keep failing. A failed solve has no result, so its state is rejected."""

from collections.abc import Sequence

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.functionals import SOLVERS
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.ir.system import Problem
from bmodel.grammar import tree

TOLERATED_FAILURES = 0.002  # as a share of the solves
CAUSES = {
    Problem.EQUATIONS: "There the solution blows up, a rate is undefined, times are out of order, "
    "or too many steps are needed",
    Problem.INTEGRAL: "There the function is undefined, or its integral does not converge",
    Problem.ROOT: "There the function has the same sign at both limits, or is undefined",
}


def failed_solves(bound: BoundModel, chains: Sequence[Floats]) -> list[tuple[tree.Call, float]]:
    """Each call that fails too often in the chains' memories, with the share of its worst row."""
    shares = {
        call: float(np.nan_to_num([values[cells] for values in chains]).mean(axis=0).max())
        for call, cells in bound.scope.failure_rates.items()
    }
    return [(call, share) for call, share in shares.items() if share > TOLERATED_FAILURES]


def why_it_fails(call: tree.Call) -> str:
    return CAUSES[SOLVERS[call.name].problem]
