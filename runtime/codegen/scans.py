"""The code of a narrow recursion, or of its reverse: one loop over the ticks of its scan.

A value that a row takes from the latest row of some line is a *carry*, and stays in a register. So
does a total that no row reads. All else goes through memory, at addresses that a table gives.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bmodel.dsl.ir.expr import Expr, fold, load, memory_reads, possible_addresses, postorder
from bmodel.dsl.ir.rows import Ints, broadcast_rows, concat_indices, mask_of
from bmodel.dsl.ir.scan import carried_last, dependents, scan_of
from bmodel.runtime.codegen.assembly import Carried, Register
from bmodel.runtime.codegen.derivatives import kept
from bmodel.runtime.codegen.loops import (
    PER_STORE,
    base_of,
    hoist,
    kind_of,
    load_uniform_leaves,
    store_at,
)
from bmodel.runtime.codegen.operations import (
    COMBINERS,
    Operations,
    cost_of,
    expand_primitives,
    possibly_non_finite,
)
from bmodel.runtime.codegen.program import Loop, Rounds, Sink, roots_of
from bmodel.runtime.codegen.writer import KernelWriter, as_words

WIDEST = 4  # rows of a loop in an average round, above which vectors do better
PER_TICK = 8  # instructions, with the wait for the carry


def is_narrow(rounds: Rounds) -> bool:
    """Whether a recursion is best run as a scan."""
    return len(rounds.blocks) > 0 and all(
        isinstance(block, Loop)
        and block.stages is not None
        and block.count <= WIDEST * np.count_nonzero(np.bincount(block.stages))
        for block in rounds.blocks
    )


class ScanWriter:
    """Writes the loops of a recursion into a kernel, as the lines of one scan."""

    def __init__(self, writer: KernelWriter, loops: Sequence[Loop]) -> None:
        self.writer = writer
        self.code = writer.code
        self.scan = scan_of([loop.stages for loop in loops if loop.stages is not None])
        self.counts = [loop.count for loop in loops]
        self.places = [self.scan.places_of(line) for line in range(len(loops))]
        self.tick_count = int(self.scan.ticks[-1]) + 1
        sinks = [sink for loop in loops for sink in loop.sinks]
        self.line_of = [line for line, loop in enumerate(loops) for _ in loop.sinks]  # by sink
        size = len(writer.computed)
        self.written = mask_of(size, *(possible_addresses(sink.target) for sink in sinks))
        self.sinks = [
            Sink(expand_primitives(sink.target), self._regrouped(sink.value), sink.combine)
            for sink in sinks
        ]
        self.nodes = postorder(*roots_of(self.sinks))
        self.totals = self._find_totals()
        self.columns: dict[tuple[int, Expr], int] = {}  # by line and leaf, the place in the table
        self.table: list[Ints] = []

    def write(self) -> float:
        """Write the code, and return its instructions."""
        targets = [sink.target for sink in self.sinks]
        bases = [base_of(node) for node in (*self.nodes, *targets) if node.op == "pick"]
        leaves = [x for x in (*self.nodes, *bases) if x.op in ("data", "base", "load")]
        fixed = [leaf for leaf in leaves if not self._changes(leaf)]
        non_finite = possibly_non_finite(self.nodes, self.writer.computed)
        outer = Operations(self.code, non_finite, load_uniform_leaves(self.writer, fixed))
        hoist(outer, [node for node in self.nodes if not self._changes(node)])

        self.carries, first_cells = self._find_carries()
        first_cells |= {k: int(self.sinks[k].target.array[0]) for k in self.totals}
        self.held = list(first_cells)  # the sinks whose latest values are in registers
        self._add_columns(outer)
        table = self.writer.add_table(np.column_stack(self.table))

        def tick(number: Register, carried: Carried) -> Carried:
            words = table.at(number * len(self.table))
            for line in self.scan.turns.tolist():
                body = partial(self._write_line, line, outer, words, carried)
                if len(self.places[line]) == self.tick_count:
                    carried = body()
                else:
                    carried = self.code.when(words.at(line).read("i64") > 0, body, carried)
            return carried

        first = [self.writer.load_cell(cell) for cell in first_cells.values()]
        count = self.writer.add_word(self.tick_count)
        last = self.code.loop(0, count, tick, first, may_be_empty=False)
        for k in self.totals:
            self.writer.store_cell(first_cells[k], last[self.held.index(k)])
        return PER_TICK * self.tick_count + sum(
            count * self._row_cost(line, outer) for line, count in enumerate(self.counts)
        )

    def _changes(self, node: Expr) -> bool:
        """Whether it reads a cell that the scan writes."""
        return node.op in ("load", "pick") and bool(self.written[possible_addresses(node)].any())

    def _regrouped(self, value: Expr) -> Expr:
        """The value, with as few operations as can be between a carry and the result."""
        value = expand_primitives(value)
        carried = dependents([value], [*filter(self._changes, memory_reads(value))])

        def visit(node: Expr, args: list[Expr]) -> Expr:
            rebuilt = Expr(node.op, tuple(args), node.array) if args else node
            if node not in carried:
                return rebuilt
            if node.op in ("add", "mul"):
                first, *rest = carried_last(rebuilt, carried)
                rebuilt = Expr(node.op, (first if first in carried else kept(first), *rest))
            carried.add(rebuilt)
            return rebuilt

        return fold(value, visit)

    def _sinks_of(self, line: int) -> list[int]:
        return [k for k, own in enumerate(self.line_of) if own == line]

    def _nodes_of(self, line: int) -> list[Expr]:
        return postorder(*roots_of(self.sinks[k] for k in self._sinks_of(line)))

    def _in_sequence(self, line: int, column: Ints) -> Ints:
        """A column of a line, in the order in which its rows run."""
        return broadcast_rows(column, self.counts[line])[self.scan.rows[self.places[line]]]

    def _find_totals(self) -> list[int]:
        """The sinks that have one cell, which nothing else in the scan touches."""
        leaves = [node for node in self.nodes if node.op in ("load", "pick")]
        leaves += [sink.target for sink in self.sinks]
        touches = np.bincount(concat_indices(map(possible_addresses, leaves)))
        return [
            k
            for k, sink in enumerate(self.sinks)
            if sink.target == load(sink.target.array[0]) and touches[sink.target.array[0]] == 1
        ]

    def _find_carries(self) -> tuple[dict[tuple[int, Expr], int], dict[int, int]]:
        """The sink whose latest value each carry is, by line and leaf.

        Also, by sink, the cell that stands in for that value until there is one.
        """
        carries: dict[tuple[int, Expr], int] = {}
        first_cells: dict[int, int] = {}
        if any(sink.target.op == "pick" for sink in self.sinks):
            return carries, first_cells
        stores = _Stores(
            [self._in_sequence(self.line_of[k], x.target.array) for k, x in enumerate(self.sinks)],
            [self.places[line] for line in self.line_of],
        )
        for line, places in enumerate(self.places):
            for leaf in self._nodes_of(line):
                if leaf.op != "load" or not self._changes(leaf):
                    continue
                cells = self._in_sequence(line, leaf.array)
                if (found := stores.carrier(cells, places)) is None:
                    continue
                sink, early_cells = found
                if all(first_cells.setdefault(sink, cell) == cell for cell in early_cells):
                    carries[line, leaf] = sink
        for sink in carries.values():
            first_cells.setdefault(sink, int(self.sinks[sink].target.array[0]))
        return carries, first_cells

    def _add_columns(self, outer: Operations) -> None:
        """Make a table with a row for each tick: whether each line runs, and then their leaves."""
        ticks = [self.scan.ticks[places] for places in self.places]
        self.table = [np.bincount(each, minlength=self.tick_count) for each in ticks]
        for line, own_ticks in enumerate(ticks):
            targets = [self.sinks[k].target for k in self._sinks_of(line) if k not in self.totals]
            reads = [node for node in self._nodes_of(line) if (line, node) not in self.carries]
            reads = [node for node in reads if node not in outer.values]
            for node in (*reads, *targets):
                leaf = base_of(node) if node.op == "pick" else node
                if leaf.op in ("data", "base", "load") and (line, leaf) not in self.columns:
                    column = np.zeros(self.tick_count, dtype=np.int64)
                    column[own_ticks] = self._in_sequence(line, as_words(leaf.array))
                    self.columns[line, leaf] = len(self.table)
                    self.table.append(column)

    def _write_line(
        self, line: int, outer: Operations, words: Register, carried: Carried
    ) -> Carried:
        """Write one row of a line. It maps the values of the sinks that are held."""
        held = dict(zip(self.held, carried, strict=True))
        entries = {
            leaf: words.at(place).read(kind_of(leaf))
            for (own, leaf), place in self.columns.items()
            if own == line
        }
        leaves = {leaf: word for leaf, word in entries.items() if leaf.op != "load"}
        for leaf in self._nodes_of(line):
            if (line, leaf) in self.carries:
                leaves[leaf] = held[self.carries[line, leaf]]
            elif leaf.op == "load" and leaf not in outer.values:
                leaves[leaf] = self.code.memory.at(entries[leaf]).load()
        operations = outer.inner(leaves)
        values = {k: operations.number(self.sinks[k].value) for k in self._sinks_of(line)}
        for k, value in values.items():
            target = self.sinks[k].target
            combine = self.sinks[k].combine
            if k in self.totals:
                held[k] = COMBINERS[combine](held[k], value) if combine else value
                continue
            cell = operations.locate(target)[0] if target.op == "pick" else entries[target]
            stored = store_at(self.code.memory.at(cell), value, combine)
            if k in held:
                held[k] = stored
        return list(held.values())

    def _row_cost(self, line: int, outer: Operations) -> float:
        work = sum(cost_of(node, 1) for node in self._nodes_of(line) if node not in outer.values)
        return work + PER_STORE * len(self._sinks_of(line))


class _Stores:
    """The stores of a scan's sinks, by cell and in order."""

    def __init__(self, cells: Sequence[Ints], places: Sequence[Ints]) -> None:
        """Each has, for every sink, an entry for each of its stores in turn."""
        self.places = places
        self.length = 1 + max(int(each[-1]) for each in places)
        keys = concat_indices(cells) * self.length + concat_indices(places)
        order = np.argsort(keys, kind="stable")
        self.keys = keys[order]
        self.sinks = np.repeat(np.arange(len(cells)), [len(each) for each in cells])[order]

    def carrier(self, cells: Ints, places: Ints) -> tuple[int, list[int]] | None:
        """The sink whose latest store is what each of some reads finds, if there is one.

        With it come the cells that are read before it has stored anything: none, or one.
        """
        found = np.searchsorted(self.keys, cells * self.length + places) - 1
        stored_cells, stored_places = np.divmod(self.keys[found], self.length)
        is_stored = (found >= 0) & (stored_cells == cells)
        sink = int(self.sinks[found[-1]])
        latest = np.searchsorted(self.places[sink], places) - 1
        is_latest = (self.sinks[found] == sink) & (stored_places == self.places[sink][latest])
        is_early = latest < 0
        early_cells = np.unique(cells[is_early]).tolist()
        if np.where(is_early, ~is_stored, is_stored & is_latest).all() and len(early_cells) <= 1:
            return sink, early_cells
        return None
