"""Sums of latent counts, and the rows that read nothing of those counts but their sum."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.ir.expr import ZERO, Expr, coefficient, factors, product, summands, total
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.rows import Ints, Mask, broadcast_rows
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.ir.values import as_number
from bmodel.dsl.reductions.counts.draft import Draft
from bmodel.dsl.simplify.normal_form import simplify_steps
from bmodel.stdlib.distribution import Distribution
from bmodel.stdlib.distributions.discrete import BINOMIAL, NEGATIVE_BINOMIAL, POISSON
from bmodel.stdlib.distributions.multivariate import MULTINOMIAL

NONE = 0  # in place of a total: no count has this cell
WIDEST_SUM = 8  # terms of a `sum` that is seen through
COUNTS = (POISSON, NEGATIVE_BINOMIAL, BINOMIAL)
# The argument through which a row may read a total.
READS_THROUGH = {BINOMIAL: "size", MULTINOMIAL: "size", POISSON: "lambda"}


@dataclass(frozen=True)
class Reading:
    """Rows with an argument that is `offset` plus `slope` times a sum of counts."""

    heads: Ints
    counts: Ints  # as (rows, summands)
    offset: Expr
    slope: Expr


class Totals:
    """The draft's closed totals: sums of counts that only `readers` read, and only as a sum.

    A reader is a binomial or multinomial row whose size is the total plus a known offset, or a
    latent Poisson row whose mean rises with the total along a line. The counts are the total's
    members. A total is named by its first member's cell, and all arrays here are by cell.
    """

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.size = len(draft.removed)
        self.is_count = self.having(*COUNTS) & draft.removable
        self.readings = list(self._readings())
        self.total_of = np.full(self.size, NONE)  # for a member
        self.source_of = np.full(self.size, NONE)  # for a reader
        self.offset = np.zeros(self.size)  # for a reader by its size
        self._find_totals()
        self.members = np.flatnonzero(self.total_of)
        self.readers = np.flatnonzero(self.source_of)
        self.is_total = self.total_of == np.arange(self.size)
        self.is_total[NONE] = False

    def having(self, *distributions: Distribution) -> Mask:
        """The heads of the rows that have one of these distributions, with no bounds on it."""
        heads = np.zeros(self.size, dtype=bool)
        for node in self.draft.nodes:
            if node.distribution in distributions and not (node.bounded or node.fractional):
                heads[node.first] = True
        return heads

    def members_among(self, marked: Mask) -> Ints:
        """For each total, how many of its members are marked."""
        return np.bincount(self.total_of[self.members[marked[self.members]]], minlength=self.size)

    def readers_among(self, marked: Mask) -> Ints:
        """For each total, how many of its readers are marked."""
        return np.bincount(self.source_of[self.readers[marked[self.readers]]], minlength=self.size)

    def members_of(self, chosen: Mask) -> Ints:
        """The members of the chosen totals, total by total."""
        members: Ints = self.members[chosen[self.total_of[self.members]]]
        return members[np.argsort(self.total_of[members], kind="stable")]

    def readers_of(self, chosen: Mask) -> Ints:
        """The readers of the chosen totals, total by total."""
        readers: Ints = self.readers[chosen[self.source_of[self.readers]]]
        return readers[np.argsort(self.source_of[readers], kind="stable")]

    def _readings(self) -> Iterator[Reading]:
        draft = self.draft
        memory = draft.memory
        counted = Flow(draft.builder.steps, memory.size).below(
            draft.mask(np.flatnonzero(self.is_count))
        )
        may_read = self.having(*READS_THROUGH) & (draft.removable | memory.known[: self.size])
        is_poisson = self.having(POISSON)
        may_read &= self.is_count | ~is_poisson
        arguments = []
        for node in (each for each in draft.nodes if each.distribution in READS_THROUGH):
            whole = Piece(node.first, as_number(node.arguments[READS_THROUGH[node.distribution]]))
            arguments += whole.where(may_read[node.first] & whole.reads(counted))
        steps = steps_for(draft.builder.steps, read_by(memory.size, arguments))
        _, inliner = simplify_steps(memory, steps, draft.simplified.unknowns, WIDEST_SUM)
        for piece in inliner.all(arguments):
            reading = self._as_line(piece, counted)
            if reading is None:
                continue
            if is_poisson[piece.cells[0]]:
                limits = map(inliner.ranges.of, (reading.offset, reading.slope))
                if all(each.non_negative for each in limits):
                    yield reading
            elif reading.slope.number == 1 and reading.offset.known:
                if inliner.ranges.of(reading.offset).whole:
                    yield reading

    def _as_line(self, piece: Piece, counted: Mask) -> Reading | None:
        """The piece as a line in a sum of counts, if it is one."""

        def reads_counts(value: Expr) -> bool:
            return bool(piece.to(value).reads(counted).any())

        offsets = []
        slopes: dict[Expr, Expr] = {}
        for part in summands(piece.value):
            match [each for each in factors(part) if reads_counts(each)]:
                case []:
                    offsets.append(part)
                case [varying]:
                    slope = product(each for each in factors(part) if each is not varying)
                    for weight, leaf in map(coefficient, summands(varying)):
                        if leaf.op != "load" or leaf.array.max() >= self.size:
                            return None
                        slopes[leaf] = slopes.get(leaf, ZERO) + weight * slope
                case _:
                    return None
        if len(set(slopes.values())) != 1:
            return None
        counts = np.column_stack([broadcast_rows(leaf.array, len(piece)) for leaf in slopes])
        counts.sort(axis=1)
        if not self.is_count[counts].all() or not np.diff(counts, axis=1).all():
            return None
        return Reading(piece.cells, counts, total(offsets), next(iter(slopes.values())))

    def _find_totals(self) -> None:
        named = np.where(self.is_count, np.arange(self.size), NONE)
        for reading in self.readings:
            named[reading.counts] = reading.counts[:, :1]
            self.source_of[reading.heads] = reading.counts[:, 0]
            if reading.offset.known:
                self.offset[reading.heads] = reading.offset.array
        widths = np.bincount(named, minlength=self.size)
        is_open = np.zeros(self.size, dtype=bool)
        is_open[named[self._read_otherwise()]] = True
        for reading in self.readings:
            first = reading.counts[:, 0]
            is_whole = widths[first] == reading.counts.shape[1]
            is_whole &= (named[reading.counts] == first[:, None]).all(axis=1)
            is_open[named[reading.counts[~is_whole]]] = True
            is_open[first[~is_whole]] = True
        self.total_of = np.where(is_open[named], NONE, named)
        self.source_of[is_open[self.source_of]] = NONE

    def _read_otherwise(self) -> Mask:
        """The cells that anything depends on, apart from the arguments that were read as lines."""
        draft = self.draft
        size = draft.memory.size
        parts: list[Node] = []
        for node in draft.nodes:
            is_reader = self.source_of[node.first] != NONE
            parts += node.where(~is_reader)
            for reader in node.where(is_reader):
                through = READS_THROUGH[node.distribution]
                rest = {name: value for name, value in reader.arguments.items() if name != through}
                parts.append(replace(reader, arguments=rest))
        read = read_by(size, [*parts, *draft.terms])
        return Flow(draft.builder.steps, size).above(read)[: self.size]
