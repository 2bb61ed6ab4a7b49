"""The peak of a smooth log density and its curvature, from a start that is near.

Each round measures the curvature by differences of the gradient, and then climbs by BFGS in the
coordinates that this whitens. So every step and tolerance is in standard deviations.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bmodel.clock import check_time
from bmodel.dsl.ir.rows import Floats, Mask

Objective = Callable[[Floats], tuple[float, Floats]]
"""The log density at a point and its gradient. An impossible point has -inf."""

FIRST_SPREAD = 0.1  # of each coordinate, until the curvature is known
NUDGE = 1e-3  # for a difference of gradients
MOST_ROUNDS = 8
MOST_STEPS = 40  # in a round
MOST_HALVINGS = 20  # of a step
ARRIVED = 1e-5  # the distance from the peak at which a climb ends
NEAR = 0.01  # the distance that counts as the peak, if the climb can get no nearer
SHORT_STEP = 0.3  # within which the gradient is a better guide than rounded values
MEASURED = 25  # a curvature holds if it is within this factor of the one that set its nudge
LEAST_CURVATURE = 1e-4  # so that a flat axis grows by steps
RIDGE = 1e-13  # an eigenvalue of the correlations that is only rounding
LEAST_FALL = 0.02  # one standard deviation past the peak, where a normal has 0.5
WIDE_ROUNDS = 5
# These are in a bounded unknown's coordinate, which is like the log of its distance from a bound.
LONGEST_STEP = 2
DRIFT = 2  # from the start, after which the bound itself is tried
REACH = 12  # from the start, which stands for the bound
STEEPEST_SPIKE = 2  # a density that rises as steeply toward a bound would have infinite mass
LEVEL = 1e-6  # a difference of log densities that counts as none


@dataclass(frozen=True)
class Peak:
    """The highest point that was found, and the normal distribution that fits there."""

    point: Floats
    height: float
    root: Floats  # of the covariance, which is `root @ root.T`
    bound_sides: Floats  # -1 or 1 for a coordinate that is held near a bound, and else 0
    is_unsettled: Mask  # those along which there is no smooth peak
    is_level: bool  # along those the density does not fall, where it might also have a kink

    @property
    def is_smooth(self) -> bool:
        return not self.is_unsettled.any()


def curvature_along(
    gradient_at: Callable[[Floats], Floats], point: Floats, root: Floats, nudge: float
) -> Floats:
    """Minus the Hessian, in the coordinates that `root` whitens, by central differences."""
    falls = [gradient_at(point - nudge * a) - gradient_at(point + nudge * a) for a in root.T]
    return np.asarray(np.reshape(falls, root.T.shape) @ root / (2 * nudge))


def rewhitened(root: Floats, curvature: Floats) -> tuple[Floats, Floats]:
    """The root that whitens this curvature too, and the curvature along each of its axes.

    An axis along which a nudge met an impossible point counts as steep.
    """
    is_blocked = ~np.isfinite(curvature.sum(axis=1))
    curvature = np.where(is_blocked[:, None] | is_blocked, 0, curvature)
    curvature[is_blocked, is_blocked] = 2 * MEASURED
    curvatures, axes = np.linalg.eigh((curvature + curvature.T) / 2)
    return root @ axes / np.sqrt(np.maximum(np.abs(curvatures), LEAST_CURVATURE)), curvatures


def wide_root(objective: Objective, point: Floats) -> Floats:
    """A root from gradients a standard deviation apart, which a kink does not mislead."""
    root = FIRST_SPREAD * np.eye(len(point))
    for _ in range(WIDE_ROUNDS):
        root, _ = rewhitened(root, curvature_along(lambda at: objective(at)[1], point, root, 1))
    return root


def find_peak(objective: Objective, start: Floats, is_bounded: Mask) -> Peak:
    """Climb from the start. Coordinates that are `is_bounded` may end at their bounds."""
    search = _Search(objective, start, is_bounded)
    for _ in range(MOST_ROUNDS):
        curvatures = search.measure()
        root = search.root
        is_doubtful = (curvatures < 1 / MEASURED) | (curvatures > MEASURED)
        is_doubtful |= ~(np.abs(root.T @ search.gradient) < NEAR)
        search.climb()
        if not is_doubtful.any():
            break
        search.hold_at_bounds()
    is_level = _on_ridges(search.root) | search.still_rising()
    if is_level.any():
        return search.peak(is_level, is_level=True)
    variances = root**2
    shares = variances[:, is_doubtful].sum(axis=1) * len(root)
    return search.peak(shares > variances.sum(axis=1) / 2, is_level=False)


def _on_ridges(root: Floats) -> Mask:
    """The coordinates that trade against each other so freely that only rounding held them."""
    if not root.size:
        return np.zeros(len(root), dtype=bool)
    spreads = np.linalg.norm(root, axis=1)
    axes, lengths, _ = np.linalg.svd(root / np.where(spreads, spreads, 1)[:, None])
    if (lengths[-1] / lengths[0]) ** 2 > RIDGE:
        return np.zeros(len(root), dtype=bool)
    return np.asarray(axes[:, 0] ** 2 > 1 / (4 * len(root)))


class _Search:
    """A point on its way up, with the root of the covariance that was last measured."""

    def __init__(self, objective: Objective, start: Floats, is_bounded: Mask) -> None:
        self.objective = objective
        self.start = start
        self.is_bounded = is_bounded
        self.is_at_bound = np.zeros(len(start), dtype=bool)
        self.root: Floats = FIRST_SPREAD * np.eye(len(start))
        self.point = start
        self.height, self.gradient = objective(start)

    @property
    def distance(self) -> float:
        """The length of Newton's step to the peak."""
        return float(np.linalg.norm(self.root.T @ self.gradient))

    def peak(self, is_unsettled: Mask, is_level: bool) -> Peak:
        sides = np.sign(self.point - self.start) * self.is_at_bound
        return Peak(self.point, self.height, self.root, sides, is_unsettled, is_level)

    def measure(self) -> Floats:
        """Renew the root. Return the curvature along each of its axes, as the last one saw it."""
        falls = np.empty(self.root.T.shape)
        for fall, axis in zip(falls, self.root.T, strict=True):
            check_time()
            nudge = NUDGE / max(1, self._bounded_length(axis))
            fall[:] = (self.gradient - self.objective(self.point + nudge * axis)[1]) / nudge
        self.root, curvatures = rewhitened(self.root, falls @ self.root)
        return curvatures

    def _bounded_length(self, step: Floats) -> float:
        return float(np.abs(step[self.is_bounded]).max(initial=0))

    def climb(self) -> None:
        """Take BFGS steps until the peak is reached, or a coordinate has gone a long way."""
        first = self.point
        inverse = np.eye(self.root.shape[1])
        for _ in range(MOST_STEPS):
            if self.distance < ARRIVED or self._bounded_length(self.point - first) > REACH:
                return
            slope = self.root.T @ self.gradient
            step = self._step_along(inverse @ slope)
            if step is None:
                return
            bend = slope - self.root.T @ self.gradient
            if (curvature := step @ bend) > 0:
                image = inverse @ bend
                inverse += (1 + bend @ image / curvature) * np.outer(step, step) / curvature
                inverse -= (np.outer(image, step) + np.outer(step, image)) / curvature

    def _step_along(self, step: Floats) -> Floats | None:
        """Move by as much of a whitened step as gains, and return that much."""
        step = step / max(1, self._bounded_length(self.root @ step) / LONGEST_STEP)
        for _ in range(MOST_HALVINGS):
            check_time()
            point = self.point + self.root @ step
            height, gradient = self.objective(point)
            length = np.linalg.norm(step)
            is_flatter = np.linalg.norm(self.root.T @ gradient) < self.distance / 2
            if height > self.height or (is_flatter and length < SHORT_STEP):
                self.point, self.height, self.gradient = point, height, gradient
                return step
            if length < ARRIVED:
                break
            step = step / 2
        return None

    def hold_at_bounds(self) -> None:
        """Take each coordinate that has drifted toward a bound there, unless that is lower."""
        drifts = self.point - self.start
        for place in np.flatnonzero(self.is_bounded & ~self.is_at_bound & (np.abs(drifts) > DRIFT)):
            further = max(REACH - abs(drifts[place]), 1)
            point = self.point.copy()
            point[place] += np.sign(drifts[place]) * further
            height, gradient = self.objective(point)
            if -LEVEL < height - self.height < STEEPEST_SPIKE * further:
                self.point, self.height, self.gradient = point, height, gradient
                self.is_at_bound[place] = True
                spreads = np.linalg.norm(self.root, axis=1)
                self.root = np.diag(spreads)[:, ~self.is_at_bound]

    def still_rising(self) -> Mask:
        """The coordinates that lead on to a plateau, as a logistic slope does under separation."""
        way = np.linalg.lstsq(self.root, (self.point - self.start) * ~self.is_at_bound)[0]
        if not way.any():
            return np.zeros(len(self.point), dtype=bool)
        step = self.root @ way / np.linalg.norm(way)
        is_level = self.objective(self.point + step)[0] > self.height - LEAST_FALL
        return np.asarray(is_level & (np.abs(step) > np.linalg.norm(self.root, axis=1) / 2))
