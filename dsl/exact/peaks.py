"""Densities, modes and highest-density regions of a continuous law, from its CDF alone."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bmodel.dsl.exact.inversion import PRECISION, Cdf
from bmodel.dsl.exact.refusal import NoExactAnswer, require
from bmodel.dsl.ir.rows import Floats, Ints

STENCIL = np.arange(-4.0, 5)  # the points of a local polynomial, in steps from its centre
CENTRE = len(STENCIL) // 2
# From the values on the stencil to the value at its centre, and three derivatives.
TO_DERIVATIVES = np.linalg.inv(np.vander(STENCIL, increasing=True))[:4] * [[1], [1], [2], [6]]
STEP_SHARES = 2.0 ** -np.arange(2, 8)  # the steps that are tried, as shares of a point's reach
NEWTON_STEPS = 12
FEWEST_POINTS = 13  # of a mesh
NO_MASS = 1e-11
CONTENDER = 0.8  # a peak of the mesh that is this share of the highest may turn out higher
ROUGH = "its density is not smooth enough"


class _Derivatives(NamedTuple):
    """The CDF at some points, and its first three derivatives."""

    cdf: Floats
    density: Floats
    slope: Floats
    curvature: Floats


class MeshedDensity:
    """A density that is known through its CDF.

    The masses between the points of a mesh give first guesses, and Newton's method on local
    polynomials gives the digits.
    """

    def __init__(self, cdf: Cdf, mesh: Floats) -> None:
        heights = cdf(mesh)
        spans_all = heights[0] < NO_MASS and heights[-1] > 1 - NO_MASS
        require(spans_all, "the ends of its range are not known")
        # Keep points far enough apart for the mass between them to have some digits.
        kept = [0]
        for place, height in enumerate(heights):
            if height - heights[kept[-1]] > 1e-13 + 1e-5 * min(height, 1 - height):
                kept.append(place)
        kept[-1] = len(mesh) - 1
        require(len(kept) >= FEWEST_POINTS, ROUGH)
        self._cdf = cdf
        self._mesh = mesh[kept]
        self._masses = np.diff(heights[kept])
        self._densities = self._masses / np.diff(self._mesh)

    def at(self, x: Floats) -> Floats:
        """The density at these points."""
        mesh = self._mesh
        places = np.clip(np.searchsorted(mesh, x), 1, len(mesh) - 2)
        room = np.minimum(x - mesh[0], mesh[-1] - x)
        densities = np.zeros(len(x))
        if (inside := room > 0).any():
            steps = np.minimum(self._reach(places), room)[inside] / 16
            densities[inside] = self._derivatives(x[inside], steps).density
        return np.maximum(densities, 0)

    def mode(self) -> float:
        """The highest peak. Of equally high ones, the first."""
        heights = self._densities
        bulk = heights[self._masses > 1e-3]
        require(np.ptp(bulk) > 1e-6 * heights.max(), "its density is flat")
        for end in (0, -1):
            # Next to an end the panels hold too little to be compared finely.
            if (heights[end] >= heights * (1 - 1e-15 / self._masses[end])).all():
                return float(self._mesh[end])
        padded = np.pad(heights, 1)
        is_peak = (heights >= padded[:-2]) & (heights > padded[2:])
        peaks = np.flatnonzero(is_peak & (heights > CONTENDER * heights.max()))
        require(peaks.min() > 0 and peaks.max() < len(heights) - 1, ROUGH)
        reach = self._reach(peaks)
        middles = (self._mesh[peaks] + self._mesh[peaks + 1]) / 2
        x = self._polished(middles, reach, lambda at: at.slope / np.abs(at.curvature))
        tops = self._derivatives(x, reach / 8).density
        return float(x[np.argmax(tops >= tops.max() * (1 - 1e-9))])

    def region(self, p: float) -> Floats:
        """The highest-density region of probability p, as a row for each interval."""
        last = len(self._mesh) - 1
        order = np.argsort(-self._densities)
        needed = 1 + np.searchsorted(np.cumsum(self._masses[order]), p)
        inside = np.zeros(len(order) + 2, dtype=int)
        inside[1 + order[:needed]] = 1
        places = np.flatnonzero(np.diff(inside))
        ends = self._mesh[places]
        is_free = (places > 0) & (places < last)
        require(is_free.any(), ROUGH)
        # The region's mass is the sum of the CDF at its ends, with these signs.
        signs = -np.diff(inside)[places[is_free]]
        wanted = p - 1 if places[-1] == last else p

        def newton_step(at: _Derivatives) -> Floats:
            """Towards one height of the density, such that the intervals hold p."""
            require((at.slope * signs < 0).all(), ROUGH)
            run = at.density / at.slope  # how far an end moves with the log density
            logs = np.log(at.density)
            shortfall = wanted - signs @ (at.cdf - at.density * run * logs)
            log_level = shortfall / (signs @ (at.density * run))
            return np.asarray(run * (log_level - logs))

        reach = self._reach(places[is_free])
        ends[is_free] = self._polished(ends[is_free], reach, newton_step)
        level = self._derivatives(ends[is_free], reach / 8).density[0]
        require(self._agrees_with_mesh(ends, level) and (np.diff(ends) > 0).all(), ROUGH)
        return ends.reshape(-1, 2)

    def _agrees_with_mesh(self, ends: Floats, level: float) -> bool:
        """Whether the panels inside the region are above the level, and those outside below it."""
        is_inside = np.searchsorted(ends, self._mesh, side="right") % 2 == 1
        is_inside[-1] = ends[-1] == self._mesh[-1]
        is_whole = is_inside[:-1] == is_inside[1:]
        is_misplaced = (self._densities > level) != is_inside[1:]
        return not (is_whole & is_misplaced & (self._masses > NO_MASS)).any()

    @cached_property
    def _interquartile_range(self) -> float:
        return float(np.ptp(np.interp([0.25, 0.75], np.cumsum(self._masses), self._mesh[1:])))

    def _reach(self, places: Ints) -> Floats:
        """How far the density keeps its form, about these points of the mesh."""
        mesh = self._mesh
        ahead = mesh[np.minimum(places + 2, len(mesh) - 1)] - mesh[places]
        behind = mesh[places] - mesh[np.maximum(places - 2, 0)]
        return np.minimum(ahead, behind)

    def _derivatives(self, x: Floats, steps: Floats) -> _Derivatives:
        heights = self._cdf((x[:, None] + steps[:, None] * STENCIL).ravel()).reshape(len(x), -1)
        rises = heights - heights[:, [CENTRE]]
        _, *derivatives = TO_DERIVATIVES @ rises.T / steps ** np.arange(4)[:, None]
        return _Derivatives(heights[:, CENTRE], *derivatives)

    def _polished(
        self, x: Floats, reach: Floats, newton_step: Callable[[_Derivatives], Floats]
    ) -> Floats:
        """Newton's method, with shorter and shorter stencils until two agree."""
        tolerance = PRECISION * np.minimum(self._interquartile_range, 20 * reach)
        before = np.full(len(x), np.inf)
        for share in STEP_SHARES:
            for _ in range(NEWTON_STEPS):
                with np.errstate(all="ignore"):
                    change = newton_step(self._derivatives(x, share * reach))
                change = np.clip(change, -reach, reach)
                require(np.isfinite(change).all(), ROUGH)
                x = x + change
                if converged := bool((np.abs(change) < tolerance / 4).all()):
                    break
            if converged and (np.abs(x - before) < tolerance).all():
                return x
            before = x
        raise NoExactAnswer(ROUGH)
