"""What people mean by names that the language lacks: those of textbooks, R, Stan and PyMC."""

import re
from collections.abc import Sequence

from bmodel.grammar.wording import did_you_mean

# Each name, and what is typed for it, in lower case and without punctuation.
_TYPED_FOR = {
    "dnorm": "n normal gaussian gauss",
    "dlnorm": "lognormal lognorm",
    "dt": "t student studentt",
    "dunif": "u uniform",
    "dbern": "bernoulli",
    "dbin": "binom binomial",
    "dpois": "po poi poisson",
    "dnegbin": "nb nbinom negbinom negbinomial negativebinomial",
    "dnegbin.mean": "negbinomial2",
    "dbetabin": "betabinomial",
    "dgeom0": "geom geometric",
    "dcat": "categorical",
    "dexp": "expon exponential",
    "dgamma": "ga",
    "dinvgamma": "ig igamma inversegamma",
    "dchisqr": "chi2 chisq chisquare chisquared",
    "dinvchisq": "invchi2 invchisqr invchisquare scaledinvchisq scaledinvchisquare",
    "dweib": "weibull",
    "dlogis": "logistic",
    "ddexp": "laplace doubleexponential",
    "dpar": "pareto",
    "dhalfnorm": "halfnormal",
    "dhalft": "halfstudentt",
    "dmulti": "multinom multinomial",
    "ddirch": "dir dirichlet",
    "dmnorm": "mvn mvnorm mvnormal multinormal multivariatenormal",
    "dwish": "wishart",
    "dinvwish": "iw iwish invwishart inversewishart",
    "dlkj_corr_cholesky": "lkj lkjcorr",
    "ilogit": "invlogit logistic sigmoid",
    "log": "ln",
    "ceiling": "ceil",
    "inprod": "dot dotproduct",
    "eigen.values": "eigen nimeigen",
    "logdet": "det",
}
# Where the parameters are not those of the books either.
_CAUTIONS = {
    "dnorm": "It takes a precision, 1 / variance, unless you write dnorm(0, sd = 2) or var = 4.",
    "dlnorm": "It takes a precision, unless you write dlnorm(0, sdlog = 2).",
    "dt": "It is dt(mean, precision, df), unless you write dt(0, sigma = 2, df = 4).",
    "dbin": "The probability comes first: dbin(p, n).",
    "dnegbin": "The probability comes first: dnegbin(p, size).",
    "dmnorm": "It takes a precision matrix, unless you write dmnorm(m, cov = S).",
    "eigen.values": "R's eigen(A)$values and eigen(A)$vectors work too.",
}


def suggestion_for(name: str, known: Sequence[str]) -> tuple[str, str]:
    """A sentence that suggests one of the known names, as `did_you_mean` does, and any hint."""
    typed = re.sub(r"[._]", "", name.lower())
    for meant in known:
        spellings = {*_TYPED_FOR.get(meant, "").split(), re.sub(r"[._]", "", meant.lower())}
        if spellings & {typed, f"d{typed}", typed.removeprefix("d")}:
            return f" Did you mean {meant}?", _CAUTIONS.get(meant, "")
    return did_you_mean(name, known) or did_you_mean(f"d{name}", known), ""
