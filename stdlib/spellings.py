"""How the language spells each operation that SymPy, or a formula of the library, names otherwise.

A spelling is a formula in the language's own functions and operators, which `printer` then prints.
"""

from functools import reduce

import sympy
from sympy import sqrt
from sympy.core.function import AppliedUndef

from bmodel.stdlib.symbolic import F, Formula, Symbolic

# A space in a name keeps it apart from any function of the user's.
INDEXED = sympy.Function("indexed by")  # the array, and then its slots
ELEMENT_SUM = sympy.Function("sum of elements")  # a sum that may be read element by element


def _operator(symbol: str) -> Formula:
    """The operator, joining any number of operands from the left."""
    return lambda *operands: reduce(sympy.Function(symbol), operands)


_LESS = _operator("<")
_GREATER = _operator(">")
_EQUAL = _operator("==")
_RANGE = _operator(":")


def _ifelse(condition: Symbolic, yes: Symbolic, no: Symbolic) -> Symbolic:
    """A special case of a distribution may have decided the condition."""
    decided = {_EQUAL(0, 0): yes, _LESS(0, 0): no}
    return decided.get(condition, F.ifelse(condition, yes, no))


OF_LIBRARY: dict[str, Formula] = {
    "lt": _LESS,
    "le": _operator("<="),
    "eq": _EQUAL,
    "ne": _operator("!="),
    "and": _operator("&&"),
    "or": _operator("||"),
    "matmul": _operator("%*%"),
    "div": lambda a, b: a / b,
    "pow": lambda base, exponent: base**exponent,
    "ifelse": _ifelse,
    "min": F.pmin,
    "max": F.pmax,
    "at": INDEXED,
    "seq": lambda n: _RANGE(1, n),
    "along": lambda x: _RANGE(1, F.length(x)),
    "total": ELEMENT_SUM,
    "log_total": lambda x: sympy.log(F.sum(sympy.exp(x))),
    "log_ilogit": lambda x: sympy.log(F.ilogit(x)),
    "log_phi": lambda x: sympy.log(F.phi(x)),
    "log_subsets": lambda *_: sympy.log(
        sympy.Symbol("the sum of prod(prob[s]) over the subsets s of that size")
    ),
    "zetac": lambda x: F.zeta(x) - 1,
}
"""By the name that follows `F.` in a formula. Any other is the language's own."""

LOGS_OF_SYMPY: dict[str, Formula] = {
    "gamma": F.lgamma,
    "factorial": F.logfact,
    "beta": lambda a, b: F.lgamma(a) + F.lgamma(b) - F.lgamma(a + b),
    "binomial": lambda n, k: F.logfact(n) - F.logfact(k) - F.logfact(n - k),
}
"""The logs of SymPy's functions that the language has only as logs, because they overflow."""


def _exp_of(logarithm: Formula) -> Formula:
    return lambda *args: F.exp(logarithm(*args))


_SPELT_ALIKE = (
    *("exp", "expm1", "log", "log1p", "floor", "ceiling"),
    *("sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)

OF_SYMPY: dict[str, Formula] = {
    **{name: sympy.Function(name) for name in _SPELT_ALIKE},
    **{name: _exp_of(logarithm) for name, logarithm in LOGS_OF_SYMPY.items()},
    "Abs": F.abs,
    "sign": lambda x: _GREATER(x, 0) - _LESS(x, 0),
    "Heaviside": lambda x, at_zero: F.ifelse(_EQUAL(x, 0), at_zero, _GREATER(x, 0)),
    "cot": lambda x: 1 / F.tan(x),
    "sec": lambda x: 1 / F.cos(x),
    "csc": lambda x: 1 / F.sin(x),
    "sech": lambda x: 1 / F.cosh(x),
    "loggamma": F.lgamma,
    "erf": lambda x: 2 * F.phi(sqrt(2) * x) - 1,
    "erfc": lambda x: 2 * F.phi(-sqrt(2) * x),
    "erfinv": lambda y: F.probit((y + 1) / 2) / sqrt(2),
    "lowergamma": lambda a, x: F.gammap(a, x) * F.exp(F.lgamma(a)),
    "uppergamma": lambda a, x: F.exp(sympy.Function("logsf.gamma")(x, a, 1) + F.lgamma(a)),
    "besselk": lambda order, x: F.besselK(x, order),
    "Min": lambda *values: reduce(F.pmin, values),
    "Max": lambda *values: reduce(F.pmax, values),
    "Mod": _operator("%%"),
    "StrictLessThan": _LESS,
    "LessThan": _operator("<="),
    "StrictGreaterThan": _GREATER,
    "GreaterThan": _operator(">="),
    "Equality": _EQUAL,
    "Unequality": _operator("!="),
    "And": _operator("&&"),
    "Or": _operator("||"),
    "Not": sympy.Function("!"),
    "ITE": F.ifelse,
}
"""By the name of SymPy's class."""


def in_language(formula: Symbolic) -> Symbolic:
    """A formula of the library, with each of its operations as the language has it."""
    return sympy.sympify(formula).replace(
        lambda part: isinstance(part, AppliedUndef) and type(part).__name__ in OF_LIBRARY,
        lambda part: OF_LIBRARY[type(part).__name__](*part.args),
    )
