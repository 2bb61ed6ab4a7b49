"""The code of one loop of a kernel.

`layout.py` cuts its rows into segments, and each segment runs in blocks of as many rows as a vector
has lanes. Whatever is the same for a whole loop, or for a segment, is computed outside it.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bmodel.dsl.ir.expr import BINDERS, Expr, postorder
from bmodel.dsl.ir.rows import Ints, starts_of
from bmodel.dsl.ir.steps import IDENTITY
from bmodel.runtime.codegen.assembly import Carried, Kind, Register
from bmodel.runtime.codegen.layout import Body, Layout, Stream, best_layout
from bmodel.runtime.codegen.operations import (
    COMBINERS,
    LITERALS,
    Operations,
    cost_of,
    expansions,
    is_call,
    possibly_non_finite,
    vector_lines,
)
from bmodel.runtime.codegen.program import Loop, Part, Sink, roots_of
from bmodel.runtime.codegen.writer import KernelWriter, as_words

# Rough costs, in instructions.
PER_STORE = 3
PER_TOTAL = 8
PER_PICKED_LANE = 6

_Column = Expr | int
"""What varies by row: a leaf of numbers or of base addresses, or the offsets of a stream."""


class _Block(NamedTuple):
    """Where the rows of one block are."""

    row: Register  # the first, counted within its segment
    length: Register  # of the segment
    data: Register  # a pointer to the block's own columns
    starts: dict[Expr, Register]  # pointers to the segment's first cells, by leaf


class LoopWriter:
    """Writes one loop into a kernel."""

    def __init__(self, writer: KernelWriter, loop: Loop) -> None:
        self.writer = writer
        self.code = writer.code
        self.loop = loop
        expanded = expansions([root for sink in loop.sinks for root in (sink.target, sink.value)])
        self.sinks = [
            Sink(expanded[sink.target], expanded[sink.value], sink.combine, sink.part)
            for sink in loop.sinks
        ]
        self.nodes = postorder(*roots_of(self.sinks))
        self.non_finite = possibly_non_finite(self.nodes, writer.computed)
        self.parts: dict[Part | None, list[int]] = {}  # the sinks of each
        for k, sink in enumerate(self.sinks):
            self.parts.setdefault(sink.part, []).append(k)
        targets = [sink.target for sink in self.sinks]
        bases = [base_of(node) for node in (*self.nodes, *targets) if node.op == "pick"]
        numbers = [node for node in self.nodes if node.op == "data"]
        self.constants = list(dict.fromkeys([*numbers, *bases]))  # leaves that the job holds
        self.loads = [node for node in self.nodes if node.op == "load"]
        self.streams, self.stream_of = _find_streams(
            self.loads, [target for target in targets if target.op == "load"]
        )
        # The sinks that reduce all rows into one cell.
        self.totals = [
            k
            for k, sink in enumerate(self.sinks)
            if self._is_one_cell(sink.target) and sink.combine
        ]

    def write(self, stage: Register, stage_count: int) -> float:
        """Write the code, and return the instructions for all stages."""
        leaves = load_uniform_leaves(self.writer, [*self.constants, *self.loads])
        operations = Operations(self.code, self.non_finite, leaves)
        hoist(operations, self.nodes)
        fixed_cost = 2 + sum(cost_of(node, 1) + 0.5 for node in self.nodes if node.uniform)
        if self.loop.count == 1 and self.loop.stages is None:
            self._write_single_row(operations)
            return fixed_cost + PER_STORE * len(self.sinks)
        self.shared = self._shared_nodes()
        self.layout = self._choose_layout()
        self._count_own_costs()
        self._write_segments(operations, stage, stage_count)
        runs = 1 if self.loop.stages is None else stage_count
        return self.layout.cost + (fixed_cost + PER_TOTAL * len(self.totals)) * runs

    @staticmethod
    def _is_one_cell(target: Expr) -> bool:
        return target.op == "load" and target.uniform

    def _mode(self, leaf: Expr) -> str:
        """How a leaf's addresses go within a segment: a layout's mode, "pick" or "fixed"."""
        if leaf.op == "pick":
            return "pick"
        return "fixed" if leaf.uniform else self.layout.modes[self.stream_of[leaf]]

    def _write_single_row(self, operations: Operations) -> None:
        values = [operations.number(sink.value) for sink in self.sinks]
        for sink, value in zip(self.sinks, values, strict=True):
            if sink.target.op == "pick":
                store_at(
                    self.code.memory.at(operations.locate(sink.target)[0]), value, sink.combine
                )
            else:
                self._store_in_cell(sink, value)

    def _store_in_cell(self, sink: Sink, value: Register) -> None:
        """Store a number for a sink that has one cell."""
        cell = int(sink.target.array[0])
        if sink.combine:
            value = COMBINERS[sink.combine](self.writer.load_cell(cell), value)
        self.writer.store_cell(cell, value)

    def _nodes_of(self, part: Part | None) -> list[Expr]:
        if len(self.parts) == 1:
            return self.nodes
        return postorder(*roots_of(self.sinks[k] for k in self.parts[part]))

    def _shared_nodes(self) -> list[Expr]:
        """The nodes that are computed before the parts, since more than one needs them."""
        if len(self.parts) == 1:
            return []
        users = Counter(node for part in self.parts for node in self._nodes_of(part))
        return [node for node in self.nodes if users[node] > 1]

    def _count_own_costs(self) -> None:
        """Tell the writer what a run without each part saves."""
        layout = self.layout
        for part, sinks in self.parts.items():
            if part is None:
                continue
            own = set(self._nodes_of(part)).difference(self.shared)
            work = sum(cost_of(node, layout.lanes) for node in own if not node.uniform)
            targets = (self.sinks[k].target for k in sinks)
            streams = [self.stream_of[target] for target in targets if target in self.stream_of]
            stores = sum(map(layout.store_cost, streams))
            totals = PER_TOTAL * sum(k in self.totals for k in sinks)
            self.writer.own_costs[part] += layout.blocks * (work + len(sinks)) + stores + totals

    def _choose_layout(self) -> Layout:
        varying = [node for node in self.nodes if not node.uniform]
        has_calls = any(map(is_call, varying)) or any(node.op in BINDERS for node in self.nodes)
        keeps_order = any(sink.combine and sink.value.op == "written" for sink in self.sinks)
        lanes = 1 if has_calls or keeps_order else self.writer.lanes
        picks = sum(sink.target.op == "pick" for sink in self.sinks)

        def block_work(rows: int) -> float:
            stores = len(self.sinks) + picks * PER_PICKED_LANE * rows
            return stores + sum(cost_of(node, rows) for node in varying)

        stages = self.loop.stages
        if stages is None:
            stages = np.zeros(self.loop.count, dtype=np.int64)
        lines = sum(vector_lines(node, lanes) for node in varying) + PER_TOTAL * len(self.totals)
        body = Body(block_work(lanes), block_work(1), lines)
        return best_layout(self.streams, stages, lanes, body, self.writer.line_price)

    def _add_tables(self) -> None:
        """Put a header for each segment in the job, and the other columns block by block.

        A header has the segment's length, the start of its blocks, and then the first entry of
        each column that needs no more: it is constant in each segment, or counts up by one.
        """
        layout = self.layout
        lanes = layout.lanes
        first_rows = layout.order[layout.starts]
        slots = layout.slots()
        columns: dict[_Column, Ints] = {k: each.offsets for k, each in enumerate(self.streams)}
        columns |= {node: as_words(node.array) for node in self.constants if not node.uniform}
        self.in_header: dict[_Column, int] = {}
        self.in_block: dict[_Column, int] = {}
        header = [layout.lengths, starts_of(-(-layout.lengths // lanes))]
        blocks: list[Ints] = []
        for key, column in columns.items():
            if isinstance(key, int):
                regular = layout.modes[key] != "any"
            else:
                repeated = np.repeat(column[first_rows], layout.lengths)
                regular = len(first_rows) > 1 and np.array_equal(column[layout.order], repeated)
            if regular:
                self.in_header[key] = len(header)
                header.append(column[first_rows])
            else:
                self.in_block[key] = len(blocks) * lanes
                blocks.append(column[slots])
        self.header_size = len(header)
        self.words_per_row = len(blocks)
        header[1] = header[1] * len(blocks) * lanes
        self.headers = self.writer.add_table(np.column_stack(header))
        self.blocks = self.writer.add_table(np.stack(blocks, axis=1) if blocks else first_rows[:0])

    def _write_segments(self, operations: Operations, stage: Register, stage_count: int) -> None:
        layout = self.layout
        self.origins = {leaf: self.writer.add_cell(leaf.array[0]) for leaf in self.stream_of}
        self._add_tables()

        def segment(number: Register, totals: Carried) -> Carried:
            header = self.headers.at(number * self.header_size)
            return self._write_segment(operations, header, totals)

        stages = self.loop.stages
        if stages is None and len(layout.starts) == 1:
            totals = segment(self.code.constant(0, "i64"), self._identities(self.totals))
        else:
            stages = None if stages is None else stages[layout.order[layout.starts]]
            span = self.writer.add_span(stages, len(layout.starts), stage, stage_count)
            totals = self.code.loop(*span, segment, self._identities(self.totals))
        self._store_totals(dict(zip(self.totals, totals, strict=True)), {})

    def _write_segment(self, outer: Operations, header: Register, totals: Carried) -> Carried:
        """Write the loop over one segment's blocks. It maps the running totals."""
        length = header.read("i64")
        data = self.blocks.at(header.at(1).read("i64"))
        words = {key: header.at(place).read(kind_of(key)) for key, place in self.in_header.items()}
        starts = {
            leaf: self.origins[leaf].at(words[stream])
            for leaf, stream in self.stream_of.items()
            if stream in words
        }
        leaves = {key: word for key, word in words.items() if isinstance(key, Expr)}
        leaves |= {leaf: starts[leaf].load() for leaf in self.loads if self._mode(leaf) == "same"}
        operations = outer.inner(leaves)
        hoist(operations, self.nodes)
        # The sinks that reduce each segment into one cell.
        subtotals = [
            k
            for k, sink in enumerate(self.sinks)
            if self._mode(sink.target) == "same" and sink.combine
        ]

        def block(row: Register, running: Carried) -> Carried:
            here = _Block(row, length, data.at(row * self.words_per_row), starts)
            sums = dict(zip(self.totals + subtotals, running, strict=True))
            self._write_block(operations.inner(self._load_block(here)), here, sums)
            return list(sums.values())

        carried = totals + self._identities(subtotals)
        results = self.code.loop(0, length, block, carried, self.layout.lanes, may_be_empty=False)
        self._store_totals(dict(zip(subtotals, results[len(totals) :], strict=True)), starts)
        return results[: len(totals)]

    def _scattered(self, leaf: Expr, block: _Block) -> list[Register]:
        """Each lane's pointer, for a leaf whose addresses follow no pattern."""
        place = self.in_block[self.stream_of[leaf]]
        offsets = (block.data.at(place + lane).read("i64") for lane in range(self.layout.lanes))
        return [self.origins[leaf].at(offset) for offset in offsets]

    def _load_block(self, block: _Block) -> dict[Expr, Register]:
        """The values of the leaves that vary within a segment."""
        lanes = self.layout.lanes
        leaves = {
            key: block.data.at(place).read(kind_of(key), lanes)
            for key, place in self.in_block.items()
            if isinstance(key, Expr)
        }
        for leaf in self.loads:
            if self._mode(leaf) == "any":
                pointers = self._scattered(leaf, block)
                leaves[leaf] = self.code.vector([pointer.load() for pointer in pointers])
            elif self._mode(leaf) == "next":
                leaves[leaf] = block.starts[leaf].at(block.row).load(lanes)
        return leaves

    def _write_block(self, shared: Operations, block: _Block, sums: dict[int, Register]) -> None:
        """Compute one block's values, and store them or combine them into `sums`."""
        hoist(shared, self.shared)
        for part, sinks in self.parts.items():
            operations = shared.inner({})
            own = {k: sums[k] for k in sinks if k in sums}
            body = partial(self._write_sinks, operations, block, part, own)
            sums.update(zip(own, self.writer.in_part(part, body, list(own.values())), strict=True))

    def _write_sinks(
        self, operations: Operations, block: _Block, part: Part | None, sums: dict[int, Register]
    ) -> Carried:
        """Write one part's sinks for a block, and return the new values of their `sums`."""
        sinks = self.parts[part]
        code = self.code
        lanes = self.layout.lanes
        # From the leaves up, so that depth costs no recursion.
        hoist(operations, self._nodes_of(part))
        values = [code.broadcast(operations.number(self.sinks[k].value), lanes) for k in sinks]
        live = code.lane_numbers(lanes) < block.length - block.row if lanes > 1 else None
        new_sums = []
        for k, value in zip(sinks, values, strict=True):
            sink = self.sinks[k]
            if k in sums:
                combined = COMBINERS[sink.combine](sums[k], value)
                new_sums.append(live.choose(combined, sums[k]) if live else combined)
            elif self._mode(sink.target) == "next":
                store_at(block.starts[sink.target].at(block.row), value, sink.combine, live)
            else:
                if live and sink.combine:
                    value = live.choose(value, IDENTITY[sink.combine])
                pointers = self._pointers(operations, block, sink.target)
                # Backwards, so that a real row overwrites the spare lanes that repeat it.
                for lane, pointer in reversed(list(enumerate(pointers))):
                    store_at(pointer, value.lane(lane), sink.combine)
        return new_sums

    def _pointers(self, operations: Operations, block: _Block, target: Expr) -> list[Register]:
        """Where the lanes go that are stored one by one. Only the first does, if all go alike."""
        lanes = self.layout.lanes
        match self._mode(target):
            case "pick":
                cells = self.code.broadcast(operations.locate(target)[0], lanes)
                return [self.code.memory.at(cells.lane(lane)) for lane in range(lanes)]
            case "any":
                return self._scattered(target, block)
            case "same":
                return [block.starts[target]]
        return [self.writer.add_cell(target.array[0])]

    def _identities(self, sinks: Sequence[int]) -> Carried:
        """The values from which these sinks' running totals start."""
        lanes = self.layout.lanes
        return [self.code.constant(IDENTITY[self.sinks[k].combine], lanes=lanes) for k in sinks]

    def _store_totals(self, vectors: dict[int, Register], starts: dict[Expr, Register]) -> None:
        """Combine the lanes of these sinks' totals into their cells, or into a segment's."""

        def store(sinks: list[int]) -> Carried:
            for k in sinks:
                sink = self.sinks[k]
                total = self.code.reduce_lanes(vectors[k], COMBINERS[sink.combine])
                if sink.target in starts:
                    store_at(starts[sink.target], total, sink.combine)
                else:
                    self._store_in_cell(sink, total)
            return []

        for part, sinks in self.parts.items():
            if own := [k for k in sinks if k in vectors]:
                self.writer.in_part(part, partial(store, own))


def load_uniform_leaves(writer: KernelWriter, leaves: Iterable[Expr]) -> dict[Expr, Register]:
    """The values of those leaves that are the same in every row."""
    values = {}
    for node in (node for node in leaves if node.uniform):
        if node.op == "load":
            values[node] = writer.load_cell(int(node.array[0]))
        elif node.number in LITERALS:
            values[node] = writer.code.constant(node.array[0])
        else:
            values[node] = writer.add_word(node.array[0], kind_of(node))
    return values


def hoist(operations: Operations, nodes: Iterable[Expr]) -> None:
    """Compute all those of the nodes that can be computed from the leaves at hand."""
    values = operations.values
    for node in nodes:
        has_base = node.op != "pick" or base_of(node) in values
        if node.args and has_base and all(arg in values for arg in node.args):
            operations.value(node)


def _find_streams(reads: list[Expr], writes: list[Expr]) -> tuple[list[Stream], dict[Expr, int]]:
    """The streams of the loads that vary by row, and the number of each one's stream."""
    members: dict[Expr, list[Expr]] = {}
    stream_of = {}
    for leaf in (leaf for leaf in (*reads, *writes) if not leaf.uniform):
        offsets = Expr("load", array=leaf.array - leaf.array[0])
        members.setdefault(offsets, []).append(leaf)
        stream_of[leaf] = list(members).index(offsets)
    streams = [
        Stream(offsets.array, sum(x in reads for x in leaves), sum(x in writes for x in leaves))
        for offsets, leaves in members.items()
    ]
    return streams, stream_of


def base_of(pick: Expr) -> Expr:
    """A leaf that stands for a pick's base addresses."""
    return Expr("base", array=pick.array)


def kind_of(column: _Column) -> Kind:
    return "double" if isinstance(column, Expr) and column.known else "i64"


def store_at(
    pointer: Register, value: Register, combine: str, live: Register | None = None
) -> Register:
    """Store the value, or combine it with what is there, in the `live` lanes. Return the result."""
    if combine or live:
        old = pointer.load(lanes=value.lanes)
        if combine:
            value = COMBINERS[combine](old, value)
        if live:
            value = live.choose(value, old)
    pointer.store(value)
    return value
