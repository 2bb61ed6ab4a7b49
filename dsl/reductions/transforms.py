"""Unknowns as functions of coordinates that range over all numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import log, pi, sqrt

import numpy as np

from bmodel.dsl.ir.expr import Expr, apply, data, load, postorder, substitute, take
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Graph, Recovery, Term, Unknown
from bmodel.dsl.ir.memory import ZERO_CELL
from bmodel.dsl.ir.rows import Ints, Mask, concat_indices, equal_pairs, label_rows, rows_by_label
from bmodel.dsl.ir.steps import Assign, Piece, Step, assign
from bmodel.dsl.lowering import linear_algebra, shapes
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import build_centring, rows_of_shape
from bmodel.dsl.lowering.formulas import operate
from bmodel.dsl.reductions.integration import with_steps
from bmodel.dsl.reductions.intervals import Interval
from bmodel.dsl.reductions.whitening import Whitener, Whitening
from bmodel.dsl.simplify.limits import limits_in
from bmodel.stdlib.native.abi import padded_size

MOST_CENTRINGS = 8  # of small plates: nested in each other, they make the expressions grow


@dataclass(frozen=True)
class Centring:
    """A plate of effects x = centre + scale * z, for a normal guess at their likelihood.

    With the prior N(m, 1/t) and the log likelihood e x - h x^2 / 2, the scale is 1/sqrt(t + h) and
    the centre (t m + e) / (t + h). That is the non-centred form where the data say little and the
    centred form where they say much, and it is exact whatever h and e are.
    """

    unknown: Unknown
    coordinates: Ints  # the cells of z
    curvature: Ints  # the cells of h
    linear_term: Ints  # the cells of e
    scale: Ints
    switch: int  # a cell: 0 there turns the prior off, so that warm-up can measure h and e


@dataclass
class Transformed:
    """A graph in which free coordinates have replaced some unknowns."""

    graph: Graph
    position: Ints  # the coordinates' cells, which zeros follow up to a multiple of LANES
    plates: list[Unknown]  # the coordinates, as unknowns
    entry: list[Step]  # computes them from the former unknowns
    centrings: list[Centring] = field(default_factory=list)
    whitening: Whitening | None = None

    @property
    def tuned_coordinates(self) -> Ints:
        """Those whose meaning warm-up changes."""
        whitened = [self.whitening.coordinates] if self.whitening else []
        return concat_indices([*(each.coordinates for each in self.centrings), *whitened])


def _model_steps(graph: Graph) -> tuple[Step, ...]:
    """The model's own steps, and those of its unknowns that new coordinates have replaced."""
    first, *others = graph.recoveries
    steps = first.steps
    for change in (each for each in others if not each.removed):
        steps = with_steps(replace(graph, steps=steps), change.steps)
    return steps


def _by_deviations(prior: Term, effects: Unknown, deviation: Expr) -> Expr:
    """The prior with this in place of x - mean, which is only rounding once the scale is tiny."""
    in_prior, rows = equal_pairs(prior.cells, effects.first)
    if len(in_prior) < len(prior):
        return prior.value
    x = load(prior.cells)
    gaps = (node for node in postorder(prior.value) if node.op == "add" and x in node.args)
    return substitute(prior.value, dict.fromkeys(gaps, take(deviation, rows[np.argsort(in_prior)])))


def free_size(unknown: Unknown, symmetric: bool = False) -> int:
    """The coordinates that one row of the unknown needs."""
    width = unknown.table.shape[1]
    if symmetric and unknown.geometry == "simplex":
        return int(width)
    order = int(sqrt(width))
    triangle = order * (order + 1) // 2
    sizes = {"free": width, "definite": triangle, "correlation": triangle - order}
    return int(sizes.get(unknown.geometry, width - 1))


class _Transformer:
    """Builds the steps from coordinates to unknowns, those back, and the Jacobian terms.

    Each geometry has a method, which takes an unknown and the cells `at` of its coordinates.
    """

    def __init__(self, graph: Graph, moving: Ints, whitened: Ints, non_centred: bool) -> None:
        self.graph = graph
        self.moving = moving
        self.whitened = whitened
        self.non_centred = non_centred
        self.forward = Builder(graph.memory)
        self.inverse = Builder(graph.memory)
        self.terms = list(graph.terms)
        self.centrings = list[Centring]()

    def _add_jacobian(self, unknown: Unknown, value: Expr, cells: Ints | None = None) -> None:
        self.terms.append(Term(unknown.first if cells is None else cells, value, unknown.node))

    def _bounds(self, unknown: Unknown) -> list[tuple[Expr, Mask]]:
        """Its lower and upper bounds, and where they are finite. They may be random."""
        place = np.full(self.graph.memory.size, -1)
        place[unknown.first] = np.arange(len(unknown))
        pieces: dict[bool, list[Piece]] = {True: [], False: []}
        own = [term for term in self.terms if term.node is unknown.node and not term.node.ring]
        for term in own:
            if term.kind != "support" or (place[term.cells] < 0).any():
                continue
            for limit in limits_in(term.value):
                if limit.leaf == load(term.cells):
                    pieces[limit.is_lower].append(Piece(place[term.cells], limit.bound))
                    self.terms.remove(term)  # the transform keeps to it
                    break
        found = []
        for is_lower, fixed in ((True, unknown.lower), (False, unknown.upper)):
            finite = np.isfinite(fixed)
            bound = data(fixed)
            if random := pieces[is_lower]:
                finite[concat_indices(piece.cells for piece in random)] = True
                everyone = Piece(np.arange(len(unknown)), bound)
                bound = self.forward.gather_all(
                    [everyone, *random], len(unknown), "max" if is_lower else "min"
                )
            found.append((bound, finite))
        return found

    def numbers(self, unknown: Unknown, at: Ints) -> None:
        """Numbers that each have their own bounds, or none."""
        (lows, has_low), (highs, has_high) = self._bounds(unknown)
        for rows in rows_by_label(label_rows([has_low, has_high], len(unknown))):
            cells = unknown.first[rows]
            lower = take(lows, rows) if has_low[rows[0]] else None
            upper = take(highs, rows) if has_high[rows[0]] else None
            interval = Interval(lower, upper)
            value = interval.value(load(at[rows]))
            back = interval.coordinate(load(cells))
            log_jacobian = interval.log_jacobian(load(at[rows]))
            if lower is None and upper is None:
                (part,) = unknown.where(np.isin(np.arange(len(unknown)), rows))
                if non_centred := self._non_centre(part, at[rows]):
                    value, back, log_jacobian = non_centred
            self.forward.write(cells, value)
            self.inverse.write(at[rows], back)
            self._add_jacobian(unknown, log_jacobian, cells)

    def _non_centre(self, unknown: Unknown, at: Ints) -> tuple[Expr, Expr, Expr] | None:
        """Add a `Centring` for these effects, if they can have one.

        Return their values, their coordinates and the log Jacobian, as expressions.
        """
        graph = self.graph
        node = unknown.node
        memory = self.graph.memory
        own, rows = equal_pairs(unknown.first, node.first)
        if not self.non_centred or not node.distribution.centring or len(own) < len(unknown):
            return None
        if len(unknown) < MOST_CENTRINGS <= len(self.centrings):
            return None
        mean, precision = build_centring(self.forward, node.take(rows))
        # The node's arguments are as first bound, so they need the model's own steps.
        parents = [Piece(unknown.first, mean), Piece(unknown.first, precision)]
        steps = steps_for(_model_steps(graph), read_by(memory.size, parents))
        computed = graph.mask(*(step.cells for step in steps))
        available = computed | memory.known | graph.mask(graph.state)
        if (read_by(memory.size, [*parents, *steps]) & ~available).any():
            return None
        # With a fixed precision, the metric alone can rescale the effects.
        if not parents[1].reads(Flow(steps, memory.size).below(graph.mask(self.moving))).any():
            return None
        if read_by(memory.size, [*parents, *steps])[self.whitened].any():
            return None  # a whitened field is computed from the effects
        self.forward.steps[:] = with_steps(replace(graph, steps=tuple(steps)), self.forward.steps)
        curvature, linear_term, scale = (
            memory.preset(np.zeros(len(at))) + np.arange(len(at)) for _ in range(3)
        )
        centring = Centring(unknown, at, curvature, linear_term, scale, memory.preset(np.ones(1)))
        self.centrings.append(centring)
        combined = precision + load(curvature)
        self.forward.write(scale, combined**-0.5)
        s = load(scale)
        gap = load(linear_term) - load(curvature) * mean
        deviation = s * (s * gap + load(at))
        mine = graph.mask(unknown.first)
        for place, term in enumerate(self.terms):
            if term.node is node and not term.hard and term.reads(mine).any():
                prior = _by_deviations(term, unknown, deviation)
                self.terms[place] = term.to(load(centring.switch) * prior)
        back = (load(unknown.first) - mean) / s - s * gap
        return mean + deviation, back, -0.5 * apply("log", combined)

    def field(self, whitener: Whitener, at: Ints) -> Whitening:
        """A latent field, which is whitened given all the other unknowns."""
        needed = replace(self.graph, steps=tuple(whitener.field.quadratic.steps))
        self.forward.steps[:] = with_steps(needed, self.forward.steps)
        whitening = whitener.add_steps(self.forward, self.inverse, at)
        largest = whitener.field.unknowns[0]
        self._add_jacobian(largest, whitening.log_jacobian, largest.first[:1])
        return whitening

    def simplex(self, unknown: Unknown, at: Ints) -> None:
        """The logs of its shares over the last one."""
        count, width = unknown.table.shape
        self._normalise(unknown, np.column_stack([at, np.full(count, ZERO_CELL)]))
        x = unknown.table[:, :-1].ravel()
        last = np.repeat(unknown.table[:, -1], width - 1)
        self.inverse.write(at.ravel(), apply("log", load(x)) - apply("log", load(last)))

    def symmetric_simplex(self, unknown: Unknown, at: Ints) -> None:
        """Weights over their total, so that a tiny share moves its own coordinate and no other.

        The total is one unknown more, with a standard normal log that nothing else depends on.
        """
        log_total = self._normalise(unknown, at)
        self._add_jacobian(unknown, -0.5 * log_total**2 - log(2 * pi) / 2)
        self.inverse.write(at.ravel(), apply("log", load(unknown.cells)))

    def _normalise(self, unknown: Unknown, log_weights: Ints) -> Expr:
        """Make a simplex of the weights whose logs these cells hold. Return their log total."""
        count, width = unknown.table.shape
        logs = load(log_weights.ravel())
        builder = self.forward.over(count)
        total = builder.reduce(
            "add", shapes.log_total(builder, rows_of_shape(count, (width,), logs))
        )
        logs -= take(total, np.repeat(np.arange(count), width))
        builder.write(unknown.cells, apply("exp", logs))
        self._add_jacobian(unknown, logs, unknown.cells)
        return total

    def sum_zero(self, unknown: Unknown, at: Ints) -> None:
        """A Householder reflection, which keeps lengths."""
        count, width = unknown.table.shape
        rows = np.repeat(np.arange(count), width - 1)
        root = sqrt(width)
        total = self.forward.gather(load(at.ravel()), rows, count)
        x = unknown.table[:, :-1].ravel()
        last = unknown.table[:, -1]
        self.forward.write(x, load(at.ravel()) - take(total, rows) * (1 / (root * (root + 1))))
        self.forward.write(last, total * (-1 / root))
        self.inverse.write(at.ravel(), load(x) - load(last[rows]) * (1 / (root + 1)))

    def triangle(self, unknown: Unknown, at: Ints) -> None:
        """An upper factor U, whose column j is a length times (u[1, j], ..., u[j - 1, j], 1).

        For a definite matrix U'U the length is exp(u[j, j]). For a correlation factor it makes the
        column a unit vector.
        """
        count, width = unknown.table.shape
        order = int(sqrt(width))
        definite = unknown.geometry == "definite"
        j, i = np.divmod(np.arange(width), order)
        source = np.full((count, width), ZERO_CELL)
        source[:, (i <= j) if definite else (i < j)] = at
        column = (np.arange(count)[:, None] * order + j).ravel()
        direction = load(np.where(i < j, source, ZERO_CELL).ravel()) + data(np.tile(i == j, count))
        builder = self.forward.over(count)
        back = self.inverse.over(count)
        factor = rows_of_shape(count, (order, order), load(unknown.cells))
        if definite:
            log_length = load(source[:, i == j].ravel())
            upper = rows_of_shape(
                count, (order, order), direction * take(apply("exp", log_length), column)
            )
            product = linear_algebra.matmul(builder, shapes.transpose(builder, upper), upper)
            builder.write(unknown.cells, builder.expand(product)[1])
            log_jacobian = (order + 1) * log_length + log(2)
            factor = operate(back, "chol", factor)
        else:
            log_length = -0.5 * apply("log", builder.gather(direction**2, column, count * order))
            builder.write(unknown.cells, direction * take(apply("exp", log_length), column))
            log_jacobian = data(np.tile(np.arange(order) + 2, count)) * log_length
        self._add_jacobian(unknown, log_jacobian, np.repeat(unknown.first, order))
        elements = back.expand(factor)[1]
        diagonal = take(elements, np.flatnonzero(np.tile(i == j, count)))
        above = np.flatnonzero(np.tile(i < j, count))
        back.write(source[:, i < j].ravel(), take(elements, above) / take(diagonal, column[above]))
        if definite:
            back.write(source[:, i == j].ravel(), apply("log", diagonal))


def _longest_loop_innermost(unknown: Unknown) -> Unknown:
    """Reorder its rows, so that a loop over theta[, k] finds the coordinates side by side."""
    own, rows = equal_pairs(unknown.first, unknown.node.first)
    counters = [values[rows] for values in unknown.node.frame.counters.values()]
    if len(counters) < 2 or len(own) != len(unknown):
        return unknown
    order = own[np.lexsort(sorted(counters, key=lambda values: -np.ptp(values)))]
    return replace(
        unknown, table=unknown.table[order], lower=unknown.lower[order], upper=unknown.upper[order]
    )


def _plate_of(unknown: Unknown, coordinates: Ints) -> Unknown:
    everywhere = np.full(len(coordinates), np.inf)
    return Unknown(unknown.node, coordinates, -everywhere, everywhere)


def unconstrain(
    graph: Graph,
    unknowns: Sequence[Unknown],
    non_centred: bool = False,
    symmetric: bool = False,
    whitener: Whitener | None = None,
) -> Transformed:
    """The graph with free coordinates in place of these unknowns.

    If `non_centred`, random effects get a `Centring`. If `symmetric`, a simplex gets a coordinate
    for each of its elements. The coordinates of a `whitener`'s field come last.
    """
    cells = concat_indices(unknown.cells for unknown in unknowns)
    members = whitener.field.unknowns if whitener else ()
    whitened = concat_indices(each.cells for each in members)
    transformer = _Transformer(graph, cells, whitened, non_centred)
    plates = []
    size = sum(len(each) * free_size(each, symmetric) for each in unknowns)
    position = graph.memory.preset(np.zeros(padded_size(size))) + np.arange(size)
    start = 0
    for unknown in (_longest_loop_innermost(each) for each in unknowns if each not in members):
        width = free_size(unknown, symmetric)
        end = start + len(unknown) * width
        at = position[start:end].reshape(len(unknown), width, order="F")
        start = end
        if unknown.geometry == "free":
            low, high = (np.tile(bound, width) for bound in (unknown.lower, unknown.upper))
            table = unknown.table.reshape(-1, 1, order="F")
            transformer.numbers(
                replace(unknown, table=table, lower=low, upper=high), at.ravel(order="F")
            )
        elif unknown.geometry == "simplex" and symmetric:
            transformer.symmetric_simplex(unknown, at)
        elif unknown.geometry == "simplex":
            transformer.simplex(unknown, at)
        elif unknown.geometry == "sum_zero":
            transformer.sum_zero(unknown, at)
        else:
            transformer.triangle(unknown, at)
        if width:
            plates.append(_plate_of(unknown, at))
    whitening = transformer.field(whitener, position[start:]) if whitener else None
    for unknown in members:
        end = start + len(unknown) * free_size(unknown)
        plates.append(_plate_of(unknown, position[start:end].reshape(len(unknown), -1)))
        start = end
    steps = with_steps(graph, transformer.forward.steps)
    moved = replace(
        graph,
        steps=steps,
        terms=tuple(transformer.terms),
        unknowns=(*graph.unknowns_but(cells), *plates),
    )
    helpers = [part for step in steps for part in step.only(~graph.mask(cells))]
    entry = steps_for([*helpers, *transformer.inverse.steps], graph.mask(position))
    return Transformed(moved, position, plates, entry, transformer.centrings, whitening)


def as_differences(graph: Graph, unknown: Unknown) -> Graph:
    """Write a vector that sums to zero as the differences of a free one. This keeps it sparse."""
    count, width = unknown.table.shape
    sums = graph.memory.allocate(count * (width - 1)).reshape(count, -1)
    edge = np.full((count, 1), ZERO_CELL)
    step = assign(
        unknown.cells, load(np.hstack([sums, edge]).ravel()) - load(np.hstack([edge, sums]).ravel())
    )
    before = np.hstack([edge, sums[:, :-1]]).ravel()
    entry = Assign((Piece(sums.ravel(), load(before) + load(unknown.table[:, :-1].ravel())),))
    free = _plate_of(unknown, sums.reshape(-1, 1))
    return replace(
        graph,
        steps=(*graph.steps, step),
        terms=(*graph.terms, Term(unknown.first, data(log(width) / 2), unknown.node)),
        unknowns=(*graph.unknowns_but(unknown.cells), free),
        recoveries=(*graph.recoveries, Recovery((step,), (), "", (entry,))),
    )
