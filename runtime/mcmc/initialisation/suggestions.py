"""Starting values that the data suggest.

When data lie far out in the prior of their location, the posterior can have two modes. In one the
location is at the data. In the other it stays in its prior, and a large scale explains the gap.
No sampler crosses between them, so each needs a start of its own.
"""

from collections.abc import Sequence

import numpy as np

from bmodel.dsl.ir.evaluator import log_density, run_step, running_order, term_values
from bmodel.dsl.ir.expr import Expr, apply, evaluate, load
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Graph, Node, Unknown
from bmodel.dsl.ir.rows import Floats, Ints, broadcast_rows, evenly
from bmodel.dsl.ir.steps import Piece, Step
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.laws import can_draw
from bmodel.runtime.blas import one_blas_thread
from bmodel.stdlib.distribution import REAL

MOST_ROWS = 200  # of each node: a start needs no more of the data
MOST_RECURSIVE_ROWS = 30  # NumPy follows a recursion link by link
MOST_COEFFICIENTS = 40  # a larger plate is fitted as one common value
GAUSS_NEWTON_STEPS = 12
HALVINGS = 12
NUDGE = 1e-3  # of a value, for a finite difference
LEAST_GAIN = 0.01  # of the sum of squares, for another step to be worth taking
LOG_FACTORS = np.arange(-70.0, 71.0, 2.0)  # by which a scale may differ from its guess
SCALE_PASSES = 2


def has_location(node: Node) -> bool:
    """Whether the node's first parameter says where its outcome, or the log of that, lies."""
    distribution = node.distribution
    support = distribution.support
    if support.whole or distribution.lower or distribution.geometry != "free":
        return False
    first = next(iter(distribution.parameters.values()), None)
    return first == REAL[support.shape] and can_draw(distribution, bounded=False)


def residual_of(builder: Builder, node: Node) -> Piece:
    """The outcome less its location, element by element."""
    parameter = next(iter(node.distribution.parameters))
    _, location = builder.over(node.frame.count).expand(node.arguments[parameter])
    outcome: Expr = load(node.cells)
    if node.distribution.support.lower == 0:
        outcome = apply("log", outcome)
    return Piece(node.cells, outcome - location)


def run_all(steps: Sequence[Step], values: Floats) -> None:
    for step in steps:
        run_step(step, values)


class DataFit:
    """A fit of the model's locations and scales to its data. Its methods change `values` in place.

    The residuals are those of the data and of the effects: the latent nodes that have a location
    and an unknown parent. Each of `columns` is some cells that share one value in the fit.
    """

    def __init__(self, graph: Graph, bounded: Graph) -> None:
        """`graph` has the model's own nodes, and `bounded` the tightest bounds."""
        self.graph = graph
        self.lower, self.upper = bounded.bounds()
        memory = graph.memory
        located = [node for node in graph.nodes if has_location(node)]
        data = [node for node in located if node.observed]
        latent = [node for node in located if not node.observed]
        effects = [node for node in latent if (read_by(memory.size, [node]) & ~memory.known).any()]
        builder = Builder(memory)
        recursive = any(group.links for group in Flow(graph.steps, memory.size).groups)
        self.pieces = []
        for node in [*data, *effects]:
            rows = np.arange(node.frame.count)
            rows = rows[:MOST_RECURSIVE_ROWS] if recursive else evenly(rows, MOST_ROWS)
            self.pieces.append(residual_of(builder, node.take(rows)))
        self.data_count = sum(len(piece) for piece in self.pieces[: len(data)])
        read = read_by(memory.size, self.pieces)
        flow = Flow(steps_for([*graph.steps, *builder.steps], read), memory.size)
        self.steps = running_order(flow)
        read = flow.above(read)

        self.columns: list[Ints] = []
        self.effect_columns: list[int] = []
        self.scales: list[Unknown] = []
        for unknown in (each for each in graph.unknowns if not each.discrete):
            cells = unknown.cells
            if unknown.geometry == "definite":
                self.scales.append(unknown)
            elif unknown.geometry != "free":
                continue
            elif not read[cells].any():
                self.scales.append(unknown)
            elif unknown.node in effects:
                self.effect_columns.append(len(self.columns))
                self.columns.append(cells)
            elif len(cells) > MOST_COEFFICIENTS:
                self.columns.append(cells)
            else:
                self.columns += list(cells[read[cells], None])
        fitted = graph.mask(*self.columns)
        self.priors = [
            term
            for term in graph.terms
            if not term.hard and term.node not in effects and fitted[term.node.cells].any()
        ]

    @property
    def is_possible(self) -> bool:
        return bool(self.data_count and self.columns)

    def residuals(self, values: Floats, rows: slice) -> Floats:
        """The first `data_count` rows are those of the data."""
        run_all(self.steps, values)
        found = [broadcast_rows(evaluate(each.value, values), len(each)) for each in self.pieces]
        return np.concatenate(found)[rows]

    def jacobian(self, values: Floats, rows: slice) -> Floats:
        """The derivative of each residual in each column."""
        residuals = self.residuals(values, rows)
        found = np.empty((len(residuals), len(self.columns)))
        for place, cells in enumerate(self.columns):
            before = values[cells]
            nudge = NUDGE * (np.abs(before).max() or 1)
            values[cells] = before + nudge
            found[:, place] = (self.residuals(values, rows) - residuals) / nudge
            values[cells] = before
        return np.nan_to_num(found, nan=0, posinf=0, neginf=0)

    def move(self, values: Floats, cells: Ints, wanted: Floats) -> None:
        """Give the cells the wanted values, or go most of the way to a bound that intervenes."""
        current = values[cells]
        reachable = np.clip(wanted, self.lower[cells], self.upper[cells])
        values[cells] = np.where(
            reachable == wanted, wanted, current + 0.99 * (reachable - current)
        )

    @one_blas_thread()
    def fit_locations(self, values: Floats, effects_only: bool = False) -> None:
        """Least squares by Gauss-Newton steps, with the top-level priors ignored.

        With `effects_only`, the top level stays where it is, and all priors are ignored.
        """
        moving = np.isin(np.arange(len(self.columns)), self.effect_columns) | (not effects_only)
        rows = slice(self.data_count if effects_only else None)
        for cells in self.columns:
            self.move(values, cells, np.full(len(cells), values[cells].mean()))
        residuals = self.residuals(values, rows)
        for _ in range(GAUSS_NEWTON_STEPS):
            if not np.isfinite(squares := float(residuals @ residuals)):
                return
            jacobian = self.jacobian(values, rows) * moving
            sizes = np.abs(jacobian).max(axis=0)
            sizes[sizes == 0] = 1
            changes = np.linalg.lstsq(jacobian / sizes, -residuals, rcond=1e-8)[0] / sizes
            residuals = self.descend(values, changes, rows)
            if residuals @ residuals >= (1 - LEAST_GAIN) * squares:
                return

    def descend(self, values: Floats, changes: Floats, rows: slice) -> Floats:
        """Take as much of the changes as lowers the sum of squares. Return the residuals."""
        first = self.residuals(values, rows)
        state = self.graph.state
        before = values[state]
        for halving in range(HALVINGS):
            for cells, change in zip(self.columns, changes, strict=True):
                self.move(values, cells, values[cells] + change / 2**halving)
            residuals = self.residuals(values, rows)
            if residuals @ residuals < first @ first:
                return residuals
            values[state] = before
        return first

    def prior_log_densities(self, values: Floats) -> Floats:
        """Of the fitted cells that have no unknown parent, row by row."""
        return np.concatenate([np.zeros(0), *(term_values(term, values) for term in self.priors)])

    def scatter_effects(self, values: Floats, rng: np.random.Generator) -> None:
        """Spread the effects about as widely as the residuals, so that they imply a scale too."""
        spread = np.sqrt(np.mean(self.residuals(values, slice(self.data_count)) ** 2))
        sensitivity = np.abs(self.jacobian(values, slice(None))).max(axis=0)
        for place in self.effect_columns:
            cells = self.columns[place]
            noise = rng.standard_normal(len(cells)) * spread / sensitivity[place] / 2
            self.move(values, cells, values[cells] + np.nan_to_num(noise, posinf=0, neginf=0))

    def fit_scales(self, values: Floats) -> None:
        """Multiply each plate that is no location by the factor that gives the highest density."""
        flow = Flow(self.graph.steps, self.graph.memory.size)
        run_all(running_order(flow), values)
        for unknown in self.scales * SCALE_PASSES:
            self.fit_scale(values, unknown, flow)

    def fit_scale(self, values: Floats, unknown: Unknown, flow: Flow[Step]) -> None:
        cells = unknown.cells
        moved = flow.below(self.graph.mask(cells))
        terms = [term for term in self.graph.terms if term.reads(moved).any()]
        steps = running_order(
            Flow([step for step in flow.units if moved[step.cells].any()], flow.size)
        )
        before = values[cells]
        lower = self.lower[cells]
        # A scale may also be written as its log, which has no bound and moves by a sum.
        is_log = unknown.geometry == "free" and np.isinf(lower).all()
        origin = np.where(np.isfinite(lower) & (unknown.geometry == "free"), lower, 0)

        def level_at(log_factor: float) -> float:
            if is_log:
                values[cells] = before + log_factor
            else:
                values[cells] = origin + (before - origin) * np.exp(log_factor)
            run_all(steps, values)
            log_jacobian = 0 if is_log else len(unknown) * log_factor
            level = log_density(terms, values) + log_jacobian
            return level if np.isfinite(level) else -np.inf

        level_at(max([0.0, *LOG_FACTORS], key=level_at))
