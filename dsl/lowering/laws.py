"""A distribution with its arguments: conditions, density, CDF, quantile and draws."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, log
from typing import Literal

import numpy as np
import sympy

from bmodel.dsl.ir.expr import ZERO, Expr, Operand, apply, data, hole, substitute
from bmodel.dsl.ir.values import Value, as_number
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.formulas import lower, operate, scalar_formula
from bmodel.stdlib.distribution import Distribution, Domain, Requirement
from bmodel.stdlib.symbolic import Formula, written_out
from bmodel.stdlib.tails import log_difference

NO_LOWER = data(-inf)
NO_UPPER = data(inf)
# Below this log probability, a density less its truncation's mass is only rounding error.
LEAST_LOG_MASS = -1e13
# How far above the least outcome a search for a quantile ends, in turn, where the CDF is a sum.
REACHES = (30, 1000, 30_000, 900_000)
# A count's CDF may meet a probability exactly. This much rounding in its log is forgiven, so that
# the search does not then pass over that count.
COUNT_SLACK = 1e-13

Side = Literal["cdf", "sf"]


@dataclass(frozen=True)
class Condition:
    """Something that must hold, element by element."""

    holds: Value
    # It says the same in words.
    rule: Requirement
    # What it is about: the parameters, the outcome, or a shape such as the simplex.
    kind: Literal["parameter", "support", "geometry"]


def choose(condition: Expr, yes: Operand, no: Operand) -> Expr:
    """`ifelse`."""
    return apply("ifelse", condition, yes, no)


def domain_tests(
    builder: Builder, name: str, value: Value, domain: Domain
) -> Iterator[tuple[Value, Requirement]]:
    """The tests that a value lies in a domain, each with its wording for the argument `name`."""
    rule = Requirement(lambda: 1, f"{{{name}}} to be {domain.text}")
    if domain.lower > -inf:
        yield builder.apply("lt" if domain.above else "le", data(domain.lower), value), rule
    if domain.upper < inf:
        yield builder.apply("le", value, data(domain.upper)), rule
    if domain.whole:
        yield builder.apply("eq", builder.apply("floor", value), value), rule


@dataclass(frozen=True)
class Law:
    """A distribution with the values of its parameters, over a builder's rows."""

    builder: Builder
    distribution: Distribution
    # By the names of the distribution's own parameters.
    arguments: dict[str, Value]

    def value(self, formula: Formula, **more: Value) -> Value:
        """Build one of the distribution's formulas. `more` gives its other symbols, such as x."""
        return lower(self.builder, written_out(formula), self.arguments | more)

    def number(self, formula: Formula, **more: Value) -> Expr:
        """The same as `value`, for a formula that gives one number."""
        return as_number(self.builder.simplest(self.value(formula, **more)))

    def ends(self) -> tuple[Expr, Expr]:
        """The least and the greatest outcome."""
        declared = self.distribution
        return (
            self.number(declared.lower) if declared.lower else data(declared.support.lower),
            self.number(declared.upper) if declared.upper else data(declared.support.upper),
        )

    def on_parameters(self) -> Iterator[Condition]:
        """The conditions for the parameters to be valid."""
        for name, domain in self.distribution.parameters.items():
            for holds, rule in domain_tests(self.builder, name, self.arguments[name], domain):
                yield Condition(holds, rule, "parameter")
        for rule in self.distribution.requires:
            yield Condition(self.value(rule.holds), rule, "parameter")

    def on_outcome(self, x: Value) -> Iterator[Condition]:
        """The conditions for x to be in the support."""
        declared = self.distribution
        for holds, rule in domain_tests(self.builder, "x", x, declared.support):
            yield Condition(holds, rule, "support")
        low, high = self.ends()
        if declared.lower:
            rule = Requirement(declared.lower, "{x} to be at least {limit}")
            yield Condition(self.builder.apply("le", low, x), rule, "support")
        if declared.upper:
            rule = Requirement(declared.upper, "{x} to be at most {limit}")
            yield Condition(self.builder.apply("le", x, high), rule, "support")
        for rule in declared.outcome_rules:
            holds = self.value(rule.holds, x=x)
            yield Condition(holds, rule, "support" if declared.geometry == "free" else "geometry")

    def log_density(self, x: Value) -> list[Value]:
        """Values whose elements add up to the log density, where all the conditions hold."""
        terms = sympy.Add.make_args(sympy.sympify(written_out(self.distribution.log_density)))
        totals = [term for term in terms if type(term).__name__ == "total"]
        rest = sympy.Add(*(term for term in terms if term not in totals))
        parts = [rest, *(term.args[0] for term in totals)]
        return [lower(self.builder, part, self.arguments | {"x": x}) for part in parts]

    def guarded_log_density(self, x: Value) -> Expr:
        """The log density anywhere: -inf outside the support, NaN for invalid parameters."""
        result = sum((self.builder.reduce("add", part) for part in self.log_density(x)), ZERO)
        for condition in self.on_outcome(x):
            result = choose(self.builder.reduce("min", condition.holds), result, -inf)
        return self.if_valid(result)

    def if_valid(self, result: Expr) -> Expr:
        """The result where the parameters are valid, and NaN elsewhere."""
        for condition in self.on_parameters():
            result = choose(self.builder.reduce("min", condition.holds), result, np.nan)
        return result

    def log_tail(self, x: Expr, side: Side) -> Expr:
        """log P(X <= x), or log P(X > x)."""
        low, high = self.ends()
        is_count = self.distribution.support.whole
        if is_count:
            x = apply("floor", x)
        result = self._log_tail_inside(x, side, low, high)
        if x.known or high.number != inf:
            result = choose(apply("le", high, x), 0 if side == "cdf" else -inf, result)
        if x.known or low.number != -inf:
            is_below = apply("lt" if is_count else "le", x, low)
            result = choose(is_below, -inf if side == "cdf" else 0, result)
        return result

    def _log_tail_inside(self, x: Expr, side: Side, low: Expr, high: Expr) -> Expr:
        """The log tail between the support's ends: as declared, from the other, or as a sum."""
        declared = self.distribution
        own = declared.log_cdf if side == "cdf" else declared.log_sf
        other = declared.log_sf if side == "cdf" else declared.log_cdf
        if own:
            return self.number(own, x=x)
        if other:
            return apply("log1mexp", self.number(other, x=x))
        if side == "cdf":
            return self._log_sum(low, apply("min", x, high))
        if high.number != inf:
            return self._log_sum(apply("max", x + 1, low), high)
        return apply("log1mexp", apply("min", self.log_tail(x, "cdf"), 0))

    def _log_sum(self, first: Expr, last: Expr) -> Expr:
        """The log of the sum of the probabilities of the counts from `first` to `last`."""
        count = hole("k")
        log_density = self.number(self.distribution.log_density, x=count)
        return apply("log_series", log_density, count, first, last)

    def _just_below(self, lower: Expr) -> Expr:
        """The point whose CDF is the probability of falling short of an inclusive bound."""
        return -apply("floor", -lower) - 1 if self.distribution.support.whole else lower

    def log_mass(self, lower: Expr, upper: Expr) -> Expr:
        """log P(lower <= X <= upper)"""
        if lower == NO_LOWER:
            return ZERO if upper == NO_UPPER else self.log_tail(upper, "cdf")
        start = self._just_below(lower)
        above = self.log_tail(start, "sf")
        if upper == NO_UPPER:
            return above
        below = self.log_tail(upper, "cdf")
        from_right = scalar_formula(log_difference, above, self.log_tail(upper, "sf"))
        from_left = scalar_formula(log_difference, below, self.log_tail(start, "cdf"))
        result = choose(apply("lt", above, log(0.5)), from_right, from_left)
        if upper.known:
            result = choose(apply("eq", upper, inf), above, result)
        return choose(apply("eq", lower, -inf), below, result) if lower.known else result

    def log_normaliser(self, lower: Expr, upper: Expr) -> Expr:
        """What truncation takes from the log density. It rules out where only rounding is left."""
        mass = self.log_mass(lower, upper)
        return mass if mass.known else choose(apply("lt", LEAST_LOG_MASS, mass), mass, inf)

    def quantile(self, log_p: Expr, log_q: Expr) -> Expr:
        """The least x whose CDF reaches p, where q is 1 - p."""
        if self.distribution.quantile:
            return self.number(self.distribution.quantile, log_p=log_p, log_q=log_q)
        x = hole("x")
        slack = COUNT_SLACK if self.distribution.support.whole else 0.0
        # Whether the CDF at x falls short of p, as the smaller tail tells it.
        short = choose(
            apply("lt", log_p, log_q),
            apply("lt", self.log_tail(x, "cdf"), log_p - slack),
            apply("lt", log_q + slack, self.log_tail(x, "sf")),
        )
        low, high = self.ends()
        if high == NO_UPPER and not (self.distribution.log_cdf or self.distribution.log_sf):
            # The CDF is a sum of x terms, so the search must not begin at a huge x.
            high = low + REACHES[0]
            for reach in REACHES[1:]:
                high = choose(substitute(short, {x: high}), low + reach, high)
            high = choose(substitute(short, {x: high}), np.nan, high)
            return apply("min", apply("bisect", apply("eq", short, 0), x, low, high), high)
        return apply("bisect", apply("eq", short, 0), x, low, high)

    def draw(self, lower: Expr = NO_LOWER, upper: Expr = NO_UPPER) -> Value:
        """A random outcome between inclusive bounds."""
        bounded = lower != NO_LOWER or upper != NO_UPPER
        if self.distribution.draw and not bounded:
            return self.value(self.distribution.draw)
        u = as_number(operate(self.builder, "random_uniform", ZERO))
        mass = self.log_mass(lower, upper)
        log_p = apply("log", u) + mass
        log_q = apply("log1p", -u) + mass
        if lower != NO_LOWER:
            log_p = apply("logsumexp", log_p, self.log_tail(self._just_below(lower), "cdf"))
        if upper != NO_UPPER:
            log_q = apply("logsumexp", log_q, self.log_tail(upper, "sf"))
        x = self.quantile(apply("min", log_p, 0), apply("min", log_q, 0))
        return apply("min", apply("max", x, lower), upper) if bounded else x


def can_draw(distribution: Distribution, bounded: bool) -> bool:
    """Whether `Law.draw` works. Inverting a CDF numerically needs parameters that are numbers."""
    invertible = distribution.has_cdf and distribution.of_numbers
    return invertible or (bool(distribution.draw) and not bounded)
