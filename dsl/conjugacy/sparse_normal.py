"""The calls of `stdlib.routines.sparse` for one normal system."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from bmodel.dsl.ir.expr import (
    ONE,
    Expr,
    coefficient,
    columns,
    factors,
    load,
    product,
    summands,
    take,
)
from bmodel.dsl.ir.rows import (
    Ints,
    Mask,
    broadcast_rows,
    concat_indices,
    dense_rank,
    expand_counts,
    first_rows,
    ints,
    label_rows,
    starts_of,
)
from bmodel.dsl.ir.steps import Assign, Call, Piece
from bmodel.dsl.lowering.builder import Builder
from bmodel.stdlib.routine import Routine
from bmodel.stdlib.routines.sparse import CONSECUTIVE, FACTOR, Factoring, Solving

MOST_SUMMANDS = 16  # into which a product is multiplied out
# Rough costs, in instructions.
FACTOR_COLUMN_COST = 30
FACTOR_ENTRY_COST = 14
SOLVE_COLUMN_COST = 20
SOLVE_ENTRY_COST = 4
SUMMAND_COST = 3
LISTED_UPDATE_COST = 3
CONSECUTIVE_UPDATE_COST = 0.7


@dataclass(frozen=True)
class CholeskyFactor:
    """The pattern of the factor L of a reordered matrix."""

    place: Ints  # of each site in the new order
    codes: Ints  # of L's entries, as column * size + row, sorted
    is_complete: bool = True  # if not, some fill is left out, and L D L' is only near the matrix

    @cached_property
    def counts(self) -> Ints:
        """The number of entries in each column."""
        return np.bincount(self.codes // len(self.place))

    @cached_property
    def starts(self) -> Ints:
        """Where each column begins, and where the last one ends."""
        return np.append(0, np.cumsum(self.counts))

    @cached_property
    def rows(self) -> Ints:
        return self.codes % len(self.place)

    @cached_property
    def tails(self) -> Ints:
        """For each entry, the number of entries from it to the end of its column."""
        return np.repeat(self.starts[1:], self.counts) - np.arange(len(self.codes))

    @cached_property
    def is_listed(self) -> Mask:
        """The entries whose tails may not match the columns that they update."""
        is_listed: Mask = self.tails > 1
        if self.is_complete:
            is_listed &= self.tails != self.counts[self.rows]
        is_listed[self.starts[:-1]] = False
        return is_listed

    def entry(self, i: Ints, j: Ints) -> Ints:
        """The places in `codes` of these elements, or of their mirror images."""
        codes = np.minimum(i, j) * len(self.place) + np.maximum(i, j)
        return np.asarray(np.searchsorted(self.codes, codes))

    def bordered(self) -> "CholeskyFactor":
        """The pattern with one more site, which comes last and meets all."""
        size = len(self.place)
        border = np.arange(size + 1) * (size + 1) + size
        codes = np.sort(np.append(self.codes + self.codes // size, border))
        return CholeskyFactor(np.append(self.place, size), codes, self.is_complete)

    @property
    def work(self) -> float:
        """The multiply-adds of one factorisation."""
        return float((self.counts.astype(float) ** 2).sum() / 2)

    @property
    def factoring_cost(self) -> float:
        rates = np.where(self.is_listed, LISTED_UPDATE_COST, CONSECUTIVE_UPDATE_COST)
        below_diagonal = len(self.codes) - len(self.place)
        overhead = FACTOR_COLUMN_COST * len(self.place) + FACTOR_ENTRY_COST * below_diagonal
        return float(overhead + rates @ (self.tails - 1))

    @property
    def solving_cost(self) -> float:
        return SOLVE_COLUMN_COST * len(self.place) + SOLVE_ENTRY_COST * len(self.codes)


def sparse_summands(piece: Piece) -> list[Piece]:
    """The piece multiplied out, without the rows in which a summand has a known factor of 0."""
    parts = (piece.to(each) for each in _multiplied_out(piece.value))
    return [
        live
        for part in parts
        for live in part.where(broadcast_rows(coefficient(part.value)[0].array != 0, len(part)))
    ]


def _multiplied_out(expr: Expr) -> list[Expr]:
    """Its summands, with the brackets opened that differ by row, if that makes few enough."""
    if expr.uniform or expr.op not in ("add", "mul"):
        return [expr]
    opened = [_multiplied_out(arg) for arg in expr.args]
    if expr.op == "add":
        return [each for parts in opened for each in parts]
    if prod(map(len, opened)) > MOST_SUMMANDS:
        return [expr]
    return [product(choice) for choice in itertools.product(*opened)]


class _Summands(NamedTuple):
    """Each row adds its weight times a scalar to a cell of the factor's result."""

    cells: Ints
    weights: Expr
    scalars: Expr  # the distinct ones
    labels: Ints  # the scalar of each row


def _split(piece: Piece, tuned: Mask) -> Iterator[_Summands]:
    """The piece's summands, each as a weight that only tuning changes, times the rest."""
    for summand in summands(piece.value):
        fixed = []
        varying = []
        for part in factors(summand):
            if part.known or (part.op == "load" and tuned[part.array].all()):
                fixed.append(part)
            else:
                varying.append(part)
        rest = product(varying)
        labels = label_rows(columns(rest), len(piece))
        yield _Summands(piece.cells, product(fixed), take(rest, first_rows(labels)), labels)


def _with_places(head: Sequence[int], lists: Sequence[Ints]) -> Ints:
    """A structure: some numbers, then where each list begins, and then the lists."""
    places = len(head) + len(lists) + starts_of(ints([len(each) for each in lists]))
    return concat_indices([ints(head), places, *lists])


class SparseNormal:
    """The step that factors H, and the cells around its result.

    A vector of room lies on either side of the result, so that a call can read both as its inputs.
    """

    def __init__(
        self, builder: Builder, factor: CholeskyFactor, constraints: int = 0, definite: bool = True
    ) -> None:
        self.builder = builder
        self.factor = factor
        self.constraints = constraints
        self.definite = definite
        self.size = len(factor.place)
        self.before = builder.memory.allocate(self.size)
        self.result = builder.memory.allocate(1 + self.size + len(factor.codes))
        self.after = builder.memory.allocate(self.size)

    @property
    def logdet(self) -> Expr:
        return load(self.result[0])

    def entries(self, places: Ints) -> Expr:
        """These entries of L. On its diagonal they are the inverses of the pivots."""
        return load(self.result[1 + self.size + places])

    def add_factoring(
        self, precision: Sequence[Piece], shift: Sequence[Piece], tuned: Ints | None = None
    ) -> Assign:
        """Add the steps that factor H. The pieces are as in a `Quadratic`.

        Return the step that computes the weights. If it reads any `tuned` cells, it is left to run
        whenever those change.
        """
        memory = self.builder.memory
        is_tuned = np.zeros(memory.size, dtype=bool)
        if tuned is not None:
            is_tuned[tuned] = True
        parts = [
            each for piece in self._placed(precision, shift) for each in _split(piece, is_tuned)
        ]
        first_scalar = {ONE: 0}
        scalar_count = 1
        for part in parts:
            if part.scalars not in first_scalar:
                first_scalar[part.scalars] = scalar_count
                scalar_count += int(part.labels.max()) + 1
        span = len(self.result)
        codes = concat_indices((first_scalar[p.scalars] + p.labels) * span + p.cells for p in parts)
        summand_of, summand_count = dense_rank(codes)
        scalar_of, cells = np.divmod(codes[first_rows(summand_of)], span)

        inputs = memory.allocate(summand_count + scalar_count)
        ends = np.cumsum([len(part.cells) for part in parts])
        owners = np.split(inputs[summand_of], ends[:-1])
        weighing = Assign(tuple(map(Piece, owners, (part.weights for part in parts))), "add")
        if tuned is None:
            self.builder.emit(weighing)
        edges = np.append(list(first_scalar.values()), scalar_count) + summand_count
        for scalars, start, end in zip(first_scalar, edges[:-1], edges[1:], strict=True):
            self.builder.write(inputs[start:end], scalars)
        structure = self._factoring_structure(np.bincount(scalar_of, minlength=scalar_count), cells)
        cost = self.factor.factoring_cost + SUMMAND_COST * summand_count
        self.builder.emit(self._call(FACTOR, inputs, self.result, structure, cost))
        return weighing

    def solving(self, routine: Routine, inputs: Ints) -> Call:
        """A call of a routine that reads the factor among these inputs, and gives a vector."""
        factor = self.factor
        site_at = np.argsort(factor.place)
        structure = _with_places([self.constraints], [factor.starts, site_at[factor.rows]])
        assert structure[1] == len(Solving._fields)
        outputs = self.builder.memory.allocate(self.size)
        return self._call(routine, inputs, outputs, structure, factor.solving_cost)

    def _placed(self, precision: Sequence[Piece], shift: Sequence[Piece]) -> Iterator[Piece]:
        """The pieces, with the places in the result to which they add."""
        place = self.factor.place
        for piece in precision:
            j, i = np.divmod(piece.cells, self.size)
            yield Piece(1 + self.size + self.factor.entry(place[i], place[j]), piece.value)
        for piece in shift:
            yield Piece(1 + place[piece.cells], piece.value)

    def _factoring_structure(self, summand_counts: Ints, summand_cells: Ints) -> Ints:
        factor = self.factor
        listed = np.flatnonzero(factor.is_listed)
        lists = np.full(len(factor.codes), CONSECUTIVE)
        summand_starts = np.append(0, np.cumsum(summand_counts))
        parts = [factor.starts, factor.rows, lists, summand_starts, summand_cells]
        length = len(Factoring._fields) + sum(map(len, parts))
        lists[listed] = length + starts_of(factor.tails[listed])
        which, steps = expand_counts(factor.tails[listed])
        rows = factor.rows[listed[which] + steps]
        targets = factor.entry(factor.rows[listed[which]], rows)
        if not factor.is_complete:
            # The result's first cell serves as a bin for the updates of what is left out.
            targets[factor.codes[targets] != factor.rows[listed[which]] * self.size + rows] = (
                -1 - self.size
            )
        return np.append(_with_places([self.definite, len(summand_counts)], parts), targets)

    def _call(
        self, routine: Routine, inputs: Ints, outputs: Ints, structure: Ints, cost: float
    ) -> Call:
        spans = inputs[:1], ints([len(inputs)]), outputs[:1], ints([len(outputs)])
        return Call(routine, *spans, ints([self.size]), structure, row_cost=cost)
