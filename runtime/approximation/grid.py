"""The posterior of one or two continuous unknowns, on a grid that fits it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.ir.expr import Expr, data, load
from bmodel.dsl.ir.graph import Graph, Term, Unknown
from bmodel.dsl.ir.rows import Floats, ints
from bmodel.dsl.ir.steps import assign
from bmodel.dsl.quantities.monitors import names_of
from bmodel.dsl.reductions.integration import with_steps
from bmodel.dsl.reductions.intervals import Interval
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.dsl.simplify.normal_form import simplify
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.target import Target

PILOT_POINTS = 41  # along each axis, while its ends are sought
NEGLIGIBLE = 1e-9  # the mass of a point at an end, as a share of that of the heaviest point
WIDENING = 0.25  # how far an end moves out at a time, in an axis's even steps
MOST_WIDENINGS = 40
PLATEAU_DEPTH = 10  # a draw is on a plateau if it is e^10 times nearer a bound than another is
FEWEST_IN_BULK = 20  # draws
DRAWN_TAIL = 0.001  # the mass that may lie beyond each end of a drawn axis
SMALLEST_WIDTH = 1e-150  # so that the product of two widths does not underflow


@dataclass(frozen=True, repr=False)
class Grid:
    """A posterior at points that are not evenly spaced, along an axis for each unknown."""

    names: list[str]
    axes: list[Floats]  # the points along each axis
    density: Floats
    mass: Floats  # the probability that each point stands for, which adds up to 1
    widths: list[Floats]  # along each axis, the length that each point stands for
    log_marginal_likelihood: float | None  # None under an improper prior

    def _marginal_mass(self, name: str) -> tuple[int, Floats]:
        """The place of an unknown's axis, and the mass of each point along it."""
        if name not in self.names:
            message = f"the grid is over {' and '.join(self.names)}, not {name}"
            raise ModelError(message, code=Code.UNDEFINED)
        place = self.names.index(name)
        return place, _along(self.mass, place).sum(axis=1)

    def marginal(self, name: str) -> tuple[Floats, Floats]:
        """The points, and the density at each."""
        place, mass = self._marginal_mass(name)
        return self.axes[place], mass / self.widths[place]

    def mean(self, name: str) -> float:
        place, mass = self._marginal_mass(name)
        return float(mass @ self.axes[place])

    def sd(self, name: str) -> float:
        place, mass = self._marginal_mass(name)
        return float(np.sqrt(mass @ (self.axes[place] - self.mean(name)) ** 2))

    def window(self, name: str) -> tuple[float, float]:
        """The range of one unknown that is worth drawing. The grid goes far out into the tails."""
        place, mass = self._marginal_mass(name)
        points = self.axes[place]
        low, high = np.interp([DRAWN_TAIL, 1 - DRAWN_TAIL], np.cumsum(mass) - mass / 2, points)
        margin = (high - low) / 10
        return max(low - margin, points[0]), min(high + margin, points[-1])

    def heights(self, masses: Sequence[float]) -> Floats:
        """The density above which each of these shares of the posterior lies."""
        order = np.argsort(-self.density, axis=None)
        inside = np.searchsorted(np.cumsum(self.mass.ravel()[order]), masses)
        return np.asarray(self.density.ravel()[order[inside]])

    def __repr__(self) -> str:
        lines = (
            f"  {name}: mean {self.mean(name):.6g}, sd {self.sd(name):.6g}" for name in self.names
        )
        return "\n".join([f"A grid of {' x '.join(map(str, self.mass.shape))} points", *lines])


@dataclass(frozen=True)
class _Axis:
    """Points at the coordinates `centre + scale * sinh(t)`, for even steps of t.

    They are close together near the centre, and ever wider apart in the tails.
    """

    interval: Interval  # maps the coordinates to the unknown's values
    centre: float
    scale: float
    first: float  # the ends of t
    last: float

    @classmethod
    def around(cls, draws: Floats, lower: float, upper: float) -> "_Axis":
        """An axis that just covers some draws of an unknown with these bounds."""
        interval = Interval(_bound(lower), _bound(upper))
        with np.errstate(all="ignore"):
            coordinates = interval.coordinate(data(draws)).array
        coordinates = coordinates[np.isfinite(coordinates)]
        low, centre, high = np.quantile(_bulk(coordinates, interval), [0.1, 0.5, 0.9])
        scale = high - low
        extremes = np.array([coordinates.min(), coordinates.max()])
        first, last = np.arcsinh((extremes - centre) / scale)
        return cls(interval, centre, scale, first, last)

    def nodes(self, count: int) -> tuple[Floats, Floats]:
        """The coordinates from `first` to `last`, and the log of the width of each among them."""
        t, step = np.linspace(self.first, self.last, count, retstep=True)
        return self.centre + self.scale * np.sinh(t), np.log(self.scale * np.cosh(t) * abs(step))

    def points(self, count: int) -> tuple[Floats, Floats]:
        """The unknown's values at the nodes, and the length that each stands for."""
        coordinates, log_widths = self.nodes(count)
        with np.errstate(all="ignore"):
            values = self.interval.value(data(coordinates)).array
            widths = np.exp(log_widths + self.interval.log_jacobian(data(coordinates)).array)
        return values, np.maximum(widths, SMALLEST_WIDTH)

    def increasing(self) -> "_Axis":
        """The same axis, turned round if its points would fall."""
        if self.interval.lower is None and self.interval.upper is not None:
            return replace(self, first=self.last, last=self.first)
        return self


def _bound(value: float) -> Expr | None:
    return data(value) if np.isfinite(value) else None


def _bulk(coordinates: Floats, interval: Interval) -> Floats:
    """The coordinates that are not on a plateau, which is long but needs few points."""
    log_gaps = np.broadcast_to(interval.log_jacobian(data(coordinates)).array, coordinates.shape)
    furthest = np.sort(log_gaps)[-FEWEST_IN_BULK:]
    return np.asarray(coordinates[log_gaps >= min(furthest[0], furthest[-1] - PLATEAU_DEPTH)])


def _along(table: Floats, axis: int) -> Floats:
    """The table with a row for each point of one axis."""
    return np.moveaxis(table, axis, 0).reshape(table.shape[axis], -1)


def grid_graph(reductions: Reductions) -> Graph:
    """The graph to put on a grid, which has any discrete unknowns summed out."""
    graph = reductions.sum_out_discrete().graph
    if reductions.has_cut:
        message = "a model with cut() has no joint posterior to put on a grid"
        raise ModelError(message, code=Code.UNSUPPORTED)
    for unknown in graph.unknowns:
        if unknown.discrete or unknown.geometry != "free":
            message = f"a grid is over free continuous numbers, which {unknown.node.name} is not"
            raise ModelError(message, unknown.node.span, code=Code.UNSUPPORTED)
    if len(graph.state) not in (1, 2):
        message = (
            "a grid needs one or two continuous unknowns that data bear on, "
            f"but there are {len(graph.state):,}"
        )
        if names := dict.fromkeys(each.node.name for each in graph.unknowns):
            message += f": {', '.join(names)}"
        raise ModelError(message, code=Code.UNSUPPORTED)
    return graph


def on_grid(graph: Graph, draws: Floats, points: int, proper: bool) -> Grid:
    """The posterior at this many points along each axis. Some `draws` say where to look."""
    lower, upper = (bound[graph.state] for bound in graph.bounds())
    covering = [_Axis.around(*each) for each in zip(draws, lower, upper, strict=True)]
    target = _in_coordinates(graph, covering)
    axes = [axis.increasing() for axis in _widened(target, covering)]
    log_mass = _log_masses(target, axes, points)
    log_total = float(np.logaddexp.reduce(log_mass.ravel()))
    mass = np.exp(log_mass - log_total)
    values, widths = zip(*(axis.points(points) for axis in axes), strict=True)
    areas = np.prod(np.meshgrid(*widths, indexing="ij"), axis=0)
    return Grid(
        names=names_of(graph.memory, graph.state),
        axes=list(values),
        density=mass / areas,
        mass=mass,
        widths=list(widths),
        log_marginal_likelihood=log_total if proper else None,
    )


def _in_coordinates(graph: Graph, axes: list[_Axis]) -> Target:
    """A target whose unknowns are the axes' coordinates, which reach beyond the last double."""
    memory = graph.memory.copy()
    nodes = {cell: each.node for each in graph.unknowns for cell in each.cells}
    everywhere = np.full(1, np.inf)
    steps = []
    jacobians = []
    unknowns = []
    for cell, axis in zip(graph.state, axes, strict=True):
        cells = ints([cell])
        at = ints([memory.preset(np.zeros(1))])
        steps.append(assign(cells, axis.interval.value(load(at))))
        jacobians.append(Term(cells, axis.interval.log_jacobian(load(at)), nodes[cell]))
        unknowns.append(Unknown(nodes[cell], at.reshape(1, 1), -everywhere, everywhere))
    terms = (*graph.terms, *jacobians)
    moved = replace(graph, memory=memory, terms=terms, unknowns=tuple(unknowns))
    return Target(simplify(replace(moved, steps=with_steps(moved, steps))))


def _log_masses(target: Target, axes: list[_Axis], count: int) -> Floats:
    """The table of unnormalised log masses, at this many nodes along each axis."""
    with np.errstate(all="ignore"):
        coordinates, log_widths = zip(*(axis.nodes(count) for axis in axes), strict=True)
        states = np.stack(np.meshgrid(*coordinates, indexing="ij"), axis=-1)
        log_density = target.log_densities(states.reshape(1, -1, len(axes)))
        log_mass = log_density.reshape(states.shape[:-1]) + sum(np.ix_(*log_widths))
    return np.where(np.isfinite(log_mass), log_mass, -np.inf)


def _widened(target: Target, axes: list[_Axis]) -> list[_Axis]:
    """The axes with their ends moved out until no mass lies beyond them."""
    for _ in range(MOST_WIDENINGS):
        log_mass = _log_masses(target, axes, PILOT_POINTS)
        negligible = log_mass.max() + np.log(NEGLIGIBLE)
        wider = []
        for place, axis in enumerate(axes):
            heaviest = _along(log_mass, place).max(axis=1)
            first = axis.first - WIDENING if heaviest[0] > negligible else axis.first
            last = axis.last + WIDENING if heaviest[-1] > negligible else axis.last
            wider.append(replace(axis, first=first, last=last))
        if wider == axes:
            return axes
        axes = wider
    message = "the posterior does not fall off in its tails: it may be improper"
    raise ModelError(message, code=Code.IMPROPER)
