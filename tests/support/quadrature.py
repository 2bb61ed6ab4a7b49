"""Posteriors on uneven grids, in NumPy alone. A grid can hold a sharp mode and a far, wide one."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass
class Marginal:
    """A CDF that is known only at some points."""

    points: np.ndarray
    below: np.ndarray

    def ppf(self, shares):
        """The known points that come nearest to these quantiles."""
        return self.points[np.abs(self.below - np.array(shares)[:, None]).argmin(axis=1)]

    def cdf(self, point):
        return self.below[np.searchsorted(self.points, point)]


@dataclass
class Axis:
    """The cells of one unknown, and its log prior density along them.

    Its CDF is reported only within `checked`, where doubles can tell its values apart.
    """

    edges: np.ndarray
    log_prior: Callable
    checked: tuple[float, float] = (-np.inf, np.inf)
    is_whole: bool = False

    @classmethod
    def whole(cls, least, most):
        """Equally likely whole numbers."""
        return cls(np.arange(least, most + 2) - 0.5, np.zeros_like, is_whole=True)

    @property
    def points(self):
        middles = (self.edges[1:] + self.edges[:-1]) / 2
        return middles.astype(int) if self.is_whole else middles

    def marginal(self, weights, place, written):
        """From the weights of a grid that has this axis at `place`, in the `written` units."""
        own = np.moveaxis(weights, place, 0).reshape(len(self.points), -1).sum(axis=1)
        ends = self.edges[1:]
        kept = (self.checked[0] <= ends) & (ends <= self.checked[1])
        return Marginal(written(ends[kept]), np.cumsum(own)[kept])


def stretched(centre, width, reach, count):
    """Edges that are even within `width` of the centre, and geometric out to `reach`."""
    end = np.arcsinh(reach / width)
    return centre + width * np.sinh(np.linspace(-end, end, count))


def posterior_weights(axes, log_likelihood):
    """The posterior mass of each cell, by the midpoint rule."""
    priors = np.ix_(*(axis.log_prior(axis.points) + np.log(np.diff(axis.edges)) for axis in axes))
    logs = sum(priors) + log_likelihood(*np.ix_(*(axis.points for axis in axes)))
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()
