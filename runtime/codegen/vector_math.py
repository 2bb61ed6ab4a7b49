"""Elementary functions as straight-line code, since a call to the C library cannot be vectorised.

Each is accurate to a few units in the last place over all doubles, with infinities, NaN and
subnormal numbers. `lgamma` and `digamma` are so in absolute terms near their zeros.
"""

import math
from collections.abc import Callable, Sequence

from bmodel.runtime.codegen.assembly import Operand, Register

# log(2) in two parts, the first of which has exact products with exponents.
LN2_HIGH = 6.93147180369123816490e-01
LN2_LOW = 1.90821492927058770002e-10
ROUNDER = 1.5 * 2**52  # adding it leaves a whole number in the low bits
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
ASYMPTOTIC_FROM = 8  # where Stirling's series, with those Bernoulli numbers, is accurate
MANTISSA_BITS = 52
EXPONENT_BIAS = 1023
SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
ROUNDER_BITS = 0x4338000000000000

# Polynomials, from the constant up. The first two are power series economised in Chebyshev's basis.
# (exp(r) - 1 - r) / r^2, for r from -0.35 to 0.35.
EXP_SERIES = (
    0.5000000000000001,
    0.1666666666666667,
    0.04166666666662067,
    0.008333333333325551,
    0.0013888888918920927,
    0.00019841269876842176,
    2.48015186696279e-05,
    2.75572528613872e-06,
    2.7621325347067726e-07,
    2.5106263269294463e-08,
)
# 2 (atanh(s) - s) / s^3 in z = s^2, for z up to 0.0295.
ATANH_SERIES = (
    0.666666666666667,
    0.3999999999989769,
    0.2857142862677037,
    0.22222211008834314,
    0.1818289807984015,
    0.1533143005575503,
    0.14619989921228888,
)
# (x + 4) erfcx(x) in t = (x - 4) / (x + 4), interpolated at Chebyshev's points from -1 to 1.
ERFCX_SERIES = (
    1.0959956610004937,
    -0.9765487290808333,
    0.7732087022645259,
    -0.5408538313168878,
    0.3308515879093146,
    -0.17401093715674218,
    0.07638151438115945,
    -0.026370054211027477,
    0.006112060179904318,
    -0.00028095385588716476,
    -0.00045507515898365273,
    0.0001767955147131587,
    -3.5658668504924106e-06,
    -1.8823493796251406e-05,
    4.557704058875652e-06,
    1.373241937709162e-06,
    -6.737044041864979e-07,
    -3.2937943773425154e-08,
    -1.0226358426734782e-08,
    -1.916360697182624e-08,
    4.3163511335201895e-08,
    4.233974639488303e-09,
    -9.872525444497232e-09,
)


def _polynomial(x: Register, coefficients: Sequence[float]) -> Register:
    """Its value, with even and odd powers apart, which halves the chain of dependent steps."""
    square = x * x
    parts: list[Operand] = []
    for own in (coefficients[0::2], coefficients[1::2]):
        value: Operand = own[-1]
        for coefficient in own[-2::-1]:
            value = square * value + coefficient
        parts.append(value)
    return x * parts[1] + parts[0]


def _at_least(x: Register, limit: float) -> Register:
    """The greater of the two. NaN stays NaN."""
    return (x < limit).choose(limit, x)


def _at_most(x: Register, limit: float) -> Register:
    return (x > limit).choose(limit, x)


def _reduced_exp(x: Register) -> tuple[Register, Register, Register]:
    """exp(x) = (1 + p) a b, for a small p and two powers of 2 that are never subnormal."""
    x = _at_most(_at_least(x, -746), 710)
    shifted = x * math.log2(math.e) + ROUNDER
    k = shifted - ROUNDER
    r = x - k * LN2_HIGH - k * LN2_LOW
    power = shifted.cast("bitcast", "i64")
    half = power >> 1
    a, b = (
        ((each + EXPONENT_BIAS) << MANTISSA_BITS).cast("bitcast", "double")
        for each in (half, power - half)
    )
    return r * r * _polynomial(r, EXP_SERIES) + r, a, b


def exp(x: Register) -> Register:
    p, a, b = _reduced_exp(x)
    return (p * a + a) * b


def expm1(x: Register) -> Register:
    p, a, b = _reduced_exp(x)
    return (x > 40).choose((p * a + a) * b, p * (a * b) + (a * b - 1))


def _log_near_one(f: Register) -> Register:
    """log(1 + f), for f from sqrt(1/2) - 1 to sqrt(2) - 1."""
    s = f / (f + 2)
    z = s * s
    return f - s * (f - z * _polynomial(z, ATANH_SERIES))


def _exponent_of(x: Register) -> Register:
    """The k for which x / 2^k lies between sqrt(1/2) and sqrt(2)."""
    return (x.cast("bitcast", "i64") - SQRT_HALF_BITS) >> MANTISSA_BITS


def _as_double(k: Register) -> Register:
    """A small integer as a double, without the conversion that some vector units lack."""
    return (k + ROUNDER_BITS).cast("bitcast", "double") - ROUNDER


def _log_edges(x: Register, inside: Register) -> Register:
    """The logarithm: `inside` for a positive finite x, and otherwise its special value."""
    return ((x > 0) & (x < math.inf)).choose(
        inside, x.equals(0).choose(-math.inf, (x < 0).choose(math.nan, x))
    )


def log(x: Register) -> Register:
    subnormal = x < 2.0**-1000
    scaled = subnormal.choose(x * 2.0**100, x)
    k = _exponent_of(scaled)
    mantissa = (scaled.cast("bitcast", "i64") - (k << MANTISSA_BITS)).cast("bitcast", "double")
    power = _as_double(k) - subnormal.choose(100, 0)
    return _log_edges(x, power * math.log(2) + _log_near_one(mantissa - 1))


def log1p(x: Register) -> Register:
    whole = x + 1
    k = _exponent_of(whole)
    mantissa = (whole.cast("bitcast", "i64") - (k << MANTISSA_BITS)).cast("bitcast", "double")
    return _log_edges(
        whole, _as_double(k) * math.log(2) + _log_near_one(k.equals(0).choose(x, mantissa - 1))
    )


def _shifted_up(x: Register) -> tuple[Register, Register, Register]:
    """z = x or x + 8; then 1 or x (x + 1) ... (x + 7); and 0 or that product's derivative."""
    small = x < ASYMPTOTIC_FROM
    u = x * (x + 7)  # the factors pair off as u, u + 6, u + 10 and u + 12
    first = u * (u + 6)
    second = (u + 10) * (u + 12)
    derivative = ((u * 2 + 6) * second + first * (u * 2 + 22)) * (x * 2 + 7)
    return (
        small.choose(x + ASYMPTOTIC_FROM, x),
        small.choose(first * second, 1),
        small.choose(derivative, 0),
    )


def lgamma(x: Register) -> Register:
    z, rising, _ = _shifted_up(x)
    inverse = 1 / z
    series = _polynomial(
        inverse * inverse, [b / ((2 * k + 1) * (2 * k + 2)) for k, b in enumerate(BERNOULLI)]
    )
    stirling = (z - 0.5) * (log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + inverse * series
    return (x < 0).choose(math.nan, stirling - log(rising))


def digamma(x: Register) -> Register:
    z, rising, derivative = _shifted_up(x)
    inverse = 1 / z
    series = _polynomial(inverse * inverse, [b / (2 * k + 2) for k, b in enumerate(BERNOULLI)])
    return log(z) - inverse * (inverse * series + 0.5) - derivative / rising


def erfcx(x: Register) -> Register:
    inverse = 1 / (x + 4)
    return _polynomial(1 - inverse * 8, ERFCX_SERIES) * inverse


INLINE: dict[str, Callable[[Register], Register]] = {
    function.__name__: function for function in (exp, expm1, log, log1p, lgamma, digamma, erfcx)
}
