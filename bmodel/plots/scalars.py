"""A panel for each scalar: its trace, ranks, density or autocorrelation. And pairs of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from textwrap import fill
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bmodel.dsl.ir.rows import Floats, Mask
from bmodel.plots.figures import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    ORANGE,
    RED,
    Plot,
    columns_for,
    panels,
    plain,
)
from bmodel.runtime.statistics.mixing import varies

if TYPE_CHECKING:
    from matplotlib.axes import Axes

HUGE = 1e150  # its square is still a number
MOST_CHAINS = 32
MOST_CHAIN_LABELS = 8  # along the side of a rank plot
MOST_POINTS = 2000  # of one chain
FEW_VALUES = 10  # the range of whole numbers below which a trace has marks and no line
MOST_BARS = 40  # values with a probability each, beyond which a density is drawn
RANK_BINS = 20
DENSITY_BINS = 400
POLE = 2  # points at the end of a curve, where a density may have no limit
FEWEST_LAGS = 20
NEGLIGIBLE_CORRELATION = 0.05
ATOM_SHARE = 0.05  # of the draws: a value that has more is a point mass
FEW_REPEATS = 5  # of a value, which a continuous chain can make by rejecting moves
NORMAL_IQR = 1.34  # in sds


class Curve(NamedTuple):
    """An exact law: its density at some points, or the probabilities of its values."""

    at: Floats
    heights: Floats
    discrete: bool
    form: str = ""  # such as "Beta(2, 40)"


@dataclass(frozen=True)
class Scalar:
    """One quantity to draw."""

    label: str
    draws: Floats  # (chains, draws)
    stride: int = 1  # the fit's draws for each of these
    prior: Floats | None = None  # draws from its prior
    exact: Curve | None = None  # its posterior
    exact_prior: Curve | None = None

    @property
    def shown(self) -> Floats:
        """The draws, with NaN for those that cannot be drawn."""
        return np.where(np.abs(self.draws) < HUGE, self.draws, np.nan)

    @property
    def finite(self) -> Floats:
        """The draws that can be drawn, of all chains together."""
        return self.draws[np.abs(self.draws) < HUGE]

    @cached_property
    def constant(self) -> bool:
        return not varies(self.shown[None])[0]

    @cached_property
    def whole(self) -> bool:
        return not (self.finite % 1).any()

    @property
    def least_bandwidth(self) -> float:
        """Of a kernel estimate of its density, which must not show each whole number apart."""
        return 0.7 if self.whole else 0

    @cached_property
    def window(self) -> tuple[float, float]:
        """The range to show: nearly all draws, but not all of a heavy tail."""
        least, low, high, most = np.quantile(self.finite, [0, 0.05, 0.95, 1])
        reach = 1.5 * (high - low) or np.inf
        return max(least, low - reach), min(most, high + reach)


def _tick_whole_numbers(axis: Any) -> None:
    axis.get_major_locator().set_params(integer=True, min_n_ticks=1)


def _chain_style(chain: int) -> dict[str, Any]:
    return {"color": COLOURS[chain % len(COLOURS)], "label": f"chain {chain + 1}"}


def _draw_trace(axes: "Axes", x: Scalar) -> None:
    chains = x.shown[:MOST_CHAINS]
    numbers = 1 + x.stride * np.arange(chains.shape[1])
    if x.whole and np.ptp(x.finite) < FEW_VALUES:  # lines between them would fill the panel
        step = 1 + len(numbers) // MOST_POINTS
        for chain, draws in enumerate(chains):
            heights = draws[::step] + 0.4 * ((chain + 0.5) / len(chains) - 0.5)
            style = _chain_style(chain)
            axes.plot(numbers[::step], heights, "|", ms=3, mew=0.5, rasterized=True, **style)
    else:
        if len(numbers) > MOST_POINTS // 2:
            # The lowest and highest of each stretch look the same as all of a long chain.
            starts = np.linspace(0, len(numbers), MOST_POINTS // 4, endpoint=False, dtype=int)
            ends = [end.reduceat(chains, starts, axis=1) for end in (np.fmin, np.fmax)]
            chains = np.stack(ends, axis=2).reshape(len(chains), -1)
            numbers = numbers[starts].repeat(2)
        for chain, draws in enumerate(chains):
            axes.plot(numbers, draws, lw=0.5, alpha=0.7, rasterized=True, **_chain_style(chain))
    _tick_whole_numbers(axes.xaxis)
    if x.whole:
        _tick_whole_numbers(axes.yaxis)
    axes.set_xlabel("draw")


def _draw_ranks(axes: "Axes", x: Scalar) -> None:
    """Draw a histogram of each chain's ranks. Random ties let a discrete node's be level."""
    chance = np.random.default_rng(0).random(x.draws.size)
    ranks = np.lexsort([chance, x.draws.ravel()]).argsort().reshape(x.draws.shape)[:MOST_CHAINS]
    edges = np.linspace(0, 1, min(RANK_BINS, x.draws.shape[1]) + 1)
    counts = np.array([np.histogram((row + 0.5) / x.draws.size, edges)[0] for row in ranks])
    heights = 0.9 * counts / max(counts.max(), 1.5 * counts.mean())
    for chain, row in enumerate(heights):
        colour = _chain_style(chain)["color"]
        axes.stairs(chain + row, edges, baseline=chain, fill=True, color=colour, alpha=0.8)
    chains = np.arange(len(heights))
    axes.hlines(chains + heights.mean(), 0, 1, INK, "dashed", lw=0.7)
    labelled = chains[:: ceil(len(chains) / MOST_CHAIN_LABELS)]
    axes.set_yticks(labelled + heights.mean() / 2, map(str, labelled + 1))
    axes.set(xlabel="rank among all draws", ylabel="chain", xlim=(0, 1))


def _draw_autocorrelation(axes: "Axes", x: Scalar) -> None:
    draws = x.shown[:MOST_CHAINS]
    length = draws.shape[1]
    means = np.nansum(draws, axis=1) / np.maximum((~np.isnan(draws)).sum(axis=1), 1)
    power = np.abs(np.fft.rfft(np.nan_to_num(draws - means[:, None]), 2 * length)) ** 2
    covariance = np.fft.irfft(power)[:, : length // 2 + 1]
    # A chain that never moves remembers all.
    variance = covariance[:, :1]
    rho = np.divide(covariance, variance, out=np.ones_like(covariance), where=variance > 0)
    first_negligible = int(np.argmax(np.append(rho.mean(axis=0), 0) < NEGLIGIBLE_CORRELATION))
    shown = rho[:, : max(FEWEST_LAGS, 2 * first_negligible) + 1]
    for chain, row in enumerate(shown):
        axes.plot(x.stride * np.arange(len(row)), row, lw=1, **_chain_style(chain))
    axes.axhline(0, color=GREY, lw=0.7)
    axes.set(xlabel="lag", ylim=(min(-0.2, shown.min() - 0.05), 1.05))
    axes.locator_params("y", steps=[5, 10])
    axes.yaxis.set_major_formatter("{x:\N{FIGURE SPACE}>4.1f}")  # as wide with a sign as without
    _tick_whole_numbers(axes.xaxis)


def kernel_density(
    draws: Floats, count: int, low: float, high: float, least_bandwidth: float
) -> tuple[Floats, Floats]:
    """Points from low to high, and the density there of these draws, as a share of `count`.

    It is reflected at the ends, which may be bounds.
    """
    from scipy.ndimage import gaussian_filter1d

    inside = draws[(low <= draws) & (draws <= high)]
    width = (high - low) / DENSITY_BINS
    if len(inside) < 2 or not width > 0:
        return np.array([low, high]), np.zeros(2)
    spread = min(inside.std(), np.ptp(np.quantile(inside, [0.25, 0.75])) / NORMAL_IQR or np.inf)
    bandwidth = max(spread * len(inside) ** -0.2, least_bandwidth)  # Silverman's rule
    bins = np.minimum((inside - low) / width, DENSITY_BINS - 1).astype(int)
    histogram = np.bincount(bins, minlength=DENSITY_BINS) / count / width
    density = gaussian_filter1d(histogram, np.clip(bandwidth / width, 1, DENSITY_BINS))
    return np.linspace(low, high, DENSITY_BINS), density


def _draw_probabilities(axes: "Axes", x: Scalar, values: Floats, shares: Floats) -> None:
    gap = np.diff(values).min()
    axes.bar(values, shares, 0.7 * gap, color=BLUE, alpha=0.6, label="posterior")
    if x.prior is not None:
        prior_values, prior_counts = np.unique(x.prior, return_counts=True)
        prior_shares = prior_counts / x.prior.size
        if x.exact_prior and x.exact_prior.discrete:
            prior_values, prior_shares, *_ = x.exact_prior
        shown = np.isin(prior_values, values)
        if x.whole:
            is_near = (values[0] - 3 <= prior_values) & (prior_values <= values[-1] + 3)
            shown |= is_near & (prior_values % 1 == 0)
        axes.plot(prior_values[shown], prior_shares[shown], "o", ms=4, color=ORANGE, label="prior")
    if x.whole:
        _tick_whole_numbers(axes.xaxis)
    axes.set_ylabel("probability")


def _prior_density(x: Scalar, low: float, high: float, atom: float) -> tuple[Floats, Floats] | None:
    """The prior's curve, over a little more than the posterior's range."""
    if x.exact_prior and not x.exact_prior.discrete:
        return x.exact_prior.at, x.exact_prior.heights
    if x.prior is None or not len(prior := x.prior[(x.prior != atom) & ~np.isnan(x.prior)]):
        return None
    margin = (high - low) / 2
    start = max(low - margin, min(prior.min(), low))
    end = min(high + margin, max(prior.max(), high))
    at, density = kernel_density(prior, x.prior.size, start, end, x.least_bandwidth)
    near = (low - margin / 3 < at) & (at < high + margin / 3)  # clear of a false reflection
    return at[near], density[near]


def _draw_curves(
    axes: "Axes", x: Scalar, at: Floats, density: Floats, atom: float = np.nan
) -> None:
    axes.fill_between(at, density, color=BLUE, alpha=0.25, lw=0)
    axes.plot(at, density, color=BLUE, label="posterior")
    top = density[POLE:-POLE].max(initial=0)
    top = min(density.max(), 1.5 * top)
    if prior := _prior_density(x, at[0], at[-1], atom):
        axes.plot(*prior, "--", color=ORANGE, label="prior")
        if prior[1].max(initial=0) < 3 * top:  # a taller peak would flatten the posterior
            top = prior[1].max(initial=top)
    axes.set(ylim=(0, 1.08 * top or 1), yticks=[])
    axes.spines.left.set_visible(False)


def _draw_density(axes: "Axes", x: Scalar) -> None:
    """Draw the posterior and any prior: as bars if there are few values, or else as curves."""
    if x.exact:
        draw = _draw_probabilities if x.exact.discrete else _draw_curves
        draw(axes, x, x.exact.at, x.exact.heights)
        axes.set_xlabel(f"exact: {fill(x.exact.form, 34)}" if x.exact.form else "exact")
        return
    values, counts = np.unique(x.finite, return_counts=True)
    is_discrete = x.whole or counts.mean() > FEW_REPEATS
    if is_discrete and np.ptp(values) <= MOST_BARS * np.diff(values).min():
        _draw_probabilities(axes, x, values, counts / x.draws.size)
        return
    # A spike beside a slab has no density.
    has_atom = counts.max() > ATOM_SHARE * x.draws.size > FEW_REPEATS
    atom = values[counts.argmax()] if has_atom else np.nan
    slab = Scalar("", x.finite[x.finite != atom][None])
    at, density = kernel_density(slab.finite, x.draws.size, *slab.window, x.least_bandwidth)
    _draw_curves(axes, x, at, density, atom)
    if has_atom:
        axes.axvline(atom, color=INK)
        axes.set_xlabel(f"{counts.max() / x.draws.size:.0%} of the draws are {atom + 0:.4g}")


# What draws one panel of each kind.
PAINTERS = {
    "trace": _draw_trace,
    "rank": _draw_ranks,
    "density": _draw_density,
    "autocorrelation": _draw_autocorrelation,
}
FIXED_SCALES = ("rank", "autocorrelation")  # whose ticks take the same room for any scalar


def _draw_panel(axes: "Axes", x: Scalar, painter: Callable[["Axes", Scalar], None]) -> None:
    title = plain(x.label, 34)
    if lost := x.draws.size - x.finite.size:
        title += f"\n{lost:,} undefined or infinite"
    axes.set_title(title)
    axes.locator_params(nbins=5)
    if not x.exact and x.constant:
        text = f"always {x.finite[0]:.6g}" if len(x.finite) else "nothing to draw"
        axes.text(0.5, 0.5, text, ha="center", va="center", transform=axes.transAxes)
        axes.set_axis_off()
    else:
        painter(axes, x)


def each_scalar(kind: str, scalars: Sequence[Scalar], note: str = "") -> Plot:
    """A panel of one of the kinds in `PAINTERS` for each scalar."""
    if kind != "density" and (chains := len(scalars[0].draws)) > MOST_CHAINS:
        note = f"{note} The first {MOST_CHAINS} of {chains:,} chains.".strip()
    with panels(len(scalars), columns_for(len(scalars))) as (plot, all_axes):
        for axes, x in zip(all_axes, scalars, strict=True):
            _draw_panel(axes, x, PAINTERS[kind])
        plot.add_key(note)
    return plot


def tiles(kind: str, scalars: Sequence[Scalar]) -> Iterator[Plot]:
    """A plot for each scalar. Laying one out is half its cost, so those that can share a layout."""
    pattern = None
    for x in scalars:
        plot = each_scalar(kind, [x])
        if kind in FIXED_SCALES and not x.constant and x.finite.size == x.draws.size:
            pattern = pattern or plot
            plot.lay_out_like(pattern)
        yield plot


def pairs(scalars: Sequence[Scalar], diverging: Mask, note: str = "") -> Plot:
    """Each scalar against each. Whole numbers are jittered, or most points would hide."""
    rng = np.random.default_rng(0)
    count = len(scalars) - 1  # of rows, and of columns
    points = []
    for scalar in scalars:
        jitter = rng.uniform(-0.3, 0.3, scalar.draws.size)
        points.append(scalar.shown.ravel() + jitter if scalar.whole else scalar.shown.ravel())
    some = slice(None, None, 1 + diverging.size // (2 * MOST_POINTS))
    marked = diverging.ravel()
    side = max(1.7, 4 / count)
    with panels(count**2, count, (side, side)) as (plot, all_axes):
        for place, axes in enumerate(all_axes):
            row = place // count + 1
            column = place % count
            if column >= row:
                axes.remove()
                continue
            x = points[column]
            y = points[row]
            axes.plot(x[some], y[some], ".", ms=3, mew=0, alpha=0.3, color=BLUE, rasterized=True)
            if marked.any():
                axes.plot(x[marked], y[marked], ".", ms=4, color=RED, label="divergent")
            axes.locator_params(nbins=3)
            for axis, own in ((axes.xaxis, scalars[column]), (axes.yaxis, scalars[row])):
                if own.whole:
                    _tick_whole_numbers(axis)
            axes.set(xlabel=plain(scalars[column].label, 24), ylabel=plain(scalars[row].label, 24))
            axes.label_outer()
        plot.add_key(note)
    return plot
