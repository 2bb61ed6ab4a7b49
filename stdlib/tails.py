"""Logarithms of probabilities, written to stay accurate where the probability underflows."""

from sympy import Rational, log

from bmodel.stdlib.symbolic import F, Formula, Symbolic

UNDERFLOW = 1e-280  # below this a probability comes from a continued fraction
NEAR_ONE = 1e-3  # a number this near to 1 has lost three digits of its distance from it
DEPTH = 6  # this far out, each level of a continued fraction gains three digits or more


def log_beta(a: Symbolic, b: Symbolic) -> Symbolic:
    return F.lgamma(a) + F.lgamma(b) - F.lgamma(a + b)


def log_choose(n: Symbolic, k: Symbolic) -> Symbolic:
    return F.lgamma(n + 1) - F.lgamma(k + 1) - F.lgamma(n - k + 1)


def log_difference(larger: Symbolic, smaller: Symbolic) -> Symbolic:
    """log(exp(larger) - exp(smaller))"""
    gap = F.ifelse(F.lt(smaller, larger), smaller - larger, 0)
    return larger + F.log1mexp(gap)


def _continued_fraction(numerators: list[Symbolic], denominators: list[Symbolic]) -> Symbolic:
    """d0 + n1 / (d1 + n2 / (d2 + ...))"""
    value = denominators[-1]
    for numerator, denominator in zip(numerators[::-1], denominators[-2::-1], strict=True):
        value = denominator + F.div(numerator, value)
    return value


def _logarithm(probability: Symbolic, far_out: Symbolic) -> Symbolic:
    """The log of a probability, or `far_out` where it would underflow."""
    return F.ifelse(F.lt(probability, UNDERFLOW), far_out, log(probability))


def log_gamma_below(shape: Symbolic, x: Symbolic) -> Symbolic:
    """The log of the regularised lower incomplete gamma function."""
    steps = [part for k in range(DEPTH // 2) for part in (-(shape + k) * x, (k + 1) * x)]
    fraction = _continued_fraction(steps, [shape + k for k in range(DEPTH + 1)])
    return _logarithm(F.gammainc(shape, x), shape * log(x) - x - F.lgamma(shape) - log(fraction))


def log_gamma_above(shape: Symbolic, x: Symbolic) -> Symbolic:
    """The log of the regularised upper incomplete gamma function."""
    fraction = _continued_fraction(
        [k * (shape - k) for k in range(1, DEPTH + 1)],
        [x + 2 * k + 1 - shape for k in range(DEPTH + 1)],
    )
    return _logarithm(F.gammaincc(shape, x), shape * log(x) - x - F.lgamma(shape) - log(fraction))


def log_beta_below(a: Symbolic, b: Symbolic, x: Symbolic, rest: Symbolic = None) -> Symbolic:
    """The log of the regularised incomplete beta function.

    `rest` is 1 - x, from a caller that knows it to more digits than x can hold.
    """
    steps = [
        part
        for m in range(DEPTH // 2)
        for part in (
            -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)),
            (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2)),
        )
    ]
    fraction = _continued_fraction(steps, [Rational(1)] * (DEPTH + 1))
    leading = a * log(x) + b * F.log1p(-x) - log(a) - log_beta(a, b)
    probability = F.betainc(a, b, x)
    if rest is not None:
        is_near_one = F.lt(1 - NEAR_ONE, x)
        # Both branches are computed, and betaincc is slow unless its argument is 0.
        from_rest = F.betaincc(b, a, F.ifelse(is_near_one, rest, 0))
        probability = F.ifelse(is_near_one, from_rest, probability)
    return _logarithm(probability, leading - log(fraction))


def from_smaller_tail(p: Symbolic, q: Symbolic, below: Formula, above: Formula) -> Symbolic:
    """A quantile: `below(p)` or `above(q)`, whichever has the smaller, more exact probability."""
    is_left = F.lt(p, q)
    # Both branches are computed, and an inverse returns at once from 0.
    return F.ifelse(is_left, below(F.ifelse(is_left, p, 0)), above(F.ifelse(is_left, 0, q)))
