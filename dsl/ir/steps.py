"""Deterministic computations over plates."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Protocol, Self

import numpy as np

from bmodel.dsl.ir.expr import Expr, memory_reads, possible_addresses, take
from bmodel.dsl.ir.noise import Noise
from bmodel.dsl.ir.rows import (
    Ints,
    Mask,
    any_in_row,
    broadcast_rows,
    concat_indices,
    concat_ranges,
    distinct,
    expand_counts,
    ints,
    rows_by_label,
)
from bmodel.stdlib.native.abi import Function
from bmodel.stdlib.native.tasks import Link, Words
from bmodel.stdlib.routine import Cells, Routine

Combine = Literal["", "add", "mul", "min", "max"]
IDENTITY = {"add": 0.0, "mul": 1.0, "min": np.inf, "max": -np.inf}
JOB_WORDS = len(Cells._fields)  # in the job of one native call of a routine
LARGE_MATRIX = 48  # rows, from which LAPACK is quicker by enough to repay importing SciPy
LARGE_IF_SELDOM = 200  # likewise, for a call that runs only a few times
LAPACK_SPEEDUP = 25  # over plain loops, in the cubic part of the work

Edges = tuple[Ints, Ints]
"""A matrix of source addresses with one row or one for each target, and the targets."""


class Wired(Protocol):
    """Something that writes `cells`. Those written together share a head, where edges point."""

    @property
    def cells(self) -> Ints: ...
    @property
    def heads(self) -> Ints: ...
    @property
    def edges(self) -> list[Edges]: ...


@dataclass(frozen=True, eq=False)
class Piece:
    """An expression, and the cell that each of its rows belongs to."""

    cells: Ints
    value: Expr

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: Ints) -> Self:
        return replace(self, cells=self.cells[rows], value=take(self.value, rows))

    def where(self, keep: Mask) -> list[Self]:
        """The rows that are kept, as no piece or one."""
        if keep.all():
            return [self]
        return [self.take(np.flatnonzero(keep))] if keep.any() else []

    def split(self, labels: Ints) -> list[Self]:
        """The rows with each label, as a piece each."""
        parts = rows_by_label(broadcast_rows(labels, len(self)))
        return [self] if len(parts) == 1 else [self.take(rows) for rows in parts]

    def to(self, value: Expr) -> Self:
        """The same rows with another value."""
        return self if value == self.value else replace(self, value=value)

    @cached_property
    def edges(self) -> list[Edges]:
        return [(possible_addresses(leaf), self.cells) for leaf in memory_reads(self.value)]

    def reads(self, marked: Mask) -> Mask:
        """Which rows read a marked cell."""
        rows = np.zeros(len(self), dtype=bool)
        for sources, _ in self.edges:
            rows |= any_in_row(marked[sources])
        return rows


@dataclass(frozen=True, eq=False)
class Assign:
    """A step that stores each row's value in its cell."""

    pieces: tuple[Piece, ...]
    combine: Combine = ""  # how a cell reduces all its rows, if it has several
    barrier: bool = False  # the language's `cut`: what lies below does not inform what lies above

    @cached_property
    def cells(self) -> Ints:
        cells = concat_indices(piece.cells for piece in self.pieces)
        return distinct(cells) if self.combine else cells

    @property
    def heads(self) -> Ints:
        return self.cells

    @property
    def edges(self) -> list[Edges]:
        return [edges for piece in self.pieces for edges in piece.edges]

    def only(self, wanted: Mask) -> list["Step"]:
        """The rows that write a wanted cell, as no step or one."""
        return self.mapped(lambda piece: piece.where(wanted[piece.cells]))

    def mapped(self, change: Callable[[Piece], Iterable[Piece]]) -> list["Step"]:
        """The step with each piece replaced by those that `change` gives, as no step or one."""
        pieces = tuple(new for piece in self.pieces for new in change(piece))
        if pieces == self.pieces:
            return [self]
        return [replace(self, pieces=pieces)] if pieces else []


@dataclass(frozen=True, eq=False)
class Call:
    """A step that runs a routine once for each row, from one run of cells into another."""

    routine: Routine
    inputs: Ints  # each row's first cell
    input_sizes: Ints
    outputs: Ints  # each row's first cell
    output_sizes: Ints  # with the work space
    sizes: Ints  # of the routine's axes
    structure: Any = None  # what all rows share, such as the pattern of a sparse matrix
    noise: Noise | None = None  # the keys of random variates; by default the outputs' addresses
    row_cost: float = 0  # in instructions, if only the maker of the `structure` can tell

    @property
    def keys(self) -> Ints:
        return self.noise.keys if self.noise else self.outputs

    @cached_property
    def cells(self) -> Ints:
        return concat_ranges(self.outputs, self.output_sizes)

    @cached_property
    def heads(self) -> Ints:
        return np.repeat(self.outputs, self.output_sizes)

    @cached_property
    def edges(self) -> list[Edges]:
        rows, places = expand_counts(self.input_sizes)
        return [((self.inputs[rows] + places)[:, None], self.outputs[rows])] if len(rows) else []

    def passes(self, large: int = LARGE_MATRIX) -> tuple[Function, Function | None]:
        """The native functions that run it forward and backward."""
        if self.routine.large and self.sizes.max() >= large:
            return self.routine.large
        return self.routine.forward, self.routine.backward

    @property
    def work(self) -> float:
        """A rough count of instructions."""
        if self.row_cost:
            return self.row_cost * len(self.outputs)
        cubic = self.sizes**3.0 / 8 if "nn" in self.routine.arguments else 0
        if self.passes() is self.routine.large:
            cubic = cubic / LAPACK_SPEEDUP + self.sizes**2 / 8
        return float((self.routine.cost * (self.sizes + cubic)).sum())

    def take(self, rows: Ints) -> "Call":
        return replace(
            self,
            inputs=self.inputs[rows],
            input_sizes=self.input_sizes[rows],
            outputs=self.outputs[rows],
            output_sizes=self.output_sizes[rows],
            sizes=self.sizes[rows],
            noise=self.noise.take(rows) if self.noise else None,
        )

    def only(self, wanted: Mask) -> list["Step"]:
        rows = np.flatnonzero(np.isin(self.outputs, self.heads[wanted[self.cells]]))
        if len(rows) == len(self.outputs):
            return [self]
        return [self.take(rows)] if len(rows) else []

    def mapped(self, change: Callable[[Piece], Iterable[Piece]]) -> list["Step"]:
        return [self]

    def jobs(self, adjoints: Ints | None = None, stages: Ints | None = None) -> tuple[Words, Ints]:
        """The `Cells` of each native call, and the row at which it begins.

        `adjoints` maps a cell to the cell of its adjoint. No call spans two `stages`.
        """
        first = np.arange(len(self.outputs))
        sizes = self.sizes
        if self.routine.elementwise:
            joins = (np.diff(self.outputs) == 1) & (np.diff(self.inputs) == self.input_sizes[1:])
            joins &= np.diff(self.keys) == 1
            if stages is not None:
                joins &= np.diff(stages) == 0
            first = np.flatnonzero(np.append(True, ~joins))
            sizes = np.diff(first, append=len(self.outputs))
        inputs = self.inputs[first]
        outputs = self.outputs[first]
        shadows = (inputs, outputs) if adjoints is None else (adjoints[inputs], adjoints[outputs])
        no_pointer = np.zeros_like(first)
        table = np.column_stack([inputs, outputs, *shadows, sizes, no_pointer, self.keys[first]])
        if self.structure is None:
            return Words(table), first
        column = slice(Cells._fields.index("structure"), None, JOB_WORDS)
        shared = self.structure if isinstance(self.structure, Words) else Words(self.structure)
        return Words(table, [Link(column, shared)]), first


Step = Assign | Call


def assign(cells: object, value: Expr, combine: Combine = "") -> Assign:
    """The step of one piece."""
    return Assign((Piece(np.atleast_1d(ints(cells)), value),), combine)


def is_cut(step: Step) -> bool:
    """Whether the step is the language's `cut`."""
    return isinstance(step, Assign) and step.barrier
