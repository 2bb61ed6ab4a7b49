"""Small plots, drawn in text."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from bmodel.api.results.formatting import figure
from bmodel.dsl.ir.rows import Floats

if TYPE_CHECKING:
    from bmodel.runtime.approximation.grid import Grid

_CONTOUR_LINES = 18
_CONTOUR_MASSES = (0.99, 0.95, 0.8, 0.5)
_LINES_FOR_A_TICK = 3
_HEIGHT = 8  # lines of a histogram
_TAIL = 0.002  # the share of draws that is left off each end
_FARTHEST = 6  # interquartile ranges beyond a quartile that a plot reaches at most
_MANY_DRAWS = 3000  # with fewer, narrow bins show mostly noise
_WIDEST_BAR = 6  # columns, for one count
_NARROWEST_RIDGE = 20  # columns
_LARGEST_COUNT = 2**50  # beyond about this, every double is a whole number
_ROUNDING = 1e-12  # a smaller relative spread is that of a constant


@dataclass(frozen=True)
class Canvas:
    """The room that a plot has, and the characters that it may use."""

    width: int = 72
    unicode: bool = True

    @property
    def levels(self) -> str:
        """The characters for a bar's top, from empty to full."""
        return " ▁▂▃▄▅▆▇█" if self.unicode else " .:#"

    @property
    def shades(self) -> str:
        """The characters for an area, from empty to full."""
        return " ░▒▓█" if self.unicode else " .:+#"


@dataclass(frozen=True)
class _Scale:
    """Equal bins along a horizontal axis."""

    low: float  # the left edge of the first
    step: float  # the width of each, in the units of the draws
    bins: int
    thickness: int  # the columns of each
    discrete: bool  # the draws are whole numbers

    @property
    def columns(self) -> int:
        return self.bins * self.thickness

    @property
    def span(self) -> float:
        return self.step * self.bins

    @property
    def middles(self) -> Floats:
        """The middle of each bin."""
        return self.low + self.step * (np.arange(self.bins) + 0.5)

    def heights(self, draws: Floats) -> Floats:
        """The height of each column of the draws' histogram, where the highest is 1."""
        edges = self.low + self.step * np.arange(self.bins + 1)
        counts = np.histogram(draws, edges)[0]
        heights = np.repeat(counts / max(int(counts.max()), 1), self.thickness)
        if self.discrete and self.thickness > 2:  # there is room for a gap after each bar
            heights[self.thickness - 1 :: self.thickness] = 0
        return heights

    def _tick_gap(self) -> float:
        """The least round number that leaves room for the labels."""
        columns_for_each = 6 if self.thickness > 4 else 12  # wide bars are of short counts
        least = self.span / max(self.columns / columns_for_each, 2)
        unit = 10.0 ** np.floor(np.log10(least))
        gap = float(next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= least))
        return max(gap, 1) if self.discrete else gap

    def ticks(self) -> dict[int, str]:
        """Round numbers, by their columns."""
        gap = self._tick_gap()
        values = gap * np.arange(
            np.ceil(self.low / gap), np.floor((self.low + self.span) / gap) + 1
        )
        places = (values - self.low) / self.span * self.columns - 1e-9  # an edge falls to the left
        return {
            int(min(place, self.columns - 1)): figure(value + 0.0, gap, digits=1)  # never -0
            for place, value in zip(places, values, strict=True)
        }


def _bulk(draws: Floats) -> tuple[float, float]:
    """The range to draw, without far tails, which would squeeze the rest into a few columns."""
    levels = [_TAIL, 0.25, 0.75, 1 - _TAIL]
    low, lower_quartile, upper_quartile, high = np.quantile(draws, levels, method="nearest")
    if reach := _FARTHEST * (upper_quartile - lower_quartile):
        low = max(low, lower_quartile - reach)
        high = min(high, upper_quartile + reach)
    return low, high


def _scale_for(draws: Floats, width: int) -> _Scale:
    low, high = _bulk(draws)
    if (draws == np.round(draws)).all() and np.abs(draws).max() < _LARGEST_COUNT:
        values = int(np.ceil(high) - np.floor(low)) + 1
        step = ceil(values / width)
        bins = ceil(values / step)
        thickness = min(width // bins, _WIDEST_BAR)
        return _Scale(np.floor(low) - 0.5, step, bins, thickness, discrete=True)
    if high - low <= _ROUNDING * abs(low):  # a constant stands in the middle
        margin = abs(low) / 10 or 1
        low -= margin
        high += margin
    thickness = 2 if draws.size >= _MANY_DRAWS else 4
    bins = width // thickness
    return _Scale(low, (high - low) / bins, bins, thickness, discrete=False)


def _bars(heights: Floats, rows: int, canvas: Canvas) -> list[str]:
    """The lines, from the top, of bars with heights up to 1. Any height above 0 shows."""
    full = len(canvas.levels) - 1
    filled = np.rint(heights * rows * full).astype(int)
    filled[(filled == 0) & (heights > 0)] = 1
    levels = (np.clip(filled - row * full, 0, full) for row in reversed(range(rows)))
    return ["".join(canvas.levels[level] for level in row).rstrip() for row in levels]


def _axis(scale: _Scale, canvas: Canvas) -> list[str]:
    """A rule with ticks, and a line of those labels that do not touch."""
    rule, tick = "─┬" if canvas.unicode else "-+"
    ticks = scale.ticks()
    labels = ""
    for place, text in ticks.items():
        start = max(place - len(text) // 2, 0)
        if start > len(labels) or not labels:
            labels = labels.ljust(start) + text
    return ["".join(tick if place in ticks else rule for place in range(scale.columns)), labels]


def _caption(name: str, draws: Floats) -> str:
    quantiles = np.quantile(draws, [0.025, 0.5, 0.975])
    low, median, high = (figure(value, np.ptp(quantiles)) for value in quantiles)
    return f"{name}: median {median}, 95% of {draws.size:,} draws from {low} to {high}"


def _finite(draws: Floats) -> Floats:
    return draws[np.isfinite(draws)]


def histogram(name: str, draws: Floats, canvas: Canvas) -> str:
    """The histogram of one scalar, under a line with its median and interval."""
    finite = _finite(draws)
    if not finite.size:
        return f"{name}: no draw is a finite number"
    scale = _scale_for(finite, canvas.width)
    caption = _caption(name, finite)
    share_shown = np.mean((draws >= scale.low) & (draws <= scale.low + scale.span))
    if share_shown < 0.99:
        caption += f"; {1 - share_shown:.0%} is off the plot"
    bars = _bars(scale.heights(finite), _HEIGHT, canvas)
    return "\n".join([caption, *bars, *_axis(scale, canvas)])


def ridges(elements: Mapping[str, Floats], canvas: Canvas) -> str:
    """One line for each element of an array, over a common axis."""
    margin = max(map(len, elements)) + 1
    pooled = np.concatenate([_finite(draws) for draws in elements.values()])
    if not pooled.size:
        return f"{', '.join(elements)}: no draw is a finite number"
    scale = _scale_for(pooled, max(canvas.width - margin, _NARROWEST_RIDGE))
    lines = [
        name.ljust(margin) + _bars(scale.heights(_finite(draws)), 1, canvas)[0]
        for name, draws in elements.items()
    ]
    return "\n".join([*lines, *(" " * margin + line for line in _axis(scale, canvas))])


def paths(name: str, draws: Floats, canvas: Canvas) -> str:
    """Each chain's draws at even intervals. Heights are ranks, so no outlier flattens the rest."""
    chains, length = draws.shape
    columns = min(length, canvas.width - 4)  # the chain's number takes the rest
    picked = draws[:, np.linspace(0, length - 1, columns).astype(int)]
    ordered = np.sort(draws.ravel())
    midranks = (ordered.searchsorted(picked) + ordered.searchsorted(picked, "right")) / 2
    heights = midranks / draws.size
    lines = (f"{chain + 1:>3} {_bars(heights[chain], 1, canvas)[0]}" for chain in range(chains))
    return "\n".join([f"{name}: ranks along each chain", *lines])


def _even_scale(grid: "Grid", name: str, bins: int, thickness: int = 1) -> _Scale:
    low, high = grid.window(name)
    return _Scale(low, (high - low) / bins, bins, thickness, discrete=False)


def contours(grid: "Grid", canvas: Canvas) -> str:
    """The highest-density regions of a grid's two unknowns, or the density of its one."""
    if len(grid.names) == 1:
        scale = _even_scale(grid, grid.names[0], canvas.width)
        density = np.interp(scale.middles, *grid.marginal(grid.names[0]))
        return "\n".join([*_bars(density / density.max(), _HEIGHT, canvas), *_axis(scale, canvas)])
    across, up = grid.names
    # A line is worth several columns, so that the ticks are spaced as they are across.
    lines = _even_scale(grid, up, _CONTOUR_LINES, _LINES_FOR_A_TICK)
    labels = {place // _LINES_FOR_A_TICK: text for place, text in lines.ticks().items()}
    margin = max(map(len, labels.values()), default=0)
    scale = _even_scale(grid, across, max(canvas.width - margin - 2, _NARROWEST_RIDGE))
    by_line = np.array([np.interp(lines.middles, grid.axes[1], each) for each in grid.density]).T
    rule, tick = "│┤" if canvas.unicode else "|+"
    heights = grid.heights(_CONTOUR_MASSES)
    rows = []
    for line, density in enumerate(by_line):
        levels = np.searchsorted(heights, np.interp(scale.middles, grid.axes[0], density), "right")
        shaded = "".join(canvas.shades[level] for level in levels)
        edge = tick if line in labels else rule
        rows.append(f"{labels.get(line, ''):>{margin}} {edge}{shaded}".rstrip())
    shares = zip(canvas.shades[1:], _CONTOUR_MASSES, strict=True)
    key = "  ".join(reversed([f"{shade} {mass:.0%}" for shade, mass in shares]))
    axis = (" " * (margin + 2) + line for line in _axis(scale, canvas))
    return "\n".join([f"{up} (up) against {across} (across):  {key}", *reversed(rows), *axis])
