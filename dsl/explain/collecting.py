"""The log of a factor, collected in the statistics of one node and summed over its rows."""

import sympy

from bmodel.dsl.conjugacy.collector import CONSTANT, Coefficients, Collector, product_of, sum_of
from bmodel.dsl.explain.instances import Instance
from bmodel.dsl.explain.notation import RANGE, SUM, call, calls_in, name_of
from bmodel.stdlib.printer import OPERATORS, Precedence
from bmodel.stdlib.symbolic import Symbolic


class WrittenCollector(Collector):
    """Collects a density as the model writes it, which has not been through the normal form.

    So it splits choices, and opens the logs and powers of products. That takes for granted the
    signs that the graph's analysis proves, and a formula is shown only if that finds its family.
    """

    def __init__(self, x: Symbolic) -> None:
        super().__init__(x)
        self.x = x

    def __call__(self, expr: Symbolic) -> Coefficients:
        for choice in calls_in(expr, "ifelse"):
            test, yes, no = choice.args
            if choice.has(self.x) and not test.has(self.x):
                is_comparison = OPERATORS.get(name_of(test)) == Precedence.COMPARISON
                holds = test if is_comparison else call("!=", test, 0)
                return sum_of(
                    product_of({CONSTANT: indicator}, self(expr.xreplace({choice: side})))
                    for indicator, side in ((holds, yes), (call("!", holds), no))
                )
        return super().__call__(expr)

    def of_factor(self, expr: Symbolic) -> Coefficients:
        if not expr.is_Pow and expr.func is not sympy.log:
            return super().of_factor(expr)
        inner = self(expr.args[0])
        if len(inner) == 1:
            ((statistic, weight),) = inner.items()
            if expr.is_Pow and expr.exp.is_number:
                return {sympy.powdenest(statistic**expr.exp, force=True): weight**expr.exp}
            if expr.func is sympy.log:
                opened = sympy.expand_log(sympy.log(statistic), force=True)
                if opened != expr:
                    return sum_of([self(opened), {CONSTANT: sympy.log(weight)}])
        # Only the square of a line in x reads better multiplied out.
        is_line = len(inner) == 2 and self.x in inner
        return super().of_factor(expr) if is_line else {expr: sympy.S.One}


def sum_over_rows(factor: Instance, value: Symbolic) -> Symbolic:
    """The value's sum over the factor's rows. What is the same in all of them goes in front."""
    value = sympy.factor_terms(value, sign=False) * sympy.Mul(*factor.conditions)
    summed: set[Symbolic] = set()
    for counter, over in reversed(factor.loops.items()):
        if value.has(counter) or any(factor.loops[inner].has(counter) for inner in summed):
            summed.add(counter)
        elif over.func is RANGE:
            first, last = over.args
            value *= last - first + 1
        else:
            value *= call("length", over)
    if not summed:
        return value
    outside, inside = value.as_independent(*summed, as_Add=False)
    return outside * SUM(inside)


def coefficients_in(factor: Instance, density: Symbolic, x: Symbolic) -> Coefficients:
    """What all the factor's rows add to each statistic's coefficient.

    If a statistic differs from row to row, its whole sum takes its place.
    """
    parts = []
    for statistic, weight in WrittenCollector(x)(density).items():
        if statistic.free_symbols & set(factor.loops):
            total = sum_over_rows(factor, weight * statistic)
            outside, inside = total.as_independent(x, as_Add=False)
            parts.append({inside: outside})
        elif statistic != CONSTANT:
            parts.append({statistic: sum_over_rows(factor, weight)})
    return sum_of(parts)
