"""Formulas: Python functions of named SymPy symbols, built when first needed."""

from collections.abc import Callable
from functools import cache
from typing import Any

import sympy

Symbolic = Any
Formula = Callable[..., Symbolic]


class Functions:
    """`F.name(a, b)` applies the primitive or the language's function of that name."""

    def __getattr__(self, name: str) -> Formula:
        return lambda *args: sympy.Function(name)(*args)


F = Functions()


def names_of(formula: Formula) -> tuple[str, ...]:
    """Return the formula's argument names. `lambda_` stands for `lambda`."""
    code = formula.__code__
    return tuple(name.rstrip("_") for name in code.co_varnames[: code.co_argcount])


@cache
def written_out(formula: Formula) -> Symbolic:
    """Apply the formula to symbols named after its arguments."""
    return formula(*map(sympy.Symbol, names_of(formula)))
