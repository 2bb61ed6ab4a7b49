"""The language as a calculator."""

from dataclasses import replace

from bmodel.api.libraries import standard_library
from bmodel.dsl.binding.vocabulary.dialects import Dialect
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.quantities.calculator import value_of
from bmodel.files import read_data
from bmodel.grammar.parser import parse_expression


def evaluate(
    expression: str,
    data: object = None,
    *,
    dialect: Dialect = "jags",
    library: Library | None = None,
) -> float | Floats:
    """The value of an expression in the data: a number, or an array with no axes of length 1."""
    library = replace(standard_library(library), dialect=dialect)
    value = value_of(parse_expression(expression), read_data(data).variables, library)
    return value if value.ndim else float(value)
