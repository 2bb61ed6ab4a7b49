"""A random number whose law may depend on earlier ones, computed with NumPy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bmodel.dsl.exact.refusal import require
from bmodel.dsl.ir.expr import (
    NOTHING,
    Evaluation,
    Expr,
    Operand,
    apply,
    evaluate,
    hole,
    lift,
    postorder,
    take,
)
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Floats, Ints, broadcast_rows, ints
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.laws import NO_LOWER, NO_UPPER, Law
from bmodel.stdlib.distribution import Distribution
from bmodel.stdlib.primitives import TINY

Points = dict[Expr, Floats]
"""The value of each symbol, in each of some rows."""

HUGE = 1e300  # stands in for an infinite end
LEAST_MASS = 1e-200  # that truncation may keep
MANY_SCORES = 500  # so many are worth searching for repeats
SPOT = hole("spot")  # where a tail is taken
BELOW = hole("below")  # the probability below a quantile
ABOVE = hole("above")


def symbol(number: int) -> Expr:
    """A stand-in for a random variable. It is a hole with a negative code, which no name gives."""
    return Expr("hole", array=ints([-1 - number]))


def symbols_in(*roots: Expr) -> set[Expr]:
    """The random variables that the expressions read."""
    return {node for node in postorder(*roots) if node.op == "hole" and node.array[0] < 0}


def value_at(expr: Expr, points: Points) -> Floats:
    return evaluate(expr, NOTHING, points)


def values_at(exprs: Sequence[Expr], points: Points, count: int) -> Floats:
    """A line for each expression. What they share is computed once."""
    evaluation = Evaluation(NOTHING, points)
    with np.errstate(all="ignore"):
        lines = [broadcast_rows(evaluation.value(each), count) for each in exprs]
    return np.reshape(lines, (len(exprs), count))


def at_rows(points: Points, rows: Ints) -> Points:
    return {each: values[rows] for each, values in points.items()}


def scipy_special() -> Any:
    """The module, which is loaded late because most runs never need it."""
    import scipy.special

    return scipy.special


class Tails(NamedTuple):
    """The probabilities on each side of some points. Each is accurate where it is small."""

    below: Floats
    above: Floats


def _mass_between(start: Tails, end: Tails) -> Floats:
    return np.where(start.below < 0.5, end.below - start.below, start.above - end.above)


def _normal_tails(z: Floats) -> Tails:
    ndtr = scipy_special().ndtr
    return Tails(ndtr(z), ndtr(-z))


def normal_mass(start: Floats, end: Floats) -> Floats:
    """The probability between two normal scores."""
    return _mass_between(_normal_tails(start), _normal_tails(end))


@dataclass(frozen=True, eq=False)
class RandomVariable:
    """A random number, or a plate of them. Its methods take its parents' values as `points`."""

    symbol: Expr  # stands for it in expressions
    distribution: Distribution
    arguments: dict[str, Expr]  # these may read the symbols of other variables
    lower: Expr = NO_LOWER  # this and the next truncate it
    upper: Expr = NO_UPPER

    @classmethod
    def of(cls, name: Expr, distribution: Distribution, **arguments: Operand) -> "RandomVariable":
        return cls(name, distribution, {key: lift(value) for key, value in arguments.items()})

    @property
    def discrete(self) -> bool:
        return self.distribution.support.whole

    @property
    def truncated(self) -> bool:
        return self.lower != NO_LOWER or self.upper != NO_UPPER

    @cached_property
    def parents(self) -> set[Expr]:
        return symbols_in(*self.arguments.values(), self.lower, self.upper)

    def law(self, builder: Builder | None = None) -> Law:
        return Law(builder or Builder(Memory()), self.distribution, dict(self.arguments))

    def mapped(self, change: Callable[[Expr], Expr]) -> "RandomVariable":
        """With the change made to each of its arguments and bounds."""
        arguments = {name: change(value) for name, value in self.arguments.items()}
        return replace(
            self, arguments=arguments, lower=change(self.lower), upper=change(self.upper)
        )

    def row(self, row: int, name: Expr) -> "RandomVariable":
        """One variable of a plate, under a symbol of its own."""
        return replace(self.mapped(lambda expr: take(expr, ints([row]))), symbol=name)

    @cached_property
    def log_density(self) -> Expr:
        """The log density of `symbol`, between its bounds. NaN for invalid parameters."""
        law = self.law()
        return law.guarded_log_density(self.symbol) - law.log_mass(self.lower, self.upper)

    @cached_property
    def _ends(self) -> tuple[Expr, Expr]:
        return self.law().ends()

    def ends(self, points: Points) -> tuple[Floats, Floats]:
        """Its least and its greatest value."""
        low, high, lower, upper = (
            value_at(each, points) for each in (*self._ends, self.lower, self.upper)
        )
        return np.maximum(low, lower), np.minimum(high, upper)

    @cached_property
    def _valid(self) -> Expr:
        return self.law().if_valid(lift(1))

    @cached_property
    def _log_tails(self) -> tuple[Expr, Expr]:
        return self.law().log_tail(SPOT, "cdf"), self.law().log_tail(SPOT, "sf")

    @cached_property
    def _quantile(self) -> Expr:
        law = self.law()
        if self.distribution.inverse_cdf:
            return law.number(self.distribution.inverse_cdf, p=BELOW, q=ABOVE)
        return law.quantile(apply("log", BELOW), apply("log", ABOVE))

    def _untruncated_tails(self, x: Floats, points: Points) -> Tails:
        below, above = (np.exp(value_at(f, points | {SPOT: x})) for f in self._log_tails)
        return Tails(np.where(np.isinf(x), x > 0, below), np.where(np.isinf(x), x < 0, above))

    def _untruncated_quantile(self, below: Floats, above: Floats, points: Points) -> Floats:
        return value_at(self._quantile, points | {BELOW: below, ABOVE: above})

    def _truncation(self, points: Points) -> tuple[Tails, Tails, Floats]:
        """The untruncated tails at each bound, and the probability between the bounds."""
        start, end = (
            self._untruncated_tails(value_at(bound, points), points)
            for bound in (self.lower, self.upper)
        )
        mass = _mass_between(start, end)
        return start, end, np.where(mass > LEAST_MASS, mass, np.nan)

    def mass(self) -> Floats:
        """The probability that truncation keeps."""
        with np.errstate(all="ignore"):
            _, _, mass = self._truncation({})
        return mass

    def tails(self, x: Floats, points: Points) -> Tails:
        """The probabilities below and above an x between the ends of a continuous variable."""
        with np.errstate(all="ignore"):
            here = self._untruncated_tails(x, points)
            if not self.truncated:
                return here
            start, end, mass = self._truncation(points)
            below = _mass_between(start, here) / mass
            above = _mass_between(here, end) / mass
            return Tails(np.clip(below, 0, 1), np.clip(above, 0, 1))

    @cached_property
    def _log_above(self) -> Expr:
        return self._log_tails[1] - self.law().log_mass(self.lower, self.upper)

    def mass_above(self, x: Floats, points: Points) -> Floats:
        """The probability above x, for a count with no upper limit."""
        return broadcast_rows(np.exp(value_at(self._log_above, points | {SPOT: x})), len(x))

    def step_at(self, x: Floats, points: Points) -> Floats:
        """A count's probability from its CDF, for large parameters that cancel in its density."""
        with np.errstate(all="ignore"):
            return _mass_between(
                self._untruncated_tails(x - 1, points), self._untruncated_tails(x, points)
            )

    def quantile(self, below: Floats, above: Floats, points: Points) -> Floats:
        """The point with these tails, for a continuous variable. NaN for invalid parameters."""
        low, high = self.ends(points)
        with np.errstate(all="ignore"):
            at_ends = below == 0, above == 0
            if self.truncated:
                start, end, mass = self._truncation(points)
                below = start.below + below * mass
                above = end.above + above * mass
            x = np.clip(self._untruncated_quantile(below, above, points), low, high)
        return np.select(at_ends, (low, high), x) * value_at(self._valid, points)

    def at_score(self, z: Floats, points: Points) -> Floats:
        """The point as far out as z is in a standard normal."""
        if len(z) > MANY_SCORES and not self.parents:
            z, places = np.unique(z, return_inverse=True)
        else:
            places = np.arange(len(z))
        return self.quantile(*_normal_tails(z), points)[places]

    def inside(self, z: Floats, points: Points) -> Floats:
        """The points at these scores, kept off the ends of the support."""
        x = self.at_score(z, points)
        require(not np.isnan(x).any(), f"a parameter of {self.distribution.name} can be invalid")
        low, high = self.ends(points)
        low = np.where(low == 0, TINY, np.nextafter(low, np.inf))
        high = np.nextafter(high, -np.inf)
        return np.clip(x, np.maximum(low, -HUGE), np.minimum(high, HUGE))


def score_of(tails: Tails) -> Floats:
    """The point of a standard normal that has these tails."""
    ndtri = scipy_special().ndtri
    return np.asarray(np.where(tails.below < tails.above, ndtri(tails.below), -ndtri(tails.above)))
