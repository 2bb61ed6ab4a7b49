"""The tables of the functions that take whole arrays, by name."""

from collections.abc import Callable
from typing import NamedTuple

from bmodel.dsl.ir.values import Value
from bmodel.dsl.lowering import adjacency, linear_algebra, shapes
from bmodel.dsl.lowering.indexing import index

ANY_NUMBER = 10**6  # of arguments

Operation = Callable[..., Value]
"""A function of a builder and some values."""


class ArrayFunction(NamedTuple):
    """A function that a model may call."""

    operation: Operation
    # The least and the most arguments that it takes.
    least: int = 1
    most: int = 1


PUBLIC_FUNCTIONS = {
    "sum": ArrayFunction(shapes.reduction("add"), most=ANY_NUMBER),
    "prod": ArrayFunction(shapes.reduction("mul"), most=ANY_NUMBER),
    "least": ArrayFunction(shapes.reduction("min"), most=ANY_NUMBER),
    "greatest": ArrayFunction(shapes.reduction("max"), most=ANY_NUMBER),
    "c": ArrayFunction(shapes.concatenate, most=ANY_NUMBER),
    "length": ArrayFunction(shapes.length),
    "dim": ArrayFunction(shapes.dim),
    "rep": ArrayFunction(shapes.repeat, least=2, most=2),
    "t": ArrayFunction(shapes.transpose),
    "matmul": ArrayFunction(linear_algebra.matmul, least=2, most=2),
    "r_diag": ArrayFunction(linear_algebra.r_diag),
    "stick_breaking": ArrayFunction(shapes.stick_breaking),
}

# Those that only the library's own formulas call.
INTERNAL_FUNCTIONS: dict[str, Operation] = {
    "total": shapes.reduction("add"),
    "log_total": shapes.log_total,
    "at": lambda builder, base, *slots: index(builder, base, slots),
    "nrow": shapes.nrow,
    "seq": shapes.seq,
    "along": lambda builder, value: shapes.seq(builder, shapes.length(builder, value)),
    "row": shapes.row_numbers,
    "col": shapes.column_numbers,
    "in_order": shapes.in_order,
    "outer": linear_algebra.outer,
    "diagonal": linear_algebra.diagonal,
    "diag": linear_algebra.diag,
    "neighbours": adjacency.neighbours,
    "components": adjacency.count_components,
    "mutual": adjacency.mutual,
}
