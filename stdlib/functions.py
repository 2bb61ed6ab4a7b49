"""The language's functions of numbers, which also work element by element on arrays."""

from sympy import exp, log, sqrt

from bmodel.stdlib.symbolic import F, Formula, Symbolic

# How far apart two numbers may be for `equals`.
TOLERANCE = 16 * 2.0**-52


def _primitive(name: str) -> Formula:
    """The formula that applies a primitive of one argument."""
    return lambda x: getattr(F, name)(x)


ELEMENTWISE: dict[str, Formula] = {
    "+": lambda a, b: F.plus(a, b),
    "-": lambda a, b: F.plus(a, -b),
    "*": lambda a, b: F.times(a, b),
    "/": lambda a, b: F.div(a, b),
    "^": lambda a, b: F.pow(a, b),
    "%%": lambda a, b: F.plus(a, -F.times(b, F.floor(F.div(a, b)))),
    "neg": lambda x: -x,
    "<": lambda a, b: F.written(F.lt(a, b)),
    "<=": lambda a, b: F.written(F.le(a, b)),
    ">": lambda a, b: F.written(F.lt(b, a)),
    ">=": lambda a, b: F.written(F.le(b, a)),
    "==": lambda a, b: F.written(F.eq(a, b)),
    "!=": lambda a, b: F.written(F.ne(a, b)),
    "&&": lambda a, b: getattr(F, "and")(a, b),
    "||": lambda a, b: getattr(F, "or")(a, b),
    "!": lambda x: F.eq(x, 0),
    **{
        name: _primitive(name)
        for name in (
            *("abs", "floor", "trunc", "log1p", "expm1", "log1mexp", "lgamma", "sin", "cos", "tan"),
            *("sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh"),
            *("ilogit", "phi", "icloglog", "probit"),
        )
    },
    "exp": lambda x: exp(x),
    "log": lambda x: log(x),
    "log10": lambda x: log(x) / log(10),
    "logaddexp": lambda a, b: F.logsumexp(a, b),
    "sqrt": lambda x: sqrt(x),
    "pow": lambda x, power: F.pow(x, power),
    "cube": lambda x: x**3,
    "logit": lambda p: log(p) - log(1 - p),
    "cloglog": lambda p: log(-F.log1p(-p)),
    "logfact": lambda x: F.lgamma(x + 1),
    "round": lambda x: F.floor(F.plus(x, 0.5)),
    "ceiling": lambda x: -F.floor(-x),
    "step": lambda x: F.written(F.le(0, x)),
    "equals": lambda a, b: F.written(F.le(F.abs(F.plus(a, -b)), TOLERANCE)),
    "ifelse": lambda condition, yes, no: F.ifelse(condition, yes, no),
    "pmin": lambda a, b: F.min(a, b),
    "pmax": lambda a, b: F.max(a, b),
    "gammap": lambda a, x: F.gammainc(a, x),
    "besselK": lambda x, nu: F.kv(nu, x),
    "cut": lambda x: F.cut(x),
    "wiener.draw": lambda start, drift: F.random_exit_time(start, drift),
}

# Functions of whole arrays that are formulas in the others.
COMPOSITE: dict[str, Formula] = {
    "mean": lambda x: F.div(F.sum(x), F.length(x)),
    "sd": lambda x: sqrt(F.var(x)),
    "var": lambda x: F.div(F.sum((x - F.mean(x)) ** 2), F.length(x) - 1),
    "any": lambda x: F.greatest(F.ne(x, 0)),
    "all": lambda x: F.least(F.ne(x, 0)),
    "inprod": lambda a, b: F.sum(F.c(a) * F.c(b)),
    "ranked": lambda v, s: F.at(F.sort(v), s),
    "solve": lambda A, b: F.matmul(F.inverse(A), b),
    "forwardsolve": lambda L, b: F.solve(L * F.le(F.col(L), F.row(L)), b),
    "backsolve": lambda U, b: F.solve(U * F.le(F.row(U), F.col(U)), b),
    "asRow": lambda v: F.t(v),
    "asCol": lambda v: F.t(F.t(v)),
    "min.bound": lambda C, adj, num, M: 1 / F.least(_car_spectrum(C, adj, num, M)),
    "max.bound": lambda C, adj, num, M: 1 / F.greatest(_car_spectrum(C, adj, num, M)),
}


def _car_spectrum(C: object, adj: object, num: object, M: object) -> object:
    """The eigenvalues of M^(-1/2) C M^(1/2)."""
    return F.eigenvalues(F.neighbours(C, adj, num) * F.outer(1 / sqrt(M), sqrt(M)))


# Functions that mean something else with this number of arguments.
OVERLOADS: dict[tuple[str, int], Formula] = {
    ("rank", 2): lambda v, s: F.sum(F.written(F.le(v, F.at(v, s)))),
}


# The meanings that dialects choose between.


def round_half_away_from_zero(x: Symbolic) -> Symbolic:
    return F.trunc(F.plus(x, F.ifelse(F.lt(x, 0), -0.5, 0.5)))


def interpolate_or_level(x: Symbolic, xs: Symbolic, ys: Symbolic) -> Symbolic:
    """Linear interpolation that is constant outside the grid."""
    return F.interpolate(x, 0, xs, ys)


def interpolate_or_extrapolate(x: Symbolic, xs: Symbolic, ys: Symbolic) -> Symbolic:
    """Linear interpolation that carries its first and last lines on outside the grid."""
    return F.interpolate(x, 1, xs, ys)


# Aliases that a model may define in its own way.
R_ALIASES = {
    **{f"nim{name.title()}": name for name in ("c", "rep", "matrix", "equals", "step", "round")},
    **dict.fromkeys(("seq", "nimSeq"), "r_seq"),
    "carMinBound": "min.bound",
    "carMaxBound": "max.bound",
}
# Other names for a function, and the inner names of those whose own would clash.
ALIASES = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "expit": "ilogit",
    "iprobit": "phi",
    "loggam": "lgamma",
    "lfactorial": "logfact",
    "pow_int": "pow",
    "diag": "r_diag",
    "min": "least",
    "max": "greatest",
    "%*%": "matmul",
    "eigen.vals": "eigenvalues",
    **R_ALIASES,
}

INVERSE_LINKS = {"log": "exp", "logit": "ilogit", "probit": "phi", "cloglog": "icloglog"}

# Names from other dialects that get a plain refusal, and no guess at a misspelling.
# They are patterns, as a shell has them.
UNSUPPORTED = (
    *("svd", "nimSvd", "nimOptim", "nimIntegrate", "CAR_calc*"),
    *("dpois.conv", "rand.walk", "stoch.trend", "dstable", "dpolygene", "dHalfT", "dHazard"),
    *("dweibPH", "dcat2", "dflex.wish", "dSystem", "dexp.ext", "GPexp", "line.pred"),
    *("line.unipred", "replicate.postM", "p.valueM", "rel.*", "haz.*", "diff.*"),
    *("pk.model", "log.pk.model", "pk[FIZ]*", "jump.*", "*.spline.[cd]"),
)
