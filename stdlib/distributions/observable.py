"""Functions and constraints that are written with `~` so that they can be observed."""

from math import inf

from bmodel.stdlib.distribution import BINARY, COUNT, INTEGER, REAL, Distribution, Rule
from bmodel.stdlib.symbolic import F, Symbolic


def within(a: Symbolic, b: Symbolic, x: Symbolic, digits: Symbolic) -> Symbolic:
    """a <= b, where a tie counts only if x is even in its last digit."""
    half = x * F.pow(10, digits) / 2
    return F.ifelse(F.lt(F.abs(half - F.rint(half)), 0.25), F.le(a, b), F.lt(a, b))


def half_unit(digits: Symbolic) -> Symbolic:
    return F.pow(10, -digits) / 2


INTERVAL = Distribution(
    "dinterval",
    "The number of cut points below a value",
    {"t": REAL, "c": REAL["k"]},
    COUNT,
    lambda: 0,
    upper=lambda c: F.length(c),
    outcome_rules=(
        Rule(lambda x, t, c: F.lt(F.at(F.c(-inf, c), x + 1), t), "{t} to be above {c}, given {x}"),
        Rule(lambda x, t, c: F.le(t, F.at(F.c(c, inf), x + 1)), "{t} to be at most {c}, given {x}"),
    ),
    value=lambda t, c: F.sum(F.lt(c, t)),
)
ELEMENTWISE_SUM = Distribution(
    "dsum",
    "The sum of its arguments, element by element",
    {"terms": REAL["*"]},
    REAL["*"],
    lambda: 0,
    outcome_rules=(Rule(lambda x, terms: F.equation(terms, x), "{terms} to add up to {x}"),),
    value=lambda terms: terms,
    variadic="+",
)
TOTAL = Distribution(
    "sum",
    "The sum of all the elements of its arguments",
    {"terms": REAL["k"]},
    REAL,
    lambda: 0,
    outcome_rules=(Rule(lambda x, terms: F.equation(F.sum(terms), x), "{terms} to add up to {x}"),),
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
        Rule(
            lambda x, t, digits: within(x - half_unit(digits), t, x, digits), "{t} to round to {x}"
        ),
        Rule(
            lambda x, t, digits: within(t, x + half_unit(digits), x, digits), "{t} to round to {x}"
        ),
    ),
    value=lambda t, digits: F.div(F.rint(t * F.pow(10, digits)), F.pow(10, digits)),
)
CONSTRAINT = Distribution(
    "dconstraint",
    "Whether a condition holds",
    {"cond": REAL},
    BINARY,
    lambda: 0,
    outcome_rules=(
        Rule(lambda x, cond: F.ifelse(x, F.ne(cond, 0), F.eq(cond, 0)), "{cond} to agree with {x}"),
    ),
    value=lambda cond: F.ne(cond, 0),
)
LOG_LIKELIHOOD = Distribution(
    "dloglik",
    "A term added to the log likelihood",
    {"loglik": REAL},
    REAL,
    lambda loglik: loglik,
)
RANKS = Distribution(
    "drank",
    "The order of latent values",
    {"z": REAL["n"]},
    REAL["n"],
    lambda: 0,
    outcome_rules=(Rule(lambda x, z: F.in_order(x, z), "{z} to be in the order of {x}"),),
)
