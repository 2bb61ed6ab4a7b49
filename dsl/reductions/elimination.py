"""Variable elimination over tables of cells, a whole plate at a time.

Each term is tabulated over the values of the discrete unknowns that it reads. Then, round by
round, a set of unknowns that share no table is eliminated. Chains are set aside as they appear, for
a routine that takes them whole. The unknowns are drawn again in reverse order.
Nothing is computed here: the result is the steps that will compute it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bmodel.dsl.conjugacy.statistics import Obstacle
from bmodel.dsl.ir.expr import Expr, columns, data, hole, load, loads, substitute, take
from bmodel.dsl.ir.graph import Graph, Term, Unknown
from bmodel.dsl.ir.memory import ZERO_CELL
from bmodel.dsl.ir.rows import (
    Ints,
    Mask,
    broadcast_rows,
    concat_indices,
    expand_counts,
    first_rows,
    ints,
    label_rows,
    starts_of,
)
from bmodel.dsl.ir.steps import Piece, Step
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.reductions.backward_draws import Round, add_backward_draws
from bmodel.dsl.reductions.chains import ChainLayout
from bmodel.dsl.reductions.circuit import Circuit
from bmodel.dsl.reductions.elimination_order import (
    Paths,
    next_round,
    paths_among,
    places_in_components,
    scopes_after,
)
from bmodel.dsl.reductions.tables import (
    NO_TABLES,
    NO_VARIABLE,
    Tables,
    stack_padded,
    stack_tables,
    strides_of,
)
from bmodel.dsl.simplify.normal_form import simplify_steps
from bmodel.stdlib.distribution import COUNT

SHORTEST_CHAIN = 3  # variables
LARGEST_TABLE = 20_000  # entries, outside chains
MOST_ENTRIES = 20_000_000  # in all the tables of one term
FEW_CASES = 16  # with fewer combinations of values, each is simplified on its own
# The sums may have so many summands, and so many more for each entry of the terms' tables.
FREE_SUMMANDS = 50_000
SUMMANDS_PER_ENTRY = 12
MOST_SUMMANDS = 100_000_000


@dataclass(frozen=True)
class Elimination:
    """What is left of a graph when some discrete unknowns are summed out."""

    steps: list[Step]  # all the graph's steps, with those that compute the totals
    other_terms: list[Term]  # those that read none of the unknowns
    totals: Term  # each connected component's log sum, under the cell of one of its unknowns
    total_cells: Ints  # the cell that each row of `totals` loads
    circuit: Circuit  # the sums that lead to the totals
    draws: list[Step]  # these draw the unknowns, once `steps` have run


def eliminate(graph: Graph, chosen: Sequence[Unknown]) -> Elimination | Obstacle:
    """Sum out scalar unknowns with finite bounds, or say what would be too large."""
    try:
        return _Eliminator(graph, chosen).run()
    except _TooLarge as error:
        return Obstacle(str(error))


class _TooLarge(Exception):
    """Its text says what would be too large."""


def _check_size(what: str, entries: float, limit: int) -> None:
    if entries > limit:
        raise _TooLarge(f"{what} would need {entries:,.0f} entries, and the limit is {limit:,}")


@dataclass(frozen=True)
class _Reader:
    """A term whose rows all read variables through the same loads."""

    term: Term
    leaves: list[Expr]  # those loads
    scopes: Ints  # the variables that they read in each row


def _known_summand(value: Expr) -> Expr:
    if value.known:
        return value
    if value.op == "add" and value.args[0].known:
        return value.args[0]
    return data(0)


class _Eliminator:
    """The state of one elimination. Each element of the chosen unknowns is a variable."""

    def __init__(self, graph: Graph, chosen: Sequence[Unknown]) -> None:
        self.memory = graph.memory
        self.terms = graph.terms
        self.node = chosen[0].node
        cells = concat_indices(unknown.first for unknown in chosen)
        lows = concat_indices(ints(unknown.lower) for unknown in chosen)
        highs = concat_indices(ints(unknown.upper) for unknown in chosen)
        # NO_VARIABLE indexes an extra last variable, whose one value is 0.
        self.cells = np.append(cells, ZERO_CELL)
        self.lows = np.append(lows, 0)
        self.sizes = np.append(highs - lows + 1, 1)
        names = [unknown.node.name for unknown in chosen]
        self.names = np.repeat([names.index(name) for name in names], list(map(len, chosen)))
        counts = [each.first for each in chosen if each.node.distribution.support is COUNT]
        self.is_count = np.isin(self.cells, concat_indices(counts))
        self.circuit = Circuit(self.memory)
        self.draws = Builder(self.memory)
        self.done: list[Round] = []
        self.steps, self.inliner = simplify_steps(self.memory, graph.steps, graph.unknowns)
        self.variable_at = np.full(self.memory.size, NO_VARIABLE)  # by cell
        self.variable_at[cells] = np.arange(len(cells))
        self.entries = ints([])  # of all tables, one after another
        self.allowed_summands = FREE_SUMMANDS
        self.summands = 0

    def run(self) -> Elimination:
        readers, other_terms = self.split_terms()
        scopes = [NO_TABLES.scopes, *(reader.scopes for reader in readers)]
        rounds, chains = self.find_order(stack_padded(scopes, NO_VARIABLE))
        tables = stack_tables([NO_TABLES, *map(self.tabulate, readers)])
        last_variables: list[Ints] = []
        total_cells: list[Ints] = []
        for buckets in rounds:
            untouched, sums = self.sum_buckets(tables, buckets)
            is_total = (sums.scopes == NO_VARIABLE).all(axis=1)
            last_variables.append(buckets[is_total, 0])
            total_cells.append(self.entries[sums.starts[is_total]])
            tables = stack_tables([untouched, sums.where(~is_total)])
        self.steps += self.circuit.steps()
        if self.done:
            add_backward_draws(self.draws, self.done, self.cells, self.lows, self.sizes)
        if len(chains.lengths):
            last_variables.append(chains.variables[starts_of(chains.lengths)])
            total_cells.append(self.sum_chains(tables, chains))
        roots = concat_indices(total_cells)
        return Elimination(
            steps=self.steps,
            other_terms=other_terms,
            totals=Term(self.cells[concat_indices(last_variables)], load(roots), self.node),
            total_cells=roots,
            circuit=self.circuit,
            draws=self.draws.steps,
        )

    def split_terms(self) -> tuple[list[_Reader], list[Term]]:
        """The rows that read a variable, and the other rows."""
        readers = []
        other_terms = []
        for term in self.terms:
            pattern = [self.variable_at[leaf.array] != NO_VARIABLE for leaf in loads(term.value)]
            if not any(reads.any() for reads in pattern):
                other_terms.append(term)
                continue
            for part in term.split(label_rows(pattern, len(term))):
                if leaves := self.variable_loads(part):
                    read = [broadcast_rows(leaf.array, len(part)) for leaf in leaves]
                    readers.append(_Reader(part, leaves, self.variable_at[np.column_stack(read)]))
                else:
                    other_terms.append(part)
        return readers, other_terms

    def variable_loads(self, term: Term) -> list[Expr]:
        """The loads that read a variable in the term's first row."""
        leaves = loads(term.value)
        return [leaf for leaf in leaves if self.variable_at[leaf.array[0]] != NO_VARIABLE]

    def find_order(self, scopes: Ints) -> tuple[list[Ints], Paths]:
        """The buckets of each round, and the chains that the rounds leave."""
        pending = self.cells != ZERO_CELL
        places = places_in_components(scopes, self.cells)
        rounds = []
        chains = []
        while True:
            chains.append(self.chains_among(scopes, pending))
            pending[chains[-1].variables] = False
            if not pending.any():
                break
            buckets = next_round(scopes, self.sizes, pending, places, fewest_rounds=True)
            largest = self.sizes[buckets].prod(axis=1, dtype=float).max()
            _check_size("one table", largest, LARGEST_TABLE)
            rounds.append(buckets)
            scopes = scopes_after(scopes, buckets)
            pending[buckets[:, 0]] = False
        variables = concat_indices(each.variables for each in chains)
        return rounds, Paths(variables, concat_indices(each.lengths for each in chains))

    def chains_among(self, scopes: Ints, pending: Mask) -> Paths:
        """The long paths. Short ones of the same nodes join them, and so need no code."""
        paths = paths_among(scopes, pending, self.cells)
        path, _ = expand_counts(paths.lengths)
        names = self.names[paths.variables]
        has_long_path = np.isin(names, names[paths.lengths[path] >= SHORTEST_CHAIN])
        return paths.where(np.bincount(path, has_long_path) > 0)

    def sum_chains(self, tables: Tables, chains: Paths) -> Ints:
        """Add the steps that sum and that draw the chains. Return the cells of their totals."""
        builder = Builder(self.memory, steps=self.steps)
        layout = ChainLayout(chains, self.sizes, tables, self.entries)
        layout.write_inputs(builder)
        states = layout.draws(self.draws)
        self.draws.write(self.cells[chains.variables], states + data(self.lows[chains.variables]))
        return layout.totals(builder)

    def append_entries(self, cells: Ints) -> int:
        """Return where they begin."""
        self.entries = np.append(self.entries, cells)
        return len(self.entries) - len(cells)

    def tabulate(self, reader: _Reader) -> Tables:
        """A table for each row. Rows that differ only in their variables share their entries."""
        term = reader.term
        scopes = reader.scopes
        holes = {leaf: hole(f"v{place}") for place, leaf in enumerate(reader.leaves)}
        value = substitute(term.log_density, holes)
        kinds = label_rows(
            [*self.sizes[scopes].T, *self.lows[scopes].T, *columns(value)], len(term)
        )
        first = first_rows(kinds)
        sizes = self.sizes[scopes[first]]
        counts = sizes.prod(axis=1, dtype=float)
        _check_size("its tables", counts.sum(), MOST_ENTRIES)
        self.allowed_summands += SUMMANDS_PER_ENTRY * len(term) * int(counts.max())

        kind, case = expand_counts(ints(counts))
        strides = strides_of(sizes)
        values = self.lows[scopes[first]][kind] + case[:, None] // strides[kind] % sizes[kind]
        given = {name: data(column) for name, column in zip(holes.values(), values.T, strict=True)}
        table = Piece(np.arange(len(kind)), substitute(take(value, first[kind]), given))
        # A label or an indicator may cancel much of a term. One count is like another.
        cases = label_rows(np.where(self.is_count[scopes[first]][kind], 0, values).T, len(kind))
        pieces = table.split(cases) if cases.max() < FEW_CASES else [table]
        cells = np.zeros(len(kind), dtype=np.int64)
        for piece in self.inliner.all(pieces):
            cells[piece.cells] = self.store_entries(piece)
        starts = self.append_entries(cells) + starts_of(ints(counts))
        return Tables(scopes, strides[kinds], starts[kinds])

    def store_entries(self, piece: Piece) -> Ints:
        """Give each row a cell with its value. Equal rows share one, and so do all 0 or -inf."""
        value = piece.value
        labels = label_rows(columns(value), len(piece))
        first = first_rows(labels)
        cells = self.memory.allocate(len(first))
        Builder(self.memory, steps=self.steps).write(cells, piece.take(first).value)
        is_possible = _known_summand(value).array > -np.inf
        entries = np.where(is_possible, cells[labels], self.circuit.impossible)
        return np.where(value.array == 0, ZERO_CELL, entries) if value.known else entries

    def sum_buckets(self, tables: Tables, buckets: Ints) -> tuple[Tables, Tables]:
        """Sum out each bucket's first variable. Return the tables not used, and the new ones."""
        sizes = self.sizes[buckets]
        bucket_of_variable = np.full(len(self.cells), -1)
        bucket_of_variable[buckets[:, 0]] = np.arange(len(buckets))
        bucket_of_table = bucket_of_variable[tables.scopes].max(axis=1)
        is_used = bucket_of_table >= 0
        joint = self.join(tables.where(is_used), bucket_of_table[is_used], buckets)

        # A context is one combination of values of a bucket's other variables.
        counts = sizes.prod(axis=1)
        contexts = counts // sizes[:, 0]
        bucket, case = expand_counts(counts)
        context = starts_of(contexts)[bucket] + case // sizes[bucket, 0]
        sums = self.circuit.log_sum(context, joint, contexts.sum())
        self.done.append(Round(buckets, joint, sums[context]))
        starts = self.append_entries(sums) + starts_of(contexts)
        return tables.where(~is_used), Tables(buckets[:, 1:], strides_of(sizes[:, 1:]), starts)

    def join(self, tables: Tables, owners: Ints, buckets: Ints) -> Ints:
        """Add up the tables that each bucket owns. Return a cell for each entry of each bucket."""
        sizes = self.sizes[buckets]
        counts = sizes.prod(axis=1)
        self.summands += counts[owners].sum()
        allowed = min(self.allowed_summands, MOST_SUMMANDS)
        if self.summands > allowed:
            raise _TooLarge(f"the sums would need more than {allowed:,} terms")

        bucket_strides = strides_of(sizes)
        table_strides = np.where(tables.scopes == NO_VARIABLE, 0, tables.strides)
        table, case = expand_counts(counts[owners])
        entry = tables.starts[table]
        for variables, strides in zip(tables.scopes.T, table_strides.T, strict=True):
            axes = np.argmax(buckets[owners] == variables[:, None], axis=1)
            values = case // bucket_strides[owners, axes][table] % sizes[owners, axes][table]
            entry += values * strides[table]
        places = starts_of(counts)[owners][table] + case
        return self.circuit.add(places, self.entries[entry], counts.sum())
