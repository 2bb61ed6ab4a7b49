"""Those of GeoBUGS and NIMBLE that the language cannot express. A model may redefine them."""

from dataclasses import replace
from functools import cache

from sympy import Symbol, exp, log, pi

from bmodel.stdlib.distribution import (
    ORDINAL,
    POSITIVE,
    REAL,
    Distribution,
    Requirement,
    near,
    special_case,
    substituted,
)
from bmodel.stdlib.distributions import spatial
from bmodel.stdlib.distributions.continuous import NORMAL
from bmodel.stdlib.distributions.multivariate import MULTIVARIATE_NORMAL, definite, is_definite
from bmodel.stdlib.symbolic import F, Symbolic

# Of the field's variance. It is added to a prediction's, which is 0 at a site of the field itself.
LEAST_VARIANCE = 1e-10


def _matern_correlation(distance: Symbolic, phi: Symbolic, nu: Symbolic) -> Symbolic:
    is_apart = F.lt(0, distance)
    reach = phi * F.ifelse(is_apart, distance, 1)
    correlation = 2 * exp(nu * log(reach / 2) - F.lgamma(nu)) * F.kv(nu, reach)
    # The usual values of nu have closed forms, which take a small part of the time.
    for usual, polynomial in {0.5: 1, 1.5: 1 + reach, 2.5: 1 + reach + reach**2 / 3}.items():
        correlation = F.ifelse(F.if_known(F.eq(nu, usual)), polynomial * exp(-reach), correlation)
    return F.ifelse(is_apart, correlation, 1)


def _multivariate_car_log_density(
    x: Symbolic, adj: Symbolic, weights: Symbolic, num: Symbolic, omega: Symbolic
) -> Symbolic:
    """The sum has a term for each link and each element of omega."""
    p = F.nrow(omega)
    link = F.rep(F.along(adj), F.rep(p * p, F.length(adj)))
    first, second = (F.rep(F.c(each(omega)), F.length(adj)) for each in (F.row, F.col))

    def gaps(variable: Symbolic) -> Symbolic:
        here, there = (
            F.at(F.c(x), variable + p * (F.at(area, link) - 1))
            for area in (spatial.area_of_link(num), adj)
        )
        return here - there

    coefficients = F.at(weights, link) * F.at(F.c(omega), first + p * (second - 1))
    rank = F.length(num) - F.components(adj, num)
    constant = rank * (F.logdet(omega) - p * log(2 * pi)) / 2
    return constant + F.total(-coefficients * gaps(first) * gaps(second) / 4)


MULTIVARIATE_CAR = Distribution(
    "mv.car",
    "Intrinsic autoregression of p variables, each of which sums to zero",
    {name: spatial.NEIGHBOURS[name] for name in ("adj", "weights", "num")} | {"omega": REAL["pp"]},
    REAL["pn"],
    _multivariate_car_log_density,
    requires=(*spatial.LINKS, definite("omega", lambda omega: is_definite(omega))),
    outcome_rules=(
        Requirement(
            lambda x, num: near(F.matmul(x, F.le(0, num)), 0), "each row of {x} to add up to 0"
        ),
    ),
    geometry="sum_zero",
    zero_where=lambda num, omega: F.outer(F.lt(0, F.seq(F.nrow(omega))), F.eq(num, 0)),
)
MATERN = spatial.gaussian_field(
    "spatial.matern", "Matern", {"phi": POSITIVE, "nu": POSITIVE}, _matern_correlation
)
JOINT_PREDICTION = Distribution(
    "spatial.pred",
    "A Gaussian field at new sites, jointly, given the node that is the field at the old ones",
    {"mean": REAL["m"], "east": REAL["m"], "north": REAL["m"], "field": REAL["d"]},
    REAL["m"],
    lambda: 0,
    needs_model=True,
    continues="field",
)
PREDICTION = replace(
    JOINT_PREDICTION,
    name="spatial.unipred",
    title="A Gaussian field at one new site, given the node that is the field at the old ones",
    parameters={"mean": REAL, "east": REAL, "north": REAL, "field": REAL["d"]},
    support=REAL,
)
CHINESE_RESTAURANT = Distribution(
    "dCRP",
    "Chinese restaurant process, whose clusters have labels from 1 to labels in any order",
    {"conc": POSITIVE, "size": ORDINAL, "labels": ORDINAL},
    ORDINAL["n"],
    lambda x, conc, size, labels: (
        F.log_seating(x, conc, labels) + F.lgamma(conc) - F.lgamma(conc + size)
    ),
    upper=lambda labels: labels,
    requires=(
        Requirement(lambda size, labels: F.le(labels, size), "{labels} to be at most {size}"),
    ),
    defaults={"labels": lambda size: size},
    size_parameter="size",
    labels_parameter="labels",
    draw=lambda conc, size, labels: F.random_seating(F.seq(size), conc, labels),
)


def in_field(name: str) -> str:
    """What a prediction calls a parameter of its field."""
    return f"field.{name}"


@cache
def kriging(prediction: Distribution, field: Distribution) -> Distribution:
    """A prediction's normal law, which has the field's parameters after its own."""
    of_field = {name: Symbol(in_field(name)) for name in field.parameters}
    new = (Symbol("east"), Symbol("north"))
    old = (of_field["east"], of_field["north"])

    def correlations(first: Symbolic, second: Symbolic) -> Symbolic:
        assert field.correlation
        distance = spatial.distances(first, second)
        return substituted(field.correlation, of_field | {"distance": distance})

    across = correlations(new, old)
    weights = F.matmul(across, F.inverse(correlations(old, old)))
    mean = Symbol("mean") + F.matmul(weights, Symbol("field") - of_field["mean"])
    if prediction.scalar:
        variance = F.max(1 - F.sum(weights * across), 0) + LEAST_VARIANCE
        arguments = {"mean": F.sum(mean), "tau": of_field["tau"] / variance}
    else:
        left = correlations(new, new) - F.matmul(weights, F.t(across))
        covariance = (left + F.t(left)) / 2 + LEAST_VARIANCE * F.eq(F.row(left), F.col(left))
        arguments = {"mean": mean, "prec": of_field["tau"] * F.inverse(covariance)}
    parameters = {in_field(name): domain for name, domain in field.parameters.items()}
    return special_case(
        NORMAL if prediction.scalar else MULTIVARIATE_NORMAL,
        prediction.name,
        prediction.title,
        prediction.parameters | parameters,
        lambda: arguments,
        support=prediction.support,
        uses_arrays=True,
    )
