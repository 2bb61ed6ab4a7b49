"""Solvers that keep failing. A failed solve has no result, so its state is rejected."""

from collections.abc import Sequence

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.rows import Floats
from bmodel.grammar import tree

TOLERATED_FAILURES = 0.002  # as a share of the solves


def failed_solves(bound: BoundModel, chains: Sequence[Floats]) -> list[tuple[tree.Call, float]]:
    """Each call that fails too often in the chains' memories, with the share of its worst row."""
    shares = {
        call: float(np.nan_to_num([values[cells] for values in chains]).mean(axis=0).max())
        for call, cells in bound.scope.failure_rates.items()
    }
    return [(call, share) for call, share in shares.items() if share > TOLERATED_FAILURES]
