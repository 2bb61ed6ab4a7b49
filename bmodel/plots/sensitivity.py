"""How answers move with a model's constants, or with a power of its prior or likelihood."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.grammar.errors import ModelError
from bmodel.plots.figures import GREY, INK, Plot, panels, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PANELS, MOST_LINES = 12, 4


def scale_of(values: Floats) -> str:
    """Logarithmic, if the values are spread more evenly that way."""
    if len(values) < 3 or values[0] <= 0 or values[-1] < 20 * values[0]:
        return "linear"
    steps = np.diff(values), np.diff(np.log(values))
    return "log" if steps[1].max() / steps[1].min() < steps[0].max() / steps[0].min() else "linear"


def label_logs(axes: "Axes") -> None:
    """The usual labels of a log scale are mathtext, which is off so that names stay text."""
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "log":
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter("")


def contours(axes: "Axes", x: Floats, y: Floats, z: Floats) -> None:
    if np.isfinite(z).sum() > 3 and np.nanmax(z) > np.nanmin(z):
        filled = axes.contourf(x, y, z.T, 9, cmap="Blues", alpha=0.55)
        lines = axes.contour(x, y, z.T, filled.levels, colors=INK, linewidths=0.6)
        axes.clabel(lines, fmt="%.3g", fontsize=8)
    axes.set(xlim=x[[0, -1]], ylim=y[[0, -1]], yscale=scale_of(y))
    label_logs(axes)


def sweep_plot(
    grid: Mapping[str, Floats], answers: Mapping[str, Floats], errors: Mapping[str, Floats]
) -> Plot:
    """Bands are two Monte Carlo errors wide on each side."""
    moving = [name for name, values in grid.items() if len(values) > 1]
    if len(moving) not in (1, 2):
        raise ModelError(f"a sweep can be drawn over one or two constants, not {len(moving)}")
    order = np.ix_(*(np.argsort(values) for values in grid.values()))
    swap = len(moving) == 2 and len(grid[moving[0]]) <= min(MOST_LINES, len(grid[moving[1]]) - 1)
    across, *other = moving[:: -1 if swap else 1]
    x, y = np.sort(grid[across]), np.sort(grid[other[0]]) if other else np.zeros(1)
    names = list(answers)[:MOST_PANELS]
    with panels(len(names), 2 if len(names) == 4 else 3, (3.8, 3.1)) as (plot, all_axes):
        for name, axes in zip(names, all_axes, strict=True):
            z, error = (
                (each.squeeze().T if swap else each).reshape(len(x), len(y))
                for each in (answers[name][order], errors[name][order])
            )
            z = np.where(np.isfinite(z), z, np.nan)
            axes.set(title=plain(name), xlabel=plain(across), xscale=scale_of(x))
            label_logs(axes)
            if len(y) > MOST_LINES:
                contours(axes, x, y, z)
                axes.set_ylabel(plain(other[0]))
                continue
            for level, line, width in zip(y, z.T, 2 * error.T, strict=True):
                axes.plot(x, line, marker="." * (len(x) <= 30), label=f"{level:.6g}")
                axes.fill_between(x, line - width, line + width, alpha=0.2, linewidth=0)
            if other:
                axes.legend(title=plain(other[0]))
    return plot


def power_plot(powers: Floats, shifts: Mapping[str, Floats]) -> Plot:
    """The quantities that the prior moves most come first."""
    names = sorted(shifts, key=lambda name: -np.nan_to_num(np.abs(shifts[name][0]).max()))
    reach = 1.1 * max(np.nan_to_num(np.abs(list(shifts.values()))).max(), 0.1)
    with panels(len(names := names[:MOST_PANELS])) as (plot, all_axes):
        for name, axes in zip(names, all_axes, strict=True):
            axes.axhline(0, color=GREY, linewidth=0.6)
            for label, line in zip(("prior", "likelihood"), shifts[name], strict=True):
                axes.plot(powers, line, marker=".", label=label)
            axes.set(title=plain(name), ylim=(-reach, reach))
        all_axes[0].legend()
        plot.figure.supxlabel("power")
        plot.figure.supylabel("shift of the mean, in posterior sds")
    return plot
