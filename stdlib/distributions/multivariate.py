"""Distributions of vectors and matrices.

A summand `F.total(...)` of a log density stays a sum over elements in the graph, which is what
lets conjugacy be read from it.
"""

from sympy import exp, log, pi, sqrt

from bmodel.stdlib.distribution import (
    BINARY,
    COUNT,
    NON_NEGATIVE,
    ORDINAL,
    POSITIVE,
    REAL,
    UNIT,
    Distribution,
    Requirement,
    near,
    special_case,
)
from bmodel.stdlib.distributions.continuous import log_gamma_draw
from bmodel.stdlib.distributions.discrete import SOME_WEIGHT
from bmodel.stdlib.primitives import TINY
from bmodel.stdlib.symbolic import F, Formula, Symbolic
from bmodel.stdlib.tails import log_beta


def definite(name: str, matrix: Formula) -> Requirement:
    """The condition, worded for the argument `name`, that a matrix is positive definite."""
    return Requirement(matrix, f"{{{name}}} to be symmetric and positive definite")


def is_definite(matrix: Symbolic) -> Symbolic:
    return F.eq(F.logdet(matrix), F.logdet(matrix))  # it is NaN otherwise


def _quadratic(residual: Symbolic, matrix: Symbolic) -> Symbolic:
    """The terms of the quadratic form, one for each element of the matrix."""
    return F.outer(residual, residual) * matrix


def _from_factor(cholesky: Symbolic, as_given: Symbolic) -> Symbolic:
    """The matrix that has this Cholesky factor if `as_given`, and else its inverse."""
    product = F.matmul(F.t(cholesky), cholesky)
    return F.ifelse(as_given, product, F.inverse(product))


def _correlated_noise(precision: Symbolic, like: Symbolic) -> Symbolic:
    """A normal vector with mean 0 and this precision, as long as `like`."""
    return F.matmul(F.inverse(F.chol(precision)), F.random_normal(F.along(like)))


def _normal_marginal(x: Symbolic, gap: Symbolic, mean: Symbolic, P: Symbolic) -> Symbolic:
    """The log density of the seen elements of a normal vector with precision P.

    They have the precision P11 - P12 inverse(P22) P21, and P22 is padded with ones.
    """
    residual = (1 - gap) * (x - mean)
    corner = F.outer(gap, gap) * P + F.eq(F.row(P), F.col(P)) * F.outer(1 - gap, 1 - gap)
    linear_term = gap * F.matmul(P, residual)
    square = F.sum(F.outer(residual, residual) * P) - F.sum(
        F.outer(linear_term, linear_term) * F.inverse(corner)
    )
    return (F.logdet(P) - F.logdet(corner) - square - F.sum(1 - gap) * log(2 * pi)) / 2


def _wishart_constant(df: Symbolic, matrix: Symbolic) -> Symbolic:
    """The part of a Wishart's log density that depends only on its size and its df."""
    d = F.nrow(matrix)
    gammas = F.sum(F.lgamma((df + 1 - F.seq(d)) / 2))
    return -df * d * log(2) / 2 - d * (d - 1) * log(pi) / 4 - gammas


def _wishart_draw(R: Symbolic, df: Symbolic) -> Symbolic:
    """A Wishart matrix, by Bartlett's decomposition."""
    row = F.row(R)
    column = F.col(R)
    diagonal = sqrt(2 * F.random_gamma((df + 1 - F.seq(F.nrow(R))) / 2))
    lower = F.ifelse(
        F.eq(row, column), F.at(diagonal, row), F.lt(column, row) * F.random_normal(row)
    )
    factor = F.matmul(F.inverse(F.chol(R)), lower)
    return F.matmul(factor, F.t(factor))


def _dirichlet_draw(alpha: Symbolic) -> Symbolic:
    """Gamma variates scaled to add up to 1, by their logs so that tiny shapes do not underflow."""
    logs = F.ifelse(F.lt(0, alpha), log_gamma_draw(alpha), -float("inf"))
    return F.lt(0, alpha) * F.max(exp(logs - F.log_total(logs)), TINY)


def _scaled_wishart_log_density(x: Symbolic, scale: Symbolic, df: Symbolic) -> Symbolic:
    """The log density of a Wishart with a diagonal of gamma scales, which are integrated out."""
    d = F.length(scale)
    n = df + d - 1
    rate = df * F.diagonal(x) + scale**-2
    each = n * log(2 * df) / 2 + F.lgamma((n + 1) / 2) - log(pi) / 2 - log(scale)
    each -= (n + 1) * log(rate) / 2
    return F.total(each) + (n - d - 1) * F.logdet(x) / 2 + _wishart_constant(n, x)


def _lkj_log_density(x: Symbolic, eta: Symbolic, p: Symbolic) -> Symbolic:
    """The log density of the upper Cholesky factor of an LKJ correlation matrix."""
    i = F.seq(p)
    later = F.lt(1, i)
    shape = eta + (p - i) / 2
    constant = (i - 1) * log(pi) / 2 + F.lgamma(shape) - F.lgamma(shape + (i - 1) / 2)
    return F.total(later * ((p - i + 2 * eta - 2) * log(F.diagonal(x)) - constant))


def _lkj_draw(eta: Symbolic, p: Symbolic) -> Symbolic:
    """Bartlett's factor of a Wishart matrix, with its columns scaled to length 1."""
    square = F.outer(F.seq(p), F.seq(p))
    row = F.row(square)
    column = F.col(square)
    diagonal = sqrt(2 * F.random_gamma(eta + (p - F.seq(p)) / 2))
    upper = F.ifelse(
        F.eq(row, column), F.at(diagonal, row), F.lt(row, column) * F.random_normal(row)
    )
    return upper / F.at(sqrt(F.diagonal(F.matmul(F.t(upper), upper))), column)


PRECISION = definite("prec", lambda prec: is_definite(prec))
DEFINITE_OUTCOME = definite("x", lambda x: is_definite(x))
ADDS_UP = Requirement(
    lambda x, size: F.equation(F.sum(x), size), "{x} to add up to {size}", lambda x: F.sum(x)
)

MULTINOMIAL = Distribution(
    "dmulti",
    "Multinomial",
    {"prob": NON_NEGATIVE["k"], "size": COUNT},
    COUNT["k"],
    lambda x, prob, size: (
        F.total(x * log(prob) - F.lgamma(x + 1)) + F.lgamma(size + 1) - size * log(F.sum(prob))
    ),
    aliases=("dmultinom",),
    requires=(SOME_WEIGHT,),
    outcome_rules=(ADDS_UP,),
    draw=lambda prob, size: F.random_multinomial(prob, size),
    mean=lambda prob, size: size * prob / F.sum(prob),
)
DIRICHLET = Distribution(
    "ddirch",
    "Dirichlet",
    {"alpha": NON_NEGATIVE["k"]},
    UNIT["k"],
    lambda x, alpha: (
        F.total(F.ifelse(F.lt(0, alpha), (alpha - 1) * log(x) - F.lgamma(alpha), log(F.eq(x, 0))))
        + F.lgamma(F.sum(alpha))
    ),
    aliases=("ddirich",),
    outcome_rules=(
        Requirement(lambda x: near(F.sum(x), 1), "{x} to add up to 1", lambda x: F.sum(x)),
    ),
    geometry="simplex",
    zero_where=lambda alpha: F.eq(alpha, 0),
    draw=lambda alpha: _dirichlet_draw(alpha),
    mean=lambda alpha: alpha / F.sum(alpha),
)
MULTIVARIATE_NORMAL = Distribution(
    "dmnorm",
    "Multivariate normal",
    {"mean": REAL["d"], "prec": REAL["dd"]},
    REAL["d"],
    lambda x, mean, prec: (
        F.total(-_quadratic(x - mean, prec) / 2)
        + F.logdet(prec) / 2
        - F.length(x) * log(2 * pi) / 2
    ),
    requires=(PRECISION,),
    forms=(
        lambda mean, cov: {"prec": F.inverse(cov)},
        lambda mean, cholesky, prec_param: {"prec": _from_factor(cholesky, prec_param)},
    ),
    signed=("prec_param",),
    draw=lambda mean, prec: mean + _correlated_noise(prec, mean),
    log_marginal=lambda x, gap, mean, prec: _normal_marginal(x, gap, mean, prec),
    location="mean",
    covariance_matrix="cov",
    precision_matrix="prec",
    mean=lambda mean: mean,
)
NORMAL_BY_COVARIANCE = special_case(
    MULTIVARIATE_NORMAL,
    "dmnorm.vcov",
    "Multivariate normal, by its covariance",
    {"mean": REAL["d"], "cov": REAL["dd"]},
    lambda cov: {"prec": F.inverse(cov)},
    requires=(definite("cov", lambda cov: is_definite(cov)),),
    draw=lambda mean, cov: mean + F.matmul(F.t(F.chol(cov)), F.random_normal(F.along(mean))),
    log_marginal=lambda x, gap, mean, cov: _normal_marginal(x, gap, mean, F.inverse(cov)),
    location="mean",
    covariance_matrix="cov",
)
MULTIVARIATE_T = Distribution(
    "dmt",
    "Multivariate t",
    {"mu": REAL["d"], "prec": REAL["dd"], "df": POSITIVE},
    REAL["d"],
    lambda x, mu, prec, df: (
        F.lgamma(F.length(x) / 2)
        - log_beta(df / 2, F.length(x) / 2)
        - F.length(x) * log(df * pi) / 2
        + F.logdet(prec) / 2
        - (df + F.length(x)) / 2 * F.log1p(F.sum(_quadratic(x - mu, prec)) / df)
    ),
    aliases=("dmvt",),
    requires=(PRECISION,),
    forms=(
        lambda mu, scale, df: {"prec": F.inverse(scale)},
        lambda mu, cholesky, df, prec_param: {"prec": _from_factor(cholesky, prec_param)},
    ),
    signed=("prec_param",),
    location="mu",
    covariance_matrix="scale",
    precision_matrix="prec",
    draw=lambda mu, prec, df: (
        mu + _correlated_noise(prec, mu) / sqrt(2 * F.random_gamma(df / 2) / df)
    ),
    mean=lambda mu, df: F.ifelse(F.lt(1, df), mu, float("nan")),
)
WISHART = Distribution(
    "dwish",
    "Wishart",
    {"R": REAL["dd"], "df": POSITIVE},
    REAL["dd"],
    lambda x, R, df: (
        F.total(-R * x / 2)
        + df * F.logdet(R) / 2
        + (df - F.nrow(R) - 1) * F.logdet(x) / 2
        + _wishart_constant(df, R)
    ),
    aliases=("dwishart",),
    requires=(
        definite("R", lambda R: is_definite(R)),
        Requirement(
            lambda R, df: F.lt(F.nrow(R) - 1, df), "{df} to be at least the number of rows"
        ),
    ),
    outcome_rules=(DEFINITE_OUTCOME,),
    geometry="definite",
    forms=(
        lambda S, df: {"R": F.inverse(S)},
        lambda cholesky, df, scale_param: {"R": _from_factor(cholesky, 1 - scale_param)},
    ),
    signed=("scale_param",),
    draw=lambda R, df: _wishart_draw(R, df),
)
INVERSE_WISHART = Distribution(
    "dinvwish",
    "Inverse Wishart",
    {"S": REAL["dd"], "df": POSITIVE},
    REAL["dd"],
    lambda x, S, df: (
        F.total(-S * F.inverse(x) / 2)
        + df * F.logdet(S) / 2
        - (df + F.nrow(S) + 1) * F.logdet(x) / 2
        + _wishart_constant(df, S)
    ),
    aliases=("dinvwishart",),
    requires=(
        definite("S", lambda S: is_definite(S)),
        Requirement(
            lambda S, df: F.lt(F.nrow(S) - 1, df), "{df} to be at least the number of rows"
        ),
    ),
    outcome_rules=(DEFINITE_OUTCOME,),
    geometry="definite",
    forms=(
        lambda R, df: {"S": F.inverse(R)},
        lambda cholesky, df, scale_param: {"S": _from_factor(cholesky, scale_param)},
    ),
    signed=("scale_param",),
    draw=lambda S, df: F.inverse(_wishart_draw(S, df)),
)
SCALED_WISHART = Distribution(
    "dscaled.wishart",
    "Precision matrix whose standard deviations are half-t",
    {"scale": POSITIVE["d"], "df": POSITIVE},
    REAL["dd"],
    lambda x, scale, df: _scaled_wishart_log_density(x, scale, df),
    outcome_rules=(DEFINITE_OUTCOME,),
    geometry="definite",
    draw=lambda scale, df: _wishart_draw(
        F.diag(2 * df * scale**2 * F.random_gamma(0.5, F.along(scale))), df + F.length(scale) - 1
    ),
)
LKJ = Distribution(
    "dlkj_corr_cholesky",
    "Upper Cholesky factor of an LKJ correlation matrix",
    {"eta": POSITIVE, "p": ORDINAL},
    REAL["dd"],
    lambda x, eta, p: _lkj_log_density(x, eta, p),
    outcome_rules=(
        Requirement(
            lambda x: near(F.diagonal(F.matmul(F.t(x), x)), 1),
            "the columns of {x} to have length 1",
        ),
    ),
    geometry="correlation",
    size_parameter="p",
    draw=lambda eta, p: _lkj_draw(eta, p),
)
SAMPLE = Distribution(
    "dsample",
    "Sampling without replacement",
    {"prob": POSITIVE["k"], "size": COUNT},
    BINARY["k"],
    lambda x, prob, size: F.total(x * log(prob)) - F.log_subsets(prob, size),
    outcome_rules=(ADDS_UP,),
)
