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
WIDTH, ROW, CROWD, MARGIN = 6.0, 0.2, 2.6, 0.5  # inches


def quantiles(scalars: Sequence[Scalar]) -> Floats:
    """The ends of the 95% and 50% intervals and the median, in order, as (5, scalars)."""
    levels = [0.025, 0.25, 0.5, 0.75, 0.975]
    ends = np.full((len(levels), len(scalars)), np.nan)
    for place, x in enumerate(scalars):
        if len(ordered := np.sort(x.finite)):
            ends[:, place] = ordered[np.rint(np.multiply(levels, len(ordered) - 1)).astype(int)]
    return ends


def in_rows(axes: "Axes", scalars: Sequence[Scalar], ends: Floats) -> None:
    rows = np.arange(len(scalars))
    axes.hlines(rows, ends[0], ends[4], BLUE, lw=1, label="95%")
    axes.hlines(rows, ends[1], ends[3], BLUE, lw=3.5, label="50%")
    axes.plot(ends[2], rows, "o", ms=5, mfc="white", color=INK, label="median")
    axes.set_yticks(rows, [plain(x.label) for x in scalars])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.grid(axis="x", color="#e6e6e6")
    axes.set_axisbelow(True)


def in_a_crowd(axes: "Axes", at: Floats, ends: Floats) -> None:
    width = np.clip(300 / len(at), 0.3, 2)
    axes.vlines(at, ends[0], ends[4], "#a6cee3", lw=width, label="95%", rasterized=True)
    axes.vlines(at, ends[1], ends[3], BLUE, lw=width, label="50%", rasterized=True)
    axes.plot(at, ends[2], ".", ms=2.5, mew=0, color=INK, label="median", rasterized=True)


def intervals(groups: Sequence[tuple[str, Sequence[Scalar]]], note: str = "") -> Plot:
    """Each named group has a scale of its own."""
    heights = [CROWD if len(own) > MOST_ROWS else ROW * (len(own) + 0.2) for _, own in groups]
    height = sum(heights) + MARGIN * (0.7 * len(groups) + 1)
    with panels(len(groups), 1, (WIDTH, height / len(groups))) as (plot, all_axes):
        all_axes[0].get_gridspec().set_height_ratios(heights)  # type: ignore[union-attr]
        for axes, (name, scalars) in zip(all_axes, groups, strict=True):
            ends = quantiles(scalars)
            if len(scalars) <= MOST_ROWS:
                in_rows(axes, scalars, ends)
            else:
                in_a_crowd(
                    axes, np.arange(1, len(scalars) + 1, dtype=float), ends[:, np.argsort(ends[2])]
                )
                axes.set(ylabel=plain(name), xlabel=f"{len(scalars):,} elements, by their medians")
        add_key(plot, note)
    return plot


def shrinkage(name: str, scalars: Sequence[Scalar], raw: Floats, of: str, note: str = "") -> Plot:
    """`of` says what the raw estimates are."""
    ends, few = quantiles(scalars), len(scalars) <= MOST_ROWS
    if lost := np.count_nonzero(~np.isfinite(raw)):
        note = f"{note} {lost:,} of {len(raw):,} have no finite raw estimate.".strip()
    raw = np.where(np.isfinite(raw), raw, np.nan)
    with panels(size=(WIDTH, ROW * len(raw) + 2.2 * MARGIN if few else 4.2)) as (plot, (axes,)):
        if few:
            rows = np.arange(len(raw))
            axes.hlines(rows, raw, ends[2], GREY, "dotted", lw=1)
            in_rows(axes, scalars, ends)
            axes.plot(raw, rows, "X", ms=7, mew=0, color=ORANGE, label=f" {plain(of)}")
        else:
            in_a_crowd(axes, raw, ends)
            axes.set(xlabel=plain(of), ylabel=plain(name), xlim=axes.get_xlim())
            axes.axline((0, 0), slope=1, color=ORANGE, ls="--", label="no shrinkage")
            axes.set_ylim(
                min(axes.get_xlim()[0], np.nanmin(ends)), max(axes.get_xlim()[1], np.nanmax(ends))
            )
        add_key(plot, note)
    return plot
