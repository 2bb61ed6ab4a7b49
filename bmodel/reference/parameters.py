"""What a parameter is, where BUGS differs from the books and its name does not say so."""

# Each meaning, with the parameters that have it.
_MEANINGS = {
    "the precision, 1 / variance": (
        "dnorm:tau dnormmix:tau spatial.exp:tau spatial.disc:tau spatial.matern:tau"
    ),
    "the precision of log(x), 1 / variance": "dlnorm:taulog",
    "the precision, 1 / scale^2": "dt:tau dnt:tau df:tau",
    "the precision": "drw1:tau car.normal:tau dcar_normal:tau car.proper:tau",
    "the precision matrix, the inverse of the covariance": "dmnorm:prec",
    "the precision matrix": "dmt:prec mv.car:omega",
    "the inverse of the scale matrix": "dwish:R",
    "1 / scale": "dgumbel:tau",
}
_BY_PARAMETER = {each: text for text, places in _MEANINGS.items() for each in places.split()}


def meaning_of(distribution: str, parameter: str) -> str:
    return _BY_PARAMETER.get(f"{distribution}:{parameter}", "")
