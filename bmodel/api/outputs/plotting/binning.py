"""Observations and their predictions along an axis, in bins: the arithmetic of the trend plots."""

from dataclasses import dataclass, replace

import numpy as np

from bmodel.api.outputs.plotting.columns import Column
from bmodel.api.outputs.plotting.predictions import Predicted
from bmodel.dsl.ir.rows import Floats, Ints, evenly, rows_by_label
from bmodel.dsl.predictive.conditionals import incidence
from bmodel.dsl.predictive.interventions import follows
from bmodel.plots.trends import Series, Trend

MOST_BINS = 40
MOST_SINGLES = 1000  # observations that can be followed one by one
FEWEST_IN_BIN = 5  # on average, for a bin's mean to be worth showing
ROUGHEST = 0.4  # the share of their variance that fitted values may owe to other things than x
MOST_POOLED = 200  # observations of a bin, whose replicates give its band


def interval(draws: Floats, level: float) -> Floats:
    """The ends of a central interval along the last axis. They are draws, so may be infinite."""
    shares = [(1 - level) / 2, (1 + level) / 2]
    return np.asarray(np.quantile(draws, shares, axis=-1, method="nearest"))


@dataclass(frozen=True)
class Bins:
    """Observations with like values of x. Equal values are always in one bin."""

    x: Floats
    codes: Ints  # of each observation
    sizes: Floats  # what each observation is divided by

    @classmethod
    def of(cls, x: Column, predicted: Predicted, finest: bool = False) -> "Bins":
        """One for each value if there are few, or else about as many as each has observations."""
        distinct, codes = np.unique(x.values, return_inverse=True)
        wanted = min(round(np.sqrt(len(codes)) / (2 if predicted.is_binary else 1.4)), MOST_BINS)
        has_replicates = FEWEST_IN_BIN * len(distinct) <= len(codes) and not predicted.is_binary
        if not (finest or x.labels or len(distinct) <= (MOST_BINS if has_replicates else wanted)):
            edges = np.quantile(x.values, np.linspace(0, 1, wanted + 1)[1:-1])
            codes = np.unique(np.searchsorted(edges, x.values), return_inverse=True)[1]
        return cls(x.values, codes, predicted.sizes)

    @property
    def at(self) -> Floats:
        return self.mean(self.x * self.sizes)

    def mean(self, values: Floats) -> Floats:
        """In each bin, the total of the values over that of the sizes. They may be by draw."""
        count = len(self.codes)
        adding = incidence(self.codes, np.arange(count), (self.codes.max() + 1, count))
        return np.asarray(((adding @ values).T / (adding @ self.sizes)).T)

    def pooled(self, replicates: Floats, centres: Floats, level: float) -> Floats:
        """In each bin, the interval of single replicates about their centres."""
        ends = []
        for rows in rows_by_label(self.codes):
            some = evenly(rows, MOST_POOLED)
            gaps = (replicates[some] - centres[some, None]) / self.sizes[some, None]
            ends.append(interval(gaps.ravel(), level))
        return np.transpose(ends)

    def spanning(self, key: str, band: Floats, is_joined: bool) -> Series:
        """A band by bin, which goes on level to the outermost observations."""
        if not is_joined:
            return Series(key, self.at, band)
        at = np.hstack([self.x.min(), self.at, self.x.max()])
        return Series(key, at, np.pad(band, ((0, 0), (1, 1)), mode="edge"))


def with_data(trend: Trend, predicted: Predicted, x: Column) -> Trend:
    """The trend over its observations, and over their means if they are many or only 0 or 1."""
    if not predicted.is_binary:
        shown = predicted.observed / predicted.sizes
        trend = replace(trend, points=Series("observed", x.values, shown))
    if predicted.is_binary or len(x.values) > MOST_SINGLES:
        bins = Bins.of(x, predicted)
        trend = replace(
            trend, means=Series("observed mean", bins.at, bins.mean(predicted.observed))
        )
    return trend


def binned(trend: Trend, predicted: Predicted, x: Column, level: float, centres: Floats) -> Trend:
    """The data's means in bins, against the replicates' means, all less the `centres`."""
    bins = Bins.of(x, predicted)
    offsets = bins.mean(centres)
    band = interval(bins.mean(predicted.replicates), level) - offsets
    percent = f"{100 * level:g}%"
    trend = replace(
        trend,
        inner=Series(f"{percent} of replicated means", bins.at, band),
        means=Series("observed mean", bins.at, bins.mean(predicted.observed) - offsets),
    )
    if predicted.is_binary:
        return trend
    singles = bins.pooled(predicted.replicates, centres, level)
    return replace(
        trend,
        outer=bins.spanning(f"{percent} of replicates", singles, not x.labels),
        points=Series("observed", x.values, (predicted.observed - centres) / predicted.sizes),
    )


def fitted_trend(trend: Trend, predicted: Predicted, x: Column, level: float) -> Trend:
    """The fitted values at the observations' own x: one by one if they are few, or else in bins."""
    count = len(x.values)
    zeros = np.zeros(count)
    is_sparse = count < FEWEST_IN_BIN * len(np.unique(x.values))
    # Where other predictors move them more than x does, a line through them shows nothing.
    is_smooth = count <= MOST_BINS or follows(
        (predicted.fitted / predicted.sizes)[:, None], x.values, ROUGHEST
    )
    if predicted.is_binary or count > MOST_SINGLES or not (is_sparse and is_smooth):
        bins = Bins.of(x, predicted)
        line = Series("fitted mean", bins.at, bins.mean(predicted.fitted))
        return replace(binned(trend, predicted, x, level, zeros), line=line)
    bins = Bins.of(x, predicted, finest=True)
    percent = f"{100 * level:g}%"
    singles = bins.pooled(predicted.replicates, zeros, level)
    trend = replace(
        with_data(trend, predicted, x),
        line=Series("fitted mean", bins.at, bins.mean(predicted.fitted)),
        outer=Series(f"{percent} of replicates", bins.at, singles),
    )
    if predicted.expected is None:
        return trend
    band = interval(bins.mean(predicted.expected), level)
    return replace(trend, inner=Series(f"{percent} interval of the mean", bins.at, band))


def residual_trend(trend: Trend, predicted: Predicted, x: Column, level: float) -> Trend:
    """The observations less their fitted values."""
    trend = binned(trend, predicted, x, level, predicted.fitted)
    assert trend.means is not None
    if trend.points and len(x.values) < FEWEST_IN_BIN * len(trend.means.at):
        return replace(trend, means=None, inner=None)
    return trend


def calibration_trend(trend: Trend, predicted: Predicted, x: Column, level: float) -> Trend:
    """The share of successes, in bins of their fitted probability, which is `x`."""
    trend = binned(trend, predicted, x, level, np.zeros(len(x.values)))
    return replace(trend, outer=None)
