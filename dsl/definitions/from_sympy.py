"""SymPy expressions as text in the language, so that they take the same road as any definition."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from math import isfinite

import sympy
from sympy.core.function import AppliedUndef

from bmodel.grammar.errors import ModelError
from bmodel.grammar.limits import MAX_PROGRAM_CHARACTERS
from bmodel.stdlib.symbolic import Symbolic

NAME = re.compile(r"(?!(?:in|else)$)[^\W\d_][\w.]*")
ALIKE = "exp sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh floor ceiling"
TEMPLATES = {
    **{name: f"{name}({{0}})" for name in [*ALIKE.split(), "log1p", "expm1"]},
    "Abs": "abs({0})",
    "sign": "(({0} > 0) - ({0} < 0))",
    "Heaviside": "ifelse({0} == 0, {1}, {0} > 0)",
    "cot": "(1 / tan({0}))",
    "sec": "(1 / cos({0}))",
    "csc": "(1 / sin({0}))",
    "sech": "(1 / cosh({0}))",
    "loggamma": "lgamma({0})",
    "erf": "(2 * phi(sqrt(2) * {0}) - 1)",
    "erfc": "(2 * phi(-sqrt(2) * {0}))",
    "erfinv": "(probit(({0} + 1) / 2) / sqrt(2))",
    "lowergamma": "(gammap({0}, {1}) * exp(lgamma({0})))",
    "uppergamma": "exp(logsf.gamma({1}, {0}, 1) + lgamma({0}))",
    "besselk": "besselK({1}, {0})",
    "Mod": "({0} %% {1})",
    "Pow": "({0} ^ {1})",
    "Not": "(!{0})",
    "ITE": "ifelse({0}, {1}, {2})",
}
# These go through their logarithms, so that log(gamma(x)) does not overflow.
LOGARITHMS = {
    "gamma": "lgamma({0})",
    "factorial": "logfact({0})",
    "beta": "(lgamma({0}) + lgamma({1}) - lgamma({0} + {1}))",
    "binomial": "(logfact({0}) - logfact({1}) - logfact({0} - {1}))",
}
INFIX = {"Add": " + ", "Mul": " * ", "And": " && ", "Or": " || "}
NESTED = {"Min": "pmin", "Max": "pmax"}


def name_text(name: object) -> str:
    text = name.name if isinstance(name, sympy.Symbol) else name
    if not isinstance(text, str) or not NAME.fullmatch(text):
        hint = "A name is a letter followed by letters, digits, _ and dots."
        raise ModelError(f"{text!r} cannot be a name in a model", hint=hint)
    return text


def number_text(number: Symbolic) -> str:
    if not number.is_extended_real:
        raise ModelError(f"{number} is not a real number")
    value = float(number)
    text = repr(abs(value)).removesuffix(".0") if isfinite(value) else "(-log(0))"
    return f"(-{text})" if value < 0 else text


def text_of(expression: object) -> str:
    """Only what is listed here is translated: nothing is evaluated as Python."""
    if isinstance(expression, str):
        hint = "Text in the language belongs in the model, or in a file that it imports."
        raise ModelError(f"expected a SymPy expression, not the text {expression!r}", hint=hint)
    try:
        node = sympy.sympify(expression, strict=True)
    except sympy.SympifyError:
        raise ModelError(
            f"expected a SymPy expression, not a {type(expression).__name__}"
        ) from None
    if len(text := written(node)) > MAX_PROGRAM_CHARACTERS:
        raise ModelError("this SymPy expression is too large")
    return text


def written(node: Symbolic) -> str:
    kind = type(node).__name__
    if node.is_Symbol:
        return name_text(node)
    if node in (sympy.true, sympy.false):
        return str(int(bool(node)))
    if node.is_Atom and node.is_number:
        return number_text(node)
    if isinstance(node, sympy.Piecewise):
        return piecewise(node.args)
    if isinstance(node, sympy.log):
        return log_text(node.args[0])
    if isinstance(node, AppliedUndef):  # a function of the language, called by name
        return f"{name_text(kind)}({', '.join(map(text_of, node.args))})"
    if not node.is_Relational and kind not in (*TEMPLATES, *LOGARITHMS, *INFIX, *NESTED):
        raise ModelError(f"SymPy's {kind} has no counterpart in bmodel")
    args = [text_of(arg) for arg in node.args]
    if node.is_Relational:
        return f"({args[0]} {node.rel_op} {args[1]})"
    if kind in INFIX:
        return f"({INFIX[kind].join(args)})"
    if kind in NESTED:
        return reduce(lambda a, b: f"{NESTED[kind]}({a}, {b})", args)
    return (TEMPLATES.get(kind) or f"exp({LOGARITHMS[kind]})").format(*args)


def log_text(node: Symbolic) -> str:
    """The log of a density as a sum of logs, since its factors alone may overflow."""
    if (kind := type(node).__name__) in LOGARITHMS:
        return LOGARITHMS[kind].format(*map(text_of, node.args))
    if kind == "exp":
        return text_of(node.args[0])
    if kind == "Pow" and is_unsigned(node):
        return f"({text_of(node.exp)} * {log_text(node.base)})"
    if kind == "Mul" and (apart := [factor for factor in node.args if is_unsigned(factor)]):
        rest = sympy.Mul(*(factor for factor in node.args if factor not in apart))
        return f"({' + '.join(map(log_text, [*apart, *[rest] * (rest != 1)]))})"
    return f"log({text_of(node)})"


def is_unsigned(node: Symbolic) -> bool:
    """A power that need not be whole is defined only for a base that is not negative."""
    if isinstance(node, sympy.Pow):
        return is_unsigned(node.base) or not (node.exp.is_Integer or node.base.is_negative)
    return type(node).__name__ in ("exp", *LOGARITHMS) or bool(node.is_nonnegative)


def piecewise(pieces: Sequence[Symbolic]) -> str:
    (value, condition), *rest = pieces
    if condition is sympy.true:
        return text_of(value)
    if not rest:
        raise ModelError("a Piecewise needs a last case for all else: (value, True)")
    return f"ifelse({text_of(condition)}, {text_of(value)}, {piecewise(rest)})"


def assumptions(symbol: object) -> list[str]:
    """The conditions that a symbol was declared with, such as `positive=True`."""
    if not isinstance(symbol, sympy.Symbol):
        return []
    name = name_text(symbol)
    signs = {"positive": "> 0", "nonnegative": ">= 0", "negative": "< 0", "nonpositive": "<= 0"}
    held = [f"{name} {test}" for sign, test in signs.items() if getattr(symbol, f"is_{sign}")]
    return held[:1] + [f"{name} == floor({name})"] * bool(symbol.is_integer)


def assumed_support(outcome: object) -> dict[str, object]:
    if not isinstance(outcome, sympy.Symbol):
        return {}
    gap = int(bool(outcome.is_integer and outcome.is_nonzero))
    facts = {
        "discrete": (outcome.is_integer, 1),
        "lower": (outcome.is_nonnegative, gap),
        "upper": (outcome.is_nonpositive, -gap),
    }
    return {part: value for part, (holds, value) in facts.items() if holds}


def signature_text(name: str, parameters: Sequence[object]) -> str:
    if not isinstance(parameters, list | tuple):
        raise ModelError(f"the parameters of {name} must be a list of symbols, in their order")
    return f"{name_text(name)}({', '.join(map(name_text, parameters))})"


def function_text(name: str, parameters: Sequence[object], expression: object) -> str:
    return f"function {signature_text(name, parameters)} {{\n  return {text_of(expression)}\n}}"


def distribution_text(
    name: str, outcome: object, parameters: Sequence[object], parts: Mapping[str, object]
) -> str:
    head = f"distribution {name_text(outcome)} ~ {signature_text(name, parameters)}"
    named = set(map(name_text, parameters))
    values = {part: value for part, value in assumed_support(outcome).items() if part not in named}
    values |= {part: value for part, value in parts.items() if value is not None}
    lines = {name_text(part): text_of(value) for part, value in values.items()}
    conditions = [each for parameter in parameters for each in assumptions(parameter)]
    if conditions:
        lines["valid"] = " && ".join([*conditions, *filter(None, [lines.get("valid")])])
    body = "".join(f"  {part} <- {text}\n" for part, text in lines.items() if part != text)
    return f"{head} {{\n{body}}}"
