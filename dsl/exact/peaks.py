"""Quantiles, modes and highest-density regions of a continuous law, from its CDF alone."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bmodel.dsl.exact.refusal import NoExactAnswer, require
from bmodel.dsl.exact.variables import scipy_special
from bmodel.dsl.ir.rows import Floats, Ints

Cdf = Callable[[Floats], Floats]
STENCIL = np.arange(-4.0, 5)
TO_TAYLOR = np.linalg.inv(np.vander(STENCIL, increasing=True))[:4] * [[1], [1], [2], [6]]
AGREEMENT = 3e-10
ROUGH = "its density is not smooth enough"


def brackets(cdf: Cdf, x: Floats, p: Floats, margin: Floats) -> bool:
    """Whether the CDF passes p within the margin of each point."""
    before, after = cdf(np.append(x - margin, x + margin)).reshape(2, -1)
    return bool(((before < p) & (p < after)).all())


def inverted(cdf: Cdf, mesh: Floats, p: Floats) -> Floats:
    """The least points at which the CDF reaches p. The mesh spans the support."""
    coarse = mesh[np.unique(np.linspace(0, len(mesh) - 1, 24).astype(int))]
    heights = cdf(coarse)
    above = np.searchsorted(np.maximum.accumulate(heights), p)
    require((above < len(coarse)).all(), "the quantile is too far out")
    ends = np.array([np.maximum(above - 1, 0), above])
    x, last = coarse[ends], np.full(len(p), -1)
    scale = np.minimum(x[1] - x[0], np.abs(x).max(axis=0)) + 1e-300

    def gap_at(height: Floats, wanted: Floats) -> Floats:
        """Between normal scores, in which a CDF is nearly straight."""
        ndtri = scipy_special().ndtri
        return np.asarray(ndtri(np.clip(height, 1e-100, 1 - 1e-16)) - ndtri(wanted))

    gaps = gap_at(heights[ends], p)
    for turn in range(200):
        (open_,) = np.nonzero(x[1] - x[0] > 1e-14 * (scale + np.abs(x[1])))
        if not len(open_):
            break
        # The Illinois rule, with a halving now and then in case the CDF jumps.
        (low, high), (short, over) = x[:, open_], gaps[:, open_]
        trial = low + (high - low) * (0.5 if turn > 8 and turn % 2 else short / (short - over))
        gap = gap_at(cdf(trial), p[open_])
        side, met = (gap >= 0).astype(int), np.abs(gap) < 1e-12
        gaps[1 - side, open_] /= np.where(side == last[open_], 2, 1)
        x[side, open_], gaps[side, open_], last[open_] = trial, gap, side
        x[:, open_[met]] = trial[met]
    on_mesh = mesh[np.minimum(np.searchsorted(mesh, x[0]), len(mesh) - 1)]  # such as an atom
    found = np.where(on_mesh <= x[1], on_mesh, x[1])
    margin = AGREEMENT * (scale + np.abs(found) / 1000)
    require(brackets(cdf, found, p, margin), "its CDF is too flat there")
    return np.asarray(found)


class Shape:
    """A mesh gives the first guesses, and Newton's method on local polynomials the digits."""

    def __init__(self, cdf: Cdf, mesh: Floats) -> None:
        heights, kept = cdf(mesh), [0]
        require(
            heights[0] < 1e-11 and heights[-1] > 1 - 1e-11, "the ends of its range are not known"
        )
        for place, height in enumerate(heights):
            if height - heights[kept[-1]] > 1e-13 + 1e-5 * min(height, 1 - height):
                kept.append(place)
        kept[-1] = len(mesh) - 1
        self.cdf, self.mesh, self.masses = cdf, mesh[kept], np.diff(heights[kept])
        self.densities = self.masses / np.diff(self.mesh)
        require(len(kept) > 12, ROUGH)

    @cached_property
    def scale(self) -> float:
        return float(np.ptp(np.interp([0.25, 0.75], np.cumsum(self.masses), self.mesh[1:])))

    def reach(self, places: Ints) -> Floats:
        """How far the density keeps its form, about these points of the mesh."""
        last = len(self.mesh) - 1
        return np.minimum(
            self.mesh[np.minimum(places + 2, last)] - self.mesh[places],
            self.mesh[places] - self.mesh[np.maximum(places - 2, 0)],
        )

    def taylor(self, x: Floats, steps: Floats) -> Floats:
        """The CDF and three derivatives."""
        heights = self.cdf((x[:, None] + steps[:, None] * STENCIL).ravel()).reshape(len(x), -1)
        found = TO_TAYLOR @ (heights - heights[:, 4:5]).T / steps ** np.arange(4)[:, None]
        found[0] = heights[:, 4]
        return np.asarray(found)

    def polished(self, x: Floats, reach: Floats, move: Callable[[Floats], Floats]) -> Floats:
        """Newton's method, with shorter and shorter stencils until two agree."""
        tolerance, before = AGREEMENT * np.minimum(self.scale, 20 * reach), x + np.inf
        for steps in reach / 2.0 ** np.arange(2, 8)[:, None]:
            for _ in range(12):
                with np.errstate(all="ignore"):
                    change = np.clip(move(self.taylor(x, steps)), -reach, reach)
                require(np.isfinite(change).all(), ROUGH)
                x = x + change
                if converged := bool((np.abs(change) < tolerance / 4).all()):
                    break
            if converged and (np.abs(x - before) < tolerance).all():
                return x
            before = x
        raise NoExactAnswer(ROUGH)

    def mode(self) -> float:
        """Of equally high peaks, the first."""
        heights = self.densities
        require(np.ptp(heights[self.masses > 1e-3]) > 1e-6 * heights.max(), "its density is flat")
        for end, inwards in ((0, heights), (-1, heights[::-1])):
            # Next to an end the cells hold too little to be compared finely.
            masses = self.masses if end == 0 else self.masses[::-1]
            if (inwards[0] >= inwards * (1 - 1e-15 / masses[0])).all():
                return float(self.mesh[end])
        padded = np.pad(heights, 1)
        (peaks,) = np.nonzero(
            (heights >= padded[:-2]) & (heights > padded[2:]) & (heights > 0.8 * heights.max())
        )
        require(peaks.min() > 0 and peaks.max() < len(heights) - 1, ROUGH)
        reach = self.reach(peaks)
        x = self.polished(
            (self.mesh[peaks] + self.mesh[peaks + 1]) / 2, reach, lambda f: f[2] / np.abs(f[3])
        )
        tops = self.taylor(x, reach / 8)[1]
        return float(x[np.argmax(tops >= tops.max() * (1 - 1e-9))])

    def region(self, p: float) -> Floats:
        """As a row for each interval."""
        order = np.argsort(-self.densities)
        inside = np.zeros(len(order) + 2, dtype=int)
        inside[1 + order[: 1 + np.searchsorted(np.cumsum(self.masses[order]), p)]] = 1
        (places,) = np.nonzero(np.diff(inside))
        signs, ends = -np.diff(inside)[places], self.mesh[places]
        free = (places > 0) & (places < len(self.mesh) - 1)
        require(free.any(), ROUGH)
        wanted, signs = p - (places[-1] == len(self.mesh) - 1), signs[free]

        def move(f: Floats) -> Floats:
            """Towards one height of the density, such that the intervals hold p."""
            require((f[2] * signs < 0).all(), ROUGH)
            run, logs = f[1] / f[2], np.log(f[1])
            level = (wanted - signs @ (f[0] - f[1] * run * logs)) / (signs @ (f[1] * run))
            return np.asarray(run * (level - logs))

        ends[free] = self.polished(ends[free], self.reach(places[free]), move)
        level = self.taylor(ends[free], self.reach(places[free]) / 8)[1, 0]
        # At the final level, no other cell may turn out to belong on the other side.
        side = np.searchsorted(ends, self.mesh, side="right") % 2
        side[-1] = ends[-1] == self.mesh[-1]
        wrong = (
            (side[:-1] == side[1:]) & ((self.densities > level) != side[1:]) & (self.masses > 1e-11)
        )
        require(not wrong.any() and (np.diff(ends) > 0).all(), ROUGH)
        return ends.reshape(-1, 2)
