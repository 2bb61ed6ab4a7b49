"""Subscripts: known or random, numbers or vectors, on variables and on computed arrays."""

from collections.abc import Sequence

import numpy as np

from bmodel.dsl.ir.expr import ONE, Expr, data, pick, take
from bmodel.dsl.ir.memory import Variable
from bmodel.dsl.ir.rows import Floats, Ints, broadcast_rows, expand_counts, ints
from bmodel.dsl.ir.values import Array, Value, as_number
from bmodel.dsl.lowering.builder import Aligned, Builder, element_choice

SMALL_TABLE = 64

Slots = Sequence[Value | None]


def extents(base: Variable | Array) -> Ints:
    """The base's dimensions, with one line or one for each row."""
    return ints([base.shape]).reshape(1, -1) if isinstance(base, Variable) else base.dims[base.rows]


def positions(builder: Builder, base: Variable | Array, slots: Slots) -> Value:
    """Where in the base each selected element lies, as a `load` or `pick` from address 0."""
    dims = extents(base)
    strides = np.cumprod(dims, axis=1) // np.maximum(dims, 1)
    start = base.start if isinstance(base, Variable) else base.starts[base.rows]
    triples: list[Value] = [] if isinstance(base, Variable) else list(element_choice(base))
    for axis, slot in enumerate(slots):
        extent = data(dims[:, axis])
        index = builder.sequence(ONE, extent) if slot is None else slot
        triples += [index, data(strides[:, axis]), extent]
    if all(isinstance(part, Expr) for part in triples):
        return pick(
            np.atleast_1d(ints(start)), [part for part in triples if isinstance(part, Expr)]
        )
    aligned = tabulated(builder, [data(start), *triples])
    vectors = [value for value in aligned.values if isinstance(value, Array)]
    dims = np.column_stack([vector.sizes for vector in vectors])
    rows, places = expand_counts(dims.prod(axis=1))
    parts = []
    for value in aligned.values:
        if isinstance(value, Expr):
            parts.append(take(value, rows))
        else:  # several vectors select their cross product
            places, place = np.divmod(places, value.sizes[rows])
            parts.append(take(value.expr, value.starts[rows] + place))
    first, *rest = parts
    return aligned.array(
        pick(ints(first.array), rest), vectors[0].dims if len(vectors) == 1 else dims
    )


def tabulated(builder: Builder, parts: list[Value]) -> Aligned:
    """Align a start and its triples. A random index becomes a choice among all its values.

    Then `sum(p[z, ])` is computed once for each row of p, however many rows z has.
    """
    random = [k for k in range(1, len(parts), 3) if isinstance(p := parts[k], Expr) and not p.known]
    sizes = [extent.number for k in random if isinstance(extent := parts[k + 2], Expr)]
    if not random or None in sizes:
        return builder.align(parts)
    fixed = builder.align([ONE if k in random else part for k, part in enumerate(parts)])
    options = int(np.prod(ints(sizes)))
    if fixed.choice or fixed.count * options > max(builder.count, SMALL_TABLE):
        return builder.align(parts)
    rows, places = expand_counts(np.full(fixed.count, options))
    values = [take(v, rows) if isinstance(v, Expr) else v.stored(rows) for v in fixed.values]
    choice, stride = [], 1
    for k, size in zip(random, ints(sizes), strict=True):
        values[k] = data(places // stride % size + 1)
        index = as_number(parts[k])
        choice += [index, data(stride), data(size)]
        stride *= size
    return Aligned(values, len(rows), fixed.rows * options, tuple(choice))


def read(builder: Builder, base: Variable | Array, where: Value) -> Value:
    """The base's elements at the positions."""
    at = where if isinstance(where, Expr) else where.expr
    if isinstance(base, Variable):
        elements = builder.memory.read(at.array) if at.op == "load" else at
    elif at.op == "load":
        elements = take(base.expr, at.array)
    else:
        elements = pick(at.array + builder.store(base.expr, base.count), at.args)
    if isinstance(where, Expr):
        return elements
    return Array(elements, where.dims, where.rows, where.choice)


def index(builder: Builder, base: Value | Variable, slots: Slots) -> Value:
    source = (
        base if isinstance(base, Variable) else builder.array(builder.with_rank(base, len(slots)))
    )
    return read(builder, source, positions(builder, source, slots))


def numbers(array: Array, stored: int = 0) -> Floats:
    """One stored array of a known value, in its shape."""
    flat = broadcast_rows(array.expr.array, array.count)[array.starts[stored] :][
        : array.sizes[stored]
    ]
    return flat.reshape(array.dims[stored], order="F")
