"""Identities of `inverse` and `logdet`, and sums that are 1 by construction."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.expr import Expr, apply, data, factors, load, product
from bmodel.dsl.ir.graph import Unknown
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Ints, Mask, broadcast_rows, concat_ranges, mask_of, starts_of
from bmodel.dsl.ir.steps import Assign, Call, Piece, Step, assign
from bmodel.dsl.simplify.inlining import Inliner
from bmodel.stdlib.routines.matrices import INVERSE, LOGDET


class MatrixIdentities:
    """Call it on each call in turn, for the steps that replace it.

    It takes a positive number out of a matrix, cancels inverses, and shares equal calls.
    """

    def __init__(self, inliner: Inliner) -> None:
        self._inliner = inliner
        self._first_calls: dict[object, Call] = {}  # by routine, matrix and sizes
        self._inverse_of: dict[Expr, Expr] = {}  # by the load of an inverse: the matrix itself

    def __call__(self, call: Call) -> list[Step]:
        if call.routine not in (INVERSE, LOGDET):
            return [call]
        inputs = concat_ranges(call.inputs, call.input_sizes)
        pieces = self._inliner(Piece(inputs, load(inputs)))
        if len(pieces) != 1:  # the matrices are not one expression over their cells
            return [call]
        steps: list[Step] = []
        result = self._rewrite(call, pieces[0].value, steps)
        return [call] if result is None else [*steps, assign(_result_cells(call), result)]

    def _rewrite(self, call: Call, matrix: Expr, steps: list[Step]) -> Expr | None:
        """What the call gives on this matrix, or None if it is best left. Adds to the steps."""
        is_inverse = call.routine is INVERSE
        ranges = self._inliner.ranges
        scales = [each for each in factors(matrix) if each.uniform and ranges.of(each).positive]
        if scales and not matrix.uniform:
            unscaled = product(each for each in factors(matrix) if each not in scales)
            plain = self._call_on(call, unscaled, steps)
            scale = product(scales)
            return plain / scale if is_inverse else plain + data(call.sizes) * apply("log", scale)
        if (original := self._inverse_of.get(matrix)) is not None:
            return original if is_inverse else -self._call_on(call, original, steps)
        earlier = self._first_calls.setdefault((call.routine, matrix, call.sizes.tobytes()), call)
        if earlier is not call:
            return load(_result_cells(earlier))
        if is_inverse:
            self._inverse_of[load(_result_cells(call))] = matrix
        return None

    def _call_on(self, call: Call, matrix: Expr, steps: list[Step]) -> Expr:
        """Apply the call's routine to another matrix, in new cells. Adds to the steps."""
        memory = self._inliner.memory
        inputs = memory.reserve(call.input_sizes.sum()) + starts_of(call.input_sizes)
        outputs = memory.reserve(call.output_sizes.sum()) + starts_of(call.output_sizes)
        fresh = replace(call, inputs=inputs, outputs=outputs)
        if (result := self._rewrite(fresh, matrix, steps)) is not None:
            return result
        steps += [assign(concat_ranges(inputs, call.input_sizes), matrix), fresh]
        return load(_result_cells(fresh))


def _result_cells(call: Call) -> Ints:
    return concat_ranges(call.outputs, call.sizes ** len(call.routine.result))


def fix_simplex_sums(step: Step, unknowns: Sequence[Unknown], memory: Memory) -> list[Step]:
    """Fix in memory each sum of exactly one simplex and constants. Return the rest of the step."""
    simplexes = [unknown for unknown in unknowns if unknown.geometry == "simplex"]
    if not simplexes or not isinstance(step, Assign) or step.combine != "add":
        return [step]
    totals = np.ones(memory.size)  # what each sum is, if its unknown terms add up to 1
    spoiled = np.zeros(memory.size, dtype=bool)
    terms = []  # in rows of a sum's cell and an unknown cell that it reads
    for piece in step.pieces:
        if piece.value.known:
            np.add.at(totals, piece.cells, broadcast_rows(piece.value.array, len(piece)))
        elif piece.value.op == "load":
            read = broadcast_rows(piece.value.array, len(piece))
            known = memory.known[read]
            np.add.at(totals, piece.cells[known], memory.values[read[known]])
            terms.append(np.column_stack([piece.cells, read])[~known])
        else:
            spoiled[piece.cells] = True
    if not terms:
        return [step]
    constant = _sums_of_one_simplex(np.concatenate(terms), simplexes, memory.size) & ~spoiled
    memory.fix(np.flatnonzero(constant), totals[constant])
    return step.only(~constant)


def _sums_of_one_simplex(terms: Ints, simplexes: Sequence[Unknown], size: int) -> Mask:
    """The sums whose terms are all the elements of one simplex, once each."""
    simplex_of = np.full(size, -1)  # a simplex goes by its first cell
    width = np.zeros(size, dtype=np.int64)
    for unknown in simplexes:
        simplex_of[unknown.table] = unknown.first[:, None]
        width[unknown.first] = unknown.table.shape[1]
    pairs, repeats = np.unique(terms, axis=0, return_counts=True)
    sums, read = pairs.T
    summed = np.full(size, -1)  # for each sum, one of the simplexes that it reads
    summed[sums] = simplex_of[read]
    is_stray = (simplex_of[read] != summed[sums]) | (simplex_of[read] < 0) | (repeats > 1)
    is_complete = np.bincount(sums, minlength=size) == width[summed]
    return np.asarray((summed >= 0) & is_complete & ~mask_of(size, sums[is_stray]))
