"""Distributions of one whole number."""

from math import inf

from sympy import Symbol, exp, log

from bmodel.stdlib.distribution import (
    BINARY,
    COUNT,
    NON_NEGATIVE,
    ORDINAL,
    POSITIVE,
    POSITIVE_UNIT,
    REAL,
    UNIT,
    Distribution,
    Domain,
    Pick,
    Requirement,
    special_case,
    transformed,
)
from bmodel.stdlib.distributions.continuous import log_gamma_draw
from bmodel.stdlib.symbolic import F, Formula, Symbolic
from bmodel.stdlib.tails import (
    log_beta,
    log_beta_below,
    log_choose,
    log_difference,
    log_gamma_above,
    log_gamma_below,
)

SOME_WEIGHT = Requirement(
    lambda prob: F.lt(0, F.sum(prob)), "some of its weights {prob} to be above 0"
)


def _hypergeometric(
    x: Symbolic, n1: Symbolic, n2: Symbolic, m: Symbolic, psi: Symbolic
) -> Symbolic:
    """The log density of Fisher's non-central hypergeometric law."""

    def weight(count: Symbolic) -> Symbolic:
        return log_choose(n1, count) + log_choose(n2, m - count) + count * log(psi)

    k = Symbol("count")
    return weight(x) - F.log_series(weight(k), k, F.max(0, m - n2), F.min(n1, m))


def _zeta_tail(x: Symbolic, alpha: Symbolic) -> Symbolic:
    """The sum of k^-alpha over k > x: 11 terms, then the Euler-Maclaurin formula."""
    k = x + 12
    corrections = k / (alpha - 1) + 0.5
    rising = alpha / k
    for j, divisor in enumerate((12, -720, 30240, -1209600, 47900160)):
        corrections += rising / divisor
        rising *= (alpha + 2 * j + 1) * (alpha + 2 * j + 2) / k**2
    return sum((x + j) ** -alpha for j in range(1, 12)) + k**-alpha * corrections


def _ordered(link: str, log_cdf: Formula, noise: Formula) -> Distribution:
    """The law of the interval between cut points into which mu plus symmetric noise falls."""

    def log_density(x: Symbolic, mu: Symbolic, cuts: Symbolic) -> Symbolic:
        low = F.at(F.c(-inf, cuts), x) - mu
        high = F.at(F.c(cuts, inf), x) - mu
        flip = F.lt(0, low)  # by symmetry, work in the lower tail
        return log_difference(
            log_cdf(F.ifelse(flip, -low, high)), log_cdf(F.ifelse(flip, -high, low))
        )

    return Distribution(
        f"dordered.{link}",
        f"Ordered {link}",
        {"mu": REAL, "cuts": REAL["k"]},
        ORDINAL,
        log_density,
        upper=lambda cuts: F.length(cuts) + 1,
        requires=(
            Requirement(
                lambda cuts: F.le(F.c(-inf, cuts), F.c(cuts, inf)),
                "its cut points {cuts} to be in increasing order",
            ),
        ),
        draw=lambda mu, cuts: 1 + F.sum(F.lt(cuts, mu + noise(mu))),
    )


BERNOULLI = Distribution(
    "dbern",
    "Bernoulli",
    {"prob": UNIT},
    BINARY,
    lambda x, prob: x * log(prob) + (1 - x) * log(1 - prob),
    scipy=lambda prob: ("bernoulli", {"p": prob}),
    draw=lambda prob: F.lt(F.random_uniform(prob), prob),
    mean=lambda prob: prob,
)
BINOMIAL = Distribution(
    "dbin",
    "Binomial",
    {"prob": UNIT, "size": COUNT},
    COUNT,
    lambda x, prob, size: log_choose(size, x) + x * log(prob) + (size - x) * log(1 - prob),
    aliases=("dbinom",),
    upper=lambda size: size,
    log_cdf=lambda x, prob, size: log_beta_below(size - x, x + 1, 1 - prob),
    log_sf=lambda x, prob, size: log_beta_below(x + 1, size - x, prob),
    scipy=lambda prob, size: ("binom", {"n": int(size), "p": prob}),
    draw=lambda prob, size: F.random_binomial(prob, size),
    mean=lambda prob, size: size * prob,
)
POISSON = Distribution(
    "dpois",
    "Poisson",
    {"lambda": NON_NEGATIVE},
    COUNT,
    lambda x, lambda_: x * log(lambda_) - lambda_ - F.lgamma(x + 1),
    log_cdf=lambda x, lambda_: log_gamma_above(x + 1, lambda_),
    log_sf=lambda x, lambda_: log_gamma_below(x + 1, lambda_),
    scipy=lambda lambda_: ("poisson", {"mu": lambda_}),
    draw=lambda lambda_: F.random_poisson(lambda_),
    mean=lambda lambda_: lambda_,
)
NEGATIVE_BINOMIAL = Distribution(
    "dnegbin",
    "Negative binomial",
    {"prob": POSITIVE_UNIT, "size": NON_NEGATIVE},
    COUNT,
    lambda x, prob, size: (
        F.ifelse(F.lt(0, x + size), F.lgamma(x + size) - F.lgamma(size), 0)
        - F.lgamma(x + 1)
        + size * log(prob)
        + x * log(1 - prob)
    ),
    aliases=("dnbinom",),
    log_cdf=lambda x, prob, size: log_beta_below(size, x + 1, prob),
    log_sf=lambda x, prob, size: log_beta_below(x + 1, size, 1 - prob),
    scipy=lambda prob, size: ("nbinom", {"n": size, "p": prob}),
    draw=lambda prob, size: F.lt(0, size) * F.random_poisson(F.random_gamma(size) * (1 / prob - 1)),
    mean=lambda prob, size: size * (1 - prob) / prob,
)
FAILURES = special_case(
    NEGATIVE_BINOMIAL,
    "dgeom0",
    "Geometric, from 0",
    {"prob": POSITIVE_UNIT},
    lambda: {"size": 1},
    log_density=lambda x, prob: log(prob) + x * log(1 - prob),
)
TRIALS = transformed(
    FAILURES,
    "dgeom1",
    "Geometric, from 1",
    {"prob": POSITIVE_UNIT},
    ORDINAL,
    lambda x: {"x": x - 1},
    inverse=lambda y: y + 1,
    log_slope=lambda: 0,
    mean=lambda prob: 1 / prob,
)
CATEGORICAL = Distribution(
    "dcat",
    "Categorical",
    {"prob": NON_NEGATIVE["k"]},
    ORDINAL,
    lambda x, prob: log(F.at(prob, x)) - log(F.sum(prob)),
    upper=lambda prob: F.length(prob),
    requires=(SOME_WEIGHT,),
    indexes="prob",
    log_cdf=lambda x, prob: log(F.sum(prob * F.le(F.along(prob), x)) / F.sum(prob)),
    draw=lambda prob: F.random_category(prob),
)
HYPERGEOMETRIC = Distribution(
    "dhyper",
    "Non-central hypergeometric",
    {"n1": COUNT, "n2": COUNT, "m": COUNT, "psi": POSITIVE},
    COUNT,
    lambda x, n1, n2, m, psi: _hypergeometric(x, n1, n2, m, psi),
    lower=lambda n2, m: F.max(0, m - n2),
    upper=lambda n1, m: F.min(n1, m),
    requires=(Requirement(lambda n1, n2, m: F.le(m, n1 + n2), "{m} to be at most {n1} plus {n2}"),),
)
OPENBUGS_HYPERGEOMETRIC = special_case(
    HYPERGEOMETRIC,
    "dhyper",
    "Non-central hypergeometric, in OpenBUGS's order",
    {"n1": COUNT, "m": COUNT, "total": COUNT, "psi": POSITIVE},
    lambda n1, total: {"n2": total - n1},
    requires=(
        Requirement(
            lambda n1, m, total: F.le(F.max(n1, m), total), "{n1} and {m} to be at most {total}"
        ),
    ),
)
BETA_BINOMIAL = Distribution(
    "dbetabin",
    "Beta-binomial",
    {"shape1": POSITIVE, "shape2": POSITIVE, "size": COUNT},
    COUNT,
    lambda x, shape1, shape2, size: (
        log_choose(size, x) + log_beta(x + shape1, size - x + shape2) - log_beta(shape1, shape2)
    ),
    aliases=("dbetabinom",),
    upper=lambda size: size,
    scipy=lambda shape1, shape2, size: ("betabinom", {"n": int(size), "a": shape1, "b": shape2}),
    draw=lambda shape1, shape2, size: F.random_binomial(
        F.ilogit(log_gamma_draw(shape1) - log_gamma_draw(shape2, tag=1)), size
    ),
    mean=lambda shape1, shape2, size: size * shape1 / (shape1 + shape2),
)
ZIPF = Distribution(
    "dzipf",
    "Zipf",
    {"alpha": Domain("above 1", 1, above=True)},
    ORDINAL,
    lambda x, alpha: -alpha * log(x) - F.log1p(F.zetac(alpha)),
    log_sf=lambda x, alpha: log(_zeta_tail(x, alpha)) - F.log1p(F.zetac(alpha)),
)
ORDERED_LOGIT = _ordered("logit", F.log_ilogit, lambda mu: log(exp(F.random_exponential(mu)) - 1))
ORDERED_PROBIT = _ordered("probit", F.log_phi, F.random_normal)
MULTISTATE = Distribution(
    "dmstate",
    "State of a Markov process after a time",
    {"state": ORDINAL, "time": NON_NEGATIVE, "Q": REAL["kk"]},
    ORDINAL,
    lambda x, state, time, Q: log(F.max(F.at(F.mexp(time * Q), state, x), 0)),
    upper=lambda Q: F.nrow(Q),
    draw=lambda state, time, Q: F.random_category(
        F.matmul(F.eq(F.seq(F.nrow(Q)), state), F.max(F.mexp(time * Q), 0))
    ),
)
PICK = Distribution(
    "dpick",
    "One of two values",
    {"prob": UNIT, "a": REAL, "b": REAL},
    REAL,
    lambda x, prob, a, b: log(F.eq(x, a) * prob + F.eq(x, b) * (1 - prob)),
    draw=lambda prob, a, b: F.ifelse(F.lt(F.random_uniform(prob), prob), a, b),
    pick=Pick("prob", "a", "b"),
)
