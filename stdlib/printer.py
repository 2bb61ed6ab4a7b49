"""SymPy expressions as text in the language, with no needless brackets.

A call of an undefined SymPy function is a call of the language's function or operator of that name.
SymPy's own functions are spelt by `spellings`.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import sympy
from sympy.core.function import AppliedUndef

from bmodel.stdlib.spellings import ELEMENT_SUM, INDEXED, OF_SYMPY
from bmodel.stdlib.symbolic import Symbolic


class Precedence(IntEnum):
    """How tightly a form binds, from the loosest."""

    OR = 0
    AND = 1
    NOT = 2
    COMPARISON = 3
    RANGE = 4  # tighter in the grammar, but 1:n/2 would mislead a reader
    SUM = 5
    PRODUCT = 6
    PERCENT = 7  # %*% and %%
    POWER = 8
    ATOM = 9


OPERATORS = {
    "||": Precedence.OR,
    "&&": Precedence.AND,
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), Precedence.COMPARISON),
    "%%": Precedence.PERCENT,
    "%*%": Precedence.PERCENT,
    ":": Precedence.RANGE,
}

# A number such as 3/4 reads best as a fraction, and one such as 37/1000 as a decimal.
_LARGEST_DENOMINATOR = 12
_LARGEST_NUMERATOR = 99
_DIGITS = 12


class Printed(NamedTuple):
    text: str
    precedence: Precedence


class Unwritable(Exception):
    """No formula in the language covers this. It may carry the part that has none."""


def is_negative(term: Symbolic) -> bool:
    """Whether the term is written with a minus sign in front."""
    return bool(term.as_coeff_Mul()[0].is_extended_negative)


class Printer:
    """Call it on an expression for the text. A subclass may change how each form is written."""

    def __call__(self, expr: Symbolic) -> str:
        return self.show(expr).text

    def show(self, expr: Symbolic) -> Printed:
        kind = type(expr).__name__
        if expr.is_Symbol:
            return Printed(self.name(expr.name), Precedence.ATOM)
        if expr.is_Add:
            return self.sum(self.ordered_terms(expr))
        if expr.is_Mul or _is_reciprocal(expr) or _is_signed_or_fraction(expr):
            return self.fraction(expr)
        if expr.is_Pow:
            return self.power(*expr.args)
        if expr.is_Atom and expr.is_number:
            return self.number(expr)
        if isinstance(expr, AppliedUndef):
            return self.call(kind, expr.args)
        if kind in OF_SYMPY:
            return self.show(OF_SYMPY[kind](*expr.args))
        raise Unwritable(expr)

    def operand(self, expr: Symbolic, least: int) -> str:
        """The text, in brackets if it binds less tightly than this."""
        text, precedence = self.show(expr)
        return text if precedence >= least else self.brackets(text)

    def brackets(self, text: str) -> str:
        return f"({text})"

    def name(self, name: str) -> str:
        return name

    def number(self, value: Symbolic) -> Printed:
        """A number that has no minus sign."""
        if not value.is_extended_real:
            raise Unwritable(value)
        text = "Inf" if value == sympy.oo else f"{float(value):.{_DIGITS}g}"
        return Printed(text, Precedence.ATOM)

    def ordered_terms(self, total: Symbolic) -> Sequence[Symbolic]:
        """As in x - mean, and not -mean + x."""
        return sorted(total.as_ordered_terms(), key=is_negative)

    def ordered_factors(self, product: Symbolic) -> Sequence[Symbolic]:
        return list(product.as_ordered_factors())

    def sum(self, terms: Sequence[Symbolic]) -> Printed:
        text = ""
        for term in terms:
            if is_negative(term):
                text += " - " if text else "-"
                text += self.operand(-term, Precedence.PRODUCT)
            else:
                text += " + " if text else ""
                text += self.operand(term, Precedence.SUM)
        return Printed(text, Precedence.SUM)

    def fraction(self, expr: Symbolic) -> Printed:
        """A product, with its negative powers below the line."""
        if is_negative(expr):
            return self.sum([expr])
        number, rest = expr.as_coeff_Mul()
        above = [number]
        below = []
        if _is_plain_fraction(number):
            above = [sympy.Integer(number.p)]
            below = [sympy.Integer(number.q)]
        for factor in self.ordered_factors(rest):
            if _is_reciprocal(factor):
                below.append(factor.base**-factor.exp)
            else:
                above.append(factor)
        above = [factor for factor in above if factor != 1]
        text = self.quotient(above, below) if below else self.product(above)
        return Printed(text, Precedence.PRODUCT)

    def product(self, factors: Sequence[Symbolic]) -> str:
        return self.times([self.operand(each, Precedence.POWER) for each in factors] or ["1"])

    def times(self, texts: Sequence[str]) -> str:
        return "*".join(texts)

    def quotient(self, above: Sequence[Symbolic], below: Sequence[Symbolic]) -> str:
        divisor = self.product(below)
        return f"{self.product(above)}/{self.brackets(divisor) if len(below) > 1 else divisor}"

    def power(self, base: Symbolic, exponent: Symbolic) -> Printed:
        if exponent == sympy.S.Half:
            return self.function("sqrt", [base])
        sides = (self.operand(side, Precedence.ATOM) for side in (base, exponent))
        return Printed("^".join(sides), Precedence.POWER)

    def call(self, name: str, args: Sequence[Symbolic]) -> Printed:
        if name in OPERATORS and len(args) == 2:
            return self.infix(name, *args)
        if name == "!":
            return Printed(f"!{self.operand(args[0], Precedence.ATOM)}", Precedence.NOT)
        if name == INDEXED.__name__:
            return self.element(self.operand(args[0], Precedence.ATOM), args[1:])
        return self.function("sum" if name == ELEMENT_SUM.__name__ else name, args)

    def infix(self, symbol: str, left: Symbolic, right: Symbolic) -> Printed:
        precedence = OPERATORS[symbol]
        if precedence in (Precedence.OR, Precedence.AND):
            least: int = precedence  # they are associative
        elif precedence == Precedence.RANGE:
            least = Precedence.POWER
        else:
            least = precedence + 1
        texts = [self.operand(side, least) for side in (left, right)]
        return Printed(self.operator(symbol).join(texts), precedence)

    def operator(self, symbol: str) -> str:
        """The symbol, with any spaces around it."""
        return symbol if symbol == ":" else f" {symbol} "

    def element(self, array: str, slots: Sequence[Symbolic]) -> Printed:
        return Printed(f"{array}[{', '.join(map(self, slots))}]", Precedence.ATOM)

    def function(self, name: str, args: Sequence[Symbolic]) -> Printed:
        return Printed(f"{self.name(name)}({', '.join(map(self, args))})", Precedence.ATOM)


def _is_reciprocal(expr: Symbolic) -> bool:
    return bool(expr.is_Pow and expr.exp.is_Number and expr.exp.is_negative)


def _is_plain_fraction(number: Symbolic) -> bool:
    """Whether a coefficient is better written above and below a line than as a decimal."""
    if not number.is_Rational or number.q in (1, 10):
        return False
    return bool(number.q <= _LARGEST_DENOMINATOR and number.p <= _LARGEST_NUMERATOR)


def _is_signed_or_fraction(expr: Symbolic) -> bool:
    """Whether this is a number that is written with an operator. Alone, a fifth is 0.2."""
    if not expr.is_Number:
        return False
    return is_negative(expr) or (_is_plain_fraction(expr) and expr.q != 5)
