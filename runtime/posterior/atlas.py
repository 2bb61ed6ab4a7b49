"""The modes of a posterior in terms of the model's own unknowns, whatever plan sampled it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints, Mask
from bmodel.runtime.posterior.symmetries import Symmetry, aligned, precisions
from bmodel.stdlib.primitives import TINY

LEAST_DISCRETE_SPREAD = 0.2  # of a discrete unknown that has been seen at one value only
RESOLUTION = 1e-13  # the least spread of a number, as a share of its size
OVERLAP = 3.0  # standard deviations, within which two means are in one mode
REACH = 5.0  # standard deviations, within which a point is in a mode
TAILS = 4.0  # the degrees of freedom of the t by which a state is put in a mode


class Scales:
    """Puts each cell of a graph's states on a scale without bounds, where a mode is near normal."""

    def __init__(self, graph: Graph) -> None:
        state = graph.state
        lower, upper = graph.bounds()
        self.lower = lower[state]
        self.upper = upper[state]
        self.is_discrete: Mask = graph.mask(*(u.cells for u in graph.unknowns if u.discrete))[state]
        self._has_lower = np.flatnonzero(np.isfinite(self.lower) & ~self.is_discrete)
        self._has_upper = np.flatnonzero(np.isfinite(self.upper) & ~self.is_discrete)

    def _log_gaps(self, states: Floats) -> tuple[Floats, Floats]:
        below = states[..., self._has_lower] - self.lower[self._has_lower]
        above = self.upper[self._has_upper] - states[..., self._has_upper]
        return np.log(np.maximum(below, TINY)), np.log(np.maximum(above, TINY))

    def free(self, states: Floats) -> Floats:
        """The states with logs and log odds in place of bounded numbers."""
        below, above = self._log_gaps(states)
        points = states.copy()
        points[..., self._has_upper] = 0
        points[..., self._has_lower] = below
        points[..., self._has_upper] -= above
        return points

    def log_stretches(self, states: Floats) -> Floats:
        """For each cell, the mean log of its change per unit of the free scale, less a constant."""
        below, above = self._log_gaps(states)
        stretches = np.zeros(states.shape[1])
        stretches[self._has_lower] += below.mean(axis=0)
        stretches[self._has_upper] += above.mean(axis=0)
        return stretches

    def outline(self, states: Floats) -> "Outline":
        """The outline of some (draws, cells)."""
        return Outline.of(self.free(states), self.is_discrete)


@dataclass(frozen=True)
class Outline:
    """The means and the standard deviations of a mode, on free scales."""

    means: Floats
    spreads: Floats

    @classmethod
    def of(cls, points: Floats, is_discrete: Mask | bool = False) -> "Outline":
        """The outline of some (draws, coordinates) that have no bounds."""
        means = points.mean(axis=0)
        least = np.where(is_discrete, LEAST_DISCRETE_SPREAD, RESOLUTION * np.abs(means) + TINY)
        return cls(means, np.maximum(points.std(axis=0), least))

    def overlaps(self, other: "Outline") -> bool:
        """Whether in each cell their means are close, by the narrower one's measure."""
        spreads = np.minimum(self.spreads, other.spreads)
        return bool((np.abs(self.means - other.means) < OVERLAP * spreads).all())

    def holds(self, points: Floats) -> Mask:
        """Which of some (draws, cells) lie within it in every cell."""
        return np.asarray((np.abs(points - self.means) < REACH * self.spreads).all(axis=-1))

    def fits(self, points: Floats) -> Floats:
        """The log density of the points, if their cells were independent t's."""
        gaps = np.hypot((points - self.means) / self.spreads, np.sqrt(TAILS))
        return np.asarray(-(TAILS + 1) * np.log(gaps).sum(axis=-1) - np.log(self.spreads).sum())


@dataclass(frozen=True)
class Atlas:
    """Some draws of each mode of a graph, but for those that are mirror images of another."""

    graph: Graph
    modes: Sequence[Floats]  # each is (draws, unknowns), and the heaviest is first
    symmetries: Sequence[Symmetry] = ()
    is_connected: bool = True  # hops join the modes, and no more kept turning up

    def turned_to(self, mode: int, states: Floats) -> Floats:
        """The mirror image of each of the (draws, unknowns) that is nearest to a mode."""
        own = self.modes[mode]
        weights = precisions(own)
        is_discrete = Scales(self.graph).is_discrete
        if not is_discrete.all():
            weights[is_discrete] = 0  # a label is no measure
        return aligned(self.symmetries, states, own.mean(axis=0), weights)

    @np.errstate(all="ignore")
    def locate(self, states: Floats) -> tuple[Ints, Floats]:
        """The mode of each of the (draws, unknowns), and the image of it that lies there."""
        scales = Scales(self.graph)
        images = np.array([self.turned_to(mode, states) for mode in range(len(self.modes))])
        pairs = zip(self.modes, images, strict=True)
        fits = [scales.outline(own).fits(scales.free(image)) for own, image in pairs]
        modes = np.argmax(fits, axis=0)
        return modes, images[modes, np.arange(len(states))]
