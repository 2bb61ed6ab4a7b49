"""The posterior of one or two continuous unknowns, on a grid that fits it."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.quantities.monitors import names_of
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.grammar.errors import ModelError
from bmodel.runtime.target import Target

NEGLIGIBLE, WIDENINGS, PILOT_POINTS = 1e-9, 40, 41


@dataclass(frozen=True)
class Axis:
    """Even steps in u are close together near `centre`, and ever wider apart in the tails.

    The centre and the scale are on the scale that takes the bounds away.
    """

    lower: float
    upper: float
    centre: float = 0
    scale: float = 1
    ends: tuple[float, float] = (-2, 2)

    def fitted(self, draws: Floats) -> "Axis":
        with np.errstate(all="ignore"):
            above, below = np.log(draws - self.lower), np.log(self.upper - draws)
        free = np.where(np.isinf(self.lower), 0, above) - np.where(np.isinf(self.upper), 0, below)
        free = draws if np.isinf([self.lower, self.upper]).all() else free[np.isfinite(free)]
        low, middle, high = np.quantile(free, [0.1, 0.5, 0.9])
        ends = np.arcsinh((np.array([free.min(), free.max()]) - middle) / (high - low))
        return replace(self, centre=middle, scale=high - low, ends=(ends[0], ends[1]))

    def nodes(self, count: int) -> tuple[Floats, Floats]:
        """The points, and the width that each stands for."""
        u, step = np.linspace(*self.ends, count, retstep=True)
        free, widths = self.centre + self.scale * np.sinh(u), self.scale * np.cosh(u) * step
        if np.isinf([self.lower, self.upper]).all():
            return free, widths
        if np.isinf(self.upper):
            return self.lower + np.exp(free), widths * np.exp(free)
        if np.isinf(self.lower):
            return self.upper - np.exp(-free), widths * np.exp(-free)
        above, below = 1 / (1 + np.exp(-free)), 1 / (1 + np.exp(free))
        span = self.upper - self.lower
        return np.where(
            free < 0, self.lower + span * above, self.upper - span * below
        ), widths * span * above * below


@dataclass(frozen=True, repr=False)
class Grid:
    """`density` and `mass` have an axis for each of `names`, whose points are in `axes`.

    The points are not evenly spaced. `mass` is the probability that each stands for, and adds up
    to 1. There is no `log_marginal_likelihood` under an improper prior.
    """

    names: list[str]
    axes: list[Floats]
    density: Floats
    mass: Floats
    widths: list[Floats]
    log_marginal_likelihood: float | None

    def _margin(self, name: str) -> tuple[int, Floats]:
        if name not in self.names:
            raise ModelError(f"the grid is over {' and '.join(self.names)}, not {name}")
        place = self.names.index(name)
        return place, np.moveaxis(self.mass, place, 0).reshape(len(self.axes[place]), -1).sum(
            axis=1
        )

    def marginal(self, name: str) -> tuple[Floats, Floats]:
        """The points, and the density at each."""
        place, mass = self._margin(name)
        return self.axes[place], mass / self.widths[place]

    def mean(self, name: str) -> float:
        place, mass = self._margin(name)
        return float(mass @ self.axes[place])

    def sd(self, name: str) -> float:
        place, mass = self._margin(name)
        return float(np.sqrt(mass @ (self.axes[place] - self.mean(name)) ** 2))

    def __repr__(self) -> str:
        lines = (
            f"  {name}: mean {self.mean(name):.6g}, sd {self.sd(name):.6g}" for name in self.names
        )
        return "\n".join([f"A grid of {' x '.join(map(str, self.mass.shape))} points", *lines])


def grid_graph(reductions: Reductions) -> Graph:
    """With any discrete unknowns summed out."""
    graph = reductions.sum_out_discrete().graph
    names = ", ".join(dict.fromkeys(each.node.name for each in graph.unknowns))
    if reductions.has_cut:
        raise ModelError("a model with cut() has no joint posterior to put on a grid")
    if odd := [each for each in graph.unknowns if each.discrete or each.geometry != "free"]:
        raise ModelError(
            f"a grid is over free continuous numbers, which {odd[0].node.name} is not",
            odd[0].node.span,
        )
    if len(graph.state) not in (1, 2):
        listed = f": {names}" * bool(names)
        raise ModelError(
            f"a grid needs one or two continuous unknowns that data bear on, "
            f"but there are {len(graph.state):,}{listed}"
        )
    return graph


def on_grid(graph: Graph, draws: Floats, points: int, proper: bool) -> Grid:
    """Some `draws` of each unknown say where to look. The ends move out until nothing is lost."""
    target = Target(graph)
    kernel = target.log_density
    values = target.workspace()
    cells = graph.state.tolist()
    low, high = graph.bounds()
    axes = [
        Axis(float(low[cell]), float(high[cell])).fitted(own)
        for cell, own in zip(cells, draws, strict=True)
    ]

    def height(point: tuple[float, ...]) -> float:
        values[cells] = point
        return kernel(values)

    def weighed(count: int) -> tuple[list[Floats], list[Floats], Floats]:
        with np.errstate(all="ignore"):
            xs, widths = zip(*(axis.nodes(count) for axis in axes), strict=True)
            logs = np.reshape([height(point) for point in product(*xs)], [count] * len(axes))
            logs = logs + sum(np.ix_(*np.log(widths)))
        return list(xs), list(widths), np.where(np.isfinite(logs), logs, -np.inf)

    for _ in range(WIDENINGS):
        logs = weighed(PILOT_POINTS)[2]
        heavy = [
            np.moveaxis(logs, k, 0)[[0, -1]].reshape(2, -1).max(axis=1)
            > logs.max() + np.log(NEGLIGIBLE)
            for k in range(len(axes))
        ]
        if not np.any(heavy):
            break
        axes = [
            replace(axis, ends=(axis.ends[0] - 0.25 * at[0], axis.ends[1] + 0.25 * at[1]))
            for axis, at in zip(axes, heavy, strict=True)
        ]
    else:
        raise ModelError("the posterior does not fall off in its tails: it may be improper")
    xs, widths, logs = weighed(points)
    log_total = float(np.logaddexp.reduce(logs.ravel()))
    mass = np.exp(logs - log_total)
    widths = [np.maximum(each, 1e-150) for each in widths]
    density = mass / np.exp(sum(np.ix_(*np.log(widths))))
    return Grid(
        names_of(graph.memory, graph.state),
        xs,
        density,
        mass,
        widths,
        log_total if proper else None,
    )
