"""The dialects, each as a record of what it does where they disagree."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from math import pi
from typing import Literal

from bmodel.stdlib import functions
from bmodel.stdlib.distribution import Distribution
from bmodel.stdlib.distributions import discrete, spatial
from bmodel.stdlib.symbolic import Formula

Dialect = Literal["jags", "openbugs", "nimble"]
"""A dialect's name, as users and saved fits give it."""


@dataclass(frozen=True, eq=False)
class Behaviours:
    """What one dialect does. Binding asks these fields, and never which dialect it is in."""

    title: str
    # The functions, by name, to which it gives a meaning of its own.
    functions: Mapping[str, Formula]
    # The same for distributions.
    distributions: Mapping[str, Distribution] = field(default_factory=dict)
    # Numbers that it predefines, beyond TRUE, FALSE and Inf.
    constants: Mapping[str, float] = field(default_factory=dict)
    # Whether `1:n-1` is `1:(n-1)`.
    wide_ranges: bool = False
    # Whether the arrays in its data files are filled row by row.
    fills_by_rows: bool = False
    # Whether `I(,)` censors. If not, it truncates.
    interval_censors: bool = False
    # Whether `I(,)` is refused on a distribution with unknown parameters.
    interval_needs_known_parameters: bool = False
    # Whether priors may bound each other.
    allows_rings: bool = False
    # The laws of counts whose observed values need not be whole.
    fractional_counts: tuple[Distribution, ...] = ()
    # Whether a one-column matrix times a one-row matrix is always their outer product.
    outer_products: bool = False
    # Whether the d, p and q functions take R's parameters, and not those of BUGS.
    r_parameters: bool = False
    # Whether they also have R's defaults, and take options such as `log` by position.
    r_defaults: bool = False


BEHAVIOURS: dict[Dialect, Behaviours] = {
    "jags": Behaviours(
        "JAGS",
        functions={"interp.lin": functions.interpolate_or_level},
        interval_needs_known_parameters=True,
    ),
    "openbugs": Behaviours(
        "OpenBUGS",
        functions={"interp.lin": functions.interpolate_or_extrapolate},
        distributions={"dhyper": discrete.OPENBUGS_HYPERGEOMETRIC},
        wide_ranges=True,
        fills_by_rows=True,
        interval_censors=True,
        allows_rings=True,
        fractional_counts=(discrete.POISSON, discrete.BINOMIAL),
    ),
    "nimble": Behaviours(
        "NIMBLE",
        functions={
            "interp.lin": functions.interpolate_or_level,
            "round": functions.round_half_away_from_zero,
        },
        distributions={"car.normal": spatial.NIMBLE_CAR},
        constants={"pi": pi},
        outer_products=True,
        r_parameters=True,
        r_defaults=True,
    ),
}


@cache
def behaviours_of(dialect: Dialect, certain: bool, allows_rings: bool) -> Behaviours:
    """The behaviours that a model is bound with.

    Where the dialect is not `certain`, it gets none of the liberties that could hide a mistake:
    an undefined `pi`, say, is then more likely a probability that has no prior yet.
    """
    behaviours = replace(BEHAVIOURS[dialect], allows_rings=allows_rings)
    if certain:
        return behaviours
    return replace(behaviours, constants={}, fractional_counts=(), r_defaults=False)
