"""A discrete law, as a list of values and probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.ir.rows import Floats

ROUNDING = 1e-13  # a cumulative probability may meet a level exactly


@dataclass(frozen=True)
class Atoms:
    """The values are in order. The masses are floats or Fractions."""

    values: Floats
    masses: NDArray[Any]

    @classmethod
    def of(cls, values: Floats, weights: NDArray[Any]) -> "Atoms":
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
        """Of equally probable values, the least."""
        p = self.probabilities
        return float(self.values[np.argmax(p >= p.max() * (1 - ROUNDING))])

    def region(self, p: float) -> Floats:
        """The most probable values that together hold p or more, as a row for each run of them."""
        ordered = np.sort(self.probabilities)[::-1]
        last = int(np.searchsorted(np.cumsum(ordered)[:-1], p * (1 - ROUNDING)))
        chosen = self.values[self.probabilities >= ordered[last] * (1 - ROUNDING)]
        apart = (np.diff(chosen) != 1) | (chosen[1:] % 1 != 0)
        return np.column_stack([chosen[np.append(True, apart)], chosen[np.append(apart, True)]])
