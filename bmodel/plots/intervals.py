"""Many scalars side by side: their intervals, and how far each is from a raw estimate."""

from collections.abc import Sequence
from math import isfinite
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.grammar.errors import Code, ModelError
from bmodel.plots.figures import BLUE, GREY, INK, LIGHT_BLUE, ORANGE, Plot, panels, plain
from bmodel.plots.scalars import Scalar

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ROWS = 60  # beyond this there is no room for labels
# Sizes in inches.
WIDTH = 6.0
ROW_HEIGHT = 0.2
CROWD_HEIGHT = 2.6  # of a panel with too many scalars for rows
MARGIN = 0.5
LEVEL = 0.95  # of the outer interval, by default
MEDIAN = 2  # its place among the quantiles


class Scale(NamedTuple):
    """Scalars that share an axis."""

    name: str
    scalars: Sequence[Scalar]
    reference: float | None = None  # where to draw a line: by default at 0, if that is near


def intervals(
    scales: Sequence[Scale], note: str = "", sort: bool = False, level: float = LEVEL
) -> Plot:
    """Each scalar's median and intervals. `sort` puts the highest median of each scale on top."""
    heights = [
        CROWD_HEIGHT if len(own) > MOST_ROWS else ROW_HEIGHT * (len(own) + 0.2)
        for _, own, _ in scales
    ]
    height = sum(heights) + MARGIN * (0.7 * len(scales) + 1)
    with panels(len(scales), 1, (WIDTH, height / len(scales))) as (plot, all_axes):
        all_axes[0].get_gridspec().set_height_ratios(heights)  # type: ignore[union-attr]
        for axes, (name, scalars, reference) in zip(all_axes, scales, strict=True):
            quantiles = _quantiles_of(scalars, level)
            if len(scalars) <= MOST_ROWS:
                order = np.argsort(-quantiles[MEDIAN]) if sort else np.arange(len(scalars))
                _draw_rows(axes, [scalars[place] for place in order], quantiles[:, order], level)
                draw_line = axes.axvline
            else:
                places = np.arange(1, len(scalars) + 1, dtype=float)
                _draw_crowd(axes, places, quantiles[:, np.argsort(quantiles[MEDIAN])], level)
                axes.set(ylabel=plain(name), xlabel=f"{len(scalars):,} elements, by their medians")
                draw_line = axes.axhline  # type: ignore[assignment]
            if reference is not None or _is_near_zero(quantiles):
                draw_line(reference or 0, color=INK, lw=0.8, ls="--", zorder=1.8, gid="reference")
        plot.add_key(note)
    return plot


def check_intervals(level: object, reference: object) -> None:
    """Raise for a level or a reference that is given and cannot be drawn."""
    if level is not None and not (isinstance(level, Real) and 0.5 < float(level) < 1):
        message = f"level must be above 0.5 and below 1, not {level!r}"
        raise ModelError(message, code=Code.OPTION)
    if reference is not None and not (isinstance(reference, Real) and isfinite(reference)):
        raise ModelError(f"reference must be a number, not {reference!r}", code=Code.OPTION)


def _is_near_zero(quantiles: Floats) -> bool:
    """Whether an axis can reach 0 and keep at least half its length for the intervals."""
    finite = quantiles[np.isfinite(quantiles)]
    return bool(len(finite) and max(finite.min(), -finite.max()) <= np.ptp(finite))


def shrinkage(
    name: str,
    scalars: Sequence[Scalar],
    raw: Floats,
    source: str,
    note: str,
    sort: bool,
    level: float,
) -> Plot:
    """Each scalar's intervals beside its raw estimate. `source` says what those estimates are."""
    quantiles = _quantiles_of(scalars, level)
    if sort:
        order = np.argsort(-quantiles[MEDIAN])
        scalars = [scalars[place] for place in order]
        quantiles = quantiles[:, order]
        raw = raw[order]
    has_rows = len(scalars) <= MOST_ROWS
    if lost := np.count_nonzero(~np.isfinite(raw)):
        note = f"{note} {lost:,} of {len(raw):,} have no finite raw estimate.".strip()
    raw = np.where(np.isfinite(raw), raw, np.nan)
    height = ROW_HEIGHT * len(raw) + 2.2 * MARGIN if has_rows else 4.2
    with panels(size=(WIDTH, height)) as (plot, (axes,)):
        if has_rows:
            rows = np.arange(len(raw))
            axes.hlines(rows, raw, quantiles[MEDIAN], GREY, "dotted", lw=1)
            _draw_rows(axes, scalars, quantiles, level)
            # Without the space, a name that starts with an underscore would be left out of the key.
            axes.plot(raw, rows, "X", ms=7, mew=0, color=ORANGE, label=f" {plain(source)}")
        else:
            _draw_crowd(axes, raw, quantiles, level)
            left, right = axes.get_xlim()
            axes.set(xlabel=plain(source), ylabel=plain(name), xlim=(left, right))
            axes.axline((0, 0), slope=1, color=ORANGE, ls="--", label="no shrinkage")
            axes.set_ylim(min(left, np.nanmin(quantiles)), max(right, np.nanmax(quantiles)))
        plot.add_key(note)
    return plot


def _quantiles_of(scalars: Sequence[Scalar], level: float) -> Floats:
    """The draws nearest to the ends of both intervals and to the median, as (5, scalars)."""
    shares = [(1 - level) / 2, 0.25, 0.5, 0.75, (1 + level) / 2]
    quantiles = np.full((len(shares), len(scalars)), np.nan)
    for place, scalar in enumerate(scalars):
        ordered = np.sort(scalar.finite)
        if len(ordered):
            ranks = np.rint(np.multiply(shares, len(ordered) - 1)).astype(int)
            quantiles[:, place] = ordered[ranks]
    return quantiles


def _draw_rows(axes: "Axes", scalars: Sequence[Scalar], quantiles: Floats, level: float) -> None:
    """Draw a labelled, level interval for each scalar."""
    lowest, low, median, high, highest = quantiles
    rows = np.arange(len(scalars))
    axes.hlines(rows, lowest, highest, BLUE, lw=1, label=f"{100 * level:g}%")
    axes.hlines(rows, low, high, BLUE, lw=3.5, label="50%")
    axes.plot(median, rows, "o", ms=5, mfc="white", color=INK, label="median")
    axes.set_yticks(rows, [plain(scalar.label) for scalar in scalars])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.grid(axis="x", color="#e6e6e6")
    axes.set_axisbelow(True)


def _draw_crowd(axes: "Axes", at: Floats, quantiles: Floats, level: float) -> None:
    """Draw a thin, upright interval at each of these places."""
    lowest, low, median, high, highest = quantiles
    width = np.clip(300 / len(at), 0.3, 2)
    axes.vlines(
        at, lowest, highest, LIGHT_BLUE, lw=width, label=f"{100 * level:g}%", rasterized=True
    )
    axes.vlines(at, low, high, BLUE, lw=width, label="50%", rasterized=True)
    axes.plot(at, median, ".", ms=2.5, mew=0, color=INK, label="median", rasterized=True)
