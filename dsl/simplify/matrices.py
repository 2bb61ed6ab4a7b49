"""Identities of `inverse` and `logdet`, and sums that are 1 by construction."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.expr import Expr, apply, data, factors, load, product
from bmodel.dsl.ir.graph import Unknown
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Ints, broadcast_rows, concat_ranges, starts_of
from bmodel.dsl.ir.steps import Assign, Call, Piece, Step, assign
from bmodel.dsl.simplify.inlining import Inliner
from bmodel.stdlib.routines.matrices import INVERSE, LOGDET


def results_of(call: Call) -> Ints:
    return concat_ranges(call.outputs, call.sizes ** len(call.routine.result))


def argument_of(call: Call, inliner: Inliner) -> Expr | None:
    """The call's input as one expression over its cells, if it is one."""
    cells = concat_ranges(call.inputs, call.input_sizes)
    pieces = inliner(Piece(cells, load(cells)))
    return pieces[0].value if len(pieces) == 1 else None


class MatrixIdentities:
    """Takes a positive number out of a matrix, cancels inverses, and shares equal calls."""

    def __init__(self, inliner: Inliner) -> None:
        self.inliner, self.memory = inliner, inliner.memory
        self.seen: dict[object, Call] = {}
        self.inverted: dict[Expr, Expr] = {}

    def __call__(self, call: Call) -> list[Step]:
        if (
            call.routine not in (INVERSE, LOGDET)
            or (matrix := argument_of(call, self.inliner)) is None
        ):
            return [call]
        steps: list[Step] = []
        result = self.result(call, matrix, steps)
        return [call] if result is None else [*steps, assign(results_of(call), result)]

    def result(self, call: Call, matrix: Expr, steps: list[Step]) -> Expr | None:
        """What the call gives on this matrix, or None if it is best left as it is."""
        is_inverse = call.routine is INVERSE
        scales = [f for f in factors(matrix) if f.uniform and self.inliner.ranges.of(f).positive]
        if scales and not matrix.uniform:
            plain = self.computed(
                call, product(f for f in factors(matrix) if f not in scales), steps
            )
            scale = product(scales)
            return plain / scale if is_inverse else plain + data(call.sizes) * apply("log", scale)
        if matrix in self.inverted:
            return (
                self.inverted[matrix]
                if is_inverse
                else -self.computed(call, self.inverted[matrix], steps)
            )
        earlier = self.seen.setdefault((call.routine, matrix, call.sizes.tobytes()), call)
        if earlier is not call:
            return load(results_of(earlier))
        if is_inverse:
            self.inverted[load(results_of(call))] = matrix
        return None

    def computed(self, call: Call, matrix: Expr, steps: list[Step]) -> Expr:
        inputs = self.memory.reserve(call.input_sizes.sum()) + starts_of(call.input_sizes)
        outputs = self.memory.reserve(call.output_sizes.sum()) + starts_of(call.output_sizes)
        fresh = replace(call, inputs=inputs, outputs=outputs)
        if (result := self.result(fresh, matrix, steps)) is not None:
            return result
        steps += [assign(concat_ranges(inputs, call.input_sizes), matrix), fresh]
        return load(results_of(fresh))


def fix_simplex_sums(step: Step, unknowns: Sequence[Unknown], memory: Memory) -> list[Step]:
    """A sum over exactly the cells of one simplex, and constants, is known."""
    simplexes = [unknown for unknown in unknowns if unknown.geometry == "simplex"]
    if not simplexes or not isinstance(step, Assign) or step.combine != "add":
        return [step]
    head, width = np.full(memory.size, -1), np.zeros(memory.size, dtype=np.int64)
    for unknown in simplexes:
        head[unknown.table], width[unknown.first] = unknown.first[:, None], unknown.table.shape[1]
    totals, spoiled, members = np.ones(memory.size), np.zeros(memory.size, dtype=bool), []
    for piece in step.pieces:
        if piece.value.known:
            np.add.at(totals, piece.cells, broadcast_rows(piece.value.array, len(piece)))
        elif piece.value.op == "load":
            read = broadcast_rows(piece.value.array, len(piece))
            known = memory.known[read]
            np.add.at(totals, piece.cells[known], memory.values[read[known]])
            members.append(np.column_stack([piece.cells, read])[~known])
        else:
            spoiled[piece.cells] = True
    if not members:
        return [step]
    pairs, repeats = np.unique(np.concatenate(members), axis=0, return_counts=True)
    sums, read = pairs.T
    own = np.full(memory.size, -1)
    own[sums] = head[read]
    spoiled[sums[(head[read] != own[sums]) | (head[read] < 0) | (repeats > 1)]] = True
    whole = (own >= 0) & ~spoiled & (np.bincount(sums, minlength=memory.size) == width[own])
    memory.fix(np.flatnonzero(whole), totals[whole])
    return step.only(~whole)
