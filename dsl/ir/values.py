"""The value of an expression in each row of a plate: a number, or an array."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bmodel.dsl.ir.expr import Expr, memory_reads, possible_addresses, take
from bmodel.dsl.ir.rows import Ints, broadcast_rows, concat_ranges, distinct, starts_of
from bmodel.dsl.ir.steps import Edges


@dataclass(frozen=True, eq=False)
class Array:
    """An array in each row. Sizes may differ from row to row.

    Each distinct array is stored once: `dims` has a line for each, `expr` runs over their
    elements column by column, and `rows` says which one a row has. Under a random index, as in
    `p[z, ]`, `choice` holds the triples of a `pick` that moves on from `rows`.
    """

    expr: Expr
    dims: Ints
    rows: Ints
    choice: tuple[Expr, ...] = ()

    @property
    def rank(self) -> int:
        return int(self.dims.shape[1])

    @cached_property
    def sizes(self) -> Ints:
        return np.asarray(self.dims.prod(axis=1))

    @cached_property
    def starts(self) -> Ints:
        return starts_of(self.sizes)

    @cached_property
    def count(self) -> int:
        return int(self.sizes.sum())

    @cached_property
    def key(self) -> object:
        return (
            self.expr.key,
            self.dims.shape,
            hash((self.dims.tobytes(), self.rows.tobytes())),
            self.choice,
        )

    def stored(self, which: Ints) -> "Array":
        """These stored arrays, one for each row."""
        rows = np.arange(len(which))
        if len(which) == len(self.dims) and (which == rows).all():
            return Array(self.expr, self.dims, rows)
        elements = concat_ranges(self.starts[which], self.sizes[which])
        return Array(take(self.expr, elements), self.dims[which], rows)

    def squeezed(self) -> "Array":
        """The same without the axes whose size is 1 in every row."""
        return replace(self, dims=self.dims[:, (self.dims != 1).any(axis=0)])


Value = Expr | Array


def as_number(value: Value) -> Expr:
    assert isinstance(value, Expr)
    return value


def as_array(value: Value) -> Array:
    assert isinstance(value, Array)
    return value


def take_value(value: Value, rows: Ints) -> Value:
    """The value in these rows of its plate."""
    if isinstance(value, Expr):
        return take(value, rows)
    which = value.rows[rows] if len(value.rows) > 1 else value.rows
    if value.choice:
        return replace(value, rows=which, choice=tuple(take(part, rows) for part in value.choice))
    used = distinct(which)
    return replace(value.stored(used), rows=np.searchsorted(used, which))


def shape_in(value: Value, row: int) -> tuple[int, ...]:
    if isinstance(value, Expr):
        return ()
    return tuple(value.dims[value.rows[row if len(value.rows) > 1 else 0]].tolist())


def is_known(value: Value) -> bool:
    return value.known if isinstance(value, Expr) else value.expr.known and not value.choice


def edges_into(value: Value, heads: Ints) -> list[Edges]:
    """What each row's value reads, as edges to that row's head."""
    if isinstance(value, Expr):
        return [(possible_addresses(leaf), heads) for leaf in memory_reads(value)]
    edges = [edge for part in value.choice for edge in edges_into(part, heads)]
    for leaf in memory_reads(value.expr):
        sources = possible_addresses(leaf)
        if value.choice or len(value.dims) == 1 or len(sources) == 1:
            sources = sources.reshape(1, -1)
        else:
            places = np.minimum(np.arange(value.sizes.max()), value.sizes[:, None] - 1)
            sources = sources[value.starts[:, None] + places].reshape(len(value.dims), -1)
            sources = sources[broadcast_rows(value.rows, len(heads))]
        edges.append((sources, heads))
    return edges
