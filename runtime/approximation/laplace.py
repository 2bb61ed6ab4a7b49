"""The density of a model's parameters, with its effects integrated out by Laplace's method.

With g(t, u) the joint log density of parameters t and effects u, that is g at the mode of u, plus
the log determinant of a root R of their covariance there. A whitened field whose stand-ins are
fitted at the mode has R = I. Other effects get a dense R, from differences of the gradient.

The determinant's gradient needs third derivatives, but only summed along the columns of R. Second
differences of the compiled gradient give those, at a cost that no number of parameters raises.
"""

from collections.abc import Iterator
from enum import Enum, auto

import numpy as np

from bmodel.clock import check_time
from bmodel.dsl.ir.rows import Floats
from bmodel.runtime.approximation.block import Block
from bmodel.runtime.approximation.peaks import curvature_along, rewhitened
from bmodel.runtime.mcmc.adaptation.stand_ins import StandIns
from bmodel.stdlib.native.tasks import aligned_copy

# Lengths are in standard deviations of the effects.
NUDGE = 0.01
ARRIVED = 1e-6
WHITE = 0.01  # the most by which a whitened field's curvature may differ from 1
MOST_FITS = 30  # of the stand-ins or of the dense root, at one value of the parameters
STEPS_PER_FIT = 6
MOST_HALVINGS = 30
ROUNDING = 1e-13  # of a log density, as a share of it
MOST_REWHITENED = 300  # effects in a field, which get a dense root if its stand-ins are not exact
PROBING_WORK = 2e7  # instructions for one set of second differences
CALL_COST = 3e4  # instructions in Python, for each gradient
FEWEST_PROBES = 8


class Integration(Enum):
    """How the effects are integrated out."""

    EXACT = auto()  # given the parameters they are normal, or there are none
    SPARSE = auto()  # by Laplace's method, on a whitened field
    DENSE = auto()  # by Laplace's method, with a dense root
    ROUGH = auto()  # as SPARSE, but the stand-ins miss a part of the curvature


def probes_of(size: int, most: int, batch: int) -> Iterator[Floats]:
    """Batches of rows, whose outer products add up to the identity.

    If `most` rows are too few for that, they have random signs, and only the diagonal is exact.
    """
    rng = np.random.default_rng(0)
    count = min(size, most)
    for start in range(0, count, batch):
        rows = min(batch, count - start)
        if count == size:
            yield np.eye(rows, size, start)
        else:
            yield rng.choice([-1.0, 1.0], (rows, size)) / np.sqrt(count)


class Marginal:
    """An `Objective` of the parameters. A call leaves its workspace at the effects' mode."""

    def __init__(self, block: Block, start: Floats) -> None:
        self.block = block
        self.values = aligned_copy(start)
        self.parameters = np.flatnonzero(~block.is_effect)
        self.effects = np.flatnonzero(block.is_effect)
        self.point = self.values[block.position]  # of all the coordinates
        self.root: Floats | None = None  # of the effects' covariance, unless it is the identity
        self.skew = np.zeros(len(self.effects))  # from their mode to their mean
        self._adjoints = block.density.adjoints[: block.size]
        cost = block.density.value_and_gradient.cost + CALL_COST
        affordable = max(int(PROBING_WORK / (2 * cost)), FEWEST_PROBES)
        block.enter(self.values)
        self.integration = self._choose_integration()
        count = len(self.effects)
        most = affordable if self.root is None else count
        if self.integration is Integration.SPARSE and block.are_effects_independent:
            most = 1
        self._probes = next(probes_of(count, most, most), np.zeros((0, 0)))
        # Each call starts from the best so far, so that a wild one does no harm to the next.
        self._best = -np.inf, self.values.copy(), self.point.copy(), self.root

    def _choose_integration(self) -> Integration:
        whitening = self.block.moved.whitening
        if self.block.is_normal or not len(self.effects):
            self.point[self.effects] = 0
            return Integration.EXACT
        if whitening and len(whitening.coordinates) == len(self.effects):
            self._stand_ins = StandIns(self.block, whitening)
            self._settle()
            signs = np.random.default_rng(0).choice([-1.0, 1.0], len(self.effects))
            fall = -self._change_along(self._of_effects(signs))[self.effects]
            if np.sqrt(np.mean((fall - signs) ** 2)) < WHITE:
                return Integration.SPARSE
            if len(self.effects) > MOST_REWHITENED:
                return Integration.ROUGH
        self.root = np.eye(len(self.effects))
        self._refit()
        return Integration.DENSE

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        if self.integration is Integration.EXACT:
            self.point[self.parameters] = parameters
            height, gradient = self.joint(self.point)
            return height, gradient[self.parameters]
        best, self.values[:], self.point[:], self.root = self._best
        self.point[self.parameters] = parameters
        height, gradient = self._with_determinant(*self._settle())
        if not np.isfinite(height + gradient.sum()):
            return -np.inf, np.full(len(parameters), np.nan)
        if height > best:
            self._best = height, self.values.copy(), self.point.copy(), self.root
        return height, gradient[self.parameters]

    def joint(self, point: Floats) -> tuple[float, Floats]:
        """The log density of all the coordinates, and its gradient."""
        self.values[self.block.position] = point
        height = self.block.density.value_and_gradient(self.values)
        gradient = self.values[self._adjoints]
        if not np.isfinite(height + gradient.sum()):
            return -np.inf, np.full(len(point), np.nan)
        return height, gradient

    def with_effects(self, root: Floats) -> Floats:
        """Moves of the parameters as columns, each with the move of the effects' mode."""
        moves = np.zeros((len(self.point), root.shape[1]))
        moves[self.parameters] = root
        if self.integration is not Integration.EXACT:
            for move in moves.T:
                move[self.effects] = self._solve(self._change_along(move)[self.effects])
        return np.nan_to_num(moves)

    def coloured(self, noise: Floats) -> Floats:
        """Rows of standard normals as moves of the effects."""
        return noise if self.root is None else noise @ self.root.T

    def _of_effects(self, move: Floats) -> Floats:
        """A move of the effects, as one of all the coordinates."""
        whole = np.zeros(len(self.point))
        whole[self.effects] = move
        return whole

    def _solve(self, slope: Floats) -> Floats:
        """Newton's step for the effects."""
        return slope if self.root is None else self.root @ (slope @ self.root)

    def _change_along(self, move: Floats) -> Floats:
        """The Hessian times a move."""
        ahead = self.joint(self.point + NUDGE * move)[1]
        return (ahead - self.joint(self.point - NUDGE * move)[1]) / (2 * NUDGE)

    def _has_arrived(self, gradient: Floats) -> bool:
        slope = gradient[self.effects]
        return not slope @ self._solve(slope) > ARRIVED**2

    def _settle(self) -> tuple[float, Floats]:
        """Take the effects to their mode, and fit their covariance there."""
        height, gradient = self.joint(self.point)
        for _ in range(MOST_FITS):
            check_time()
            if height == -np.inf:
                break
            self._ascend(height, gradient)
            is_white = self._refit()
            height, gradient = self.joint(self.point)
            if is_white and self._has_arrived(gradient):
                break
        return height, gradient

    def _ascend(self, height: float, gradient: Floats) -> None:
        """Take a few of Newton's steps with the present covariance, each as far as it gains."""
        for _ in range(STEPS_PER_FIT):
            if self._has_arrived(gradient):
                return
            step = self._of_effects(self._solve(gradient[self.effects]))
            floor = height - ROUNDING * abs(height)
            for _ in range(MOST_HALVINGS):
                height, gradient = self.joint(self.point + step)
                if height >= floor:
                    break
                step /= 2
            else:
                return
            self.point += step

    def _refit(self) -> bool:
        """Fit the covariance where the effects are. Return whether that fit can be believed."""
        if self.root is not None:

            def slope_at(effects: Floats) -> Floats:
                point = self.point.copy()
                point[self.effects] = effects
                return self.joint(point)[1][self.effects]

            curvature = curvature_along(slope_at, self.point[self.effects], self.root, NUDGE)
            self.root, curvatures = rewhitened(self.root, curvature)
            return bool(curvatures.min() > 1 / 2)  # or else the nudges were too short to tell
        self._stand_ins.refit([self.values], self.point[None, None])
        self.block.to_coordinates(self.values)
        self.block.enter(self.values)
        self.point[self.effects] = self.values[self.block.position[self.effects]]
        return True

    def _with_determinant(self, height: float, gradient: Floats) -> tuple[float, Floats]:
        """Add the log determinant to the joint density at the mode, and to its gradient."""
        if height == -np.inf:
            return height, gradient
        trace = 0.0
        trace_gradient = np.zeros(len(gradient))
        nudge = NUDGE / np.abs(self._probes).max()
        for probe in self.coloured(self._probes):
            move = self._of_effects(nudge * probe)
            ahead = self.joint(self.point + move)[1]
            behind = self.joint(self.point - move)[1]
            trace += (ahead - behind) @ move / (2 * nudge**2)
            trace_gradient += (ahead + behind - 2 * gradient) / nudge**2
        self.skew = self._solve(trace_gradient[self.effects]) / 2
        if self.root is not None:
            height += np.linalg.slogdet(self.root)[1]
        if self.integration is Integration.ROUGH:
            height += (trace + len(self.effects)) / 2  # the first order of what is missed
        through_mode = self._change_along(self._of_effects(self.skew))
        return height, gradient + trace_gradient / 2 + through_mode
