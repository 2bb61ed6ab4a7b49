"""The full conditional of a plate of unknowns: its family and arguments, or why it has none."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import isqrt
from typing import NamedTuple

import numpy as np

from bmodel.dsl.conjugacy.families import (
    DIRICHLET_FAMILY,
    INVERSE_X,
    LOG_X,
    LOGDET_X,
    ArrayFamily,
    Family,
    array_family_of,
    family_of,
)
from bmodel.dsl.conjugacy.gaussian import Quadratic, may_be_gaussian, quadratic_in
from bmodel.dsl.conjugacy.statistics import Obstacle, Statistics, X, statistics_of
from bmodel.dsl.ir.expr import Expr, data
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import Ints, concat_ranges, label_rows, mask_of, rows_by_label
from bmodel.dsl.ir.steps import Assign, Call, Combine, Piece, Step
from bmodel.dsl.ir.values import Value
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import rows_of_shape
from bmodel.dsl.lowering.laws import Law
from bmodel.dsl.lowering.shapes import transpose
from bmodel.dsl.simplify.compression import merge_rows
from bmodel.stdlib.routines.matrices import INVERSE, LOGDET
from bmodel.stdlib.symbolic import Symbolic

DISCRETE = Obstacle("it is discrete")
_NO_FAMILY_ON_SUPPORT = Obstacle("no family covers its support")


@dataclass(frozen=True)
class Conjugate:
    """Numbers of one plate whose full conditionals, each on its own, are in one family."""

    unknown: Unknown
    sites: Ints  # the place of each number in the statistics, which cover the whole plate
    family: Family
    statistics: Statistics

    def part(self, rows: Ints) -> "Conjugate":
        (unknown,) = self.unknown.where(mask_of(len(self.sites), rows))
        return Conjugate(unknown, self.sites[rows], self.family, self.statistics)

    def law(self, builder: Builder) -> Law:
        """The distribution of `family.curve(x)` for each x. It needs the steps of `statistics`."""

        def coefficient(statistic: Symbolic) -> Expr:
            pieces = self.statistics.sums.get(statistic, [])
            return sum_by_site(builder, pieces, self.sites, self.statistics.count)

        arguments = self.family.arguments(coefficient)
        return Law(builder.over(len(self.sites)), self.family.distribution, arguments)

    @property
    def truncated(self) -> bool:
        """Whether fixed bounds leave out some of the family's support."""
        low, high = self.family.support
        return bool((self.unknown.lower > low).any() or (self.unknown.upper < high).any())

    @property
    def has_random_bounds(self) -> bool:
        """Whether other unknowns bound it."""
        bounds = (*self.statistics.lower, *self.statistics.upper)
        return any(np.isin(piece.cells, self.sites).any() for piece in bounds)

    def conflicts(self) -> Ints:
        """The pairs of rows that appear in each other's full conditional, one in each column."""
        row_of = _places_of(self.sites, self.statistics.count)
        no_pairs = np.zeros((2, 0), dtype=np.int64)
        pairs = row_of[np.hstack([no_pairs, *self.statistics.conflicts])]
        return np.asarray(pairs[:, (pairs >= 0).all(axis=0)])


@dataclass(frozen=True)
class ConjugateArrays:
    """A plate of simplexes or of matrices, independent given the rest and all in one family."""

    unknown: Unknown
    family: ArrayFamily
    statistics: Statistics
    # The terms of each statistic's coefficient. Their cells count its elements through the plate.
    sums: dict[Symbolic, list[Piece]]

    @property
    def shape(self) -> tuple[int, ...]:
        width = self.unknown.table.shape[1]
        return (width,) if self.unknown.geometry == "simplex" else (isqrt(width), isqrt(width))

    def law(self, builder: Builder) -> Law:
        """The law of each array. It needs the steps of `statistics`."""
        count = len(self.unknown)
        by_row = builder.over(count)
        distribution = self.family.distribution

        def coefficient(statistic: Symbolic) -> Expr:
            size = count if statistic == LOGDET_X else self.unknown.table.size
            return sum_by_site(builder, self.sums.get(statistic, []), np.arange(size), size)

        def argument(name: str, elements: Expr) -> Value:
            rank = len(distribution.parameters[name].shape)
            if rank < 2:
                return rows_of_shape(count, self.shape[:rank], elements)
            # x[j, k] and x[k, j] are one number, so they share their coefficients.
            half = rows_of_shape(count, self.shape, data(0.5) * elements)
            return by_row.apply("add", half, transpose(by_row, half))

        flat = self.family.arguments(coefficient, self.shape[0])
        return Law(by_row, distribution, {name: argument(name, flat[name]) for name in flat})


@dataclass(frozen=True)
class JointlyNormal:
    """A plate whose elements are jointly normal, given the rest."""

    unknown: Unknown
    quadratic: Quadratic


class NotConjugate(NamedTuple):
    """Rows of a plate whose full conditional is in no family."""

    unknown: Unknown
    obstacle: Obstacle


Conditional = Conjugate | ConjugateArrays | JointlyNormal | NotConjugate


def full_conditional(graph: Graph, unknown: Unknown) -> Iterator[Conditional]:
    """The form of the unknown's full conditional, in a graph that is in normal form.

    A plate of numbers is split into a part for each form. A plate of arrays gives one answer: to
    have its elements judged one by one, pass `unknown.elements()`.
    """
    if unknown.discrete:
        yield NotConjugate(unknown, DISCRETE)
    elif unknown.geometry == "simplex":
        yield _of_simplexes(graph, unknown)
    elif unknown.geometry == "definite":
        yield _of_matrices(graph, unknown)
    elif unknown.geometry == "free" and unknown.scalar:
        yield from _of_numbers(graph, unknown)
    else:
        yield joint_conditional(graph, unknown)


def joint_conditional(graph: Graph, unknown: Unknown) -> JointlyNormal | NotConjugate:
    """The form of the whole plate's conditional. This sees through sums such as `inprod`."""
    if not may_be_gaussian(unknown):
        return NotConjugate(unknown, _NO_FAMILY_ON_SUPPORT)
    quadratic = quadratic_in(graph, [unknown])
    if isinstance(quadratic, Obstacle):
        return NotConjugate(unknown, quadratic)
    return JointlyNormal(unknown, quadratic)


def sum_by_site(
    builder: Builder, pieces: list[Piece], sites: Ints, count: int, combine: Combine = "add"
) -> Expr:
    """Reduce the pieces' rows into these of the `count` sites, in their order."""
    place = _places_of(sites, count)
    own = [
        Piece(place[part.cells], part.value)
        for piece in pieces
        for part in piece.where(place[piece.cells] >= 0)
    ]
    if combine == "add":
        own = [part for piece in own for part in merge_rows(piece, by_cell=True)]
    return builder.gather_all(own, len(sites), combine)


def functions_of(graph: Graph, unknown: Unknown) -> Iterator[tuple[Call, Ints, list[Step]]]:
    """The calls of `logdet` and `inverse` on whole matrices of the plate.

    Each comes with the plate's rows that it reads, and the steps from those rows to its results.
    """
    copies = [step for step in graph.steps if isinstance(step, Assign) and not step.combine]
    source = np.arange(graph.memory.size)  # the cell of which each is a copy
    for copy in copies:
        for piece in copy.pieces:
            if piece.value.op == "load":
                source[piece.cells] = piece.value.array
    row_of = _places_of(unknown.first, graph.memory.size)
    for step in graph.steps:
        if not isinstance(step, Call) or step.routine not in (LOGDET, INVERSE):
            continue
        has_size = step.input_sizes == unknown.table.shape[1]
        call = step.take(np.flatnonzero(has_size & (row_of[source[step.inputs]] >= 0)))
        inputs = concat_ranges(call.inputs, call.input_sizes)
        rows = row_of[source[call.inputs]]
        if len(rows) and np.array_equal(source[inputs], unknown.table[rows].ravel()):
            copying = [part for copy in copies for part in copy.only(graph.mask(inputs))]
            yield call, rows, [call, *copying]


def _places_of(members: Ints, count: int) -> Ints:
    """For each number below `count`, its place among the members, or -1."""
    places = np.full(count, -1)
    places[members] = np.arange(len(members))
    return places


def _of_numbers(graph: Graph, unknown: Unknown) -> Iterator[Conjugate | NotConjugate]:
    """Sort a plate of continuous numbers by the form of their full conditionals."""
    count = len(unknown)
    statistics = statistics_of(graph, unknown.first)
    obstacle_of = np.full(count, -1)
    for place, (sites, _) in enumerate(statistics.obstacles):
        obstacle_of[sites] = place
    present = {
        statistic: mask_of(count, *(piece.cells for piece in pieces))
        for statistic, pieces in statistics.sums.items()
    }
    # Sites that agree in all of these have the same family.
    keys = [obstacle_of, unknown.lower >= 0, unknown.upper <= 1]
    keys += [has & (obstacle_of < 0) for has in present.values()]
    by_title: dict[str, tuple[Family, list[Ints]]] = {}
    for sites in rows_by_label(label_rows(keys, count)):
        (part,) = unknown.where(mask_of(count, sites))
        first = sites[0]
        own = {statistic for statistic, has in present.items() if has[first]}
        if obstacle_of[first] >= 0:
            _, obstacle = statistics.obstacles[obstacle_of[first]]
            yield NotConjugate(part, obstacle)
        elif family := family_of(own, part.lower[0], part.upper[0]):
            _, groups = by_title.setdefault(family.title, (family, []))
            groups.append(sites)
        else:
            texts = sorted(str(statistic).replace("**", "^") for statistic in own)
            reason = f"no family has the statistics {', '.join(texts) or 'nothing'}"
            yield NotConjugate(part, Obstacle(reason))
    for family, groups in by_title.values():
        sites = np.sort(np.concatenate(groups))
        (part,) = unknown.where(mask_of(count, sites))
        yield Conjugate(part, sites, family, statistics)


def _of_simplexes(graph: Graph, unknown: Unknown) -> ConjugateArrays | NotConjugate:
    statistics = statistics_of(graph, unknown.cells)
    if obstacle := _obstacle_to_array(statistics, allowed=LOG_X):
        return NotConjugate(unknown, obstacle)
    return ConjugateArrays(unknown, DIRICHLET_FAMILY, statistics, statistics.sums)


def _of_matrices(graph: Graph, unknown: Unknown) -> ConjugateArrays | NotConjugate:
    """The log density must be linear in the cells of x, of inverse(x) and of logdet(x)."""
    # For each statistic in turn: the cells that hold it, and which of its elements each holds.
    holders = [(X, unknown.cells, np.arange(unknown.table.size))]
    transparent: list[Step] = []
    for call, rows, steps in functions_of(graph, unknown):
        statistic = INVERSE_X if call.routine is INVERSE else LOGDET_X
        width = unknown.table.shape[1] if call.routine is INVERSE else 1
        widths = np.full(len(rows), width)
        holders.append(
            (statistic, concat_ranges(call.outputs, widths), concat_ranges(rows * width, widths))
        )
        transparent += steps
    all_cells = np.concatenate([cells for _, cells, _ in holders])
    statistics = statistics_of(graph, all_cells, transparent)
    if obstacle := _obstacle_to_array(statistics, allowed=X):
        return NotConjugate(unknown, obstacle)
    sums: dict[Symbolic, list[Piece]] = {}
    start = 0
    for statistic, cells, elements in holders:
        for piece in statistics.sums[X]:
            for part in piece.where((start <= piece.cells) & (piece.cells < start + len(cells))):
                term = Piece(elements[part.cells - start], part.value)
                sums.setdefault(statistic, []).append(term)
        start += len(cells)
    family = array_family_of(sums.keys(), unknown.geometry)
    if family is None:
        return NotConjugate(unknown, Obstacle("it enters both as itself and through its inverse"))
    return ConjugateArrays(unknown, family, statistics, sums)


def _obstacle_to_array(statistics: Statistics, allowed: Symbolic) -> Obstacle | None:
    """Why the elements do not each have just the one statistic, on their own, if they do not."""
    for sites, obstacle in statistics.obstacles:
        if len(sites):
            return obstacle
    for statistic in statistics.sums:
        if statistic != allowed:
            return Obstacle(f"an element x enters as {statistic}", statistics.sources[statistic])
    interact = any(pairs.size for pairs in statistics.conflicts)
    if statistics.lower or statistics.upper or interact:
        return Obstacle("its elements are bounded or multiply each other")
    return None
