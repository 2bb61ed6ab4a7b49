"""A native interpreter, with which the evaluator runs a scan without compiling it.

NumPy computes whatever does not depend on the recursion, for all rows at once. The rest of each
line is a short program, whose k-th instruction leaves its result in register k.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from bmodel.dsl.ir.expr import RELAXED, Expr, data, evaluate, memory_reads, possible_addresses
from bmodel.dsl.ir.rows import Floats, Ints, Mask, broadcast_rows, concat_indices, ints, mask_of
from bmodel.dsl.ir.scan import carried_last, dependents, scan_of
from bmodel.dsl.ir.steps import IDENTITY, Assign, Combine, Piece
from bmodel.stdlib.native.abi import IntPointer, Reals, Table, shift, unpack
from bmodel.stdlib.native.compiled import task

_Op = IntEnum(
    "_Op",
    "INPUT LOAD STORE ADD MUL DIV POW MIN MAX LT LE EQ NE AND OR IFELSE "
    "ABS FLOOR TRUNC RINT EXP LOG LOG1P EXPM1 ILOGIT TANH SIN COS",
)
_WORDS = 4  # of an instruction: its operation, and the registers of up to three arguments


class _Job(NamedTuple):
    lines: IntPointer
    rows: IntPointer
    starts: IntPointer  # where each line's instructions begin, and where the last one's end
    program: IntPointer
    inputs: Table  # an INPUT has the start and the stride of its column
    registers: Table


def _arithmetic(op: int, a: float, b: float, c: float) -> float:
    """One operation, as `arithmetic.compute` defines it."""
    if op == _Op.ADD:
        return a + b
    if op == _Op.MUL:
        return 0.0 if a == 0 or b == 0 else a * b
    if op == _Op.DIV:
        return a / b
    if op == _Op.POW:
        return a * a if b == 2 else float(np.power(a, b))
    if op == _Op.MIN:
        return float(np.minimum(a, b))
    if op == _Op.MAX:
        return float(np.maximum(a, b))
    if op == _Op.IFELSE:
        return b if a != 0 else c
    if op < _Op.IFELSE:
        return 1.0 if _holds(op, a, b) else 0.0
    return _function(op, a)


def _holds(op: int, a: float, b: float) -> bool:
    if op == _Op.LT:
        return a < b
    if op == _Op.LE:
        return a <= b
    if op == _Op.EQ:
        return a == b
    if op == _Op.NE:
        return a != b
    if op == _Op.AND:
        return a != 0 and b != 0
    return a != 0 or b != 0


def _function(op: int, x: float) -> float:
    if op == _Op.ABS:
        return abs(x)
    if op == _Op.FLOOR:
        return float(np.floor(x))
    if op == _Op.TRUNC:
        return float(np.trunc(x))
    if op == _Op.RINT:
        return float(np.rint(x))
    if op == _Op.EXP:
        return math.exp(x)
    if op == _Op.LOG:
        return math.log(x)
    if op == _Op.LOG1P:
        return math.log1p(x)
    if op == _Op.EXPM1:
        return math.expm1(x)
    if op == _Op.ILOGIT:
        return (math.exp(x) if x < 0 else 1.0) / (1 + math.exp(-abs(x)))
    if op == _Op.TANH:
        return math.tanh(x)
    return math.sin(x) if op == _Op.SIN else math.cos(x)


def interpret_scan(memory: Reals, job: IntPointer, count: int) -> float:
    scan = unpack(_Job, memory, job)
    registers = scan.registers
    for place in range(count):
        line = scan.lines[place]
        for k in range(scan.starts[line], scan.starts[line + 1]):
            words = shift(scan.program, _WORDS * k)
            op = words[0]
            if op == _Op.INPUT:
                registers[k] = scan.inputs[words[1] + words[2] * scan.rows[place]]
            elif op == _Op.LOAD:
                registers[k] = memory[int(registers[words[1]])]
            elif op == _Op.STORE:
                memory[int(registers[words[1]])] = registers[words[2]]
            else:
                first = registers[words[1]]
                registers[k] = _arithmetic(op, first, registers[words[2]], registers[words[3]])
    return 0.0


class Uninterpretable(Exception):
    """A recursion passes through an operation that the interpreter lacks."""


class InterpretedScan:
    """Steps that feed each other, ready to run in one native call."""

    def __init__(self, steps: Sequence[Assign], stages: Ints) -> None:
        """`stages` is by cell."""
        self.pieces = [piece for step in steps for piece in step.pieces]
        self._scan = scan_of([stages[piece.cells] for piece in self.pieces])
        self._totals = [
            (step.cells[stages[step.cells] >= 0], IDENTITY[step.combine])
            for step in steps
            if step.combine
        ]
        self._columns: list[tuple[Expr, int]] = []  # each input, and its number of entries
        self._input_size = 0
        self._program: list[list[int]] = []
        written = mask_of(len(stages), concat_indices(step.cells for step in steps))
        starts = [0]
        for step in steps:
            for piece in step.pieces:
                self._add_line(piece, step.combine, written)
                starts.append(len(self._program))
        self._starts = ints(starts)
        self._words = ints(self._program)

    def run(self, values: Floats) -> None:
        """Run the steps on the values, in place."""
        inputs = [broadcast_rows(evaluate(expr, values), size) for expr, size in self._columns]
        for cells, identity in self._totals:
            values[cells] = identity
        interpreter = task(
            interpret_scan,
            _Job,
            lines=self._scan.lines,
            rows=self._scan.rows,
            starts=self._starts,
            program=self._words,
            inputs=np.concatenate(inputs),
            registers=np.zeros(len(self._words)),
        )
        interpreter(values, len(self._scan.lines))

    def _emit(self, op: int, *operands: int) -> int:
        """Add an instruction, and return its register."""
        self._program.append([op, *operands, 0, 0, 0][:_WORDS])
        return len(self._program) - 1

    def _emit_input(self, expr: Expr, rows: int) -> int:
        size = 1 if expr.uniform else rows
        register = self._emit(_Op.INPUT, self._input_size, int(size > 1))
        self._columns.append((expr, size))
        self._input_size += size
        return register

    def _add_line(self, piece: Piece, combine: Combine, written: Mask) -> None:
        leaves = [x for x in memory_reads(piece.value) if written[possible_addresses(x)].any()]
        carried = dependents([piece.value], leaves)
        registers: dict[Expr, int] = {}

        def register_of(node: Expr) -> int:
            if node not in registers:
                registers[node] = emit(node)
            return registers[node]

        def emit(node: Expr) -> int:
            if node not in carried:
                return self._emit_input(node, len(piece))
            if node.op == "load":
                return self._emit(_Op.LOAD, register_of(data(node.array)))
            return self._emit_operation(node.op, [*map(register_of, carried_last(node, carried))])

        value = register_of(piece.value)
        address = register_of(data(piece.cells))
        if combine:
            value = self._emit_operation(combine, [self._emit(_Op.LOAD, address), value])
        self._emit(_Op.STORE, address, value)

    def _emit_operation(self, name: str, args: list[int]) -> int:
        if name in ("written", "keep"):
            return args[0]
        op = _Op.__members__.get(RELAXED.get(name, name).upper())
        if op is None:
            raise Uninterpretable(name)
        if op not in (_Op.ADD, _Op.MUL):
            return self._emit(op, *args)
        result = args[0]
        for arg in args[1:]:
            result = self._emit(op, result, arg)
        return result
