"""The model as a graph of plates."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from bmodel.clock import check_time
from bmodel.dsl.ir.expr import Expr, apply, take
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import (
    ByCell,
    Floats,
    Ints,
    Mask,
    any_in_row,
    concat_indices,
    mask_of,
)
from bmodel.dsl.ir.steps import Edges, Piece, Step, is_cut
from bmodel.dsl.ir.values import Value, edges_into, take_value
from bmodel.grammar import tree
from bmodel.grammar.source import Span
from bmodel.grammar.wording import listed
from bmodel.stdlib.distribution import Distribution, Geometry, Requirement


@dataclass(frozen=True, eq=False)
class Frame:
    """The rows of a statement: the value of each loop counter in each."""

    count: int = 1
    counters: dict[str, Floats] = field(default_factory=dict)

    def take(self, rows: Ints) -> "Frame":
        return Frame(len(rows), {name: values[rows] for name, values in self.counters.items()})

    def when(self, row: int) -> str:
        """Words such as "when i = 3", or none outside loops."""
        values = ", ".join(f"{name} = {values[row]:g}" for name, values in self.counters.items())
        return values and f"when {values}"


@dataclass(frozen=True, eq=False)
class Node:
    """Rows of a `~` relation that have one shape, and are all observed or all not."""

    relation: tree.Stochastic
    distribution: Distribution
    frame: Frame
    table: Ints  # the outcome's cells, as (rows, elements)
    shape: tuple[int, ...]  # of one outcome
    arguments: dict[str, Value]  # the distribution's own parameters
    given: dict[str, tuple[Value, tree.Expression]]  # the arguments as they were written
    lower: Expr
    upper: Expr
    normalised: bool  # the bounds truncate it, where they could also censor it
    observed: bool
    fractional: bool = False  # its data are not whole, though its distribution is discrete
    ring: bool = False  # it is one of several priors that bound each other
    flat: bool = False  # in a ring, its parameters do the bounding, and its density is constant
    # If it was rolled from many relations, the node that each row came from.
    written: tuple["Node", ...] = ()

    @cached_property
    def name(self) -> str:
        """Its variable's name, or a short list of them if it was rolled."""
        if self.written:
            return listed(list(dict.fromkeys(node.name for node in self.written)))
        return self.relation.target.name

    @property
    def span(self) -> Span:
        """Where its first row is written."""
        return self.written[0].span if self.written else self.relation.span

    def as_written(self, cell: int) -> "Node":
        """The node of the one relation that this cell belongs to."""
        if not self.written:
            return self
        return self.written[int(np.argmax(any_in_row(self.table == cell)))]

    @property
    def first(self) -> Ints:
        """The head of each row: its first cell, which names it."""
        return self.table[:, 0]

    @property
    def cells(self) -> Ints:
        return self.table.ravel()

    @property
    def heads(self) -> Ints:
        """For each of `cells`, the head of its row."""
        return np.repeat(self.first, self.table.shape[1])

    @property
    def bounded(self) -> bool:
        return self.lower.number != -np.inf or self.upper.number != np.inf

    @cached_property
    def edges(self) -> list[Edges]:
        parents = (*self.arguments.values(), self.lower, self.upper)
        return [edge for value in parents for edge in edges_into(value, self.first)]

    def reads(self, marked: Mask) -> Mask:
        """Whether each row's arguments or bounds read a marked cell."""
        rows = np.zeros(len(self.table), dtype=bool)
        for sources, _ in self.edges:
            rows |= any_in_row(marked[sources])
        return rows

    def take(self, rows: Ints) -> "Node":
        if np.array_equal(rows, np.arange(self.frame.count)):
            return self
        return replace(
            self,
            frame=self.frame.take(rows),
            table=self.table[rows],
            arguments={name: take_value(value, rows) for name, value in self.arguments.items()},
            given={name: (take_value(v, rows), text) for name, (v, text) in self.given.items()},
            lower=take(self.lower, rows),
            upper=take(self.upper, rows),
            written=self.written and tuple(self.written[row] for row in rows),
        )

    def where(self, keep: Mask) -> list["Node"]:
        return [self.take(np.flatnonzero(keep))] if keep.any() else []


@dataclass(frozen=True, eq=False)
class Term(Piece):
    """Rows of the joint log density. `cells` names the row of `node` that each came from.

    The value of a hard term is a condition: the density is zero where it fails.
    """

    node: Node
    kind: Literal["density", "parameter", "support", "geometry"] = "density"
    rule: Requirement | None = None

    @property
    def hard(self) -> bool:
        return self.kind != "density"

    @property
    def log_density(self) -> Expr:
        """What each row adds to the joint log density. A condition adds 0 or -inf."""
        return apply("ifelse", self.value, 0, -np.inf) if self.hard else self.value

    def as_written(self, head: int) -> "Term":
        """The term's rows for the one relation that this head belongs to, as an error needs."""
        if not self.node.written:
            return self
        node = self.node.as_written(head)
        own = np.isin(self.cells, np.append(node.first, head))
        return replace(self.take(np.flatnonzero(own)), node=node)


@dataclass(frozen=True, eq=False)
class Unknown:
    """A plate of quantities to sample. Each row of `table` is one number, vector or matrix.

    `lower` and `upper` bound each row whatever the other unknowns are.
    """

    node: Node
    table: Ints
    lower: Floats
    upper: Floats
    discrete: bool = False
    geometry: Geometry = "free"

    @property
    def cells(self) -> Ints:
        return self.table.ravel()

    @property
    def first(self) -> Ints:
        return self.table[:, 0]

    @property
    def scalar(self) -> bool:
        return bool(self.table.shape[1] == 1)

    def __len__(self) -> int:
        return len(self.table)

    def elements(self) -> "Unknown":
        """The same cells as a plate of numbers."""
        if self.scalar:
            return self
        lower, upper = (np.repeat(end, self.table.shape[1]) for end in (self.lower, self.upper))
        return replace(self, table=self.table.reshape(-1, 1), lower=lower, upper=upper)

    def where(self, keep: Mask) -> list["Unknown"]:
        """The rows to keep, as a list of one plate or of none."""
        if not keep.any():
            return []
        if keep.all():
            return [self]
        return [
            replace(self, table=self.table[keep], lower=self.lower[keep], upper=self.upper[keep])
        ]


@dataclass(frozen=True, eq=False)
class Recovery:
    """Steps that bring back the cells that a rewrite removed, from the unknowns that it left.

    `entry` goes the other way, and gives any unknowns that it added their values.
    """

    steps: tuple[Step, ...]
    removed: tuple[Unknown, ...]
    how: str  # what `explain` says of the removed unknowns
    entry: tuple[Step, ...] = ()


@dataclass(frozen=True, eq=False)
class Graph:
    """A joint density over `unknowns`: the sum of `terms`, once `steps` have run.

    Rewrites only add to a memory, so a graph and those made from it share one.
    """

    memory: Memory
    steps: tuple[Step, ...]
    terms: tuple[Term, ...]
    unknowns: tuple[Unknown, ...]
    nodes: tuple[Node, ...]
    recoveries: tuple[Recovery, ...] = ()

    @cached_property
    def state(self) -> Ints:
        """The cells of all the unknowns."""
        return concat_indices(unknown.cells for unknown in self.unknowns)

    @property
    def has_cut(self) -> bool:
        return any(map(is_cut, self.steps))

    @property
    def proper(self) -> bool:
        """Whether the prior is a distribution, so that there is a marginal likelihood."""
        return not any(node.distribution.improper or node.ring for node in self.nodes)

    @property
    def has_partition(self) -> bool:
        """Whether some unknown is the labels of clusters, on which chains need never agree."""
        return any(each.node.distribution.labels_parameter for each in self.unknowns)

    def unknowns_but(self, cells: Ints) -> tuple[Unknown, ...]:
        """The unknowns without these cells. An array that loses some becomes its elements."""
        stays = ~self.mask(cells)
        whole = [
            each.elements() if (stays[each.table] != stays[each.first, None]).any() else each
            for each in self.unknowns
        ]
        return tuple(part for each in whole for part in each.where(stays[each.first]))

    def bounds(self) -> tuple[ByCell, ByCell]:
        """The fixed bounds of each cell."""
        lower = ByCell(self.memory.size, -np.inf)
        upper = ByCell(self.memory.size, np.inf)
        for unknown in self.unknowns:
            lower[unknown.table] = unknown.lower[:, None]
            upper[unknown.table] = unknown.upper[:, None]
        return lower, upper

    def mask(self, *cells: Ints) -> Mask:
        check_time()
        return mask_of(self.memory.size, *cells)
