"""Random walks, conditional autoregressions and Gaussian fields."""

from dataclasses import replace

from sympy import exp, log, pi, sqrt

from bmodel.stdlib.distribution import (
    BINARY,
    COUNT,
    NON_NEGATIVE,
    ORDINAL,
    POSITIVE,
    REAL,
    Distribution,
    Domain,
    Requirement,
    near,
    special_case,
    substituted,
)
from bmodel.stdlib.distributions.multivariate import MULTIVARIATE_NORMAL
from bmodel.stdlib.symbolic import F, Formula, Symbolic


def _increments(v: Symbolic) -> Symbolic:
    """The differences between successive elements."""
    earlier = F.seq(F.length(v) - 1)
    return F.at(v, earlier + 1) - F.at(v, earlier)


def area_of_link(num: Symbolic) -> Symbolic:
    """The area that each link starts from."""
    return F.rep(F.along(num), num)


def _gaps(x: Symbolic, adj: Symbolic, num: Symbolic) -> Symbolic:
    """The difference across each link. Every pair of neighbours has two links."""
    return F.at(x, area_of_link(num)) - F.at(x, adj)


def _intrinsic_log_density(
    x: Symbolic, adj: Symbolic, w: Symbolic, num: Symbolic, tau: Symbolic, c: Symbolic
) -> Symbolic:
    """The log density of an intrinsic autoregression on a map of c components."""
    rank = F.length(num) - c
    return rank * (log(tau) - log(2 * pi)) / 2 + F.total(-tau * w * _gaps(x, adj, num) ** 2 / 4)


def distances(first: Symbolic, second: Symbolic) -> Symbolic:
    """The matrix of the distances between two sets of sites, each given as (east, north)."""
    table = F.outer(first[0], second[0])
    row = F.row(table)
    column = F.col(table)
    return sqrt(
        sum((F.at(a, row) - F.at(b, column)) ** 2 for a, b in zip(first, second, strict=True))
    )


def gaussian_field(
    name: str, kind: str, shape: dict[str, Domain], correlation: Formula
) -> Distribution:
    """Declare a normal vector whose correlations are a function of its sites' distances."""

    def precision(east: Symbolic, north: Symbolic, tau: Symbolic) -> Symbolic:
        distance = distances((east, north), (east, north))
        return {"prec": tau * F.inverse(substituted(correlation, {"distance": distance}))}

    return special_case(
        MULTIVARIATE_NORMAL,
        name,
        f"Gaussian field with {kind} correlation",
        {"mean": REAL["d"], "east": REAL["d"], "north": REAL["d"], "tau": POSITIVE} | shape,
        precision,
        location="mean",
        correlation=correlation,
    )


def _disc_correlation(u: Symbolic) -> Symbolic:
    """The share by which two discs overlap whose centres are u diameters apart."""
    return 2 / pi * (F.acos(u) - u * sqrt(1 - u**2))


SUMS_TO_ZERO = Requirement(lambda x: near(F.sum(x), 0), "{x} to add up to 0")
LINKS = (
    Requirement(
        lambda adj, num: F.eq(F.sum(num), F.length(adj)), "{num} to add up to the length of {adj}"
    ),
    Requirement(
        lambda adj, num: F.le(adj, F.length(num)), "{adj} to name only areas that {num} has"
    ),
    Requirement(
        lambda adj, num: F.mutual(adj, num), "each pair of neighbours in {adj} to occur both ways"
    ),
)
NEIGHBOURS = {"adj": ORDINAL["l"], "weights": REAL["l"], "num": COUNT["n"], "tau": POSITIVE}

RANDOM_WALK = Distribution(
    "drw1",
    "First-order random walk",
    {"tau": POSITIVE, "times": REAL["n"]},
    REAL["n"],
    lambda x, tau, times: (
        F.total(
            -tau * _increments(x) ** 2 / _increments(times) / 2
            - log(2 * pi * _increments(times)) / 2
        )
        + (F.length(x) - 1) * log(tau) / 2
    ),
    requires=(
        Requirement(lambda times: F.lt(0, _increments(times)), "{times} to be in increasing order"),
    ),
    geometry="sum_zero",
)
INTRINSIC_CAR = Distribution(
    "car.normal",
    "Intrinsic conditional autoregression that sums to zero",
    NEIGHBOURS,
    REAL["n"],
    lambda x, adj, weights, num, tau: _intrinsic_log_density(
        x, adj, weights, num, tau, F.components(adj, num)
    ),
    requires=LINKS,
    outcome_rules=(SUMS_TO_ZERO,),
    geometry="sum_zero",
    zero_where=lambda num: F.eq(num, 0),
)
NIMBLE_CAR = Distribution(
    "dcar_normal",
    "Intrinsic conditional autoregression",
    NEIGHBOURS | {"c": COUNT, "zero_mean": BINARY},
    REAL["n"],
    lambda x, adj, weights, num, tau, c: _intrinsic_log_density(x, adj, weights, num, tau, c),
    requires=LINKS,
    defaults={
        "weights": lambda adj: F.lt(0, adj),
        "c": lambda adj, num: F.components(adj, num),
        "zero_mean": lambda: 0,
    },
    zero_sum_switch="zero_mean",
    improper=True,
)
ROBUST_CAR = replace(
    INTRINSIC_CAR,
    name="car.l1",
    title="Intrinsic autoregression in absolute differences that sums to zero",
    log_density=lambda x, adj, weights, num, tau: (
        (F.length(num) - F.components(adj, num)) * log(tau / 2)
        + F.total(-tau * weights * F.abs(_gaps(x, adj, num)) / 2)
    ),
)


def _proper_precision(
    C: Symbolic, adj: Symbolic, num: Symbolic, M: Symbolic, gamma: Symbolic
) -> Symbolic:
    """The precision matrix of a proper autoregression, for tau = 1."""
    return F.diag(1 / M) - gamma * F.neighbours(C / F.at(M, area_of_link(num)), adj, num)


def _proper_log_density(
    x: Symbolic,
    mean: Symbolic,
    C: Symbolic,
    adj: Symbolic,
    num: Symbolic,
    M: Symbolic,
    tau: Symbolic,
    gamma: Symbolic,
) -> Symbolic:
    """The log density of a proper autoregression.

    The determinant comes from eigenvalues that the data fix, so a step costs one pass.
    """
    spectrum = F.eigenvalues(F.neighbours(C, adj, num) * F.outer(1 / sqrt(M), sqrt(M)))
    residual = x - mean
    area = area_of_link(num)
    own = log(tau / (2 * pi)) / 2 + log((1 - gamma * spectrum) / M) / 2 - tau * residual**2 / M / 2
    shared = tau * gamma * C / F.at(M, area) * F.at(residual, area) * F.at(residual, adj) / 2
    return F.total(own) + F.total(shared)


def _equal_weights(num: Symbolic) -> dict[str, Symbolic]:
    """The C and M with which each area is centred on the mean of its neighbours."""
    return {"C": F.rep(1 / F.max(num, 1), num), "M": 1 / F.max(num, 1)}


PROPER: dict[str, Domain] = {
    "mean": REAL["n"],
    "C": REAL["l"],
    "adj": ORDINAL["l"],
    "num": COUNT["n"],
    "M": POSITIVE["n"],
    "tau": POSITIVE,
    "gamma": REAL,
}
_PROPER_CAR = special_case(
    MULTIVARIATE_NORMAL,
    "car.proper",
    "Proper conditional autoregression",
    PROPER,
    lambda C, adj, num, M, tau, gamma: {"prec": tau * _proper_precision(C, adj, num, M, gamma)},
    log_density=_proper_log_density,
    support=REAL["n"],
    requires=LINKS,
    location="mean",
)
_MULTIBUGS_PROPER_CAR = replace(
    _PROPER_CAR,
    title="Proper conditional autoregression, in MultiBUGS's order",
    parameters={name: PROPER[name] for name in ("adj", "C", "num", "mean", "M", "tau", "gamma")},
)
PROPER_CAR = replace(
    _PROPER_CAR,
    aliases=("dcar_proper",),
    other_order=_MULTIBUGS_PROPER_CAR,
    forms=(
        lambda mu, C, adj, num, M, tau, gamma: {"mean": mu},
        lambda mean, adj, num, tau, gamma: _equal_weights(num),
        lambda mu, adj, num, tau, gamma: {"mean": mu} | _equal_weights(num),
    ),
    signed=("mu",),
)
POWERED_EXPONENTIAL = gaussian_field(
    "spatial.exp",
    "powered exponential",
    {"phi": POSITIVE, "kappa": Domain("above 0 and at most 2", 0, 2, above=True)},
    lambda distance, phi, kappa: exp(-F.pow(phi * distance, kappa)),
)
DISC = gaussian_field(
    "spatial.disc",
    "disc",
    {"alpha": NON_NEGATIVE},
    lambda distance, alpha: _disc_correlation(F.min(distance / alpha, 1)),
)
