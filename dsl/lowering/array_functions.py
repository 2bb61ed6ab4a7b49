"""The tables of the functions that take whole arrays, by name."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bmodel.dsl.ir.expr import ZERO
from bmodel.dsl.ir.values import Value, is_known
from bmodel.dsl.lowering import adjacency, constructors, linear_algebra, shapes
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
    # Its parameters, if a call may name them. Each has all its spellings.
    keywords: tuple[str, ...] = ()

    def place_of(self, keyword: str) -> int | None:
        """The number of the parameter of this name, from 0."""
        places = (place for place, each in enumerate(self.keywords) if keyword in each.split())
        return next(places, None)


# A model may define these names in its own way.
R_FUNCTIONS = {
    "r_seq": ArrayFunction(constructors.seq, 1, 4, ("from", "to", "by", "length.out length")),
    "matrix": ArrayFunction(constructors.matrix, 1, 4, ("data value", "nrow", "ncol", "byrow")),
    "cbind": ArrayFunction(constructors.cbind, most=ANY_NUMBER),
    "rbind": ArrayFunction(constructors.rbind, most=ANY_NUMBER),
    "cumsum": ArrayFunction(constructors.cumulative(np.add, "add")),
    "cumprod": ArrayFunction(constructors.cumulative(np.multiply, "mul")),
}

PUBLIC_FUNCTIONS = {
    "sum": ArrayFunction(shapes.reduction("add"), most=ANY_NUMBER),
    "prod": ArrayFunction(shapes.reduction("mul"), most=ANY_NUMBER),
    "least": ArrayFunction(shapes.reduction("min"), most=ANY_NUMBER),
    "greatest": ArrayFunction(shapes.reduction("max"), most=ANY_NUMBER),
    "c": ArrayFunction(shapes.concatenate, most=ANY_NUMBER),
    "length": ArrayFunction(shapes.length),
    "dim": ArrayFunction(shapes.dim),
    "rep": ArrayFunction(constructors.rep, 2, 4, ("x", "times", "length.out length", "each")),
    "t": ArrayFunction(shapes.transpose),
    "matmul": ArrayFunction(linear_algebra.matmul, least=2, most=2),
    "r_diag": ArrayFunction(linear_algebra.r_diag),
    "stick_breaking": ArrayFunction(shapes.stick_breaking),
    **R_FUNCTIONS,
}

# Those that only the library's own formulas call.
INTERNAL_FUNCTIONS: dict[str, Operation] = {
    "total": shapes.reduction("add"),
    "log_total": shapes.log_total,
    "at": lambda builder, base, *slots: index(builder, base, slots),
    # A condition that the data decide, or else 0.
    "if_known": lambda builder, condition: condition if is_known(condition) else ZERO,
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
