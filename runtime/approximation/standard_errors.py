"""Any cells at a mode, with their standard errors by the delta method."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bmodel.clock import check_time
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.rows import Floats, Ints, Mask
from bmodel.dsl.ir.steps import Step
from bmodel.runtime.approximation.laplace import probes_of
from bmodel.runtime.approximation.summit import Summit
from bmodel.runtime.posterior.posterior import Posterior

NUDGE = 1e-3  # standard deviations
MOST_PROBES = 2000  # of the effects, past which their standard errors may be off by 2%
ONTO_BOUND = 1000  # a move of a coordinate, after which its distance from a bound underflows
BATCH = 2**21  # numbers that are replayed at once


@dataclass(frozen=True)
class AtMode:
    """Figures for each of some cells. Both are NaN for one that has no value at a mode."""

    values: Floats
    errors: Floats


def drawn_cells(posterior: Posterior, steps: Sequence[Step] = ()) -> Mask:
    """The cells that the mode does not fix: predictions, what was summed out, and what follows."""
    removed = (each.cells for recovery in posterior.graph.recoveries for each in recovery.removed)
    return _below(posterior, steps, posterior.graph.mask(*removed))


def _below(posterior: Posterior, steps: Sequence[Step], marked: Mask) -> Mask:
    return Flow([*posterior.bound.graph.steps, *steps], len(marked)).below(marked)


def _limits(near: Floats, on_bounds: Floats) -> Floats:
    """The values on the bounds themselves, for those cells that have one there."""
    return np.where(np.isnan(on_bounds), near, on_bounds)


class DeltaMethod:
    """Follows cells as the mode moves by one standard deviation along each of its axes."""

    def __init__(self, summit: Summit) -> None:
        self.summit = summit
        self.moves = summit.marginal.with_effects(summit.peak.root).T
        self.toward_bounds = np.zeros(len(summit.marginal.point))
        self.toward_bounds[summit.marginal.parameters] = ONTO_BOUND * summit.peak.bound_sides

    def at_mode(self, posterior: Posterior, cells: Ints, steps: Sequence[Step]) -> AtMode:
        """The cells of a `scratch()` posterior, after the model's steps and then these."""
        marginal = self.summit.marginal
        values = np.full(len(cells), np.nan)
        errors = np.full(len(cells), np.nan)
        is_fixed = ~drawn_cells(posterior, steps)[cells]
        if not is_fixed.any():
            return AtMode(values, errors)
        cells = cells[is_fixed]
        target = posterior.target.extended()
        kernel = target.compile_recovery(cells, steps)

        def replayed(moves: Floats) -> Floats:
            points = (marginal.point + moves)[None]
            return np.asarray(posterior.replay(target, kernel, cells, points)[:, 0])

        def variances_along(moves: Floats) -> Floats:
            check_time()
            slopes = (replayed(NUDGE * moves) - replayed(-NUDGE * moves)) / (2 * NUDGE)
            return np.asarray((slopes**2).sum(axis=1))

        size = len(marginal.point)
        rows = 1 + BATCH // (size + len(cells))
        variances = np.zeros(len(cells))
        for start in range(0, len(self.moves), rows):
            variances += variances_along(self.moves[start : start + rows])
        if self._depends_on(posterior, steps, self.summit.effect_names)[cells].any():
            for probes in probes_of(len(marginal.effects), MOST_PROBES, rows):
                moves = np.zeros((len(probes), size))
                moves[:, marginal.effects] = marginal.coloured(probes)
                variances += variances_along(moves)
        unsettled = self.summit.names_at(self.summit.peak.is_unsettled)
        is_known = (variances > 0) & ~self._depends_on(posterior, steps, unsettled)[cells]
        here, nearer = replayed(np.outer([0, 1], self.toward_bounds)).T
        values[is_fixed] = np.where(variances > 0, here, _limits(here, nearer))
        errors[is_fixed] = np.where(is_known, np.sqrt(variances), np.nan)
        return AtMode(values, errors)

    @staticmethod
    def _depends_on(posterior: Posterior, steps: Sequence[Step], names: Sequence[str]) -> Mask:
        own = (each for each in posterior.reductions.plain.unknowns if each.node.name in names)
        return _below(posterior, steps, posterior.graph.mask(*(each.cells for each in own)))
