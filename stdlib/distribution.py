"""What it takes to declare a distribution."""

from dataclasses import dataclass, field, replace
from math import inf
from typing import Any, Literal

import sympy

from bmodel.stdlib.symbolic import F, Formula, Symbolic, written_out


@dataclass(frozen=True)
class Domain:
    """The values that a parameter or an outcome may take, element by element.

    `shape` has a letter for each axis, and equal letters must have equal sizes. "*" is any shape.
    """

    text: str
    lower: float = -inf
    upper: float = inf
    whole: bool = False
    above: bool = False  # the lower end is left out
    shape: str = ""

    def __getitem__(self, shape: str) -> "Domain":
        return replace(self, shape=shape)


REAL = Domain("a number")
POSITIVE = Domain("positive", 0, above=True)
NON_NEGATIVE = Domain("zero or more", 0)
UNIT = Domain("between 0 and 1", 0, 1)
POSITIVE_UNIT = Domain("above 0 and at most 1", 0, 1, above=True)
BINARY = Domain("0 or 1", 0, 1, whole=True)
COUNT = Domain("a whole number, zero or more", 0, whole=True)
ORDINAL = Domain("a whole number, 1 or more", 1, whole=True)
INTEGER = Domain("a whole number", whole=True)

Geometry = Literal["free", "simplex", "definite", "correlation", "sum_zero"]


@dataclass(frozen=True)
class Rule:
    """A condition, and what to say when it fails.

    `{name}` in the text shows an argument, or the outcome x. `found` is a figure to quote.
    """

    holds: Formula
    text: str
    found: Formula | None = None


@dataclass(frozen=True, eq=False)
class Distribution:
    """A distribution in BUGS's parameterisation. Its formulas name the outcome `x`.

    `lower` and `upper` narrow the support by the parameters. `requires` holds further conditions
    on the parameters, and `outcome_rules` on x. `geometry` is the shape of a continuous
    multivariate support, and `zero_where` marks its elements that are fixed at 0. Each of `forms`
    takes another set of named parameters and returns those that it replaces.

    `log_cdf` and `log_sf` need only hold inside the support, and either gives the other.
    `quantile` gets the logs of the probabilities below and above, `log_p` and `log_q`. Without it
    the CDF is inverted numerically, and without `draw` the quantile is used. `centring` gives
    the location and the precision of a location-scale family.

    An observable function has a `value`, which an unobserved outcome simply takes. With `variadic`
    its arguments are first joined by that function. Formulas with `uses_arrays` cannot
    be summed or inverted over the outcome.
    """

    name: str
    title: str
    parameters: dict[str, Domain]
    support: Domain
    log_density: Formula
    aliases: tuple[str, ...] = ()
    lower: Formula | None = None
    upper: Formula | None = None
    requires: tuple[Rule, ...] = ()
    outcome_rules: tuple[Rule, ...] = ()
    geometry: Geometry = "free"
    zero_where: Formula | None = None
    forms: tuple[Formula, ...] = ()
    defaults: dict[str, Formula] = field(default_factory=dict)
    log_cdf: Formula | None = None
    log_sf: Formula | None = None
    quantile: Formula | None = None
    draw: Formula | None = None
    centring: Formula | None = None
    value: Formula | None = None
    variadic: str = ""
    improper: bool = False
    uses_arrays: bool = False

    @property
    def scalar(self) -> bool:
        return not self.support.shape

    @property
    def of_numbers(self) -> bool:
        return not self.uses_arrays and not any(p.shape for p in self.parameters.values())

    @property
    def has_cdf(self) -> bool:
        has_least = self.support.lower > -inf or bool(self.lower)
        summable = self.support.whole and has_least and self.of_numbers
        return self.scalar and not self.value and bool(self.log_cdf or self.log_sf or summable)


def special_case(
    base: Distribution,
    name: str,
    title: str,
    parameters: dict[str, Domain],
    arguments: Formula,
    **changes: Any,
) -> Distribution:
    """Declare a distribution as `base` with the parameters that `arguments` returns."""

    def given(formula: Formula | None) -> Formula | None:
        return formula and (lambda: substituted(formula, written_out(arguments)))

    inherited = ("log_density", "lower", "upper", "log_cdf", "log_sf", "quantile", "draw")
    formulas: dict[str, Any] = {part: given(getattr(base, part)) for part in inherited}
    formulas |= {"support": base.support, "geometry": base.geometry} | changes
    return Distribution(name, title, parameters, **formulas)


def transformed(
    base: Distribution,
    name: str,
    title: str,
    parameters: dict[str, Domain],
    support: Domain,
    arguments: Formula,
    inverse: Formula,
    log_slope: Formula,
    **changes: Any,
) -> Distribution:
    """Declare the law of x when an increasing function of it follows `base`.

    `arguments` gives the base's parameters and its outcome `x`, `log_slope` the log of that
    outcome's derivative, and `inverse` takes a base outcome `y` back.
    """
    plain = special_case(base, name, title, parameters, arguments)

    def back(formula: Formula | None) -> Formula | None:
        return formula and (lambda: substituted(inverse, {"y": written_out(formula)}))

    formulas: dict[str, Any] = {
        "support": support,
        "log_density": lambda: written_out(plain.log_density) + written_out(log_slope),
        "quantile": back(plain.quantile),
        "draw": back(plain.draw),
    }
    return replace(plain, **formulas | changes)


def substituted(formula: Formula, values: dict[str, Symbolic]) -> Symbolic:
    symbols = {sympy.Symbol(name): sympy.sympify(value) for name, value in values.items()}
    return sympy.sympify(written_out(formula)).xreplace(symbols)


def near(a: Symbolic, b: Symbolic) -> Symbolic:
    """Equal but for the rounding of numbers that were typed or summed."""
    return F.le(F.abs(a - b), 1e-6 * (1 + F.abs(b)))
