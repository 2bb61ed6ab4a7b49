"""Subscripts: known or random, numbers or vectors, on variables and on computed arrays."""

from collections.abc import Sequence

import numpy as np

from bmodel.dsl.ir.expr import ONE, Expr, data, pick, take
from bmodel.dsl.ir.memory import Variable
from bmodel.dsl.ir.rows import Floats, Ints, broadcast_rows, expand_counts, ints
from bmodel.dsl.ir.values import Array, Value, as_number
from bmodel.dsl.lowering.builder import Aligned, Builder, element_choice
from bmodel.dsl.lowering.inspection import elements

# A table of this many options is worth computing, however few rows choose from it.
SMALL_TABLE = 64

Slots = Sequence[Value | None]


def extents(base: Variable | Array) -> Ints:
    """The base's dimensions, with one line or one for each row."""
    if isinstance(base, Variable):
        return ints([base.shape]).reshape(1, -1)
    return base.dims[base.rows]


def positions(builder: Builder, base: Variable | Array, slots: Slots) -> Value:
    """Where in the base each selected element lies, as a `load` or `pick` from address 0."""
    dims = extents(base)
    strides = np.cumprod(dims, axis=1) // np.maximum(dims, 1)
    start = base.start if isinstance(base, Variable) else base.starts[base.rows]
    # An index, a stride and an extent for each axis, as `pick` takes them.
    triples: list[Value] = [] if isinstance(base, Variable) else list(element_choice(base))
    for axis, slot in enumerate(slots):
        extent = data(dims[:, axis])
        index = builder.sequence(ONE, extent) if slot is None else slot
        triples += [index, data(strides[:, axis]), extent]
    if all(isinstance(part, Expr) for part in triples):
        return pick(np.atleast_1d(ints(start)), [as_number(part) for part in triples])
    aligned = _tabulate(builder, [data(start), *triples], _size_of(base))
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
    if len(vectors) == 1:  # a matrix of indices gives a result of its own shape
        dims = vectors[0].dims
    return aligned.array(pick(ints(first.array), rest), dims)


def _size_of(base: Variable | Array) -> int:
    return base.size if isinstance(base, Variable) else base.count


def _tabulate(builder: Builder, parts: list[Value], base_size: int) -> Aligned:
    """Align a start and its triples. A random index becomes a choice among all its values.

    Then `sum(p[z, ])` is computed once for each row of p, however many rows z has, and no step
    reads z, so that it can be summed out. That is not done if the table would outgrow both p and z.
    """
    random = [k for k in range(1, len(parts), 3) if _is_random_number(parts[k])]
    sizes = [as_number(parts[k + 2]).number for k in random]
    if not random or None in sizes:
        return builder.align(parts)
    fixed = builder.align([ONE if k in random else part for k, part in enumerate(parts)])
    options = int(np.prod(ints(sizes)))
    lengths = [value.sizes for value in fixed.values if isinstance(value, Array)]
    fits_base = options * np.prod(lengths, axis=0, dtype=float).sum() <= base_size
    fits_rows = fixed.count * options <= max(builder.count, SMALL_TABLE)
    if fixed.choice or not (fits_base or fits_rows):
        return builder.align(parts)
    rows, places = expand_counts(np.full(fixed.count, options))
    values = [
        take(value, rows) if isinstance(value, Expr) else value.stored(rows)
        for value in fixed.values
    ]
    choice = []
    stride = 1
    for k, size in zip(random, ints(sizes), strict=True):
        values[k] = data(places // stride % size + 1)
        choice += [as_number(parts[k]), data(stride), data(size)]
        stride *= size
    return Aligned(values, len(rows), fixed.rows * options, tuple(choice))


def _is_random_number(value: Value) -> bool:
    return isinstance(value, Expr) and not value.known


def read(builder: Builder, base: Variable | Array, where: Value) -> Value:
    """The base's elements at the positions."""
    at = elements(where)
    if isinstance(base, Variable):
        found = builder.memory.read(at.array) if at.op == "load" else at
    elif at.op == "load":
        found = take(base.expr, at.array)
    else:
        found = pick(at.array + builder.store(base.expr, base.count), at.args)
    if isinstance(where, Expr):
        return found
    return Array(found, where.dims, where.rows, where.choice)


def index(builder: Builder, base: Value | Variable, slots: Slots) -> Value:
    """The value of `base[slots]`, where None is an empty slot."""
    if not isinstance(base, Variable):
        base = builder.array(builder.with_rank(base, len(slots)))
    return read(builder, base, positions(builder, base, slots))


def numbers(array: Array, stored: int = 0) -> Floats:
    """One stored array of a known value, in its shape."""
    start = array.starts[stored]
    flat = broadcast_rows(array.expr.array, array.count)[start : start + array.sizes[stored]]
    return flat.reshape(array.dims[stored], order="F")
