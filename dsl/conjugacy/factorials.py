"""The log density of some counts: slopes in their sums, log factorials of those, and a rest.

Poisson and binomial rows are mostly of the first two kinds, which take no logarithm to compare.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.conjugacy.count_sums import CountSums, is_whole
from bmodel.dsl.ir.expr import (
    ONE,
    ZERO,
    Expr,
    coefficient,
    data,
    factors,
    load,
    product,
    summands,
    total,
)
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Graph, Term, Unknown
from bmodel.dsl.ir.rows import Floats, Ints, Mask, broadcast_rows, first_rows, label_rows
from bmodel.dsl.ir.steps import Piece, is_cut
from bmodel.dsl.simplify.inlining import AnyPiece


@dataclass(frozen=True)
class Gammas:
    """Terms `weights * lgamma(sum + offsets)`, in the order of the sums' cells.

    The density is zero if an argument is below 1, so a weight of 0 makes a condition.
    """

    cells: Ints
    offsets: Floats
    weights: Floats


def _gammas_in(part: Expr) -> list[tuple[Expr, Expr]]:
    """A summand as the weights and the arguments of log gammas, if it has that form."""
    weight, rest = coefficient(part)
    if rest.op == "lgamma":
        return [(weight, rest.args[0])]
    if rest.op == "log_rising":
        return [(weight, rest.args[0] + rest.args[1]), (-weight, rest.args[0])]
    return []


def counts_among(graph: Graph, unknowns: Sequence[Unknown]) -> list[Unknown]:
    """The discrete unknowns that are summands in the argument of a log gamma, but no indicators."""
    discrete = [each for each in unknowns if each.discrete and each.scalar]
    if not discrete:
        return []
    is_summand = graph.mask()
    for term in (term for term in graph.terms if not term.hard):
        for _, argument in (each for part in summands(term.value) for each in _gammas_in(part)):
            for _, leaf in map(coefficient, summands(argument)):
                if leaf.op == "load":
                    is_summand[leaf.array] = True
    return [
        part for each in discrete for part in each.where(is_summand[each.first] & (each.upper > 1))
    ]


class CountDensity:
    """What a graph's log density has of some counts, in its three parts.

    Some of the rest is linear in a sum too, with a slope that other sums decide: the recruits
    times the log of last year's total. For a move that keeps all `pivots`, that is all the rest.
    """

    def __init__(self, graph: Graph, counts: Sequence[Unknown]) -> None:
        self.sums = CountSums(graph.memory, np.concatenate([each.first for each in counts]))
        passing = Flow([step for step in graph.steps if not is_cut(step)], graph.memory.size)
        self._moving = passing.below(graph.mask(self.sums.counts))
        # Slopes are by the cells of their sums.
        self.slopes: list[Piece] = []
        self.slopes_of_rest: list[Piece] = []
        self._curved: list[Piece] = []  # all of the rest that has no slope
        self._gammas: list[tuple[Ints, Floats, Floats]] = []
        steps = self.sums.adopt(graph.steps)
        for term in (term for unknown in counts for term in bounds_of(unknown)):
            self._take_condition(term)
        moved = (part for term in graph.terms for part in term.where(term.reads(self._moving)))
        terms = [self._with_sums(rest) for term in moved for rest in self._take(term)]
        steps = [part for step in steps for part in step.mapped(lambda p: [self._with_sums(p)])]
        self.rest = replace(graph, terms=tuple(terms), steps=tuple(steps))

    @property
    def pivots(self) -> Mask:
        size = self.rest.memory.size
        return Flow(self.rest.steps, size).above(read_by(size, self._curved + self.slopes_of_rest))

    def gammas(self) -> Gammas:
        cells, offsets, weights = map(np.concatenate, zip(*self._gammas, strict=True))
        kinds = label_rows([cells, offsets], len(cells))
        first = first_rows(kinds)
        return Gammas(cells[first], offsets[first], np.bincount(kinds, weights).astype(float))

    def _with_sums(self, piece: AnyPiece) -> AnyPiece:
        if not piece.reads(self._moving).any():
            return piece
        return piece.to(self.sums.put_into(piece.value))

    def _moves(self, term: Term, value: Expr) -> bool:
        return bool(term.to(value).reads(self._moving).any())

    def _take(self, term: Term) -> list[Term]:
        """Take what has one of the first two forms, and return the rest of the term."""
        if term.hard:
            if self._take_condition(term):
                return []
            self._curved.append(self._with_sums(term))
            return [term]
        left = []
        for part in (part for part in summands(term.value) if self._moves(term, part)):
            if self._take_gammas(term, _gammas_in(part)):
                continue
            slope = self._slope_of(term, part)
            if slope is None:
                self._curved.append(self._with_sums(term.to(part)))
                left.append(part)
            elif slope.reads(self._moving).any():
                self.slopes_of_rest.append(self._with_sums(slope))
                left.append(part)
            else:
                self.slopes.append(slope)
        return [term.to(total(left))] if left else []

    def _take_condition(self, term: Term) -> bool:
        if term.value.op not in ("le", "lt"):
            return False
        low, high = term.value.args
        room = high - low + (ONE if term.value.op == "le" else ZERO)
        return self._take_gammas(term, [(ZERO, room)])

    def _take_gammas(self, term: Term, gammas: list[tuple[Expr, Expr]]) -> bool:
        separated = [self.sums.separate(argument) for _, argument in gammas]
        if not gammas or not all(is_whole(offset) for _, offset in separated):
            return False
        for (weight, _), (multiples, offset) in zip(gammas, separated, strict=True):
            if multiples != ZERO:
                weights = broadcast_rows(weight.array, len(term))
                offsets = broadcast_rows(offset.array, len(term))
                cells = self.sums.cells_of(multiples, len(term))
                counted = (weights != 0) | term.hard
                self._gammas.append((cells[counted], offsets[counted], weights[counted]))
        return True

    def _slope_of(self, term: Term, part: Expr) -> Piece | None:
        """The other factors of a summand, if one of them is a sum of counts and a constant."""
        all_factors = factors(part)
        for place, factor in enumerate(all_factors):
            multiples, offset = self.sums.separate(factor)
            if multiples != ZERO and not self._moves(term, offset):
                slope = product(all_factors[:place] + all_factors[place + 1 :])
                return Piece(self.sums.cells_of(multiples, len(term)), slope)
        return None


def bounds_of(unknown: Unknown) -> Iterator[Term]:
    """Its fixed bounds, as conditions."""
    count = load(unknown.first)
    conditions = {
        Expr("le", (data(unknown.lower), count)): unknown.lower,
        Expr("le", (count, data(unknown.upper))): unknown.upper,
    }
    for condition, bound in conditions.items():
        yield from Term(unknown.first, condition, unknown.node, "support").where(np.isfinite(bound))
