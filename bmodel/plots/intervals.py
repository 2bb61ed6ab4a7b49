"""Many scalars side by side: their intervals, and how far each is from a raw estimate."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.plots.figures import BLUE, GREY, INK, ORANGE, Plot, panels, plain
from bmodel.plots.scalars import Scalar, add_key

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 60  # beyond this there is no room for labels
# Sizes in inches.
WIDTH = 6.0
ROW_HEIGHT = 0.2
CROWD_HEIGHT = 2.6  # of a panel with too many scalars for rows
MARGIN = 0.5
LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)
MEDIAN = LEVELS.index(0.5)


def intervals(groups: Sequence[tuple[str, Sequence[Scalar]]], note: str = "") -> Plot:
    """Each scalar's median and intervals, with a scale for each named group."""
    heights = [
        CROWD_HEIGHT if len(own) > MOST_ROWS else ROW_HEIGHT * (len(own) + 0.2) for _, own in groups
    ]
    height = sum(heights) + MARGIN * (0.7 * len(groups) + 1)
    with panels(len(groups), 1, (WIDTH, height / len(groups))) as (plot, all_axes):
        all_axes[0].get_gridspec().set_height_ratios(heights)  # type: ignore[union-attr]
        for axes, (name, scalars) in zip(all_axes, groups, strict=True):
            quantiles = _quantiles_of(scalars)
            if len(scalars) <= MOST_ROWS:
                _draw_rows(axes, scalars, quantiles)
            else:
                places = np.arange(1, len(scalars) + 1, dtype=float)
                _draw_crowd(axes, places, quantiles[:, np.argsort(quantiles[MEDIAN])])
                axes.set(ylabel=plain(name), xlabel=f"{len(scalars):,} elements, by their medians")
        add_key(plot, note)
    return plot


def shrinkage(
    name: str, scalars: Sequence[Scalar], raw: Floats, source: str, note: str = ""
) -> Plot:
    """Each scalar's intervals beside its raw estimate. `source` says what those estimates are."""
    quantiles = _quantiles_of(scalars)
    has_rows = len(scalars) <= MOST_ROWS
    if lost := np.count_nonzero(~np.isfinite(raw)):
        note = f"{note} {lost:,} of {len(raw):,} have no finite raw estimate.".strip()
    raw = np.where(np.isfinite(raw), raw, np.nan)
    height = ROW_HEIGHT * len(raw) + 2.2 * MARGIN if has_rows else 4.2
    with panels(size=(WIDTH, height)) as (plot, (axes,)):
        if has_rows:
            rows = np.arange(len(raw))
            axes.hlines(rows, raw, quantiles[MEDIAN], GREY, "dotted", lw=1)
            _draw_rows(axes, scalars, quantiles)
            # Without the space, a name that starts with an underscore would be left out of the key.
            axes.plot(raw, rows, "X", ms=7, mew=0, color=ORANGE, label=f" {plain(source)}")
        else:
            _draw_crowd(axes, raw, quantiles)
            left, right = axes.get_xlim()
            axes.set(xlabel=plain(source), ylabel=plain(name), xlim=(left, right))
            axes.axline((0, 0), slope=1, color=ORANGE, ls="--", label="no shrinkage")
            axes.set_ylim(min(left, np.nanmin(quantiles)), max(right, np.nanmax(quantiles)))
        add_key(plot, note)
    return plot


def _quantiles_of(scalars: Sequence[Scalar]) -> Floats:
    """The draws that are nearest to each of `LEVELS`, as (levels, scalars)."""
    quantiles = np.full((len(LEVELS), len(scalars)), np.nan)
    for place, scalar in enumerate(scalars):
        ordered = np.sort(scalar.finite)
        if len(ordered):
            ranks = np.rint(np.multiply(LEVELS, len(ordered) - 1)).astype(int)
            quantiles[:, place] = ordered[ranks]
    return quantiles


def _draw_rows(axes: "Axes", scalars: Sequence[Scalar], quantiles: Floats) -> None:
    """Draw a labelled, level interval for each scalar."""
    lowest, low, median, high, highest = quantiles
    rows = np.arange(len(scalars))
    axes.hlines(rows, lowest, highest, BLUE, lw=1, label="95%")
    axes.hlines(rows, low, high, BLUE, lw=3.5, label="50%")
    axes.plot(median, rows, "o", ms=5, mfc="white", color=INK, label="median")
    axes.set_yticks(rows, [plain(scalar.label) for scalar in scalars])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.grid(axis="x", color="#e6e6e6")
    axes.set_axisbelow(True)


def _draw_crowd(axes: "Axes", at: Floats, quantiles: Floats) -> None:
    """Draw a thin, upright interval at each of these places."""
    lowest, low, median, high, highest = quantiles
    width = np.clip(300 / len(at), 0.3, 2)
    axes.vlines(at, lowest, highest, "#a6cee3", lw=width, label="95%", rasterized=True)
    axes.vlines(at, low, high, BLUE, lw=width, label="50%", rasterized=True)
    axes.plot(at, median, ".", ms=2.5, mew=0, color=INK, label="median", rasterized=True)
