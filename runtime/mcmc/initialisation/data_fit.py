"""Proposals that are fitted to the data, with the priors ignored.

When data lie far out in the prior of their location, the posterior can have two modes. In one the
location is at the data. In the other it stays in its prior, and a large scale explains the gap.
No sampler crosses between them, so each needs a proposal of its own.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from bmodel.dsl.ir.evaluator import term_values
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import Floats, Ints, Mask, evenly
from bmodel.runtime.mcmc.initialisation.batches import BatchProbe
from bmodel.runtime.mcmc.initialisation.residuals import TypicalBuilder, has_residual, residual_of
from bmodel.stdlib.native.blas import one_blas_thread

MOST_ROWS = 200  # of each node: a proposal needs no more of the data
MOST_RECURSIVE_ROWS = 30  # NumPy follows a recursion link by link
MOST_COEFFICIENTS = 40  # a larger plate is fitted as one common value
MOST_COLUMNS = 200
MOST_SCALES = 20  # plates, each of which takes passes over the whole density
GAUSS_NEWTON_STEPS = 12
STEP_LENGTHS = 2.0 ** np.array([0, 1, 2, 4, -1, *range(-2, -18, -2)])  # all are tried at once
NUDGE = 1e-3  # of a value, for a finite difference
ROUNDING = 1e-10  # a smaller change in a residual is none
LEAST_GAIN = 0.02  # of the sum of squares, for another step to be worth taking
CONFLICT = 4.5  # a fall in a prior's log density: for a normal, three standard deviations
# The logs of the factors by which a scale may differ from its guess: coarsely, and then finely.
LOG_FACTORS = (np.arange(-70.0, 71, 7), np.arange(-7.0, 8))


class DataFit:
    """A fit of the model's locations to its data, by least squares.

    The residuals are those of the data and of the effects: the continuous latent nodes that have
    an unknown parent. Each of `columns` is some cells that share one value in the fit.
    """

    def __init__(self, plain: Graph, simplified: Graph) -> None:
        """`plain` has the model's own nodes, and `simplified` the tightest bounds."""
        self._simplified = simplified
        memory = plain.memory.copy()
        nodes = [node for node in plain.nodes if has_residual(node)]
        is_unknown = ~memory.known
        nodes = [node for node in nodes if any(is_unknown[read].any() for read, _ in node.edges)]
        data = [node for node in nodes if node.observed]
        effects = [node for node in nodes if not node.observed]
        is_recursive = any(group.links for group in Flow(plain.steps, memory.size).groups)
        builder = TypicalBuilder(memory)
        pieces = []
        for node in [*data, *effects]:
            rows = np.arange(node.frame.count)
            rows = rows[:MOST_RECURSIVE_ROWS] if is_recursive else evenly(rows, MOST_ROWS)
            pieces.append(residual_of(builder, node.take(rows)))
        self._data_rows = slice(sum(len(piece) for piece in pieces[: len(data)]))
        flow = Flow([*plain.steps, *builder.steps], memory.size)
        self._probe = BatchProbe(flow, pieces, plain.state, memory.values)

        self._columns: list[Ints] = []
        if data:
            is_read = plain.mask(self._probe.inputs)
            for unknown in plain.unknowns:
                self._columns += _columns_of(unknown, is_read, unknown.node in effects)
        del self._columns[MOST_COLUMNS:]
        column_of = np.full(memory.size, -1)
        for place, cells in enumerate(self._columns):
            column_of[cells] = place
        self._column_of_input = column_of[self._probe.inputs]
        is_effect = plain.mask(*(node.cells for node in effects))
        self._is_effect = np.array([is_effect[cells[0]] for cells in self._columns], dtype=bool)
        lower, upper = simplified.bounds()
        self._lower = np.array([lower[cells].max() for cells in self._columns])
        self._upper = np.array([upper[cells].min() for cells in self._columns])
        self._priors = [
            term
            for term in plain.terms
            if not term.hard and term.node not in effects and column_of[term.node.cells].max() >= 0
        ]

    def proposals(self, guess: Floats, rng: np.random.Generator) -> Iterator[Floats]:
        """The guess with its locations at the data.

        If the priors resist that, there follow the other ways to account for the data: by a large
        scale of their own, and in a hierarchy by a large scale of the effects.
        """
        if not self._columns:
            return
        fitted, is_location = self._fitted(guess, rng, effects_only=False)
        if not self._is_at_odds(guess, fitted):
            yield fitted
            return
        yield self._with_scales(fitted, is_location)
        yield self._with_scales(guess, is_location)
        if self._is_effect.any():
            between, _ = self._fitted(guess, rng, effects_only=True)
            yield self._with_scales(between, is_location)

    @np.errstate(all="ignore")
    def _is_at_odds(self, guess: Floats, fitted: Floats) -> bool:
        """Whether the fit lies far out in some prior."""
        falls = (term_values(term, guess) - term_values(term, fitted) for term in self._priors)
        return any((fall > CONFLICT).any() for fall in falls)

    @np.errstate(all="ignore")
    @one_blas_thread()
    def _fitted(
        self, guess: Floats, rng: np.random.Generator, effects_only: bool
    ) -> tuple[Floats, Mask]:
        """The guess after Gauss-Newton steps, and the cells on which the residuals depend.

        With `effects_only`, the top level stays where it is, and the effects' priors are ignored.
        """
        may_move = self._is_effect | (not effects_only)
        rows = self._data_rows if effects_only else slice(None)
        point = np.array([guess[cells].mean() for cells in self._columns])
        point = self._towards((self._lower + self._upper) / 2, point)
        for _ in range(GAUSS_NEWTON_STEPS):
            residuals, jacobian = self._linearised(guess, point)
            is_counted = np.zeros(len(residuals), dtype=bool)
            is_counted[rows] = np.isfinite(residuals[rows])
            change = _gauss_newton_step(residuals[is_counted], jacobian[is_counted] * may_move)
            if change is None:
                break
            tried = self._towards(point, point + STEP_LENGTHS[:, None] * change)
            squares = (self._residuals(guess, tried)[:, is_counted] ** 2).sum(axis=1)
            best = np.argmin(np.nan_to_num(squares, nan=np.inf))
            if not squares[best] < (1 - LEAST_GAIN) * (residuals[is_counted] ** 2).sum():
                break
            point = tried[best]

        # Effects that are spread about as widely as the residuals imply a scale too.
        spread = np.sqrt(
            np.mean(np.nan_to_num(residuals[self._data_rows], posinf=0, neginf=0) ** 2)
        )
        sensitivity = np.abs(jacobian).max(axis=0)
        fitted = guess.copy()
        is_location = np.zeros(len(guess), dtype=bool)
        for place in np.flatnonzero(sensitivity).tolist():
            cells = self._columns[place]
            wanted = np.full(len(cells), point[place])
            if len(cells) > 1 or self._is_effect[place]:
                wanted += rng.standard_normal(len(cells)) * spread / sensitivity[place] / 2
            fitted[cells] = self._towards(point[place], wanted, place)
            is_location[cells] = True
        return fitted, is_location

    def _towards(self, point: Floats, wanted: Floats, columns: int | slice = slice(None)) -> Floats:
        """The wanted values, or most of the way from the point to a bound that intervenes."""
        reachable = np.clip(wanted, self._lower[columns], self._upper[columns])
        return np.where(reachable == wanted, wanted, point + 0.99 * (reachable - point))

    def _residuals(self, guess: Floats, points: Floats) -> Floats:
        """As (points, rows). A point has a value for each column, and the guess has the rest."""
        column = self._column_of_input
        return self._probe.rows(np.where(column >= 0, points[:, column], guess[self._probe.inputs]))

    def _linearised(self, guess: Floats, point: Floats) -> tuple[Floats, Floats]:
        """The residuals at the point, and their derivatives as (rows, columns)."""
        room = np.minimum(point - self._lower, self._upper - point)
        nudges = NUDGE * np.minimum(np.maximum(np.abs(point), 1), room)
        found = self._residuals(guess, np.vstack([point, point + np.diag(nudges)]))
        changes = (found[1:] - found[0]).T
        is_real = np.isfinite(changes) & (np.abs(changes) > ROUNDING)
        return found[0], np.where(is_real, changes / nudges, 0)

    @cached_property
    def _density(self) -> BatchProbe:
        graph = self._simplified
        pieces = [term.to(term.log_density) for term in graph.terms]
        flow = Flow(graph.steps, graph.memory.size)
        return BatchProbe(flow, pieces, graph.state, graph.memory.values)

    @np.errstate(all="ignore")
    def _with_scales(self, guess: Floats, is_location: Mask) -> Floats:
        """The guess, with each plate that is no location at its most probable size."""
        scales = [
            each
            for each in self._simplified.unknowns
            if each.geometry in ("free", "definite")
            and not each.discrete
            and not is_location[each.cells].any()
        ]
        values = guess.copy()
        inputs = self._density.inputs
        for log_factors in LOG_FACTORS:
            for scale in scales[:MOST_SCALES]:
                tried, log_jacobians = _rescaled(scale, values[scale.table], log_factors)
                points = []
                for table in tried:
                    values[scale.table] = table
                    points.append(values[inputs])
                levels = self._density.rows(np.array(points)).sum(axis=1) + log_jacobians
                is_valid = np.isfinite(levels) & (tried < scale.upper[:, None]).all(axis=(1, 2))
                unchanged = len(tried) // 2
                best = (
                    np.argmax(np.where(is_valid, levels, -np.inf)) if is_valid.any() else unchanged
                )
                values[scale.table] = tried[best]
        return values


def _columns_of(unknown: Unknown, is_read: Mask, is_effect: bool) -> list[Ints]:
    """The columns of an unknown: none, one for each cell, or those that its rows share."""
    cells = unknown.cells
    if unknown.discrete or unknown.geometry != "free" or not is_read[cells].any():
        return []
    if is_effect or len(cells) > MOST_COEFFICIENTS:
        has_short_rows = unknown.table.shape[1] <= MOST_COEFFICIENTS and len(unknown) > 1
        return list(unknown.table.T) if has_short_rows else [cells]
    return list(cells[is_read[cells], None])


def _gauss_newton_step(residuals: Floats, jacobian: Floats) -> Floats | None:
    """The change that is best if the residuals are linear, or None if it gains too little."""
    sizes = np.abs(jacobian).max(axis=0, initial=0)
    if not sizes.any():
        return None
    sizes[sizes == 0] = 1
    change = np.linalg.lstsq(jacobian / sizes, -residuals, rcond=1e-8)[0] / sizes
    left = residuals + jacobian @ change
    return change if left @ left < (1 - LEAST_GAIN) * (residuals @ residuals) else None


def _rescaled(scale: Unknown, table: Floats, log_factors: Floats) -> tuple[Floats, Floats]:
    """The plate's values times each factor, and the log Jacobian of each change."""
    if scale.geometry == "definite":
        origin = np.zeros((len(scale), 1))
    elif np.isfinite(scale.lower).all():
        origin = scale.lower[:, None]
    else:  # it is the log of a scale
        return table + log_factors[:, None, None], np.zeros(len(log_factors))
    tried = origin + (table - origin) * np.exp(log_factors)[:, None, None]
    return tried, len(scale) * log_factors
