"""The library's SymPy formulas, applied to values."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import sympy

from bmodel.dsl.ir.expr import BINDERS, RELAXED, Expr, apply, data, hole
from bmodel.dsl.ir.values import Value
from bmodel.dsl.lowering.array_functions import INTERNAL_FUNCTIONS, PUBLIC_FUNCTIONS
from bmodel.dsl.lowering.builder import Builder
from bmodel.stdlib.functions import COMPOSITE
from bmodel.stdlib.primitives import PRIMITIVES
from bmodel.stdlib.routines import ROUTINES
from bmodel.stdlib.symbolic import Formula, Symbolic, names_of, written_out

Result = TypeVar("Result", bound=Value)

# The primitive for each of SymPy's classes that has another name.
OPERATIONS = {"Add": "add", "Mul": "mul", "Pow": "pow", "Abs": "abs"}


class Expansion(sympy.Expr):  # type: ignore[misc]
    """A part of a formula that SymPy cannot see into. A subclass's `operation` builds it."""

    is_commutative = True
    is_number = False
    operation: Callable[..., Value]


def translate(
    formula: Symbolic,
    symbols: Mapping[str, Result],
    operate: Callable[..., Result],
    done: dict[Any, Any] | None = None,
) -> Result | Expr:
    """Rebuild a SymPy expression by `operate(name, *arguments)`. An unnamed symbol is a hole."""
    done = {} if done is None else done
    if not isinstance(formula, sympy.Basic) or (formula.is_Atom and not formula.is_Symbol):
        return data(float(formula))
    if formula.is_Symbol:
        return symbols[formula.name] if formula.name in symbols else hole(formula.name)
    if formula not in done:
        name = type(formula).__name__
        operation = formula.operation if isinstance(formula, Expansion) else OPERATIONS.get(name)
        args = [translate(arg, symbols, operate, done) for arg in formula.args]
        done[formula] = operate(operation or name, *args)
    result: Result = done[formula]
    return result


def scalar_formula(formula: Formula, *args: Expr) -> Any:
    """Apply a formula in primitives only. It may return a tuple."""
    symbols = dict(zip(names_of(formula), args, strict=True))
    written = written_out(formula)
    if isinstance(written, tuple):
        return [translate(part, symbols, apply) for part in written]
    return translate(written, symbols, apply)


def lower(builder: Builder, formula: Symbolic, symbols: Mapping[str, Value]) -> Value:
    """Build the value of a SymPy expression, given those of its symbols."""
    return translate(formula, symbols, lambda name, *args: operate(builder, name, *args))


def call(builder: Builder, formula: Formula, *args: Value) -> Value:
    """Build the value of a formula at these arguments."""
    return lower(builder, written_out(formula), dict(zip(names_of(formula), args, strict=True)))


def operate(builder: Builder, name: str | Callable[..., Value], *args: Value) -> Value:
    """Apply a primitive, an array function or an expansion's operation."""
    if not isinstance(name, str):
        return name(builder, *args)
    if name in PRIMITIVES or name in ("add", "mul", *RELAXED, *BINDERS):
        return builder.apply(name, *args)
    if name == "cut":
        return builder.elementwise(args, lambda inner, parts: inner.barrier(parts[0]))
    if name in ROUTINES and ROUTINES[name].random:
        return builder.run(ROUTINES[name], args)
    key = (name, builder.count, *(arg.key for arg in args))
    if key not in builder.results:
        builder.results[key] = _array_function(builder, name, args)
    return builder.results[key]


def _array_function(builder: Builder, name: str, args: tuple[Value, ...]) -> Value:
    if name in ROUTINES:
        return builder.run(ROUTINES[name], args)
    if name in COMPOSITE:
        return call(builder, COMPOSITE[name], *args)
    if name in PUBLIC_FUNCTIONS:
        return PUBLIC_FUNCTIONS[name].operation(builder, *args)
    return INTERNAL_FUNCTIONS[name](builder, *args)
