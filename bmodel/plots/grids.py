"""A posterior on a grid: its curve for one unknown, and its contours for two."""

from typing import Unpack

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.plots.figures import BLUE, INK, Plot, panels, plain
from bmodel.plots.looks import Look
from bmodel.runtime.approximation.grid import Grid

MASSES = (0.99, 0.95, 0.8, 0.5)  # inside the contours
SHADES = ("#deebf7", "#b5d4ea", "#7db8da", "#3d94c6")
TAIL = 0.001  # the mass that may lie beyond each end of an axis


def _window(grid: Grid, name: str) -> tuple[float, float]:
    """The range to show of one unknown. The grid itself goes far out into the tails."""
    points, density = grid.marginal(name)
    mass = density * grid.widths[grid.names.index(name)]
    low, high = np.interp([TAIL, 1 - TAIL], np.cumsum(mass) - mass / 2, points)
    margin = (high - low) / 10
    return max(low - margin, points[0]), min(high + margin, points[-1])


def _heights(grid: Grid) -> Floats:
    """The density above which each of `MASSES` lies."""
    order = np.argsort(-grid.density, axis=None)
    inside = np.searchsorted(np.cumsum(grid.mass.ravel()[order]), MASSES)
    return np.asarray(grid.density.ravel()[order[inside]])


def grid_plot(grid: Grid, **look: Unpack[Look]) -> Plot:
    """The density of one unknown, or the highest-density regions of two."""
    across, *others = grid.names
    with panels(size=(4.8, 4.2 if others else 3.0)) as (plot, (axes,)):
        axes.set(xlabel=plain(across), xlim=_window(grid, across))
        if others:
            heights, places = np.unique(_heights(grid), return_index=True)  # a plateau has ties
            surface = *grid.axes, grid.density.T
            shades = [SHADES[place] for place in places]
            axes.contourf(*surface, [*heights, 2 * grid.density.max()], colors=shades)
            axes.contour(*surface, heights, colors=INK, linewidths=0.5)
            for place in places[::-1]:
                axes.fill([], [], color=SHADES[place], label=f"{MASSES[place]:.0%}")
            axes.set(ylabel=plain(others[0]), ylim=_window(grid, others[0]))
            plot.add_key("Each region is the smallest that has its share of the posterior.")
        else:
            points, density = grid.marginal(across)
            low, high = _window(grid, across)
            margin = (high - low) / 200  # beside a bound, the density may have no limit
            top = density[(low + margin <= points) & (points <= high - margin)].max(initial=0)
            axes.fill_between(points, density, color=BLUE, alpha=0.25, lw=0)
            axes.plot(points, density, color=BLUE)
            axes.set(ylabel="posterior density", ylim=(0, 1.08 * top or None))
    return plot.styled(**look)
