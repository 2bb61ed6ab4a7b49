"""Formulas: Python functions of named SymPy symbols, built when first needed."""

from collections.abc import Callable
from dataclasses import dataclass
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


@dataclass(frozen=True, eq=False)
class Named:
    """A formula whose arguments' names are known only at run time."""

    names: tuple[str, ...]
    write: Formula

    def __call__(self, *symbols: Symbolic) -> Symbolic:
        return self.write(*symbols)


def names_of(formula: Formula) -> tuple[str, ...]:
    """Return the formula's argument names. `lambda_` stands for `lambda`."""
    if isinstance(formula, Named):
        return formula.names
    code = formula.__code__
    return tuple(name.rstrip("_") for name in code.co_varnames[: code.co_argcount])


@cache
def written_out(formula: Formula) -> Symbolic:
    """Apply the formula to symbols named after its arguments."""
    return formula(*map(sympy.Symbol, names_of(formula)))
