"""A derivation's formulas and words in LaTeX."""

import re
import unicodedata
from collections.abc import Sequence

import sympy

from bmodel.dsl.explain.printing import DerivationPrinter
from bmodel.stdlib.printer import Precedence, Printed
from bmodel.stdlib.symbolic import Symbolic

_OPERATORS = {
    "||": r"\lor",
    "&&": r"\land",
    "==": "=",
    "!=": r"\neq",
    "<=": r"\leq",
    ">=": r"\geq",
    "%%": r"\bmod",
    "%*%": r"\,",
    ":": r"\!:\!",
    "~": r"\sim",
}
# The letters for which LaTeX has a command.
_GREEK = frozenset(
    """
    alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau
    upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega
    """.split()  # noqa: SIM905
)
_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\^{}",
    "~": r"\~{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def escaped(text: str) -> str:
    """The text for LaTeX's text mode. A letter that its fonts may lack is given by its code."""
    return "".join(map(_escaped_letter, text))


def _escaped_letter(letter: str) -> str:
    if letter.isascii():
        return _ESCAPES.get(letter, letter)
    words = unicodedata.name(letter, "").replace("LAMDA", "LAMBDA").split()
    if words[:1] == ["GREEK"]:
        name = words[-1].lower() if "SMALL" in words else words[-1].title()
        if name in _GREEK:
            return rf"\ensuremath{{\{name}}}"
    return f"[U+{ord(letter):04X}]"


class _LatexPrinter(DerivationPrinter):
    SPACE = r" \; "
    GIVEN_REST = r" \mid \textrm{rest}"

    def operand(self, expr: Symbolic, least: int) -> str:
        """A comparison in arithmetic is its indicator, in square brackets."""
        text, precedence = self.show(expr)
        if precedence >= least:
            return text
        return f"[{text}]" if precedence == Precedence.COMPARISON else self.brackets(text)

    def brackets(self, text: str) -> str:
        # Only a tall formula needs \left, inside which no line can break.
        return rf"\left({text}\right)" if re.search(r"\\(frac|sum)", text) else f"({text})"

    def name(self, name: str) -> str:
        if len(name) <= 1 and name.isascii():
            return name
        if found := re.fullmatch(r"([A-Za-z]+)(\d*)", name):
            stem, digits = found.groups()
            if stem in _GREEK or len(stem) == 1:
                letter = f"\\{stem}" if stem in _GREEK else stem
                return f"{{{letter}_{{{digits}}}}}" if digits else letter
        return rf"\textit{{{escaped(name)}}}"

    def number(self, value: Symbolic) -> Printed:
        if value == sympy.oo:
            return Printed(r"\infty", Precedence.ATOM)
        digits, _, exponent = super().number(value).text.partition("e")
        if not exponent:
            return Printed(digits, Precedence.ATOM)
        power = f"10^{{{int(exponent)}}}"
        return Printed(power if digits == "1" else rf"{digits} \cdot {power}", Precedence.PERCENT)

    def times(self, texts: Sequence[str]) -> str:
        """A dot keeps long names apart, and brackets end a sum."""
        *others, last = texts
        closed = [self.brackets(each) if _has_open_sum(each) else each for each in others]
        has_long_name = any(r"\textit" in each for each in texts)
        return (r" \cdot " if has_long_name else r" \, ").join([*closed, last])

    def quotient(self, above: Sequence[Symbolic], below: Sequence[Symbolic]) -> str:
        top, bottom = (
            self(side[0]) if len(side) == 1 else self.product(side) for side in (above, below)
        )
        return rf"\frac{{{top}}}{{{bottom}}}"

    def power(self, base: Symbolic, exponent: Symbolic) -> Printed:
        if exponent == sympy.S.Half:
            return Printed(rf"\sqrt{{{self(base)}}}", Precedence.POWER)
        text = f"{self.operand(base, Precedence.ATOM)}^{{{self(exponent)}}}"
        return Printed(text, Precedence.POWER)

    def operator(self, symbol: str) -> str:
        return f" {_OPERATORS.get(symbol, symbol)} "

    def subscript(self, array: str, indices: Sequence[str]) -> Printed:
        subscript = ", ".join(index or r"\cdot" for index in indices)
        return Printed(f"{{{array}}}_{{{subscript}}}", Precedence.ATOM)

    def function(self, name: str, args: Sequence[Symbolic]) -> Printed:
        if name == "inverse":
            return self.power(args[0], sympy.S.NegativeOne)
        arguments = self.brackets(", ".join(map(self, args)))
        return Printed(rf"\textrm{{{escaped(name)}}}{arguments}", Precedence.ATOM)

    def sum_over_rows(self, term: Symbolic) -> Printed:
        return Printed(rf"\sum {self.operand(term, Precedence.PRODUCT)}", Precedence.POWER)

    def outer_product(self, column: Symbolic, row: Symbolic) -> Printed:
        left, right = (self.operand(side, Precedence.ATOM) for side in (column, row))
        return Printed(rf"{left} \, {{{right}}}^\top", Precedence.PRODUCT)


def _has_open_sum(text: str) -> bool:
    """Whether a factor that follows this one would seem to be inside a sum."""
    return r"\sum" in text and not text.endswith(r"\right)") and not text.startswith(r"\frac")


LATEX = _LatexPrinter()
