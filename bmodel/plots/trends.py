"""The model and the data along an axis: fitted curves, residuals and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.plots.figures import BLUE, COLOURS, INK, LIGHT_BLUE, Plot, data_panels, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_POINTS = 4000  # of the data, in a panel
MOST_TICKS = 60
TICK_LETTERS = 12  # that fit side by side in an inch


class Series(NamedTuple):
    """Points, a line or a band, with its words in the legend."""

    key: str
    at: Floats
    values: Floats  # for a band, its lower and its upper edge


@dataclass(frozen=True)
class Trend:
    """What one panel shows. Any part may be missing."""

    title: str
    xlabel: str
    ylabel: str
    ticks: Sequence[str] = ()  # if the axis is of categories, the texts of 1..K
    epoch: str = ""  # if it is of dates, the day from which they count
    line: Series | None = None
    inner: Series | None = None
    outer: Series | None = None
    points: Series | None = None  # single observations
    means: Series | None = None  # of bins of them


def _draw_band(axes: "Axes", band: Series, is_joined: bool, width: float, **style: Any) -> None:
    if is_joined:
        axes.fill_between(band.at, *band.values, lw=0, label=band.key, **style)
    else:
        axes.vlines(band.at, *band.values, lw=width, label=band.key, **style)


def _draw_points(axes: "Axes", points: Series, has_ticks: bool, colour: str) -> None:
    rng = np.random.default_rng(0)
    some = rng.permutation(len(points.at))[:MOST_POINTS]
    at = points.at[some] + (rng.uniform(-0.25, 0.25, len(some)) if has_ticks else 0)
    size, alpha = np.clip(np.array([90, 9]) / np.sqrt(len(some)), [2.5, 0.25], [7, 0.9])
    style = {"ms": size, "alpha": alpha, "color": colour, "rasterized": len(some) > 500}
    key = points.key if len(some) == len(points.at) else f"{MOST_POINTS:,} {points.key}"
    axes.plot(at, points.values[some], ".", mew=0, zorder=1.5, label=key, **style)


def _on_calendar(axes: "Axes", trend: Trend) -> Trend:
    """Give the axis dates, and return the trend in matplotlib's numbers for them."""
    from matplotlib import dates

    library: Any = dates  # it has no types
    locator = library.AutoDateLocator(minticks=3, maxticks=7)
    axes.xaxis.set(major_locator=locator, major_formatter=library.ConciseDateFormatter(locator))
    first = library.date2num(np.datetime64(trend.epoch))
    parts = {key: each for key, each in vars(trend).items() if isinstance(each, Series)}
    moved: dict[str, Any] = {key: x._replace(at=x.at + first) for key, x in parts.items()}
    return replace(trend, **moved)


def _draw_trend(axes: "Axes", trend: Trend, colour: str | None = None) -> None:
    """Draw it in the usual colours, or all in one, to tell it from others in the panel."""
    if trend.epoch:
        trend = _on_calendar(axes, trend)
    bands = [band for band in (trend.inner, trend.outer) if band]
    is_joined = not trend.ticks and all(len(band.at) > 1 for band in bands)
    width = float(np.clip(150 / max(len(trend.ticks), 1), 2, 12))
    if trend.outer:
        _draw_band(axes, trend.outer, is_joined, width, color=LIGHT_BLUE, alpha=0.4, zorder=1)
    if trend.points:
        _draw_points(axes, trend.points, bool(trend.ticks), colour or "#555555")
    if trend.inner:
        alpha = 0.2 if colour else 0.35
        _draw_band(
            axes, trend.inner, is_joined, width, color=colour or BLUE, alpha=alpha, zorder=1.8
        )
    if line := trend.line:
        shape = "-" if is_joined else "_"
        axes.plot(line.at, line.values, shape, ms=width + 2, color=colour or BLUE, label=line.key)
    if means := trend.means:
        size = 3.5 if len(means.at) <= MOST_TICKS else 2.5
        axes.plot(means.at, means.values, "o", ms=size, color=colour or INK, label=means.key)
    axes.set(xlabel=plain(trend.xlabel), ylabel=plain(trend.ylabel))
    if 0 < len(trend.ticks) <= MOST_TICKS:
        texts = [plain(text, 16) for text in trend.ticks]
        inches = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
        is_crowded = len(texts) * max(map(len, texts)) > TICK_LETTERS * inches
        places = np.arange(1, len(texts) + 1)
        axes.set_xticks(places, texts, rotation=90 if is_crowded else 0)
        axes.tick_params("x", labelsize=min(9, 60 * inches / len(texts)))
        axes.set_xlim(0.4, len(texts) + 0.6)


def trend_plot(trends: Sequence[Trend], note: str, slope: float | None = None) -> Plot:
    """A panel for each. `slope` is that of a line through the origin, on which all should lie."""
    with data_panels([trend.title for trend in trends]) as (plot, all_axes):
        for axes, trend in zip(all_axes, trends, strict=True):
            if axes is not all_axes[0] and trend.ylabel == trends[0].ylabel:
                axes.sharex(all_axes[0])
                axes.sharey(all_axes[0])
            _draw_trend(axes, trend)
        if slope is not None:
            for axes in all_axes:
                across = np.array(axes.get_xlim())
                axes.plot(across, slope * across, "--", color=INK, lw=0.7, scalex=False)
        plot.add_key(note)
    return plot


def overlaid_plot(trends: Sequence[Trend], note: str) -> Plot:
    """One panel, with a colour for each trend, which the legend has by its title."""
    with data_panels([""]) as (plot, (axes,)):
        for trend, colour in zip(trends, COLOURS, strict=False):
            # Many points would hide each other's colours, and their means say enough.
            points = None if trend.means else trend.points
            _draw_trend(axes, replace(trend, outer=None, points=points), colour)
        for artist in [*axes.lines, *axes.collections]:
            artist.set_label("")
        for trend, colour in zip(trends, COLOURS, strict=False):
            axes.plot([], [], color=colour, label=f" {plain(trend.title)}")
        plot.add_key(note)
    return plot
