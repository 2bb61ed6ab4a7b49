"""Recursions as scans: their rows in one sequence, which a single native loop can run."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bmodel.dsl.ir.expr import Expr, combine, postorder
from bmodel.dsl.ir.rows import Ints, concat_indices, expand_counts, ints


@dataclass(frozen=True)
class Scan:
    """An order for the rows of some plates, its *lines*, in which each follows all that it reads.

    It is a series of *ticks*. In one tick each line runs at most one row, in the order of `turns`.
    """

    turns: Ints  # the lines' numbers
    lines: Ints  # for each place in the sequence
    rows: Ints  # likewise, within the line

    @cached_property
    def ticks(self) -> Ints:
        """For each place in the sequence."""
        turn = np.argsort(self.turns)[self.lines]
        return np.cumsum(np.diff(turn, prepend=-1) <= 0)

    def places_of(self, line: int) -> Ints:
        return np.flatnonzero(self.lines == line)


def scan_of(stages: Sequence[Ints]) -> Scan:
    """The scan of lines whose rows have these stages. A row at stage -1 is left out."""
    lines, rows = expand_counts(ints([len(each) for each in stages]))
    turns = np.argsort([each.min() for each in stages], kind="stable")
    stage = concat_indices(stages)
    # Lines take turns within a stage too, so that they share ticks.
    rank = concat_indices(map(_ranks_among_equals, stages))
    order = np.lexsort((np.argsort(turns)[lines], rank, stage))
    order = order[stage[order] >= 0]
    return Scan(turns, lines[order], rows[order])


def _ranks_among_equals(values: Ints) -> Ints:
    order = np.argsort(values, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return ranks


def dependents(roots: Sequence[Expr], leaves: Collection[Expr]) -> set[Expr]:
    """The subexpressions that contain one of the leaves."""
    found = set(leaves)
    for node in postorder(*roots):
        if not found.isdisjoint(node.args):
            found.add(node)
    return found


def carried_last(node: Expr, carried: Collection[Expr]) -> list[Expr]:
    """A node's arguments. Of a sum or a product, those that wait for no carry go first, as one."""
    if node.op not in ("add", "mul"):
        return list(node.args)
    free = [arg for arg in node.args if arg not in carried]
    waiting = [arg for arg in node.args if arg in carried]
    return [combine(node.op, free), *waiting] if free else waiting
