"""A program to a native function. Its data and addresses go in the job, never in the code."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from bmodel.dsl.ir.expr import BINDERS, Expr, postorder
from bmodel.dsl.ir.memory import RESULT
from bmodel.dsl.ir.rows import Ints, Mask, starts_of
from bmodel.dsl.ir.steps import IDENTITY, JOB_WORDS
from bmodel.runtime.codegen.assembly import Assembly, Carried, Kind, Register
from bmodel.runtime.codegen.layout import Layout, Stream, best_layout
from bmodel.runtime.codegen.operations import (
    COMBINERS,
    LITERALS,
    Operations,
    cost_of,
    expand_primitives,
    is_call,
    possibly_non_finite,
)
from bmodel.runtime.codegen.program import Calls, Instruction, Loop, Rounds, Sink
from bmodel.stdlib.native.compiled import Compiled
from bmodel.stdlib.native.llvm import MachineCode, assemble, vector_width
from bmodel.stdlib.native.tasks import Addressable, Link, Task, Words, aligned_words

SLACK = 16  # cells past the end of memory, which a vector's spare lanes may touch
OVERHEAD = 20


class Kernel(Task):
    """`cost` is a count of instructions for one call, or the average over a kernel's stages."""

    cost: float = 0


@lru_cache(maxsize=256)
def loaded(text: str) -> MachineCode:
    return MachineCode(assemble(text))


class Generated:
    """A kernel's code. Another process compiles it again, for its own processor."""

    def __init__(self, text: str) -> None:
        self.text, self.machine_code = text, loaded(text)
        self.address = self.machine_code.address("kernel")

    def __reduce__(self) -> tuple[Any, ...]:
        return Generated, (self.text,)


def bits(array: Any) -> Ints:
    return np.asarray(array).view(np.int64)


class Writer:
    """One kernel's code, and the job that goes with it."""

    def __init__(self, computed: Mask) -> None:
        self.code, self.computed = Assembly(), computed
        self.job: list[int] = []
        self.links: list[Link] = []
        self.cost = 0.0

    def word(self, value: Any, kind: Kind = "i64") -> Register:
        self.job.append(int(bits(np.float64(value))) if kind == "double" else int(value))
        return self.code.job.at(len(self.job) - 1).load(kind)

    def pointer(self, target: Addressable) -> Register:
        self.links.append(Link(len(self.job), target))
        return self.word(0, "ptr")

    def table(self, words: Ints) -> Register:
        return self.pointer(aligned_words(words))

    def span(
        self, stages: Ints | None, count: int, stage: Register, stage_count: int
    ) -> tuple[Register | int, Register]:
        """The first and the end of the items to run, which are sorted by their stages."""
        if stages is None:
            return 0, self.word(count)
        at = self.table(np.searchsorted(stages, np.arange(stage_count + 1))).at(stage)
        return at.load("i64"), at.at(1).load("i64")

    def block(self, block: Instruction, stage: Register, stage_count: int, repeats: float) -> None:
        """`repeats` is how many of its stages one call of the kernel runs, as a share of all."""
        if isinstance(block, Rounds):

            def each_round(current: Register, _: Carried) -> Carried:
                for inner in block.blocks:
                    self.block(inner, current, block.count, 1)
                return []

            self.code.loop(0, self.word(block.count), each_round)
            self.cost += 6 * block.count * len(block.blocks)
        else:
            cost = (
                self.calls(block, stage, stage_count)
                if isinstance(block, Calls)
                else LoopWriter(self, block).write(stage, stage_count)
            )
            self.cost += cost * (1 if block.stages is None else repeats)

    def calls(self, block: Calls, stage: Register, stage_count: int) -> float:
        call, stages, routine = block.call, block.stages, block.call.routine
        if stages is not None:
            order = np.argsort(stages, kind="stable")
            call, stages = call.take(order), stages[order]
        jobs, first = call.jobs(block.slopes, stages)
        native = routine.forward if block.slopes is None else routine.backward
        assert native is not None
        function = self.pointer(Compiled(native))
        table = self.pointer(jobs)

        def one(row: Register, _: Carried) -> Carried:
            self.code.emit(
                f"call double {function.name}({self.code.memory}, "
                f"{table.at(row * JOB_WORDS)}, i64 0)",
                "double",
            )
            return []

        self.code.loop(
            *self.span(None if stages is None else stages[first], len(first), stage, stage_count),
            one,
        )
        return OVERHEAD * len(first) + call.work


class LoopWriter:
    def __init__(self, writer: Writer, loop: Loop) -> None:
        self.writer, self.code, self.loop = writer, writer.code, loop
        self.sinks = [
            Sink(expand_primitives(sink.target), expand_primitives(sink.value), sink.combine)
            for sink in loop.sinks
        ]
        roots = [root for sink in self.sinks for root in (sink.value, *sink.target.args)]
        self.nodes, self.wild = postorder(*roots), possibly_non_finite(roots, writer.computed)
        picks = [
            node
            for node in (*self.nodes, *(sink.target for sink in self.sinks))
            if node.op == "pick"
        ]
        bases = [Expr("base", array=node.array) for node in picks]
        self.columns = list(
            dict.fromkeys(node for node in (*self.nodes, *bases) if node.op in ("data", "base"))
        )
        self.loads = [node for node in self.nodes if node.op == "load"]
        targets = [sink.target for sink in self.sinks if sink.target.op == "load"]
        self.stream_of: dict[Expr, int] = {}
        distinct: dict[Expr, list[Expr]] = {}
        for leaf in (leaf for leaf in (*self.loads, *targets) if not leaf.uniform):
            members = distinct.setdefault(key := Expr("load", array=leaf.array - leaf.array[0]), [])
            members.append(leaf)
            self.stream_of[leaf] = list(distinct).index(key)
        self.streams = [
            Stream(
                key.array, sum(m in self.loads for m in members), sum(m in targets for m in members)
            )
            for key, members in distinct.items()
        ]

    def choose_layout(self) -> Layout:
        varying = [node for node in self.nodes if not node.uniform]
        has_calls = any(map(is_call, varying)) or any(node.op in BINDERS for node in self.nodes)
        keeps_order = any(sink.combine and sink.value.op == "written" for sink in self.sinks)
        lanes = 1 if has_calls or keeps_order else vector_width()
        scattered = sum(sink.target.op == "pick" for sink in self.sinks)
        work = [
            len(self.sinks) + scattered * 6 * n + sum(cost_of(node, n) for node in varying)
            for n in (lanes, 1)
        ]
        stages = (
            np.zeros(self.loop.count, dtype=np.int64)
            if self.loop.stages is None
            else self.loop.stages
        )
        return best_layout(self.streams, stages, lanes, *work)

    def fixed_leaves(self) -> dict[Expr, Register]:
        word, values = self.writer.word, {}
        for node in (node for node in (*self.columns, *self.loads) if node.uniform):
            if node.op == "load":
                values[node] = self.code.memory.at(word(node.array[0])).load()
            elif node.number in LITERALS:
                values[node] = self.code.constant(node.array[0])
            else:
                values[node] = word(node.array[0], "double" if node.known else "i64")
        return values

    def hoist(self, operations: Operations) -> None:
        """Compute all that can be computed from the leaves at hand."""
        for node in self.nodes:
            ready = node.op != "pick" or Expr("base", array=node.array) in operations.values
            if node.args and ready and all(arg in operations.values for arg in node.args):
                operations.value(node)

    def write(self, stage: Register, stage_count: int) -> float:
        operations = Operations(self.code, self.wild, self.fixed_leaves())
        self.hoist(operations)
        fixed_cost = 2 + sum(cost_of(node, 1) + 0.5 for node in self.nodes if node.uniform)
        if self.loop.count == 1 and self.loop.stages is None:
            values = [operations.number(sink.value) for sink in self.sinks]
            for sink, value in zip(self.sinks, values, strict=True):
                at = (
                    operations.located(sink.target)[0]
                    if sink.target.op == "pick"
                    else self.writer.word(sink.target.array[0])
                )
                update(self.code.memory.at(at), value, sink.combine)
            return fixed_cost + 3 * len(self.sinks)
        self.layout = layout = self.choose_layout()
        self.origin = {
            leaf: self.code.memory.at(self.writer.word(leaf.array[0])) for leaf in self.stream_of
        }
        self.pack()
        totals = [
            k
            for k, sink in enumerate(self.sinks)
            if sink.target.op == "load" and sink.target.uniform and sink.combine
        ]
        stages = None if self.loop.stages is None else self.loop.stages[layout.order[layout.starts]]

        def segment(number: Register, carried: Carried) -> Carried:
            return self.segment(
                operations, self.headers.at(number * self.header_size), totals, carried
            )

        if stages is None and len(layout.starts) == 1:
            results = segment(self.code.constant(0, "i64"), self.identities(totals))
        else:
            span = self.writer.span(stages, len(layout.starts), stage, stage_count)
            results = self.code.loop(*span, segment, self.identities(totals))
        for k, result in zip(totals, results, strict=True):
            self.finish(
                self.sinks[k],
                self.code.memory.at(self.writer.word(self.sinks[k].target.array[0])),
                result,
            )
        return layout.cost + (fixed_cost + 8 * len(totals)) * (1 if stages is None else stage_count)

    def pack(self) -> None:
        """Lay out a header for each segment, and the other columns block by block."""
        layout, lanes = self.layout, self.layout.lanes
        heads, slots, lengths = layout.order[layout.starts], layout.slots(), layout.lengths
        self.in_header: dict[Expr | int, int] = {}
        self.in_block: dict[Expr | int, int] = {}
        header, blocks = [lengths, starts_of(-(-lengths // lanes))], list[Ints]()
        varying: list[tuple[Expr | int, Ints]] = [
            (node, bits(node.array)) for node in self.columns if not node.uniform
        ]
        for key, column in (*enumerate(stream.offsets for stream in self.streams), *varying):
            if isinstance(key, int):
                regular = layout.modes[key] != "any"
            else:
                regular = len(heads) > 1 and np.array_equal(
                    column[layout.order], np.repeat(column[heads], lengths)
                )
            if regular:
                self.in_header[key] = len(header)
                header.append(column[heads])
            else:
                self.in_block[key] = len(blocks) * lanes
                blocks.append(column[slots])
        self.header_size, self.block_size = len(header), len(blocks)
        header[1] = header[1] * len(blocks) * lanes
        self.headers = self.writer.table(np.column_stack(header))
        self.blocks = self.writer.table(np.stack(blocks, axis=1) if blocks else lengths[:0])

    def identities(self, sinks: Sequence[int]) -> Carried:
        return [
            self.code.constant(IDENTITY[self.sinks[k].combine], lanes=self.layout.lanes)
            for k in sinks
        ]

    def finish(self, sink: Sink, pointer: Register, lanes: Register) -> None:
        update(pointer, self.code.across(lanes, COMBINERS[sink.combine]), sink.combine)

    def mode(self, leaf: Expr) -> str:
        return (
            "pick"
            if leaf.op == "pick"
            else "fixed"
            if leaf.uniform
            else self.layout.modes[self.stream_of[leaf]]
        )

    def segment(
        self, outer: Operations, header: Register, totals: list[int], carried: Carried
    ) -> Carried:
        code, lanes = self.code, self.layout.lanes
        length, data = header.load("i64"), self.blocks.at(header.at(1).load("i64"))
        words = {key: header.at(place).load(kind_of(key)) for key, place in self.in_header.items()}
        begins = {
            leaf: self.origin[leaf].at(words[s]) for leaf, s in self.stream_of.items() if s in words
        }
        shared = {key: word for key, word in words.items() if isinstance(key, Expr)}
        operations = outer.inner(
            shared | {leaf: begins[leaf].load() for leaf in self.loads if self.mode(leaf) == "same"}
        )
        self.hoist(operations)
        sums = totals + [
            k
            for k, sink in enumerate(self.sinks)
            if self.mode(sink.target) == "same" and sink.combine
        ]

        def block(row: Register, running: Carried) -> Carried:
            here = data.at(row * self.block_size)
            offsets = {
                key: [here.at(place + k).load("i64") for k in range(lanes)]
                for key, place in self.in_block.items()
                if isinstance(key, int)
            }
            leaves = {
                key: here.at(place).load(kind_of(key), lanes)
                for key, place in self.in_block.items()
                if isinstance(key, Expr)
            }
            scattered = {
                leaf: [self.origin[leaf].at(each) for each in offsets[s]]
                for leaf, s in self.stream_of.items()
                if s in offsets
            }
            for leaf in self.loads:
                if self.mode(leaf) in ("next", "any"):
                    leaves[leaf] = (
                        code.vector([at.load() for at in scattered[leaf]])
                        if leaf in scattered
                        else begins[leaf].at(row).load(lanes=lanes)
                    )
            inner, results = operations.inner(leaves), dict(zip(sums, running, strict=True))
            live = code.constant(range(lanes), "i64") < length - row if lanes > 1 else None
            values = [code.widened(inner.number(sink.value), lanes) for sink in self.sinks]
            for k, (sink, value) in enumerate(zip(self.sinks, values, strict=True)):
                mode = self.mode(sink.target)
                if k in results:
                    combined = COMBINERS[sink.combine](results[k], value)
                    results[k] = live.choose(combined, results[k]) if live else combined
                elif mode == "next":
                    update(begins[sink.target].at(row), value, sink.combine, live)
                else:
                    if mode == "pick":
                        at = code.widened(inner.located(sink.target)[0], lanes)
                        pointers = [code.memory.at(at.lane(lane)) for lane in range(lanes)]
                    elif mode == "any":
                        pointers = scattered[sink.target]
                    else:
                        pointers = [
                            begins[sink.target]
                            if mode == "same"
                            else code.memory.at(self.writer.word(sink.target.array[0]))
                        ]
                    value = (
                        live.choose(value, IDENTITY[sink.combine])
                        if live and sink.combine
                        else value
                    )
                    # Backwards, so that a real row overwrites the spare lanes that repeat it.
                    for lane, pointer in reversed(list(enumerate(pointers))):
                        update(pointer, value.lane(lane), sink.combine)
            return list(results.values())

        results = code.loop(
            0,
            length,
            block,
            carried + self.identities(sums[len(totals) :]),
            lanes,
            may_be_empty=False,
        )
        for k, result in list(zip(sums, results, strict=True))[len(totals) :]:
            self.finish(self.sinks[k], begins[self.sinks[k].target], result)
        return results[: len(totals)]


def kind_of(key: Expr | int) -> Kind:
    return "double" if isinstance(key, Expr) and key.known else "i64"


def update(pointer: Register, value: Register, combine: str, live: Register | None = None) -> None:
    if combine or live:
        old = pointer.load(lanes=value.lanes)
        value = COMBINERS[combine](old, value) if combine else value
        value = live.choose(value, old) if live else value
    pointer.store(value)


def compile_kernel(program: Sequence[Instruction], computed: Mask, stage_count: int = 1) -> Kernel:
    """It returns what the loops add to RESULT. `computed` marks cells that may be infinite."""
    writer = Writer(computed)
    result = writer.code.memory.at(RESULT)
    result.store(writer.code.constant(0))
    for block in program:
        writer.block(block, writer.code.argument, stage_count, 1 / stage_count)
    code = Generated(writer.code.module("kernel", result.load(), vector_width()))
    kernel = Kernel(code, Words(np.array(writer.job, dtype=np.int64), writer.links))
    kernel.cost = OVERHEAD + writer.cost
    return kernel
