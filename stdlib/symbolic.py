"""Formulas: Python functions of named SymPy symbols, built when first needed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import sympy

Symbolic = Any
"""A SymPy expression or a number, or a tuple or a dictionary of those."""

Formula = Callable[..., Symbolic]
"""A function whose parameters' names say which symbols it is applied to."""


class _Functions:
    """Any operation by name: `F.name(a, b)` applies that primitive or function."""

    def __getattr__(self, name: str) -> Formula:
        return lambda *args: _function(name)(*args)


@cache
def _function(name: str) -> Formula:
    """SymPy's class for an operation of this name, which is slow to make."""
    function: Formula = sympy.Function(name)
    return function


F = _Functions()


@dataclass(frozen=True, eq=False)
class NamedFormula:
    """A formula whose arguments' names are known only at run time."""

    names: tuple[str, ...]
    write: Formula

    def __call__(self, *symbols: Symbolic) -> Symbolic:
        return self.write(*symbols)


def names_of(formula: Formula) -> tuple[str, ...]:
    """Return the formula's argument names. `lambda_` stands for `lambda`."""
    if isinstance(formula, NamedFormula):
        return formula.names
    code = formula.__code__
    return tuple(name.rstrip("_") for name in code.co_varnames[: code.co_argcount])


@cache
def written_out(formula: Formula) -> Symbolic:
    """Apply the formula to symbols named after its arguments."""
    return formula(*map(sympy.Symbol, names_of(formula)))
