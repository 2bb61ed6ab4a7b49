"""A posterior on a grid, as `Model.grid` gives it."""

from typing import TYPE_CHECKING, Unpack

import numpy as np

from bmodel.api.results.coordinates import Columns, before
from bmodel.api.results.tabular import Tabular
from bmodel.runtime.approximation.grid import Grid

if TYPE_CHECKING:
    from bmodel.plots.figures import Plot
    from bmodel.plots.looks import Look


class GridPosterior(Grid, Tabular):
    """A grid that can draw itself, or list its points."""

    def tidy_columns(self) -> Columns:
        points = np.meshgrid(*self.axes, indexing="ij")
        places = {name: each.ravel() for name, each in zip(self.names, points, strict=True)}
        return before(places, {"density": self.density.ravel(), "mass": self.mass.ravel()})

    def plot(self, **look: Unpack["Look"]) -> "Plot":
        """The density of one unknown, or the contours of two."""
        from bmodel.plots.grids import grid_plot

        return grid_plot(self, **look)
