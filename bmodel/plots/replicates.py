"""The distribution of the data, against those of replicates or of their own ranks among them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bmodel.dsl.ir.rows import Floats, evenly
from bmodel.plots.figures import BLUE, GREY, INK, LIGHT_BLUE, ORANGE, Plot, data_panels, plain
from bmodel.plots.scalars import MOST_BARS, Scalar, kernel_density
from bmodel.plots.statistics import bar_edges

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FEWEST_VALUES = 10  # that have a distribution to speak of
MOST_CURVES = 50  # of replicates
MOST_POOLED = 200_000  # values, from which the range to show is found
ENDS = (0.025, 0.975)
PIT_POINTS = 100
BAND_TRIALS = 1000  # simulated samples, from which the band of a uniform sample is found


@dataclass(frozen=True)
class Replicated:
    """Some observations of one variable, and replicates of them."""

    name: str
    title: str
    observed: Floats
    replicates: Floats  # (replicates, observations)
    labels: Sequence[str] = ()  # the texts that the values 1..K stand for

    @cached_property
    def pooled(self) -> Scalar:
        flat = self.replicates.ravel()
        return Scalar(self.name, flat[None, :: 1 + flat.size // MOST_POOLED])

    @property
    def whole(self) -> bool:
        return not (self.observed % 1).any() and self.pooled.whole

    @property
    def window(self) -> tuple[float, float]:
        """The range that has all but the far tails of both."""
        both = Scalar(self.name, self.observed[None]), self.pooled
        lows, highs = zip(*(each.window for each in both if len(each.finite)), strict=True)
        return min(lows), max(highs)


def _frequencies(x: Replicated) -> tuple[Floats, float, Floats, Floats]:
    """The middles and the width of some bars, the data's count in each, and the replicates'.

    The last bar takes in all that lies beyond it, and so does the first.
    """
    low, high = np.floor(x.window[0]), np.ceil(x.window[1])
    width = np.ceil((high - low + 1) / MOST_BARS)
    count = int((high - low) // width) + 1

    def counts(values: Floats) -> Floats:
        bars = np.clip((values[~np.isnan(values)] - low) // width, 0, count - 1)
        return np.bincount(bars.astype(int), minlength=count).astype(float)

    middles = low + width * np.arange(count) + (width - 1) / 2
    return middles, width, counts(x.observed), np.array([counts(row) for row in x.replicates])


def _label_counts(axes: "Axes", x: Replicated, middles: Floats, width: float) -> None:
    if x.labels and width == 1 and set(middles) <= set(range(1, len(x.labels) + 1)):
        axes.set_xticks(middles, [plain(x.labels[int(code) - 1], 12) for code in middles])
    else:
        axes.locator_params("x", integer=True)
    remarks = [f"{width:,.0f} values to a bar"] if width > 1 else []
    if max(x.observed.max(), x.pooled.finite.max(initial=0)) > middles[-1] + width / 2:
        remarks.append("the last bar has all above")
    axes.set_xlabel(f"{plain(x.name)} ({'; '.join(remarks)})" if remarks else plain(x.name))


def _draw_bars(axes: "Axes", x: Replicated) -> None:
    middles, width, observed, replicated = _frequencies(x)
    axes.bar(middles, observed, 0.8 * width, color="#d0d0d0", label="observed")
    low, high = np.quantile(replicated, ENDS, axis=0)
    axes.vlines(middles, low, high, BLUE, label="95% of replicates")
    axes.plot(middles, replicated.mean(axis=0), "o", ms=3.5, color=BLUE, label="their mean")
    axes.set_ylabel("count")
    _label_counts(axes, x, middles, width)


def _draw_few(axes: "Axes", x: Replicated) -> None:
    if len(x.pooled.finite):
        edges = bar_edges(x.pooled).tolist()
        axes.hist(x.pooled.finite, edges, color=LIGHT_BLUE, label="replicates, pooled")
    across = axes.get_xaxis_transform()
    axes.vlines(x.observed, 0, 0.3, INK, lw=1.8, transform=across, label="observed")
    axes.update_datalim([(value, 0) for value in x.observed])
    axes.autoscale_view()


def _draw_densities(axes: "Axes", x: Replicated) -> None:
    low, high = x.window
    shown = x.replicates[evenly(np.arange(len(x.replicates)), MOST_CURVES)]
    least_bandwidth = x.pooled.least_bandwidth
    for values in shown:
        curve = kernel_density(values, len(values), low, high, least_bandwidth)
        axes.plot(*curve, color=LIGHT_BLUE, lw=0.6, alpha=0.6, label="replicates")
    curve = kernel_density(x.observed, len(x.observed), low, high, least_bandwidth)
    axes.plot(*curve, color=INK, lw=1.8, label="observed")
    axes.set_ylim(bottom=0)


def draw_replicates(axes: "Axes", x: Replicated) -> None:
    """Bars for a few whole numbers, and otherwise the density of the data among the replicates'."""
    is_few = len(x.observed) < FEWEST_VALUES
    low, high = x.window
    if x.whole and high - low < MOST_BARS and not is_few:
        _draw_bars(axes, x)
        return
    (_draw_few if is_few else _draw_densities)(axes, x)
    axes.set(xlabel=plain(x.name), yticks=[])
    axes.spines.left.set_visible(False)


def draw_rootogram(axes: "Axes", x: Replicated) -> None:
    """Tukey's hanging rootogram: each observed count hangs from the one that is expected."""
    middles, width, observed, replicated = _frequencies(x)
    expected = np.sqrt(replicated.mean(axis=0))
    hanging = np.sqrt(observed)
    low, high = expected - np.sqrt(np.quantile(replicated, ENDS[::-1], axis=0))
    axes.bar(middles, hanging, 0.8 * width, expected - hanging, color="#d0d0d0", label="observed")
    edges = np.append(middles, middles[-1] + width) - width / 2
    key = "where 95% of replicates end"
    axes.stairs(high, edges, baseline=low, fill=True, color=ORANGE, alpha=0.35, lw=0, label=key)
    axes.plot(middles, expected, "o-", ms=3, color=BLUE, label="expected")
    axes.axhline(0, color=INK, lw=0.7)
    axes.use_sticky_edges = False
    axes.set_ylabel("square root of the count")
    _label_counts(axes, x, middles, width)


def replicated_plot(
    draw: Callable[["Axes", Replicated], None], parts: Sequence[Replicated], note: str
) -> Plot:
    """A panel for each part. Those of one variable have the same range across."""
    with data_panels([part.title for part in parts]) as (plot, all_axes):
        for axes, part in zip(all_axes, parts, strict=True):
            if axes is not all_axes[0] and part.name == parts[0].name:
                axes.sharex(all_axes[0])
            draw(axes, part)
        plot.add_key(note)
    return plot


def uniform_band(count: int, at: Floats) -> Floats:
    """How far the ECDF of a uniform sample strays at each point, if it is to stay within that
    at all of them 95% of the time. The points are evenly spaced, from 0 to 1."""
    steps = len(at) - 1
    trials = np.random.default_rng(0).multinomial(count, np.full(steps, 1 / steps), BAND_TRIALS)
    sds = np.sqrt(at * (1 - at) / count)
    strays = np.abs(np.cumsum(trials, axis=1) / count - at[1:])[:, :-1] / sds[1:-1]
    return np.asarray(np.quantile(strays.max(axis=1), 0.95) * sds)


def pit_plot(pits: Mapping[str, Floats], note: str) -> Plot:
    """For each title, how the ECDF of some probability integral transforms departs from uniform."""
    at = np.linspace(0, 1, PIT_POINTS + 1)
    with data_panels(list(pits)) as (plot, all_axes):
        for axes, values in zip(all_axes, pits.values(), strict=True):
            band = uniform_band(len(values), at)
            ecdf = np.searchsorted(np.sort(values), at, "right") / len(values)
            key = "95% of calibrated models stay inside"
            axes.fill_between(at, -band, band, color=LIGHT_BLUE, alpha=0.45, lw=0, label=key)
            axes.axhline(0, color=GREY, lw=0.7)
            axes.plot(at, ecdf - at, color=INK, label="observed")
            axes.set(xlabel="LOO-PIT", ylabel="ECDF less uniform", xlim=(0, 1))
        plot.add_key(note)
    return plot
