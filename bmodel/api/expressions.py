"""The language as a calculator."""

from bmodel.dsl.binding.library import Dialect, Library
from bmodel.dsl.density import value_of
from bmodel.dsl.ir.rows import Floats
from bmodel.files import read_data
from bmodel.grammar.parser import parse_expression


def evaluate(expression: str, data: object = None, *, dialect: Dialect = "jags") -> float | Floats:
    """The value of an expression in the data: a number, or an array with no axes of length 1."""
    value = value_of(parse_expression(expression), read_data(data).variables, Library(dialect))
    return value if value.ndim else float(value)
