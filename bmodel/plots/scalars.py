"""A panel for each scalar: its trace, ranks, density or autocorrelation. And pairs of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bmodel.dsl.ir.rows import Floats, Mask
from bmodel.plots.figures import BLUE, COLOURS, GREY, INK, ORANGE, Plot, panels, plain
from bmodel.runtime.statistics.mixing import varies

if TYPE_CHECKING:
    from matplotlib.axes import Axes

HUGE = 1e150  # its square is still a number
MOST_CHAINS, MOST_POINTS, MOST_BARS, BINS = 32, 2000, 40, 400


@dataclass(frozen=True)
class Scalar:
    """`draws` is (chains, draws), of every `stride`-th draw. `prior` has draws too."""

    label: str
    draws: Floats
    stride: int = 1
    prior: Floats | None = None

    @property
    def shown(self) -> Floats:
        return np.where(np.abs(self.draws) < HUGE, self.draws, np.nan)

    @property
    def finite(self) -> Floats:
        return self.draws[np.abs(self.draws) < HUGE]

    @cached_property
    def constant(self) -> bool:
        return not varies(self.shown[None])[0]

    @cached_property
    def whole(self) -> bool:
        return not (self.finite % 1).any()

    @cached_property
    def window(self) -> tuple[float, float]:
        """Nearly all draws, but not so much of a heavy tail that the rest becomes a line."""
        least, low, high, most = np.quantile(self.finite, [0, 0.05, 0.95, 1])
        reach = 1.5 * (high - low) or np.inf
        return max(least, low - reach), min(most, high + reach)


def count_along(axis: Any) -> None:
    axis.get_major_locator().set_params(integer=True, min_n_ticks=1)


def chain_style(chain: int) -> dict[str, Any]:
    return {"color": COLOURS[chain % len(COLOURS)], "label": f"chain {chain + 1}"}


def trace(axes: "Axes", x: Scalar) -> None:
    """A long chain is drawn as the lowest and highest of each stretch, which looks the same."""
    draws, numbers = x.shown[:MOST_CHAINS], 1 + x.stride * np.arange(x.shown.shape[1])
    if len(numbers) > MOST_POINTS // 2:
        starts = np.linspace(0, len(numbers), MOST_POINTS // 4, endpoint=False, dtype=int)
        ends = [end.reduceat(draws, starts, axis=1) for end in (np.fmin, np.fmax)]
        draws, numbers = np.stack(ends, axis=2).reshape(len(draws), -1), numbers[starts].repeat(2)
    for chain, row in enumerate(draws):
        if x.whole and np.ptp(x.finite) < 10:  # lines between a few values would fill the panel
            offset = 0.4 * ((chain + 0.5) / len(draws) - 0.5)
            own = x.shown[chain, :: (step := 1 + x.shown.shape[1] // MOST_POINTS)] + offset
            at = 1 + x.stride * step * np.arange(len(own))
            axes.plot(at, own, "|", ms=3, mew=0.5, rasterized=True, **chain_style(chain))
        else:
            axes.plot(numbers, row, lw=0.5, alpha=0.7, rasterized=True, **chain_style(chain))
    for axis in [axes.xaxis, *[axes.yaxis] * x.whole]:
        count_along(axis)
    axes.set_xlabel("draw")


def rank(axes: "Axes", x: Scalar) -> None:
    """Ties are broken at random, so that a discrete node's ranks can be level too."""
    chance = np.random.default_rng(0).random(x.draws.size)
    ranks = np.lexsort([chance, x.draws.ravel()]).argsort().reshape(x.draws.shape)[:MOST_CHAINS]
    edges = np.linspace(0, 1, min(20, x.draws.shape[1]) + 1)
    counts = np.array([np.histogram((row + 0.5) / x.draws.size, edges)[0] for row in ranks])
    heights = 0.9 * counts / max(counts.max(), 1.5 * counts.mean())
    for chain, row in enumerate(heights):
        colour = chain_style(chain)["color"]
        axes.stairs(chain + row, edges, baseline=chain, fill=True, color=colour, alpha=0.8)
    places = np.arange(len(heights))
    axes.hlines(places + heights.mean(), 0, 1, INK, "dashed", lw=0.7)
    places = places[:: -(-len(places) // 8)]
    axes.set_yticks(places + heights.mean() / 2, map(str, places + 1))
    axes.set(xlabel="rank among all draws", ylabel="chain", xlim=(0, 1))


def autocorrelation(axes: "Axes", x: Scalar) -> None:
    draws, length = x.shown[:MOST_CHAINS], x.shown.shape[1]
    means = np.nansum(draws, axis=1) / np.maximum((~np.isnan(draws)).sum(axis=1), 1)
    power = np.abs(np.fft.rfft(np.nan_to_num(draws - means[:, None]), 2 * length)) ** 2
    covariance = np.fft.irfft(power)[:, : length // 2 + 1]
    # A chain that never moves remembers all.
    first = covariance[:, :1]
    rho = np.divide(covariance, first, out=np.ones_like(covariance), where=first > 0)
    lags = max(20, 2 * int(np.argmax(np.append(rho.mean(axis=0), 0) < 0.05))) + 1
    for chain, row in enumerate(rho[:, :lags]):
        axes.plot(x.stride * np.arange(len(row)), row, lw=1, **chain_style(chain))
    axes.axhline(0, color=GREY, lw=0.7)
    axes.set(xlabel="lag", ylim=(min(-0.2, rho[:, :lags].min() - 0.05), 1.05))
    count_along(axes.xaxis)


def curve(draws: Floats, count: int, low: float, high: float, least: float) -> list[Floats]:
    """A kernel estimate for some of `count` draws. It is reflected at the ends: they may be bounds.

    `least` is the narrowest that the kernel may be.
    """
    from scipy.ndimage import gaussian_filter1d

    inside, width = draws[(low <= draws) & (draws <= high)], (high - low) / BINS
    if len(inside) < 2 or not width > 0:
        return [np.array([low, high]), np.zeros(2)]
    spread = min(inside.std(), np.ptp(np.quantile(inside, [0.25, 0.75])) / 1.34 or np.inf)
    counts = np.bincount(np.minimum((inside - low) / width, BINS - 1).astype(int), minlength=BINS)
    kernel = np.clip(max(spread * len(inside) ** -0.2, least) / width, 1, BINS)
    return [np.linspace(low, high, BINS), gaussian_filter1d(counts / count / width, kernel)]


def probabilities(axes: "Axes", x: Scalar) -> None:
    values, counts = np.unique(x.finite, return_counts=True)
    gap = np.diff(values).min()
    axes.bar(values, counts / x.draws.size, 0.7 * gap, color=BLUE, alpha=0.6, label="posterior")
    if x.prior is not None:
        near, times = np.unique(x.prior, return_counts=True)
        keep = np.isin(near, values)
        keep |= x.whole & (near % 1 == 0) & (values[0] - 3 <= near) & (near <= values[-1] + 3)
        axes.plot(near[keep], times[keep] / x.prior.size, "o", ms=4, color=ORANGE, label="prior")
    if x.whole:
        count_along(axes.xaxis)
    axes.set_ylabel("probability")


def density(axes: "Axes", x: Scalar) -> None:
    values, counts = np.unique(x.finite, return_counts=True)
    if np.ptp(values) <= MOST_BARS * np.diff(values).min() and (x.whole or counts.mean() > 5):
        probabilities(axes, x)
        return
    # A spike beside a slab has no density.
    atom = values[counts.argmax()] if counts.max() > 0.05 * x.draws.size > 5 else np.nan
    smooth = Scalar("", x.finite[x.finite != atom][None])
    (low, high), least = smooth.window, 0.7 * x.whole
    at, height = curve(smooth.finite, x.draws.size, low, high, least)
    axes.fill_between(at, height, color=BLUE, alpha=0.25, lw=0)
    axes.plot(at, height, color=BLUE, label="posterior")
    top = height.max()
    if x.prior is not None and len(prior := x.prior[(x.prior != atom) & ~np.isnan(x.prior)]):
        margin = (high - low) / 2
        ends = max(low - margin, min(prior.min(), low)), min(high + margin, max(prior.max(), high))
        at, height = curve(prior, x.prior.size, *ends, least)
        near = (low - margin / 3 < at) & (at < high + margin / 3)  # clear of a false reflection
        axes.plot(at[near], height[near], "--", color=ORANGE, label="prior")
        top = max(top, height.max()) if height.max() < 3 * top else top
    if not np.isnan(atom):
        axes.axvline(atom, color=INK)
        axes.set_xlabel(f"{counts.max() / x.draws.size:.0%} of the draws are {atom + 0:.4g}")
    axes.set(ylim=(0, 1.08 * top or 1), yticks=[])
    axes.spines.left.set_visible(False)


PAINTERS = {"trace": trace, "rank": rank, "density": density, "autocorrelation": autocorrelation}


def paint(axes: "Axes", x: Scalar, painter: Callable[["Axes", Scalar], None]) -> None:
    lost = x.draws.size - x.finite.size
    axes.set_title(plain(x.label, 34) + f"\n{lost:,} undefined or infinite" * bool(lost))
    axes.locator_params(nbins=5)
    if x.constant:
        text = f"always {x.finite[0]:.6g}" if len(x.finite) else "nothing to draw"
        axes.text(0.5, 0.5, text, ha="center", va="center", transform=axes.transAxes)
        axes.set_axis_off()
    else:
        painter(axes, x)


def add_key(plot: Plot, note: str) -> None:
    """One legend for all the panels, with a note under it."""
    keys: dict[str, Any] = {}
    for axes in plot.figure.axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            keys.setdefault(label, handle)
    if 0 < len(keys) <= len(COLOURS):
        columns = min(len(keys), 4 if plot.figure.get_figwidth() < 7 else 8)
        legend = plot.figure.legend(
            keys.values(),
            keys,
            loc="outside upper center",
            ncols=columns,
            handlelength=1.2,
            columnspacing=0.8,
            handletextpad=0.4,
            fontsize=8,
        )
        for line in legend.get_lines():
            line.set(linewidth=1.5, alpha=1, markeredgewidth=1.5, rasterized=False)
    if note:
        plot.figure.supxlabel(note, color="#555555", wrap=True)


def each_scalar(kind: str, scalars: Sequence[Scalar], note: str = "") -> Plot:
    if kind != "density" and (chains := len(scalars[0].draws)) > MOST_CHAINS:
        note = f"{note} The first {MOST_CHAINS} of {chains:,} chains.".strip()
    with panels(len(scalars), 2 if len(scalars) == 4 else 3) as (plot, all_axes):
        for axes, x in zip(all_axes, scalars, strict=True):
            paint(axes, x, PAINTERS[kind])
        add_key(plot, note)
    return plot


def pairs(scalars: Sequence[Scalar], diverging: Mask, note: str = "") -> Plot:
    """Each against each. Whole numbers are jittered, or most points would hide."""
    rng, count = np.random.default_rng(0), len(scalars) - 1
    points = [x.shown.ravel() + x.whole * rng.uniform(-0.3, 0.3, x.draws.size) for x in scalars]
    some, marked = slice(None, None, 1 + diverging.size // (2 * MOST_POINTS)), diverging.ravel()
    side = max(1.7, 4 / count)
    with panels(count**2, count, (side, side)) as (plot, all_axes):
        for place, axes in enumerate(all_axes):
            row, column = place // count + 1, place % count
            if column >= row:
                axes.remove()
                continue
            x, y = points[column], points[row]
            axes.plot(x[some], y[some], ".", ms=3, mew=0, alpha=0.3, color=BLUE, rasterized=True)
            if marked.any():
                axes.plot(x[marked], y[marked], ".", ms=4, color=COLOURS[5], label="divergent")
            axes.locator_params(nbins=3)
            for axis, own in ((axes.xaxis, scalars[column]), (axes.yaxis, scalars[row])):
                if own.whole:
                    count_along(axis)
            axes.set(xlabel=plain(scalars[column].label, 24), ylabel=plain(scalars[row].label, 24))
            axes.label_outer()
        add_key(plot, note)
    return plot
