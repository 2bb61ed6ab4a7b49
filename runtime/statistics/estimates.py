"""Figures from draws, each with its Monte Carlo standard error (MCSE)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from bmodel.dsl.exact.atoms import Atoms
from bmodel.dsl.ir.rows import Floats, Mask
from bmodel.runtime.statistics.mixing import mean_error
from bmodel.runtime.statistics.regions import BINS, Spacings

# The error of a mode or a region comes from the same figure in each of some sections of the draws.
SECTIONS = 10
FEWEST_SECTIONS = 3  # that must give as many intervals as the whole
FEWEST_IN_SECTION = 8
# The error of a section, over that of the whole.
CONTINUOUS_SECTION_RATIO = SECTIONS ** (1 / 3)  # it falls as the cube root of the number of draws
DISCRETE_SECTION_RATIO = 1.5
LEAST_RELATIVE_ERROR = 0.1  # of the share below a continuous quantile, against independent draws
ONE_BIN = 0.999  # less rounding


@dataclass(frozen=True)
class Estimate:
    """A figure and its error, which is NaN if the draws cannot tell it."""

    value: Floats
    mcse: Floats
    # As (values, chains, draws). To first order the value's error is its mean, and that lets the
    # errors of answers from the same draws be combined.
    influence: Floats | None = None


class Sample:
    """The (chains, draws) of one number, of which only those `given` count."""

    def __init__(self, draws: Floats, given: Mask) -> None:
        self.draws = draws
        self.given = given
        self.kept = draws[given]

    def mean(self) -> Estimate:
        mean = self.kept.mean()
        return self._linearised(mean, self.kept - mean)

    def variance(self) -> Estimate:
        squares = (self.kept - self.kept.mean()) ** 2
        return self._linearised(squares.sum() / max(len(squares) - 1, 1), squares - squares.mean())

    def sd(self) -> Estimate:
        variance = self.variance()
        assert variance.influence is not None
        sd = np.asarray(np.sqrt(variance.value))
        slope = 0.5 / sd if sd else 0
        return Estimate(sd, np.asarray(variance.mcse * slope), variance.influence * slope)

    def quantile(self, p: Floats) -> Estimate:
        """Quantiles. Each has the error of the share below it, times the quantiles' slope."""
        value = self._quantiles(p)
        below = (self.kept < value[:, None]) + 0.5 * (self.kept == value[:, None])
        shares = self._linearised(p, below.mean(axis=1, keepdims=True) - below)
        assert shares.influence is not None
        least_error = np.sqrt(p * (1 - p) / len(self.kept))
        if not self._is_discrete:
            least_error *= LEAST_RELATIVE_ERROR
        share_error = np.fmax(shares.mcse, least_error)
        error = (self._quantiles(p + 2 * share_error) - self._quantiles(p - 2 * share_error)) / 4
        slope = np.divide(error, shares.mcse, out=np.zeros(len(p)), where=shares.mcse > 0)
        # Too few draws beyond a quantile say nothing of how far out it lies.
        is_unknown = (np.minimum(p, 1 - p) * len(self.kept) < 1) | np.isnan(shares.mcse)
        mcse = np.where(is_unknown, np.nan, error)
        return Estimate(value, mcse, shares.influence * slope[:, None, None])

    def mode(self) -> Estimate:
        def continuous_mode(draws: Floats) -> Floats:
            effective = self._effective_size * len(draws) / len(self.kept)
            return np.array(Spacings(draws).mode(effective))

        if not np.isfinite(self.kept).all():
            return _undefined(())
        if self._is_discrete:
            return self._by_sections(lambda draws: np.array(_atoms_of(draws).mode()))
        return self._by_sections(continuous_mode)

    def region(self, p: float) -> Estimate:
        """The highest-density region that holds p, with a row of ends for each interval."""
        if not np.isfinite(self.kept).all():
            return _undefined((1, 2))
        if self._is_discrete:
            return self._by_sections(lambda draws: _atoms_of(draws).region(p))
        valleys = Spacings(self.kept).valleys(p, self._effective_size)
        found = self._by_sections(lambda draws: Spacings(draws).region(p, valleys))
        bins_of_section = min(BINS, len(self.kept) / SECTIONS)
        is_resolved = min(p, 1 - p) * bins_of_section > ONE_BIN
        return found if is_resolved else Estimate(found.value, found.mcse * np.nan)

    @cached_property
    def _is_discrete(self) -> bool:
        """Whether the draws are whole, or repeat more often than a chain's rejections explain."""
        return bool((self.kept % 1 == 0).all()) or len(np.unique(self.kept)) ** 1.5 < len(self.kept)

    @cached_property
    def _effective_size(self) -> float:
        """How many independent draws would place the quartiles as well."""
        p = np.array([0.25, 0.5, 0.75])
        below = (self.kept <= np.quantile(self.kept, p)[:, None]).astype(float)
        errors = self._linearised(p, below - below.mean(axis=1, keepdims=True)).mcse
        return float(np.nanmin([*(p * (1 - p) / errors**2), len(self.kept)]))

    def _quantiles(self, p: Floats) -> Floats:
        method: Literal["inverted_cdf", "linear"]
        method = "inverted_cdf" if self._is_discrete else "linear"
        return np.asarray(np.quantile(self.kept, np.clip(p, 0, 1), method=method))

    def _linearised(self, value: float | Floats, effects: Floats) -> Estimate:
        """The estimate whose error is the mean of `effects`, which are (values, kept draws)."""
        influence = np.zeros((np.size(value), *self.draws.shape))
        influence[:, self.given] = effects / self.given.mean()
        errors = mean_error(influence) if len(self.kept) > 1 else np.full(len(influence), np.nan)
        errors = np.where(np.isfinite(influence).all(axis=(1, 2)), errors, np.nan)
        return Estimate(np.asarray(value), errors.reshape(np.shape(value)), influence)

    def _by_sections(self, figure: Callable[[Floats], Floats]) -> Estimate:
        """The estimate of a figure that is no smooth function of means."""
        value = figure(self.kept)
        if len(self.kept) < SECTIONS * FEWEST_IN_SECTION:
            return Estimate(value, value * np.nan)
        parts = [figure(section) for section in np.array_split(self.kept, SECTIONS)]
        gaps = [part - value for part in parts if part.shape == value.shape]
        if len(gaps) < FEWEST_SECTIONS:
            return Estimate(value, np.asarray(value * np.nan))
        section_error = np.sqrt(np.mean(np.square(gaps), axis=0))
        ratio = DISCRETE_SECTION_RATIO if self._is_discrete else CONTINUOUS_SECTION_RATIO
        return Estimate(value, np.asarray(section_error / ratio))


def _atoms_of(draws: Floats) -> Atoms:
    return Atoms.of(draws, np.ones(len(draws)))


def _undefined(shape: tuple[int, ...]) -> Estimate:
    return Estimate(np.full(shape, np.nan), np.full(shape, np.nan))
