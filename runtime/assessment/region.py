"""The part of a posterior that bridge sampling works in: one mirror image of its heaviest mode.

A chain may keep to one of the K! labellings of a mixture, or visit them all. Folded into one, its
draws are the same, and they cover a known share of the marginal likelihood.
"""

from math import lgamma

import numpy as np

from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints, Mask
from bmodel.runtime.posterior.atlas import Scales
from bmodel.runtime.posterior.symmetries import (
    Symmetry,
    aligned,
    find_symmetries,
    ordering_keys,
    precisions,
)

FEWEST_IN_MODE = 10  # draws
ALIGNMENTS = 3  # each toward the mean that the last one gave


class Region:
    """The states in which some keys are in order, and that are nearest to the heaviest mode."""

    @np.errstate(all="ignore")
    def __init__(self, graph: Graph, states: Floats, modes: Ints) -> None:
        """The (draws, unknowns) are from the whole posterior, and `modes` has the mode of each."""
        self._scales = Scales(graph)
        self._orders: list[tuple[Symmetry, Floats]] = []  # each with weights that mark its keys
        counts = np.bincount(modes)
        seen = [mode for mode in np.argsort(-counts) if counts[mode] >= FEWEST_IN_MODE]
        symmetries = find_symmetries(graph, states)
        turned = states[modes == seen[0]]
        self._aim = turned[0]
        for _ in range(ALIGNMENTS if symmetries else 0):
            turned = aligned(symmetries, turned, self._aim, precisions(turned))
            self._aim = turned.mean(axis=0)
        self.folded = states
        for symmetry in symmetries:
            self._fold(symmetry, turned)
        self._outlines = [self._scales.outline(self.folded[modes == mode]) for mode in seen]

    def _fold(self, symmetry: Symmetry, turned: Floats) -> None:
        """Put the draws in the order of the symmetry's keys, unless that upsets an earlier one."""
        keys = ordering_keys(symmetry, turned, np.arange(turned.shape[1]))
        if not len(keys):
            return
        if not all(self._is_ordered(move.of(self.folded)).all() for move in symmetry.moves):
            return
        weights = np.zeros(turned.shape[1])
        weights[keys] = 1
        self._orders.append((symmetry, weights))
        self.folded = aligned([symmetry], self.folded, self._aim, weights)

    def _is_ordered(self, states: Floats) -> Mask:
        is_ordered = np.ones(len(states), dtype=bool)
        for symmetry, weights in self._orders:
            keys = np.flatnonzero(weights)
            images = aligned([symmetry], states, self._aim, weights)
            is_ordered &= (images[:, keys] == states[:, keys]).all(axis=1)
        return is_ordered

    @property
    def is_everything(self) -> bool:
        return not self._orders and len(self._outlines) == 1

    @property
    def log_images(self) -> float:
        """The log of the number of images that the folding has made one."""
        return sum(lgamma(symmetry.labels + 1) for symmetry, _ in self._orders)

    def has_mode_of(self, states: Floats) -> Mask:
        """Which of some folded (draws, unknowns) are in the heaviest mode."""
        if len(self._outlines) == 1:
            return np.ones(len(states), dtype=bool)
        points = self._scales.free(states)
        return np.asarray(np.argmax([each.fits(points) for each in self._outlines], axis=0) == 0)

    def contains(self, states: Floats) -> Mask:
        return self._is_ordered(states) & self.has_mode_of(states)
