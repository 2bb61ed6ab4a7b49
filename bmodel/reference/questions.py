"""The help on the questions that a query can ask."""

from bmodel.reference.entries import Entry

_GIVEN = "A single | means given. For or, write ||"


def _entry(usage: str, description: str, example: str, *more: tuple[str, str]) -> Entry:
    facts = ("example", example), *more, ("condition", _GIVEN)
    return Entry(usage, f"{description} It is exact if it can be, and else from draws.", facts)


_PROBABILITY = _entry(
    "Pr(event | condition)",
    "The posterior probability of an event: a comparison, or a node that is 0 or 1.",
    "Pr(theta < 0.1), Pr(a > b | b > 0)",
    ("other names", "P"),
)
_MEAN = _entry("E(x | condition)", "The posterior mean.", "E(a / b)", ("other names", "mean"))
QUESTIONS = {
    "Pr": _PROBABILITY,
    "P": _PROBABILITY,
    "E": _MEAN,
    "mean": _MEAN,
    "sd": _entry("sd(x | condition)", "The posterior standard deviation.", "sd(theta)"),
    "var": _entry("var(x | condition)", "The posterior variance.", "var(theta)"),
    "median": _entry("median(x | condition)", "The posterior median.", "median(theta)"),
    "quantile": _entry(
        "quantile(x | condition, p)",
        "The value that x is at most, with posterior probability p.",
        "quantile(theta, c(0.1, 0.9))",
    ),
    "mode": _entry(
        "mode(x | condition)",
        "The most probable value of x alone. The command optimize finds the joint mode.",
        "mode(theta)",
    ),
    "interval": _entry(
        "interval(x | condition, p)",
        "The central interval with probability p, which leaves as much out on each side.",
        "interval(theta, 0.9)",
        ("p", "0.95 if it is left out"),
    ),
    "hdi": _entry(
        "hdi(x | condition, p)",
        "The highest-density region: the smallest set of values with probability p. With several "
        "modes it may be several intervals.",
        "hdi(theta, 0.9)",
        ("p", "0.95 if it is left out"),
    ),
}
"""Each question's entry, by each of its names."""
