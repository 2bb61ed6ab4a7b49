"""Formulas as the language writes them, and as LaTeX."""

import re
import unicodedata
from collections.abc import Sequence

import sympy

from bmodel.dsl.explain.notation import EMPTY, SUM, Unwritable, is_vector, name_of
from bmodel.stdlib.symbolic import Symbolic

OR, AND, COMPARISON, ADD, MUL, SPECIAL, RANGE, POWER, ATOM = range(9)
Shown = tuple[str, int]
"""Text, and how tightly it binds."""

OPERATORS = {
    "||": (OR, r"\lor"),
    "&&": (AND, r"\land"),
    "==": (COMPARISON, "="),
    "!=": (COMPARISON, r"\neq"),
    "<": (COMPARISON, "<"),
    "<=": (COMPARISON, r"\leq"),
    ">": (COMPARISON, ">"),
    ">=": (COMPARISON, r"\geq"),
    "%%": (SPECIAL, r"\bmod"),
    "%*%": (SPECIAL, r"\,"),
    ":": (RANGE, r"\!:\!"),
    "=": (OR, "="),
}
# What the library's formulas call things that the language spells otherwise.
SPELLINGS = {
    "lt": "<",
    "le": "<=",
    "eq": "==",
    "ne": "!=",
    "and": "&&",
    "or": "||",
    "matmul": "%*%",
    "lgamma": "loggam",
    "total": "sum",
    "Abs": "abs",
}
GREEK = frozenset(
    """
    alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau
    upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega
    """.split()  # noqa: SIM905
)
SPECIALS = {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}"} | {
    c: f"\\{c}" for c in "#$%&_{}"
}
SPECIALS |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}


def is_negative(term: Symbolic) -> bool:
    return bool(term.as_coeff_Mul()[0] < 0)


class Plain:
    """Call it on a formula for the text."""

    def __call__(self, expr: Symbolic) -> str:
        return self.show(expr)[0]

    def at_least(self, level: int, expr: Symbolic) -> str:
        text, own = self.show(expr)
        return text if own >= level else self.brackets(text)

    def brackets(self, text: str) -> str:
        return f"({text})"

    def times(self, texts: Sequence[str]) -> str:
        return "*".join(texts)

    def name(self, name: str) -> str:
        return name

    def number(self, value: Symbolic) -> Shown:
        return f"{float(value):.12g}", ATOM

    def quotient(self, above: Sequence[Symbolic], below: Sequence[Symbolic]) -> str:
        divisor = self.product(below)
        return f"{self.product(above)}/{self.brackets(divisor) if below[1:] else divisor}"

    def power(self, base: Symbolic, exponent: Symbolic) -> Shown:
        if exponent == sympy.S.Half:
            return self.function("sqrt", [base])
        return f"{self.at_least(ATOM, base)}^{self.at_least(ATOM, exponent)}", POWER

    def element(self, base: str, slots: Sequence[Symbolic]) -> Shown:
        return f"{base}[{', '.join(map(self.index, slots))}]" if slots else base, ATOM

    def operator(self, name: str, left: str, right: str) -> Shown:
        return f"{left}:{right}" if name == ":" else f"{left} {name} {right}", OPERATORS[name][0]

    def function(self, name: str, args: Sequence[Symbolic]) -> Shown:
        if name == "!":
            test = args[0] if name_of(args[0]) in OPERATORS else sympy.Function("!=")(args[0], 0)
            return f"1 - {self.at_least(MUL, test)}", ADD
        if name == "outer":
            return f"{self.at_least(ATOM, args[0])} %*% t({self(args[1])})", ADD
        return f"{'sum' if name == SUM.__name__ else name}({', '.join(map(self, args))})", ATOM

    def conditional(self, left: str, law: str, given: bool) -> str:
        return f"{left}{' | rest' * given} ~ {law}"

    def index(self, slot: Symbolic) -> str:
        """As in t + 1."""
        number, rest = slot.as_coeff_Add()
        return (
            self.signed([rest, number])
            if number > 0 and rest != 0 and not is_negative(rest)
            else self(slot)
        )

    def signed(self, terms: Sequence[Symbolic]) -> str:
        signs = [" - " if is_negative(each) else " + " for each in terms]
        texts = (
            self.at_least(ADD + is_negative(each), -each if is_negative(each) else each)
            for each in terms
        )
        return self.joined(signs, list(texts))

    @staticmethod
    def joined(signs: Sequence[str], texts: Sequence[str]) -> str:
        return (
            "-" * (signs[0] == " - ") + texts[0] + "".join(map(str.__add__, signs[1:], texts[1:]))
        )

    def product(self, factors: Sequence[Symbolic]) -> str:
        return self.times([self.at_least(SPECIAL + 1, each) for each in factors] or ["1"])

    def fraction(self, expr: Symbolic) -> Shown:
        number, rest = expr.as_coeff_Mul()
        if number < 0:
            return f"-{self.at_least(MUL, -expr)}", ADD
        small = number.q <= 12 and number.q != 10 and number.p < 100
        above = [sympy.Integer(number.p) if small else number]
        below = [sympy.Integer(number.q)] * small
        for factor in sorted(sympy.Mul.make_args(rest), key=order):
            base, exponent = factor.as_base_exp()
            if factor.is_Pow and exponent.is_number and exponent < 0:
                below.append(base**-exponent)
            else:
                above.append(factor)
        above, below = ([each for each in side if each != 1] for side in (above, below))
        return self.quotient(above, below) if below else self.product(above), MUL

    def show(self, expr: Symbolic) -> Shown:
        if expr.is_Symbol:
            return self.name(expr.name), ATOM
        if (
            expr.is_Rational
            and expr >= 0
            and not (1 < expr.q <= 12 and expr.q not in (5, 10) and expr.p < 100)
        ):
            return self.number(expr)
        if expr.is_Add:
            return self.signed(
                sorted(expr.args, key=lambda each: (is_negative(each), *order(each)))
            ), ADD
        if expr.is_Mul or expr.is_Rational or (expr.is_Pow and expr.exp.is_number and expr.exp < 0):
            return self.fraction(expr)
        if expr.is_Pow:
            return self.power(*expr.args)
        if expr.is_Float or expr.is_NumberSymbol or expr in (sympy.oo, -sympy.oo):
            return self.number(expr)
        if isinstance(expr, sympy.Tuple):
            return self.spaced([self(each) for each in expr]), OR
        if not expr.is_Function:
            raise Unwritable
        return self.call(SPELLINGS.get(name_of(expr), name_of(expr)), expr.args)

    def spaced(self, texts: Sequence[str]) -> str:
        return " ".join(texts)

    def call(self, name: str, args: Sequence[Symbolic]) -> Shown:
        if name == "at" and name_of(args[0]) == "[]" and len(args) == 2:
            slots = [each for each in args[0].args[1:] if is_vector(each)]
            if (
                len(slots) == 1
                and (slots[0] == EMPTY or slots[0].args[:1] == (1,))
                and name_of(slots[0]) != "c"
            ):
                return self.call(
                    "[]", [args[1] if each == slots[0] else each for each in args[0].args]
                )
        if name in ("[]", "at"):
            return self.element(self.at_least(ATOM, args[0]), args[1:])
        if name in OPERATORS and len(args) == 2:
            level = OPERATORS[name][0]
            sides = (
                self.index(each)
                if level == COMPARISON and each.is_Add
                else self.at_least(level + 1, each)
                for each in args
            )
            return self.operator(name, *sides)
        if name in ("~", "| rest ~"):
            return self.conditional(self(args[0]), self(args[1]), name != "~"), OR
        if name == "in order":  # a sum, and then a product, that SymPy would rearrange
            return self.signed(args), ADD
        if name == "as it stands":
            return self.times([self.at_least(MUL, args[0]), self.at_least(SPECIAL, args[1])]), MUL

        if name == "mass between":
            outcome, *ends, _ = args
            pairs = [pair for pair in ((ends[0], outcome), (outcome, ends[1])) if EMPTY not in pair]
            events = [sympy.Function("<=")(*pair) for pair in pairs]
            return self.function("Pr", [sympy.Function("&&")(*events)] if events[1:] else events)
        return self.function(name, args)


def order(expr: Symbolic) -> tuple[bool, int, str]:
    """The prior's part tends to be the simplest, and the data's to be a sum."""
    return expr.has(SUM), sum(1 for _ in sympy.preorder_traversal(expr)), str(expr)


def escaped(text: str) -> str:
    """For LaTeX's text mode. A letter that its fonts may lack is given by its code."""

    def one(letter: str) -> str:
        if letter.isascii():
            return SPECIALS.get(letter, letter)
        return (
            rf"\ensuremath{{\{greek}}}"
            if (greek := greek_name(letter))
            else f"[U+{ord(letter):04X}]"
        )

    return "".join(map(one, text))


def greek_name(letter: str) -> str:
    words = unicodedata.name(letter, "").replace("LAMDA", "LAMBDA").split()
    name = (
        (words[-1].lower() if "SMALL" in words else words[-1].title())
        if words[:1] == ["GREEK"]
        else ""
    )
    return name if name in GREEK else ""


class Latex(Plain):
    def times(self, texts: Sequence[str]) -> str:
        """A dot keeps long names apart, and brackets end a sum."""
        *others, last = texts
        closed = [
            self.brackets(each)
            if each.count(r"\sum")
            and not each.endswith(r"\right)")
            and not each.startswith(r"\frac")
            else each
            for each in others
        ]
        return (r" \cdot " if any(r"\textit" in each for each in texts) else r" \, ").join(
            [*closed, last]
        )

    def brackets(self, text: str) -> str:
        # Only a tall formula needs \left, inside which no line can break.
        return rf"\left({text}\right)" if re.search(r"\\(frac|sum)", text) else f"({text})"

    def name(self, name: str) -> str:
        if len(name) == 1 and name.isascii():
            return name
        if found := re.fullmatch(r"([A-Za-z]+)(\d*)", name):
            stem, digits = found.groups()
            if stem in GREEK or len(stem) == 1:
                stem = f"\\{stem}" if stem in GREEK else stem
                return f"{{{stem}_{{{digits}}}}}" if digits else stem
        return name and rf"\textit{{{escaped(name)}}}"

    def number(self, value: Symbolic) -> Shown:
        digits, _, exponent = super().number(value)[0].replace("inf", r"\infty").partition("e")
        return (
            (rf"{digits} \cdot 10^{{{int(exponent)}}}".removeprefix(r"1 \cdot "), SPECIAL)
            if exponent
            else (digits, ATOM)
        )

    def quotient(self, above: Sequence[Symbolic], below: Sequence[Symbolic]) -> str:
        top, bottom = (
            self(side[0]) if len(side) == 1 else self.product(side) for side in (above, below)
        )
        return rf"\frac{{{top}}}{{{bottom}}}"

    def power(self, base: Symbolic, exponent: Symbolic) -> Shown:
        if exponent == sympy.S.Half:
            return rf"\sqrt{{{self(base)}}}", POWER
        return f"{self.at_least(ATOM, base)}^{{{self(exponent)}}}", POWER

    def element(self, base: str, slots: Sequence[Symbolic]) -> Shown:
        indices = ", ".join(self.index(each) or r"\cdot" for each in slots)
        return f"{{{base}}}_{{{indices}}}" if slots else base, ATOM

    def operator(self, name: str, left: str, right: str) -> Shown:
        return f"{left} {OPERATORS[name][1]} {right}", OPERATORS[name][0]

    def at_least(self, level: int, expr: Symbolic) -> str:
        """A comparison in arithmetic is its indicator, in square brackets."""
        text, own = self.show(expr)
        return (
            f"[{text}]"
            if own == COMPARISON < level
            else text
            if own >= level
            else self.brackets(text)
        )

    def function(self, name: str, args: Sequence[Symbolic]) -> Shown:
        if name == SUM.__name__:
            return rf"\sum {self.at_least(MUL, args[0])}", RANGE
        if name == "outer":
            return (
                rf"{self.at_least(ATOM, args[0])} \, {{{self.at_least(ATOM, args[1])}}}^\top",
                MUL,
            )
        if name == "inverse":
            return f"{self.at_least(ATOM, args[0])}^{{-1}}", POWER
        if name == "!":
            return super().function(name, args)
        return rf"\textrm{{{escaped(name)}}}{self.brackets(', '.join(map(self, args)))}", ATOM

    def conditional(self, left: str, law: str, given: bool) -> str:
        return left + r" \mid \textrm{rest}" * given + rf" \sim {law}"

    def spaced(self, texts: Sequence[str]) -> str:
        return r" \; ".join(texts)


PLAIN, LATEX = Plain(), Latex()
