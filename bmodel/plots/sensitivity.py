"""How answers move with a model's constants, or with a power of its prior or likelihood."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.grammar.errors import Code, ModelError
from bmodel.plots.figures import GREY, INK, Plot, columns_for, panels, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PANELS = 12
MOST_LINES = 4  # values of a second constant, beyond which contours are drawn
MOST_MARKERS = 30  # points on a line, beyond which they are not marked
LEAST_LOG_RANGE = 20  # the ratio of the ends of an axis that may be logarithmic


def _scale_of(values: Floats) -> str:
    """The scale of an axis: logarithmic, if the values are spread more evenly that way."""
    if len(values) < 3 or values[0] <= 0 or values[-1] < LEAST_LOG_RANGE * values[0]:
        return "linear"
    steps = np.diff(values)
    log_steps = np.diff(np.log(values))
    return "log" if log_steps.max() / log_steps.min() < steps.max() / steps.min() else "linear"


def _label_log_axes(axes: "Axes") -> None:
    """Give log scales plain numbers. The usual labels are mathtext, which is off."""
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "log":
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")


def _draw_contours(axes: "Axes", x: Floats, y: Floats, z: Floats) -> None:
    if np.isfinite(z).sum() > 3 and np.nanmax(z) > np.nanmin(z):
        filled = axes.contourf(x, y, z.T, 9, cmap="Blues", alpha=0.55)
        lines = axes.contour(x, y, z.T, filled.levels, colors=INK, linewidths=0.6)
        axes.clabel(lines, fmt="%.3g", fontsize=8)
    axes.set(xlim=x[[0, -1]], ylim=y[[0, -1]], yscale=_scale_of(y))
    _label_log_axes(axes)


def sweep_plot(
    grid: Mapping[str, Floats], answers: Mapping[str, Floats], errors: Mapping[str, Floats]
) -> Plot:
    """A panel for each answer: contours, or lines with two Monte Carlo errors on each side."""
    moving = [name for name, values in grid.items() if len(values) > 1]
    if len(moving) not in (1, 2):
        message = f"a sweep can be drawn over one or two constants, not {len(moving)}"
        raise ModelError(message, code=Code.UNSUPPORTED)
    order = np.ix_(*(np.argsort(values) for values in grid.values()))
    # A constant with only a few values gets a line for each, and the other goes across.
    swap = len(moving) == 2 and len(grid[moving[0]]) <= min(MOST_LINES, len(grid[moving[1]]) - 1)
    across, *other = moving[::-1] if swap else moving
    x = np.sort(grid[across])
    y = np.sort(grid[other[0]]) if other else np.zeros(1)
    marker = "." if len(x) <= MOST_MARKERS else ""
    names = list(answers)[:MOST_PANELS]
    with panels(len(names), columns_for(len(names)), (3.8, 3.1)) as (plot, all_axes):
        for name, axes in zip(names, all_axes, strict=True):
            z, error = (
                (each.squeeze().T if swap else each).reshape(len(x), len(y))
                for each in (answers[name][order], errors[name][order])
            )
            z = np.where(np.isfinite(z), z, np.nan)
            axes.set(title=plain(name), xlabel=plain(across), xscale=_scale_of(x))
            _label_log_axes(axes)
            if len(y) > MOST_LINES:
                _draw_contours(axes, x, y, z)
                axes.set_ylabel(plain(other[0]))
                continue
            for level, line, width in zip(y, z.T, 2 * error.T, strict=True):
                axes.plot(x, line, marker=marker, label=f"{level:.6g}")
                axes.fill_between(x, line - width, line + width, alpha=0.2, linewidth=0)
            if other:
                axes.legend(title=plain(other[0]))
    return plot


def power_plot(powers: Floats, shifts: Mapping[str, Floats]) -> Plot:
    """A panel for each quantity's shifts, with those that the prior moves most first."""
    names = sorted(shifts, key=lambda name: -np.nan_to_num(np.abs(shifts[name][0]).max()))
    reach = 1.1 * max(np.nan_to_num(np.abs(list(shifts.values()))).max(), 0.1)
    names = names[:MOST_PANELS]
    with panels(len(names)) as (plot, all_axes):
        for name, axes in zip(names, all_axes, strict=True):
            axes.axhline(0, color=GREY, linewidth=0.6)
            for label, line in zip(("prior", "likelihood"), shifts[name], strict=True):
                axes.plot(powers, line, marker=".", label=label)
            axes.set(title=plain(name), ylim=(-reach, reach))
        all_axes[0].legend()
        plot.figure.supxlabel("power")
        plot.figure.supylabel("shift of the mean, in posterior sds")
    return plot
