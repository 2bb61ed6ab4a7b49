"""Figures from draws, each with its Monte Carlo error."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bmodel.dsl.exact.atoms import Atoms
from bmodel.dsl.ir.rows import Floats, Mask
from bmodel.runtime.statistics.mixing import mean_error
from bmodel.runtime.statistics.regions import CELLS, Spacings

SECTIONS = 10
FEWEST_IN_SECTION = 8


@dataclass(frozen=True)
class Estimate:
    """To first order the value's error is the mean of `influence`, as (values, chains, draws).

    That is what lets the errors of answers from the same draws be combined.
    """

    value: Floats
    mcse: Floats
    influence: Floats | None = None


class Sample:
    """The (chains, draws) of one number, of which only those `given` count."""

    def __init__(self, draws: Floats, given: Mask) -> None:
        self.draws, self.given, self.kept = draws, given, draws[given]

    def linear(self, value: float | Floats, effects: Floats) -> Estimate:
        """`effects` has, for each value, that of each draw that counts."""
        influence = np.zeros((np.size(value), *self.draws.shape))
        influence[:, self.given] = effects / self.given.mean()
        errors = mean_error(influence) if len(self.kept) > 1 else np.full(len(influence), np.nan)
        errors = np.where(np.isfinite(influence).all(axis=(1, 2)), errors, np.nan)
        return Estimate(np.asarray(value), errors.reshape(np.shape(value)), influence)

    def mean(self) -> Estimate:
        mean = self.kept.mean()
        return self.linear(mean, self.kept - mean)

    def variance(self) -> Estimate:
        squares = (self.kept - self.kept.mean()) ** 2
        return self.linear(squares.sum() / max(len(squares) - 1, 1), squares - squares.mean())

    def sd(self) -> Estimate:
        variance = self.variance()
        sd = np.sqrt(variance.value)
        slope = 0.5 / sd if sd else 0
        assert variance.influence is not None
        return Estimate(
            np.asarray(sd), np.asarray(variance.mcse * slope), variance.influence * slope
        )

    @cached_property
    def discrete(self) -> bool:
        """A chain that stays put repeats values too, but not so often."""
        return bool((self.kept % 1 == 0).all()) or len(np.unique(self.kept)) ** 1.5 < len(self.kept)

    def quantile(self, p: Floats) -> Estimate:
        """The error of the share below it, times the slope of the quantile function."""

        def at(levels: Floats) -> Floats:
            levels = np.clip(levels, 0, 1)
            return np.asarray(
                np.quantile(self.kept, levels, method="inverted_cdf" if self.discrete else "linear")
            )

        value = at(p)
        below = 1.0 * (self.kept < value[:, None]) + 0.5 * (self.kept == value[:, None])
        shares = self.linear(p, below.mean(axis=1, keepdims=True) - below)
        reach = np.fmax(
            shares.mcse, np.sqrt(p * (1 - p) / len(self.kept)) * (1 if self.discrete else 0.1)
        )
        spread = (at(p + 2 * reach) - at(p - 2 * reach)) / 4
        assert shares.influence is not None
        slope = np.divide(spread, shares.mcse, out=np.zeros(len(p)), where=shares.mcse > 0)
        # Too few draws beyond a quantile say nothing of how far out it lies.
        unknown = (np.minimum(p, 1 - p) * len(self.kept) < 1) | np.isnan(shares.mcse)
        return Estimate(
            value, np.where(unknown, np.nan, spread), shares.influence * slope[:, None, None]
        )

    @cached_property
    def effective(self) -> float:
        """How many independent draws would place the quartiles as well."""
        p = np.array([0.25, 0.5, 0.75])
        below = 1.0 * (self.kept <= np.quantile(self.kept, p)[:, None])
        errors = self.linear(p, below - below.mean(axis=1, keepdims=True)).mcse
        return float(np.nanmin([*(p * (1 - p) / errors**2), len(self.kept)]))

    def sectioned(self, estimate: Callable[[Floats], Floats]) -> Estimate:
        """For figures whose error falls only as the cube root of the number of draws."""
        value = estimate(self.kept)
        if len(self.kept) < SECTIONS * FEWEST_IN_SECTION:
            return Estimate(value, value * np.nan)
        parts = [estimate(part) for part in np.array_split(self.kept, SECTIONS)]
        gaps = [part - value for part in parts if part.shape == value.shape]
        error = np.sqrt(np.mean(np.square(gaps), axis=0)) if len(gaps) > 2 else value * np.nan
        return Estimate(value, np.asarray(error / (1.5 if self.discrete else SECTIONS ** (1 / 3))))

    def peaked(
        self, of_atoms: Callable[[Atoms], Floats], of_spacings: Callable[[Floats], Floats]
    ) -> Estimate:
        if not np.isfinite(self.kept).all():
            return Estimate(*np.nan * np.array([of_atoms(Atoms(np.ones(1), np.ones(1)))] * 2))
        if self.discrete:
            return self.sectioned(lambda x: of_atoms(Atoms.of(x, np.ones(len(x)))))
        return self.sectioned(of_spacings)

    def mode(self) -> Estimate:
        def peak(x: Floats) -> Floats:
            return np.array(Spacings(x).mode(self.effective * len(x) / len(self.kept)))

        return self.peaked(lambda atoms: np.array(atoms.mode()), peak)

    def region(self, p: float) -> Estimate:
        smooth = np.isfinite(self.kept).all() and not self.discrete
        valleys = Spacings(self.kept).valleys(p, self.effective) if smooth else np.zeros(0)
        found = self.peaked(lambda atoms: atoms.region(p), lambda x: Spacings(x).region(p, valleys))
        resolved = not smooth or min(p, 1 - p) * min(CELLS, len(self.kept) / SECTIONS) > 0.999
        return found if resolved else Estimate(found.value, found.mcse * np.nan)
