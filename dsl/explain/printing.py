"""A derivation's formulas as text: the language, with sums over rows, `~` and probabilities."""

from collections.abc import Sequence

import sympy

from bmodel.dsl.explain.notation import (
    AT_MOST,
    ELEMENT,
    EMPTY,
    FOLLOWS,
    FOLLOWS_GIVEN_REST,
    MASS_BETWEEN,
    NAMED,
    ORDERED_SUM,
    RANGE,
    SUM,
    WEIGHTED,
    call,
    is_vector,
    name_of,
)
from bmodel.stdlib.printer import OPERATORS, Precedence, Printed, Printer, is_negative
from bmodel.stdlib.spellings import INDEXED
from bmodel.stdlib.symbolic import F, Symbolic


def simplest_first(expr: Symbolic) -> tuple[bool, int, str]:
    """A sort key. The prior's part tends to be the simplest, and the data's to be a sum."""
    size = sum(1 for _ in sympy.preorder_traversal(expr))
    return expr.has(SUM), size, str(expr)


class DerivationPrinter(Printer):
    """Adds the forms of `notation` to those of the language."""

    SPACE = " "
    GIVEN_REST = " | rest"

    def show(self, expr: Symbolic) -> Printed:
        if isinstance(expr, sympy.Tuple):  # a law, and then its bounds
            return Printed(self.SPACE.join(map(self, expr)), Precedence.OR)
        args = expr.args
        if expr.func is ELEMENT:
            return self.element(self(args[0]), args[1:]) if args[1:] else self.show(args[0])
        if expr.func is INDEXED:
            return super().show(expr) if (plain := _as_element(expr)) is None else self.show(plain)
        if expr.func in (NAMED, FOLLOWS):
            return Printed(self.operator(name_of(expr)).join(map(self, args)), Precedence.OR)
        if expr.func is FOLLOWS_GIVEN_REST:
            left = self(args[0]) + self.GIVEN_REST
            return Printed(left + self.operator("~") + self(args[1]), Precedence.OR)
        if expr.func is ORDERED_SUM:
            return self.sum(args)
        if expr.func is WEIGHTED:
            weight = self.operand(args[0], Precedence.PRODUCT)
            statistic = self.operand(args[1], Precedence.PERCENT)
            return Printed(self.times([weight, statistic]), Precedence.PRODUCT)
        if expr.func is MASS_BETWEEN:
            return self.function("Pr", [_between(*args[:3])])
        if expr.func is SUM:
            return self.sum_over_rows(args[0])
        return super().show(expr)

    def call(self, name: str, args: Sequence[Symbolic]) -> Printed:
        if name == "!":  # as a weight, in arithmetic
            test = args[0] if name_of(args[0]) in OPERATORS else call("!=", args[0], 0)
            return Printed(f"1 - {self.operand(test, Precedence.PRODUCT)}", Precedence.SUM)
        if name == "outer" and len(args) == 2:
            return self.outer_product(*args)
        if OPERATORS.get(name) == Precedence.COMPARISON:
            args = [_number_last(side) for side in args]
        return super().call(name, args)

    def ordered_terms(self, total: Symbolic) -> Sequence[Symbolic]:
        return sorted(total.args, key=lambda term: (is_negative(term), simplest_first(term)))

    def ordered_factors(self, product: Symbolic) -> Sequence[Symbolic]:
        return sorted(sympy.Mul.make_args(product), key=simplest_first)

    def element(self, array: str, slots: Sequence[Symbolic]) -> Printed:
        return self.subscript(array, [self(_number_last(slot)) for slot in slots])

    def subscript(self, array: str, indices: Sequence[str]) -> Printed:
        return Printed(f"{array}[{', '.join(indices)}]", Precedence.ATOM)

    def sum_over_rows(self, term: Symbolic) -> Printed:
        return self.function("sum", [term])

    def outer_product(self, column: Symbolic, row: Symbolic) -> Printed:
        """It gets brackets in any product, where %*% would be misread."""
        text = f"{self.operand(column, Precedence.ATOM)} %*% {self(F.t(row))}"
        return Printed(text, Precedence.SUM)


PLAIN = DerivationPrinter()


def _number_last(index: Symbolic) -> Symbolic:
    """The index written as t + 1, and not as 1 + t."""
    if not index.is_Add:
        return index
    number, rest = index.as_coeff_Add()
    return ORDERED_SUM(rest, number) if number > 0 and not is_negative(rest) else index


def _as_element(indexed: Symbolic) -> Symbolic | None:
    """b[i, ][2] as b[i, 2], if the vector begins at the variable's first element."""
    vector, *places = indexed.args
    if vector.func is not ELEMENT or len(places) != 1:
        return None
    slots = [slot for slot in vector.args[1:] if is_vector(slot)]
    if len(slots) != 1:
        return None
    (slot,) = slots
    if slot != EMPTY and not (slot.func is RANGE and slot.args[0] == 1):
        return None
    return ELEMENT(*(places[0] if each == slot else each for each in vector.args))


def _between(outcome: Symbolic, lower: Symbolic, upper: Symbolic) -> Symbolic:
    """The event that the outcome keeps those of its bounds that are given."""
    if lower == EMPTY:
        return AT_MOST(outcome, upper)
    if upper == EMPTY:
        return AT_MOST(lower, outcome)
    return call("&&", AT_MOST(lower, outcome), AT_MOST(outcome, upper))
