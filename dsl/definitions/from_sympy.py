"""SymPy expressions as text in the language, so that they take the same road as any definition."""

import re
from collections.abc import Mapping, Sequence
from math import isfinite

import sympy
from sympy.core.function import AppliedUndef

from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.limits import MAX_PROGRAM_CHARACTERS
from bmodel.stdlib.printer import Precedence, Printed, Printer, Unwritable
from bmodel.stdlib.spellings import LOGS_OF_SYMPY
from bmodel.stdlib.symbolic import F, Formula, Symbolic

_NAME = re.compile(r"(?!(?:in|else)$)[^\W\d_][\w.]*")
# A symbol's assumption, and the condition that it stands for. The stronger of two comes first.
_SIGNS = {"positive": "> 0", "nonnegative": ">= 0", "negative": "< 0", "nonpositive": "<= 0"}


def function_text(name: str, parameters: Sequence[object], expression: object) -> str:
    """The source of a function's definition."""
    return f"function {_signature_text(name, parameters)} {{\n  return {_text_of(expression)}\n}}"


def distribution_text(
    name: str, outcome: object, parameters: Sequence[object], parts: Mapping[str, object]
) -> str:
    """The source of a distribution's definition. `parts` has its locals, such as logdensity."""
    head = f"distribution {_name_text(outcome)} ~ {_signature_text(name, parameters)}"
    named = set(map(_name_text, parameters))
    values = {part: value for part, value in _assumed_support(outcome).items() if part not in named}
    values |= {part: value for part, value in parts.items() if value is not None}
    lines = {_name_text(part): _text_of(value) for part, value in values.items()}
    if conditions := [each for parameter in parameters for each in _assumptions(parameter)]:
        if "valid" in lines:
            conditions.append(f"({lines['valid']})")
        lines["valid"] = " && ".join(conditions)
    body = "".join(f"  {part} <- {text}\n" for part, text in lines.items() if part != text)
    return f"{head} {{\n{body}}}"


class _SourcePrinter(Printer):
    """Prints for the parser and not for a reader: names are checked, and numbers are exact."""

    def show(self, expr: Symbolic) -> Printed:
        if expr is sympy.true or expr is sympy.false:
            printed = self.number(sympy.Integer(bool(expr)))
        elif isinstance(expr, sympy.Piecewise):
            printed = self.show(_nested_ifelse(expr.args))
        elif isinstance(expr, sympy.log):
            printed = self.logarithm(expr.args[0])
        else:
            printed = super().show(expr)
        # Shared parts can make the text grow exponentially, so each part is checked.
        if len(printed.text) > MAX_PROGRAM_CHARACTERS:
            raise _too_large()
        return printed

    def name(self, name: str) -> str:
        return _name_text(name)

    def number(self, value: Symbolic) -> Printed:
        if not value.is_extended_real:
            raise ModelError(f"{value} is not a real number", code=Code.DEFINITION)
        if not isfinite(float(value)):
            return Printed("-log(0)", Precedence.SUM)
        return Printed(repr(float(value)).removesuffix(".0"), Precedence.ATOM)

    def ordered_terms(self, total: Symbolic) -> Sequence[Symbolic]:
        return list(sympy.Add.make_args(total))

    def ordered_factors(self, product: Symbolic) -> Sequence[Symbolic]:
        return list(sympy.Mul.make_args(product))

    def logarithm(self, value: Symbolic) -> Printed:
        """The log of a density as a sum of logs, since its factors alone may overflow."""
        if spelling := _spelling_of_log(value):
            return self.show(spelling(*value.args))
        if isinstance(value, sympy.exp):
            return self.show(value.exp)
        if value.is_Pow and _is_unsigned(value):
            return Printed(self.product([value.exp, _log_of(value.base)]), Precedence.PRODUCT)
        if value.is_Mul and (apart := [each for each in value.args if _is_unsigned(each)]):
            if (rest := sympy.Mul(*(each for each in value.args if each not in apart))) != 1:
                apart.append(rest)
            return self.sum([_log_of(factor) for factor in apart])
        return self.function("log", [value])


def _text_of(expression: object) -> str:
    """Only what has a spelling is translated: nothing is evaluated as Python."""
    if isinstance(expression, str):
        message = f"expected a SymPy expression, not the text {expression!r}"
        hint = "Text in the language belongs in the model, or in a file that it imports."
        raise ModelError(message, hint=hint, code=Code.DEFINITION)
    try:
        return _SourcePrinter()(sympy.sympify(expression, strict=True))
    except sympy.SympifyError:
        message = f"expected a SymPy expression, not a {type(expression).__name__}"
        raise ModelError(message, code=Code.DEFINITION) from None
    except Unwritable as error:
        message = f"SymPy's {type(error.args[0]).__name__} has no counterpart in bmodel"
        raise ModelError(message, code=Code.UNSUPPORTED) from None
    except RecursionError:
        raise _too_large() from None


def _too_large() -> ModelError:
    return ModelError("this SymPy expression is too large", code=Code.LIMIT)


def _name_text(name: object) -> str:
    text = name.name if isinstance(name, sympy.Symbol) else name
    if not isinstance(text, str) or not _NAME.fullmatch(text):
        hint = "A name is a letter followed by letters, digits, _ and dots."
        raise ModelError(f"{text!r} cannot be a name in a model", hint=hint, code=Code.DEFINITION)
    return text


def _log_of(value: Symbolic) -> Symbolic:
    return sympy.log(value, evaluate=False)


def _spelling_of_log(value: Symbolic) -> Formula | None:
    """A function of the user's may be called gamma too, and has no such spelling."""
    return None if isinstance(value, AppliedUndef) else LOGS_OF_SYMPY.get(type(value).__name__)


def _is_unsigned(value: Symbolic) -> bool:
    """Whether the value is never negative, wherever it is defined."""
    if isinstance(value, sympy.Pow):
        # A power that need not be whole is defined only for a base that is not negative.
        return _is_unsigned(value.base) or not (value.exp.is_Integer or value.base.is_negative)
    return isinstance(value, sympy.exp) or bool(_spelling_of_log(value) or value.is_nonnegative)


def _nested_ifelse(cases: Sequence[Symbolic]) -> Symbolic:
    (value, condition), *rest = cases
    if condition is sympy.true:
        return value
    if not rest:
        message = "a Piecewise needs a last case for all else: (value, True)"
        raise ModelError(message, code=Code.DEFINITION)
    return F.ifelse(condition, value, _nested_ifelse(rest))


def _assumptions(symbol: object) -> list[str]:
    """The conditions that a symbol was declared with, such as `positive=True`."""
    if not isinstance(symbol, sympy.Symbol):
        return []
    name = _name_text(symbol)
    signs = [f"{name} {test}" for sign, test in _SIGNS.items() if getattr(symbol, f"is_{sign}")]
    conditions = signs[:1]
    if symbol.is_integer:
        conditions.append(f"{name} == floor({name})")
    return conditions


def _assumed_support(outcome: object) -> dict[str, object]:
    """The locals that say what the outcome's symbol was declared with."""
    parts: dict[str, object] = {}
    if not isinstance(outcome, sympy.Symbol):
        return parts
    nearest_to_zero = 1 if outcome.is_integer and outcome.is_nonzero else 0
    if outcome.is_integer:
        parts["discrete"] = 1
    if outcome.is_nonnegative:
        parts["lower"] = nearest_to_zero
    if outcome.is_nonpositive:
        parts["upper"] = -nearest_to_zero
    return parts


def _signature_text(name: str, parameters: Sequence[object]) -> str:
    if not isinstance(parameters, list | tuple):
        message = f"the parameters of {name} must be a list of symbols, in their order"
        raise ModelError(message, code=Code.DEFINITION)
    return f"{_name_text(name)}({', '.join(map(_name_text, parameters))})"
