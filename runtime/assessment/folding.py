"""Folding the mirror images of a posterior into one, for bridge sampling to work in.

A chain may keep to one of the K! labellings of a mixture, or visit them all. Folded into one, its
draws are the same, and they cover a known share of the marginal likelihood.
"""

from math import lgamma

import numpy as np

from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Mask
from bmodel.runtime.posterior.symmetries import (
    Symmetry,
    aligned,
    find_symmetries,
    ordering_keys,
    precisions,
)

ALIGNMENTS = 3  # each toward the mean that the last one gave


class Folding:
    """The states in which, for each symmetry, some keys are in order."""

    @np.errstate(all="ignore")
    def __init__(self, graph: Graph, states: Floats, is_main: Mask) -> None:
        """The (draws, unknowns) are from the whole posterior. Those marked choose the keys."""
        self._orders: list[tuple[Symmetry, Floats]] = []  # each with weights that mark its keys
        symmetries = find_symmetries(graph, states)
        turned = states[is_main]
        self._aim = turned[0]
        for _ in range(ALIGNMENTS if symmetries else 0):
            turned = aligned(symmetries, turned, self._aim, precisions(turned))
            self._aim = turned.mean(axis=0)
        self.folded = states
        for symmetry in symmetries:
            self._fold(symmetry, turned)

    def _fold(self, symmetry: Symmetry, turned: Floats) -> None:
        """Put the draws in the order of the symmetry's keys, unless that upsets an earlier one."""
        keys = ordering_keys(symmetry, turned, np.arange(turned.shape[1]))
        if not len(keys):
            return
        if not all(self.contains(move.of(self.folded)).all() for move in symmetry.moves):
            return
        weights = np.zeros(turned.shape[1])
        weights[keys] = 1
        self._orders.append((symmetry, weights))
        self.folded = aligned([symmetry], self.folded, self._aim, weights)

    def contains(self, states: Floats) -> Mask:
        """Which of some (draws, unknowns) have all their keys in order."""
        is_ordered = np.ones(len(states), dtype=bool)
        for symmetry, weights in self._orders:
            keys = np.flatnonzero(weights)
            images = aligned([symmetry], states, self._aim, weights)
            is_ordered &= (images[:, keys] == states[:, keys]).all(axis=1)
        return is_ordered

    @property
    def log_images(self) -> float:
        """The log of the number of images that it has made one."""
        return sum(lgamma(symmetry.labels + 1) for symmetry, _ in self._orders)
