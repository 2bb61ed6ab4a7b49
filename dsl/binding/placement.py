"""Loops to rows, and left sides to cells."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.binding.expressions import Scope, elements
from bmodel.dsl.ir.expr import Expr
from bmodel.dsl.ir.graph import Frame
from bmodel.dsl.ir.memory import MOST_CELLS
from bmodel.dsl.ir.rows import Ints, broadcast_rows, ints
from bmodel.dsl.ir.values import Array, Value, is_known
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.stdlib.functions import INVERSE_LINKS

Enclosure = tuple[tree.Loop | tree.Branch, bool]
"""A loop, or a branch and which side of it."""


@dataclass(frozen=True, eq=False)
class Nested:
    """A relation, and what encloses it from the outside in."""

    relation: tree.Relation
    path: tuple[Enclosure, ...] = ()

    @property
    def target(self) -> tree.Target:
        return self.relation.target

    @property
    def counters(self) -> set[str]:
        return {part.counter.name for part, _ in self.path if isinstance(part, tree.Loop)}

    def placing_names(self) -> Iterator[tree.Name]:
        """The variables that decide which cells the relation defines."""
        counters: set[str] = set()
        for part, _ in self.path:
            yield from names_in(
                [part.over if isinstance(part, tree.Loop) else part.condition], counters
            )
            if isinstance(part, tree.Loop):
                counters.add(part.counter.name)
        yield from names_in([self.target], counters)

    def right_names(self) -> Iterator[tree.Name]:
        return names_in(tree.children(self.relation)[1:], self.counters)


def names_in(roots: Iterable[tree.Syntax], counters: set[str]) -> Iterator[tree.Name]:
    for node in tree.walk(*roots):
        if isinstance(node, tree.Name) and node.name not in counters:
            yield node


def flatten(block: Iterable[tree.Statement], path: tuple[Enclosure, ...] = ()) -> Iterator[Nested]:
    for statement in block:
        if isinstance(statement, tree.Loop):
            yield from flatten(statement.body, (*path, (statement, True)))
        elif isinstance(statement, tree.Branch):
            yield from flatten(statement.then, (*path, (statement, True)))
            yield from flatten(statement.otherwise, (*path, (statement, False)))
        else:
            yield from (Nested(relation, path) for relation in without_link(statement))


def without_link(relation: tree.Relation) -> list[tree.Relation]:
    """`logit(p) <- e` is `p <- ilogit(e)`. `logit(p) ~ d` puts the prior on a new `logit_p`."""
    link, target = relation.target.link, replace(relation.target, link=None)
    if link is None or link.name not in INVERSE_LINKS:
        return [relation]
    inverse, span = INVERSE_LINKS[link.name], relation.span
    if isinstance(relation, tree.Deterministic):
        return [tree.Deterministic(target, tree.Call(inverse, (relation.value,), span), span)]
    linked = replace(target, name=f"{link.name}_{target.name}")
    value = tree.Call(inverse, (reference_to(linked),), span)
    return [replace(relation, target=linked), tree.Deterministic(target, value, span)]


def reference_to(target: tree.Target) -> tree.Name | tree.Index:
    name = tree.Name(target.name, replace(target.span, end=target.span.start + len(target.name)))
    return name if target.slots is None else tree.Index(name, target.slots, target.span)


class Frames:
    """The rows of each nest of loops, built once."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.built: dict[tuple[Enclosure, ...], Frame] = {(): Frame()}

    def of(self, path: tuple[Enclosure, ...]) -> Frame:
        if path not in self.built:
            outer = self.of(path[:-1])
            self.built[path] = self.inside(outer, *path[-1]) if outer.count else outer
        return self.built[path]

    def inside(self, frame: Frame, part: tree.Loop | tree.Branch, side: bool) -> Frame:
        lowering = self.scope.lowering(frame)
        if isinstance(part, tree.Branch):
            lowering.known(part.condition, "the condition of an if")
            holds = lowering.number(part.condition, "the condition of an if").array != 0
            return frame.take(np.flatnonzero(broadcast_rows(holds, frame.count) == side))
        over = lowering.known(part.over, "a loop's range")
        if isinstance(over, Array):
            if broadcast_rows(over.sizes[over.rows], frame.count).sum() > MOST_CELLS:
                raise ModelError(
                    f"this loop runs more than the limit of {MOST_CELLS:,} times", part.over.span
                )
            if not over.count:
                return Frame(0)
        rows, values = lowering.builder.expand(over)
        inner = frame.take(rows)
        return Frame(
            len(rows), inner.counters | {part.counter.name: broadcast_rows(values.array, len(rows))}
        )


@dataclass(eq=False)
class Placed:
    """A relation with its rows and its left side's indices, where None is an empty slot."""

    nested: Nested
    frame: Frame
    slots: list[Value | None] | None
    value: Value | None = None  # the right side, where it was needed to size the left

    @property
    def open(self) -> bool:
        return self.slots is None or any(slot is None for slot in self.slots)

    def reach(self, right_dims: Ints | None) -> list[int]:
        """The largest index on each axis. Empty slots take the right side's sizes, or else 0."""
        sizes = [] if right_dims is None else right_dims.max(axis=0).tolist()
        if self.slots is None:
            return sizes
        vectors = [k for k, slot in enumerate(self.slots) if not isinstance(slot, Expr)]
        if len(sizes) != len(vectors):
            sizes = [size for size in sizes if size != 1]
        empty = dict(
            zip(vectors, sizes + [int(right_dims is not None)] * len(vectors), strict=False)
        )
        return [
            empty[k] if slot is None else int(elements(slot).array.max())
            for k, slot in enumerate(self.slots)
        ]


def place(scope: Scope, frame: Frame, nested: Nested) -> Placed:
    target, lowering = nested.target, scope.lowering(frame)
    if target.slots is None:
        return Placed(nested, frame, None)
    slots: list[Value | None] = []
    for axis, slot in enumerate(target.slots):
        slots.append(None if slot is None else lowering.subscript(slot, target.name, axis))
        if slot is not None and (value := slots[-1]) is not None and not is_known(value):
            message = (
                f"an index on the left must be known from the data, but {slot.span.text} is random"
            )
            raise ModelError(message, slot.span)
    return Placed(nested, frame, slots)


def dims_of(value: Value) -> Ints:
    return value.dims[value.rows] if isinstance(value, Array) else ints([[]]).reshape(1, 0)
