"""A declared formula, written as the language would write it."""

import sympy
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from bmodel.stdlib.symbolic import F, Symbolic

COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
# A special case of a distribution may decide an ifelse: which argument is then taken.
SETTLED = {F.eq(0, 0): 1, F.lt(0, 0): 2}
TEMPLATES = {
    "total": "sum({})",
    "log_total": "log(sum(exp({})))",
    "log_ilogit": "log(ilogit({}))",
    "log_phi": "log(phi({}))",
    "min": "pmin({})",
    "max": "pmax({})",
    "log_subsets": "log(the sum of prod(prob[s]) over the subsets s of that size)",
    "along": "(1:length({}))",
    "zetac": "(zeta({}) - 1)",
}


class LanguagePrinter(StrPrinter):  # type: ignore[misc]
    def operand(self, part: Symbolic) -> str:
        return str(self.parenthesize(part, PRECEDENCE["Pow"]))

    def _as_ordered_terms(self, total: Symbolic, order: object = None) -> list[Symbolic]:
        """x - mean, not -mean + x."""
        return sorted(total.as_ordered_terms(), key=lambda term: term.could_extract_minus_sign())

    def _print_Function(self, call: Symbolic) -> str:
        name, args = type(call).__name__, [self._print(arg) for arg in call.args]
        if name in COMPARISONS:
            return f"({args[0]} {COMPARISONS[name]} {args[1]})"
        if name == "div":
            above, below = (self.parenthesize(arg, PRECEDENCE["Mul"]) for arg in call.args)
            return f"({above}/{below})"
        if name == "matmul":
            return f"({' %*% '.join(self.operand(arg) for arg in call.args)})"
        if name == "seq":
            return f"(1:{self.operand(call.args[0])})"
        if name == "at":
            return f"{self.operand(call.args[0])}[{', '.join(args[1:])}]"
        return TEMPLATES.get(name, f"{name}({{}})").format(", ".join(args))

    def _print_Infinity(self, _: Symbolic) -> str:
        return "Inf"

    def _print_NegativeInfinity(self, _: Symbolic) -> str:
        return "-Inf"

    def _print_Float(self, number: Symbolic) -> str:
        return f"{float(number):.12g}"


def formula_text(formula: Symbolic) -> str:
    settled = sympy.sympify(formula).replace(
        lambda part: type(part).__name__ == "ifelse" and part.args[0] in SETTLED,
        lambda part: part.args[SETTLED[part.args[0]]],
    )
    text: str = LanguagePrinter().doprint(settled)
    return text.replace("**", "^")
