"""The plain evaluator, run on many states at once.

On a small model NumPy's time goes into its calls, so twenty states cost little more than one.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np

from bmodel.dsl.ir.evaluator import REDUCERS, Runnable, pieces_of, run_call, run_step, running_order
from bmodel.dsl.ir.expr import Expr, evaluate
from bmodel.dsl.ir.flow import Flow, read_by, restrict_steps
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.dsl.ir.steps import IDENTITY, Assign, Call, Piece, Step

MOST_CELLS = 500_000  # in a batch of several workspaces


def largest_batch(workspace: Floats) -> int:
    """How many copies of the workspace one batch may have."""
    return max(1, MOST_CELLS // len(workspace))


class Batch:
    """Copies of a workspace, as the rows of `values`."""

    def __init__(self, workspace: Floats, count: int) -> None:
        self.values = np.tile(workspace, (count, 1))
        self._flat = self.values.reshape(-1)
        self._starts = len(workspace) * np.arange(count)[:, None]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, cells: Ints) -> Floats:
        """These cells of each workspace. There may be a row of cells for each."""
        return np.asarray(self._flat[self._starts + cells])

    def evaluate(self, expr: Expr, rows: int) -> Floats:
        """The expression, as (workspaces, rows)."""
        result = np.empty((len(self), rows))
        result[:] = evaluate(expr, cast(Floats, self))
        return result

    def run(self, steps: Sequence[Runnable]) -> None:
        """Run steps that are in running order, in every workspace."""
        for step in steps:
            if isinstance(step, Assign):
                self._assign(step)
            elif isinstance(step, Call):
                run_call(step, self.values)
            else:
                for workspace in self.values:
                    run_step(step, workspace)

    def _assign(self, step: Assign) -> None:
        results = [self.evaluate(piece.value, len(piece)) for piece in step.pieces]
        if step.combine:
            self.values[:, step.cells] = IDENTITY[step.combine]
        for piece, result in zip(step.pieces, results, strict=True):
            cells = self._starts + piece.cells
            if step.combine:
                REDUCERS[step.combine].at(self._flat, cells.ravel(), result.ravel())
            else:
                self._flat[cells] = result


class BatchProbe:
    """Computes the rows of some pieces at many points.

    A point has a value for each of `inputs`: those cells of the state that the pieces depend on.
    """

    def __init__(
        self, flow: Flow[Step], pieces: Sequence[Piece], state: Ints, workspace: Floats
    ) -> None:
        needed = flow.above(read_by(flow.size, pieces))
        self.inputs = state[needed[state]]
        self._steps = running_order(Flow(restrict_steps(flow.units, needed), flow.size))
        self._pieces = pieces
        self._workspace = workspace

    @property
    def cost(self) -> int:
        """Roughly how many numbers are computed for one point."""
        assigned = pieces_of(self._steps)
        return sum(len(piece) * piece.value.weight for piece in (*assigned, *self._pieces))

    def rows(self, points: Floats) -> Floats:
        """The pieces end to end, as (points, rows)."""
        size = largest_batch(self._workspace)
        return np.vstack([self._rows(points[at : at + size]) for at in range(0, len(points), size)])

    def _rows(self, points: Floats) -> Floats:
        batch = Batch(self._workspace, len(points))
        batch.values[:, self.inputs] = points
        batch.run(self._steps)
        return np.hstack([batch.evaluate(piece.value, len(piece)) for piece in self._pieces])
