"""A posterior on a grid, as `Model.grid` gives it."""

from typing import TYPE_CHECKING, Unpack

from bmodel.runtime.approximation.grid import Grid

if TYPE_CHECKING:
    from bmodel.plots.figures import Plot
    from bmodel.plots.looks import Look


class GridPosterior(Grid):
    """A grid that can draw itself."""

    def plot(self, **look: Unpack["Look"]) -> "Plot":
        """The density of one unknown, or the contours of two."""
        from bmodel.plots.grids import grid_plot

        return grid_plot(self, **look)
