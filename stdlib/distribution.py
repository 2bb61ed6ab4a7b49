"""What it takes to declare a distribution."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any, Literal

import sympy

from bmodel.stdlib.symbolic import F, Formula, Symbolic, written_out

ANY_SHAPE = "*"
NEAR_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Domain:
    """The values that a parameter or an outcome may take, element by element."""

    # The domain in words, for messages.
    text: str
    lower: float = -inf
    upper: float = inf
    # Whether only whole numbers belong to it.
    whole: bool = False
    # Whether the lower end is left out.
    above: bool = False
    # A letter for each axis, where equal letters must have equal sizes, or ANY_SHAPE.
    shape: str = ""

    def __getitem__(self, shape: str) -> "Domain":
        """The domain of arrays of such elements, as in `POSITIVE["k"]`."""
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
# The name of a law in `scipy.stats`, and its arguments.
SciPyLaw = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class Requirement:
    """A validity condition, and what to say when it fails."""

    holds: Formula
    # What is needed, in words. `{name}` shows an argument, or the outcome x.
    text: str
    # A figure to quote, such as the sum that should have been 1.
    found: Formula | None = None


@dataclass(frozen=True)
class Coarsening:
    """How an outcome says only that a parameter lies in an interval, as a rounded value does."""

    # The parameter that the outcome tells of.
    subject: str
    # The lower and the upper end of the interval.
    ends: tuple[Formula, Formula]
    # The least and the greatest whole number in the interval.
    whole_ends: tuple[Formula, Formula]


@dataclass(frozen=True)
class Pick:
    """The names of the parameters of a choice between two values."""

    # The probability of the first value.
    probability: str
    first: str
    second: str


@dataclass(frozen=True, eq=False)
class Distribution:
    """A distribution in BUGS's parameterisation. Its formulas name the outcome `x`.

    Whatever the rest of bmodel must do differently for a distribution, it learns from a field
    here, never from the name.
    """

    name: str
    title: str
    # In the order of a call.
    parameters: dict[str, Domain]
    support: Domain
    # It need only hold where all the conditions below do.
    log_density: Formula
    aliases: tuple[str, ...] = ()

    # Conditions

    # The least and the greatest outcome, where the parameters narrow the support.
    lower: Formula | None = None
    upper: Formula | None = None
    # Conditions on the parameters, beyond their domains.
    requires: tuple[Requirement, ...] = ()
    # Conditions on x, beyond the support.
    outcome_rules: tuple[Requirement, ...] = ()
    # The shape of a continuous multivariate support.
    geometry: Geometry = "free"
    # Marks the elements of x that are fixed at 0.
    zero_where: Formula | None = None
    # Whether the density has no finite integral.
    improper: bool = False
    # The improper prior that it tends to, as a parameter that must be positive goes to 0.
    limit: "Distribution | None" = None

    # Other ways to call it

    # Each takes another set of named parameters, and returns those that it replaces.
    forms: tuple[Formula, ...] = ()
    # Parameters of `forms` that may be zero or negative. The others, such as sd, must be positive.
    signed: tuple[str, ...] = ()
    # The values of the parameters that a call may leave out.
    defaults: dict[str, Formula] = field(default_factory=dict)
    # The function that joins any number of arguments into the only parameter.
    variadic: str = ""
    # The same law with its parameters in another order, for calls whose sizes fit only that.
    other_order: "Distribution | None" = None
    # The parameter that, when it is 1, confines x to add up to 0.
    zero_sum_switch: str = ""

    # Probabilities and draws

    # log P(X <= x) and log P(X > x). They need only hold inside the support, and either gives
    # the other.
    log_cdf: Formula | None = None
    log_sf: Formula | None = None
    # It takes `log_p` and `log_q`, the logs of the probabilities below and above. Without it the
    # CDF is inverted numerically.
    quantile: Formula | None = None
    # The quantile from the plain probabilities `p` below and `q` above. Quadrature takes it, as it
    # is much faster than a search. Draws do not, since a truncation's probabilities may underflow.
    inverse_cdf: Formula | None = None
    # The same law in `scipy.stats`, from the parameters' values in order.
    scipy: Callable[..., SciPyLaw] | None = None
    # A random outcome. Without it the quantile is used.
    draw: Formula | None = None
    # The log density of the seen elements of a vector, where `gap` marks the missing ones.
    log_marginal: Formula | None = None
    # Whether its formulas build arrays, and so cannot be summed or inverted over the outcome.
    uses_arrays: bool = False

    # What its parameters mean

    # The expected value, which may be infinite or NaN.
    mean: Formula | None = None
    # The location and the precision of a location-scale family of numbers.
    centring: Formula | None = None
    # The parameter that shifts x. This and the next two may be parameters of `forms`.
    location: str = ""
    # The matrix that grows with the square of x's scale.
    covariance_matrix: str = ""
    # The matrix that shrinks with the square of x's scale.
    precision_matrix: str = ""
    # The parameter that gives the length of x's axes, where no other's shape does.
    size_parameter: str = ""
    # The vector of which x is an index.
    indexes: str = ""
    # The vector whose elements x puts in order.
    orders: str = ""
    # For a choice between two values. They need not be whole, so a hidden coin is the unknown.
    pick: Pick | None = None

    # What it takes from the rest of the model

    # Whether its law is settled only in a model, so that `log_density` is a placeholder.
    needs_model: bool = False
    # Of a Gaussian field, the correlation of two sites at a `distance`.
    correlation: Formula | None = None
    # The parameter that is a Gaussian field, which x continues at other sites.
    continues: str = ""
    # The parameter that is the greatest label. By default no array that x indexes is shorter.
    labels_parameter: str = ""

    # Functions and constraints that are written with `~` so that they can be observed

    # The function's value, which an unobserved outcome simply takes.
    value: Formula | None = None
    # For an outcome that is a censored or rounded view of a parameter.
    coarsening: Coarsening | None = None
    # Whether observing it belongs to the prior, unless it is a coarsened datum.
    constrains_prior: bool = False
    # Whether it only adds a term to the log likelihood, so that its outcome is no datum.
    is_likelihood_term: bool = False
    # What a missing outcome is fixed at, where it is not an unknown.
    placeholder: float | None = None

    @property
    def scalar(self) -> bool:
        """Whether the outcome is one number."""
        return not self.support.shape

    @property
    def of_numbers(self) -> bool:
        """Whether every parameter is one number, and no formula builds an array."""
        return not self.uses_arrays and not any(p.shape for p in self.parameters.values())

    @property
    def is_elementwise(self) -> bool:
        """Whether the outcome and every parameter are single numbers."""
        return self.scalar and not any(domain.shape for domain in self.parameters.values())

    @property
    def has_cdf(self) -> bool:
        """Whether a CDF is declared, or can be summed from the density."""
        has_least = self.support.lower > -inf or bool(self.lower)
        summable = self.support.whole and has_least and self.of_numbers
        return self.scalar and not self.value and bool(self.log_cdf or self.log_sf or summable)

    @property
    def is_observable_function(self) -> bool:
        """Whether it is a function or a constraint, and no law of its outcome."""
        return bool(self.value) or self.placeholder is not None

    @property
    def is_flat(self) -> bool:
        """Whether it is a law of one number whose density is constant on its support."""
        if not self.scalar or self.is_observable_function or self.needs_model:
            return False
        return not sympy.sympify(written_out(self.log_density)).has(sympy.Symbol("x"))

    @property
    def can_be_aliased(self) -> bool:
        """Whether its formulas say all there is to it, so that an alias can inherit them."""
        return not (
            self.is_observable_function or self.pick or self.other_order or self.needs_model
        )

    def must_be_positive(self, name: str) -> bool:
        """Whether an argument is one like sd, whose sign is lost when its form is applied."""
        return name not in self.parameters and name not in self.signed


def with_limit(proper: Distribution, log_kernel: Formula) -> Distribution:
    """Give a distribution its improper limit, whose density lacks the normalising constant."""
    parameters = {
        name: NON_NEGATIVE if domain == POSITIVE else domain
        for name, domain in proper.parameters.items()
    }
    limit = Distribution(
        proper.name, proper.title, parameters, proper.support, log_kernel, improper=True
    )
    return replace(proper, limit=limit)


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

    inherited = (
        "log_density",
        "lower",
        "upper",
        "log_cdf",
        "log_sf",
        "quantile",
        "inverse_cdf",
        "draw",
        "mean",
    )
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
        "inverse_cdf": back(plain.inverse_cdf),
        "draw": back(plain.draw),
        "mean": None,
    }
    return replace(plain, **formulas | changes)


def substituted(formula: Formula, values: dict[str, Symbolic]) -> Symbolic:
    """A formula's expression, with these values in place of its symbols."""
    symbols = {sympy.Symbol(name): sympy.sympify(value) for name, value in values.items()}
    return sympy.sympify(written_out(formula)).xreplace(symbols)


def near(a: Symbolic, b: Symbolic) -> Symbolic:
    """Whether two numbers are equal but for the rounding of ones that were typed or summed."""
    return F.le(F.abs(a - b), NEAR_TOLERANCE * (1 + F.abs(b)))
