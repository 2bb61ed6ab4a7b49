"""Functions and constraints that are written with `~` so that they can be observed."""

from math import inf, nan

from bmodel.stdlib.distribution import (
    BINARY,
    COUNT,
    INTEGER,
    REAL,
    Coarsening,
    Distribution,
    Requirement,
)
from bmodel.stdlib.symbolic import F, Symbolic


def within(a: Symbolic, b: Symbolic, x: Symbolic, digits: Symbolic) -> Symbolic:
    """Whether a <= b, where a tie counts only if x is even in its last digit."""
    half = x * F.pow(10, digits) / 2
    return F.ifelse(F.lt(F.abs(half - F.rint(half)), 0.25), F.le(a, b), F.lt(a, b))


def half_unit(digits: Symbolic) -> Symbolic:
    """Half of the last decimal place that is kept."""
    return F.pow(10, -digits) / 2


def _least_that_rounds_to(x: Symbolic, digits: Symbolic) -> Symbolic:
    """The least whole number that rounds to x. A tie goes to the even side only."""
    end = x - half_unit(digits)
    nearest = -F.floor(-end)
    return F.ifelse(within(end, nearest, x, digits), nearest, nearest + 1)


def _cut_below(x: Symbolic, c: Symbolic) -> Symbolic:
    return F.at(F.c(-inf, c), x + 1)


def _cut_above(x: Symbolic, c: Symbolic) -> Symbolic:
    return F.at(F.c(c, inf), x + 1)


INTERVAL = Distribution(
    "dinterval",
    "The number of cut points below a value",
    {"t": REAL, "c": REAL["k"]},
    COUNT,
    lambda: 0,
    upper=lambda c: F.length(c),
    outcome_rules=(
        Requirement(lambda x, t, c: F.lt(_cut_below(x, c), t), "{t} to be above {c}, given {x}"),
        Requirement(lambda x, t, c: F.le(t, _cut_above(x, c)), "{t} to be at most {c}, given {x}"),
    ),
    value=lambda t, c: F.sum(F.lt(c, t)),
    coarsening=Coarsening(
        subject="t",
        ends=(_cut_below, _cut_above),
        whole_ends=(lambda x, c: F.floor(_cut_below(x, c)) + 1, _cut_above),
    ),
    constrains_prior=True,
)
ELEMENTWISE_SUM = Distribution(
    "dsum",
    "The sum of its arguments, element by element",
    {"terms": REAL["*"]},
    REAL["*"],
    lambda: 0,
    outcome_rules=(Requirement(lambda x, terms: F.equation(terms, x), "{terms} to add up to {x}"),),
    value=lambda terms: terms,
    variadic="+",
)
TOTAL = Distribution(
    "sum",
    "The sum of all the elements of its arguments",
    {"terms": REAL["k"]},
    REAL,
    lambda: 0,
    outcome_rules=(
        Requirement(lambda x, terms: F.equation(F.sum(terms), x), "{terms} to add up to {x}"),
    ),
    value=lambda terms: F.sum(terms),
    variadic="c",
)
ROUNDED = Distribution(
    "dround",
    "A value rounded to some decimal places",
    {"t": REAL, "digits": INTEGER},
    REAL,
    lambda: 0,
    outcome_rules=(
        Requirement(
            lambda x, t, digits: within(x - half_unit(digits), t, x, digits), "{t} to round to {x}"
        ),
        Requirement(
            lambda x, t, digits: within(t, x + half_unit(digits), x, digits), "{t} to round to {x}"
        ),
    ),
    value=lambda t, digits: F.div(F.rint(t * F.pow(10, digits)), F.pow(10, digits)),
    coarsening=Coarsening(
        subject="t",
        ends=(lambda x, digits: x - half_unit(digits), lambda x, digits: x + half_unit(digits)),
        whole_ends=(_least_that_rounds_to, lambda x, digits: -_least_that_rounds_to(-x, digits)),
    ),
)
CONSTRAINT = Distribution(
    "dconstraint",
    "Whether a condition holds",
    {"cond": REAL},
    BINARY,
    lambda: 0,
    outcome_rules=(
        Requirement(
            lambda x, cond: F.ifelse(x, F.ne(cond, 0), F.eq(cond, 0)), "{cond} to agree with {x}"
        ),
    ),
    value=lambda cond: F.ne(cond, 0),
    constrains_prior=True,
)
LOG_LIKELIHOOD = Distribution(
    "dloglik",
    "A term added to the log likelihood",
    {"loglik": REAL},
    REAL,
    lambda loglik: loglik,
    is_likelihood_term=True,
    placeholder=0,
)
RANKS = Distribution(
    "drank",
    "The order of latent values",
    {"z": REAL["n"]},
    REAL["n"],
    lambda: 0,
    outcome_rules=(Requirement(lambda x, z: F.in_order(x, z), "{z} to be in the order of {x}"),),
    orders="z",
    placeholder=nan,
)
