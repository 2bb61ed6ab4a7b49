"""A sum or a product that has the terms of another and one more, computed from that other."""

from collections.abc import Sequence

import numpy as np

from bmodel.dsl.ir.digests import digests_of, label_digests, summed_digests
from bmodel.dsl.ir.expr import columns, load, memory_reads, take
from bmodel.dsl.ir.rows import (
    Ints,
    broadcast_rows,
    concat_indices,
    first_rows,
    label_rows,
    mask_of,
)
from bmodel.dsl.ir.steps import Assign, Piece, Step, assign
from bmodel.dsl.simplify.inlining import reduce_values

LEAST_SAVING = 2  # the factor by which a recursion must cut the rows


def as_running_totals(step: Step, size: int) -> list[Step]:
    """A step such as `prod(x[1:t])` for each t as a recursion, if that saves many rows."""
    if not isinstance(step, Assign) or not may_nest(step):
        return [step]
    kinds = [label_rows(columns(piece.value), len(piece)) for piece in step.pieces]
    count = len(step.pieces)
    terms = concat_indices(labels * count + place for place, labels in enumerate(kinds))
    owners = np.searchsorted(step.cells, concat_indices(piece.cells for piece in step.pieces))
    shorter = _totals_without(terms, owners, len(step.cells))
    rows = np.flatnonzero(shorter >= 0)
    last = rows[np.unique(owners[rows], return_index=True)[1]]
    is_extension = mask_of(len(step.cells), owners[last])
    if LEAST_SAVING * (len(last) + (~is_extension[owners]).sum()) > len(owners):
        return [step]

    steps = step.only(mask_of(size, step.cells[~is_extension]))
    pieces = []
    start = 0
    for piece in step.pieces:
        own = last[(start <= last) & (last < start + len(piece))] - start
        if len(own):
            term = take(piece.value, own)
            before = load(step.cells[shorter[start + own]])
            pieces.append(Piece(piece.cells[own], reduce_values(step.combine, [before, term])))
        start += len(piece)
    return [*steps, Assign(tuple(pieces))]


def may_nest(step: Step) -> bool:
    """Whether it has totals of several widths in a row, whose terms may go in any order."""
    if not isinstance(step, Assign) or not step.combine:
        return False
    if len(step.cells) <= LEAST_SAVING or any(each.value.op == "written" for each in step.pieces):
        return False
    cells = concat_indices(piece.cells for piece in step.pieces)
    widths = np.flatnonzero(np.bincount(np.bincount(cells - cells.min()))[1:])
    return bool(np.count_nonzero(np.diff(widths) == 1) >= LEAST_SAVING)


def _totals_without(terms: Ints, owners: Ints, count: int) -> Ints:
    """For each term, an owner that has just the other terms of its own owner, or else -1."""
    digests = digests_of(terms)
    totals = summed_digests(digests, owners, count)
    labels = label_digests(np.hstack([totals, totals[:, owners] - digests]))
    found = first_rows(labels)[labels[count:]]
    return np.where(found < count, found, -1)


def complete_sums(steps: Sequence[Step], size: int) -> list[Step]:
    """The steps, with a sum of some terms and a function of their sum S as S and that function.

    Chances that end with one less the sum of the others are then seen to add up to 1.
    """
    assignments = [step for step in steps if isinstance(step, Assign)]
    sums = [step for step in assignments if _is_sum_of_cells(step)]
    if len(sums) < 2:
        return list(steps)
    only_read = np.full(size, -1)  # by cell
    for piece in (each for step in assignments if not step.combine for each in step.pieces):
        if len(leaves := memory_reads(piece.value)) == 1 and leaves[0].op == "load":
            only_read[piece.cells] = leaves[0].array
    totals = mask_of(size + 1, *(step.cells for step in sums))
    pieces = [piece for step in sums for piece in step.pieces]
    owners = concat_indices(piece.cells for piece in pieces)
    terms = concat_indices(broadcast_rows(piece.value.array, len(piece)) for piece in pieces)
    rows = np.flatnonzero(totals[only_read[terms]])
    if not len(rows):
        return list(steps)
    digests = summed_digests(digests_of(terms), owners, size)
    others = digests[:, owners[rows]] - digests_of(terms[rows])
    rows = rows[(others == digests[:, only_read[terms[rows]]]).all(axis=0)]

    def completed(step: Assign) -> list[Step]:
        own = rows[np.isin(owners[rows], step.cells)]
        if not len(own):
            return [step]
        whole = assign(owners[own], load(only_read[terms[own]]) + load(terms[own]))
        return [whole, *step.only(~mask_of(size, owners[own]))]

    changed: dict[Step, list[Step]] = {step: completed(step) for step in sums}
    return [part for step in steps for part in changed.get(step, [step])]


def _is_sum_of_cells(step: Assign) -> bool:
    return step.combine == "add" and all(piece.value.op == "load" for piece in step.pieces)
