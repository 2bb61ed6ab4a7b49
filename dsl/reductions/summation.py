"""Summing out finite discrete unknowns by variable elimination, a whole plate at a time.

Each term is tabulated over the values of the discrete unknowns that it reads. Then, round by
round, a set of unknowns that share no table is eliminated. They are drawn again in reverse order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.conjugacy.statistics import Obstacle
from bmodel.dsl.ir.expr import (
    Expr,
    apply,
    columns,
    data,
    hole,
    load,
    loads,
    pick,
    possible_addresses,
    postorder,
    substitute,
    take,
)
from bmodel.dsl.ir.flow import read_by
from bmodel.dsl.ir.graph import Graph, Recovery, Term, Unknown
from bmodel.dsl.ir.memory import ZERO_CELL
from bmodel.dsl.ir.rows import (
    Ints,
    Mask,
    broadcast_rows,
    concat_indices,
    distinct,
    expand_counts,
    first_rows,
    ints,
    label_rows,
    starts_of,
)
from bmodel.dsl.ir.steps import Piece, Step, assign
from bmodel.dsl.ir.values import Array
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.formulas import operate
from bmodel.dsl.reductions.circuit import Circuit, scrambled
from bmodel.dsl.simplify.inlining import Inliner
from bmodel.dsl.simplify.normal_form import simplify_steps

MOST_VALUES = 1000
MOST_ENTRIES = 20_000_000
LARGEST_BUCKET = 20_000
FEW_CASES = 16
FREE_ALLOWANCE, GROWTH = 50_000, 12  # how much larger than its tables an elimination may be


class TooLarge(Exception):
    """Its text says what would be too large."""


def check_size(what: str, entries: float, limit: int) -> None:
    if entries > limit:
        raise TooLarge(f"{what} would need {entries:,.0f} entries, and the limit is {limit:,}")


@dataclass(frozen=True)
class Tables:
    """Each row is a table over some variables, padded with -1. Its entries are cells."""

    scopes: Ints
    strides: Ints
    starts: Ints

    def where(self, keep: Mask) -> "Tables":
        return Tables(self.scopes[keep], self.strides[keep], self.starts[keep])


def stacked(parts: Sequence[Tables]) -> Tables:
    width = max(part.scopes.shape[1] for part in parts)

    def padded(matrix: Ints, filler: int) -> Ints:
        return np.hstack([matrix, np.full((len(matrix), width - matrix.shape[1]), filler)])

    scopes, strides = (
        np.vstack([padded(p.scopes, -1) for p in parts]),
        np.vstack([padded(p.strides, 0) for p in parts]),
    )
    return Tables(scopes, strides, concat_indices(part.starts for part in parts))


def strides_of(sizes: Ints) -> Ints:
    return np.cumprod(sizes, axis=1) // sizes


def summable(graph: Graph) -> list[Unknown]:
    """The finite unknowns that terms read directly, and not through a step or a random index."""
    hidden = read_by(graph.memory.size, graph.steps)
    for node in postorder(*(term.value for term in graph.terms)):
        if node.op == "pick":
            hidden[possible_addresses(node)] = True
    return [
        part
        for unknown in graph.unknowns
        if unknown.discrete and unknown.scalar
        for part in unknown.where(
            (unknown.upper - unknown.lower < MOST_VALUES) & ~hidden[unknown.first]
        )
    ]


class Elimination:
    def __init__(self, graph: Graph, chosen: Sequence[Unknown]) -> None:
        self.graph, self.memory = graph, graph.memory
        # The extra last variable, with the one value 0, serves the padding.
        self.cells = np.append(concat_indices(unknown.first for unknown in chosen), ZERO_CELL)
        self.lows = np.append(concat_indices(ints(unknown.lower) for unknown in chosen), 0)
        self.sizes = np.append(
            concat_indices(ints(each.upper - each.lower + 1) for each in chosen), 1
        )
        self.variable = np.full(self.memory.size, -1)
        self.variable[self.cells[:-1]] = np.arange(len(self.cells) - 1)
        self.circuit, self.draws = Circuit(self.memory), Builder(self.memory)
        self.entries, self.work = np.zeros(0, dtype=np.int64), 0
        self.steps: list[Step] = []
        self.node = chosen[0].node
        self.allowance = 0  # of terms in all the sums
        self.spent = 0

    def add_entries(self, cells: Ints) -> int:
        self.entries = np.append(self.entries, cells)
        return len(self.entries) - len(cells)

    def tabulate(self, term: Term, inliner: Inliner) -> Tables:
        """The term's rows all read variables through the same loads."""
        leaves = [leaf for leaf in loads(term.value) if self.variable[leaf.array[0]] >= 0]
        scopes = np.column_stack(
            [broadcast_rows(self.variable[leaf.array], len(term)) for leaf in leaves]
        )
        holes = {leaf: hole(f"v{place}") for place, leaf in enumerate(leaves)}
        value = substitute(
            apply("ifelse", term.value, 0, -np.inf) if term.hard else term.value, holes
        )
        labels = label_rows(
            [*self.sizes[scopes].T, *self.lows[scopes].T, *columns(value)], len(term)
        )
        first = first_rows(labels)
        sizes = self.sizes[scopes[first]]
        counts = sizes.prod(axis=1, dtype=float)
        check_size("one table", counts.max(), LARGEST_BUCKET)
        check_size("its tables", counts.sum(), MOST_ENTRIES)
        rows, case = expand_counts(ints(counts))
        values = (
            self.lows[scopes[first]][rows] + case[:, None] // strides_of(sizes)[rows] % sizes[rows]
        )
        table = Piece(
            np.arange(len(rows)),
            substitute(
                take(value, first[rows]),
                {h: data(v) for h, v in zip(holes.values(), values.T, strict=True)},
            ),
        )
        cases = label_rows(values.T, len(rows))
        cells = np.zeros(len(rows), dtype=np.int64)
        for piece in inliner.all(table.split(cases) if cases.max() < FEW_CASES else [table]):
            cells[piece.cells] = self.cells_for(piece)
        self.work += len(term) * int(counts.max())
        starts = self.add_entries(cells) + starts_of(ints(counts))
        return Tables(scopes, strides_of(sizes)[labels], starts[labels])

    def cells_for(self, piece: Piece) -> Ints:
        value = piece.value
        labels = label_rows(columns(value), len(piece))
        first = first_rows(labels)
        cells = self.memory.allocate(len(first))
        Builder(self.memory, steps=self.steps).write(cells, piece.take(first).value)
        constant = (
            value
            if value.known
            else value.args[0]
            if value.op == "add" and value.args[0].known
            else data(1)
        )
        result = np.where(constant.array > -np.inf, cells[labels], self.circuit.impossible)
        return np.where(value.array == 0, ZERO_CELL, result) if value.known else result

    def links(self, tables: Tables) -> tuple[Ints, Ints]:
        """Each pair of variables that share a table, both ways round and sorted."""
        count, scopes = len(self.cells), tables.scopes
        first, second = np.repeat(scopes, scopes.shape[1], axis=1), np.tile(scopes, scopes.shape[1])
        return np.divmod(
            distinct((first * count + second)[(first >= 0) & (second >= 0) & (first != second)]),
            count,
        )

    def choose(self, left: Mask, v: Ints, u: Ints) -> Mask:
        """Variables to eliminate together.

        Chains go from their ends, since like endings then share all their work. Where that would
        take many rounds, cheap variables go from everywhere at once.
        """
        degree = np.bincount(v, minlength=len(left))
        chosen: Mask = left & (degree == 0)
        ends = v[(degree[v] == 1) & ((degree[u] > 2) | (self.cells[v] > self.cells[u]))]
        if 32 * len(ends) >= (degree > 0).sum():
            chosen[ends] = True
            return chosen
        cost = np.bincount(v, np.log(self.sizes[u]), len(left)) + np.log(self.sizes)
        cheap = (degree > 0) & (cost <= np.median(cost[degree > 0]) + 1e-9)
        rank = np.argsort(np.lexsort((scrambled(self.cells, len(self.entries)), cost.round(6))))
        cheap[v[rank[u] < rank[v]]] = False
        chosen[cheap] = True
        return chosen

    def eliminate(self, tables: Tables, chosen: Mask, v: Ints, u: Ints) -> Tables:
        variables = np.flatnonzero(chosen)
        bucket_of = np.where(chosen, np.cumsum(chosen) - 1, -1)
        degree = np.bincount(v, minlength=len(chosen))[variables]
        scopes = np.full((len(variables), 1 + degree.max()), -1)
        scopes[:, 0], (rows, places) = variables, expand_counts(degree)
        scopes[rows, 1 + places] = u[chosen[v]]
        sizes = self.sizes[scopes]
        check_size("one table", sizes.prod(axis=1, dtype=float).max(), LARGEST_BUCKET)
        counts, strides = sizes.prod(axis=1), strides_of(sizes)
        buckets = bucket_of[tables.scopes].max(axis=1)
        used, buckets, untouched = (
            tables.where(buckets >= 0),
            buckets[buckets >= 0],
            tables.where(buckets < 0),
        )
        self.spent += counts[buckets].sum()
        if self.spent > self.allowance:
            raise TooLarge(f"the sums would need more than {self.allowance:,} terms")
        which, case = expand_counts(counts[buckets])
        entry = used.starts[which]
        for column, stride in zip(
            used.scopes.T, (used.strides * (used.scopes >= 0)).T, strict=True
        ):
            at = buckets, np.argmax(scopes[buckets] == column[:, None], axis=1)
            entry += case // strides[at][which] % sizes[at][which] * stride[which]
        joint = self.circuit.add(
            starts_of(counts)[buckets][which] + case, self.entries[entry], counts.sum()
        )
        rows, case = expand_counts(counts)
        contexts = counts // sizes[:, 0]
        context = starts_of(contexts)[rows] + case // sizes[rows, 0]
        sums = self.circuit.log_sum(context, joint, contexts.sum())
        self.draw(scopes, apply("exp", apply("defined", load(joint)) - load(sums[context])))
        starts = self.add_entries(sums) + starts_of(contexts)
        return stacked([untouched, Tables(scopes[:, 1:], strides_of(sizes[:, 1:]), starts)])

    def draw(self, scopes: Ints, probabilities: Expr) -> None:
        """Add the steps that draw each scope's first variable, given its others."""
        sizes, builder = self.sizes[scopes], self.draws.over(len(scopes))
        if scopes.shape[1] > 1:
            counts, (rows, places) = sizes.prod(axis=1), expand_counts(sizes[:, 0])
            triples = []
            for column, stride in zip(
                scopes[rows, 1:].T, strides_of(sizes)[rows, 1:].T, strict=True
            ):
                triples += [
                    load(self.cells[column]) + data(1 - self.lows[column]),
                    data(stride),
                    data(self.sizes[column]),
                ]
            probabilities = pick(
                builder.store(probabilities, counts.sum()) + starts_of(counts)[rows] + places,
                triples,
            )
        drawn = operate(
            builder, "random_category", Array(probabilities, sizes[:, :1], np.arange(len(scopes)))
        )
        builder.write(
            self.cells[scopes[:, 0]],
            builder.reduce("add", drawn) + data(self.lows[scopes[:, 0]] - 1),
        )

    def run(self) -> list[Term]:
        """The terms that are left."""
        self.steps, inliner = simplify_steps(self.memory, self.graph.steps, self.graph.unknowns)
        terms, parts = (
            [],
            [Tables(np.zeros((0, 1), np.int64), np.zeros((0, 1), np.int64), np.zeros(0, np.int64))],
        )
        for term in self.graph.terms:
            pattern = [self.variable[leaf.array] >= 0 for leaf in loads(term.value)]
            for part in (
                term.split(label_rows(pattern, len(term)))
                if any(p.any() for p in pattern)
                else [term]
            ):
                if any(self.variable[leaf.array[0]] >= 0 for leaf in loads(part.value)):
                    parts.append(self.tabulate(part, inliner))
                else:
                    terms.append(part)
        self.allowance = min(FREE_ALLOWANCE + GROWTH * self.work, 5 * MOST_ENTRIES)
        tables, left = stacked(parts), np.arange(len(self.cells)) < len(self.cells) - 1
        while left.any():
            v, u = self.links(tables)
            chosen = self.choose(left, v, u)
            tables, left = self.eliminate(tables, chosen, v, u), left & ~chosen
        weights = self.circuit.weights(self.entries[tables.starts])
        cells, node = np.flatnonzero(weights), self.node
        self.steps += self.circuit.steps()
        owner = np.zeros(self.memory.size, dtype=np.int64)
        for place, step in enumerate(self.steps):
            owner[step.cells] = place + 1
        total = Term(np.full(len(cells), node.first[0]), data(weights[cells]) * load(cells), node)
        return terms + (total.split(owner[cells]) if len(cells) else [])


def sum_out(graph: Graph, chosen: Sequence[Unknown]) -> Graph | Obstacle:
    """The graph without the chosen unknowns, or why they must stay."""
    elimination = Elimination(graph, chosen)
    try:
        terms = elimination.run()
    except TooLarge as error:
        return Obstacle(str(error))
    if any(term.reads(graph.mask(ints([elimination.circuit.impossible]))).any() for term in terms):
        return Obstacle("none of its values fits the data")
    recovery = Recovery(
        (*elimination.steps, *elimination.draws.steps),
        tuple(chosen),
        "summed out, and drawn afterwards",
    )
    return replace(
        graph,
        steps=tuple(elimination.steps),
        terms=tuple(terms),
        unknowns=graph.unknowns_but(elimination.cells),
        recoveries=(*graph.recoveries, recovery),
    )


def limit_to_ranges(graph: Graph, unknown: Unknown, widths: Ints) -> Graph:
    """Write a count as lower + width * block + remainder, so that the remainder can be summed out.

    The block stays an unknown. It is nearly always 0, but the density is exact in all blocks.
    """
    count, memory = len(unknown), graph.memory
    block, remainder = memory.allocate(count), memory.allocate(count)
    offset = load(unknown.first) - data(unknown.lower)
    whole = apply("floor", apply("div", offset, data(widths)))
    entry = (assign(block, whole), assign(remainder, offset - data(widths) * whole))
    step = assign(unknown.first, data(unknown.lower) + data(widths) * load(block) + load(remainder))
    zeros = np.zeros(count)
    parts = (
        replace(
            unknown,
            table=block[:, None],
            lower=zeros,
            upper=np.floor((unknown.upper - unknown.lower) / widths),
        ),
        replace(unknown, table=remainder[:, None], lower=zeros, upper=zeros + widths - 1),
    )
    inside = Term(
        unknown.first,
        apply("le", load(unknown.first), data(unknown.upper)),
        unknown.node,
        "support",
    )
    return replace(
        graph,
        steps=(*graph.steps, step),
        terms=(*graph.terms, inside),
        unknowns=(*graph.unknowns_but(unknown.first), *parts),
        recoveries=(*graph.recoveries, Recovery((step,), (), "", entry)),
    )
