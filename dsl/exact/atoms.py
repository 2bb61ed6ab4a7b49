"""A discrete law, as a list of values and probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.ir.rows import Floats

ROUNDING = 1e-13  # a cumulative probability may meet a level exactly


@dataclass(frozen=True)
class Atoms:
    """A discrete law."""

    values: Floats  # in increasing order
    masses: NDArray[Any]  # floats or Fractions, which add up to 1

    @classmethod
    def of(cls, values: Floats, weights: NDArray[Any]) -> "Atoms":
        """From values that may repeat, and weights that need not add up to 1."""
        distinct, places = np.unique(values[weights > 0], return_inverse=True)
        masses = np.zeros(len(distinct), dtype=weights.dtype)
        np.add.at(masses, places, weights[weights > 0])
        return cls(distinct, masses / masses.sum())

    @property
    def probabilities(self) -> Floats:
        return self.masses.astype(float)

    def quantile(self, p: Floats) -> Floats:
        places = np.searchsorted(np.cumsum(self.probabilities), p * (1 - ROUNDING))
        return np.asarray(self.values[np.minimum(places, len(self.values) - 1)])

    def mode(self) -> float:
        """The most probable value. Of equally probable ones, the least."""
        p = self.probabilities
        return float(self.values[np.argmax(p >= p.max() * (1 - ROUNDING))])

    def region(self, p: float) -> Floats:
        """The most probable values that together hold p or more, as a row for each run of them."""
        ordered = np.sort(self.probabilities)[::-1]
        last = int(np.searchsorted(np.cumsum(ordered)[:-1], p * (1 - ROUNDING)))
        chosen = self.values[self.probabilities >= ordered[last] * (1 - ROUNDING)]
        apart = (np.diff(chosen) != 1) | (chosen[1:] % 1 != 0)
        return np.column_stack([chosen[np.append(True, apart)], chosen[np.append(apart, True)]])
