"""Laws that have a name, and moments in closed form."""

from dataclasses import dataclass, replace
from math import inf, nan

import numpy as np

from bmodel.dsl.exact.powers import affine, log_line, power_law
from bmodel.dsl.exact.variables import RandomVariable, scipy_special, value_at
from bmodel.dsl.ir.expr import Expr
from bmodel.dsl.ir.rows import Floats
from bmodel.stdlib.distribution import Distribution, SciPyLaw
from bmodel.stdlib.distributions.continuous import BETA, GAMMA, NORMAL, STUDENT
from bmodel.stdlib.distributions.continuous_extra import INVERSE_GAMMA

ROUNDING = 1e-14  # of an exponent
LARGE_SHAPE = 100  # from here the variance of a gamma's power cancels, and quadrature does better


def call_text(title: str, *plain: float, **named: float) -> str:
    """Such as `Gamma(shape=2, rate=0.5)`."""
    parts = [f"{x:.6g}" for x in plain] + [f"{name}={x:.6g}" for name, x in named.items()]
    return f"{title}({', '.join(parts)})"


@dataclass(frozen=True)
class NamedLaw:
    """A law that can be written down."""

    text: str
    scipy: SciPyLaw | None = None
    # The mean and the variance. One that does not exist is NaN, and one that is infinite is inf.
    moments: tuple[float, float] | None = None


def named_law(subject: Expr, variable: RandomVariable) -> NamedLaw | None:
    """The law of a function of a variable with no parents. If it has a name, it is monotone."""
    with np.errstate(all="ignore"):
        try:
            law = _untruncated_law(subject, variable)
        except (OverflowError, ZeroDivisionError):
            return None
    if law is None or not variable.truncated:
        return law
    low, high = np.sort(value_at(subject, {variable.symbol: np.hstack(variable.ends({}))}))
    return NamedLaw(f"{law.text} on ({low:.6g}, {high:.6g})")


def monotone_quantile(subject: Expr, variable: RandomVariable, p: Floats) -> Floats:
    """The quantiles of a function of one variable, if it only rises or only falls."""

    def at(below: Floats, above: Floats) -> Floats:
        return value_at(subject, {variable.symbol: variable.quantile(below, above, {})})

    first, third = at(np.array([0.25, 0.75]), np.array([0.75, 0.25]))
    return at(p, 1 - p) if first <= third else at(1 - p, p)


def _untruncated_law(subject: Expr, variable: RandomVariable) -> NamedLaw | None:
    declared = variable.distribution
    numbers = [float(each.array[0]) for each in variable.arguments.values()]
    line = affine(subject)
    if declared in (NORMAL, STUDENT) and line.inner == variable.symbol:
        centre, tau, *df = numbers
        moved = line.shift + line.slope * centre, tau / line.slope**2
        return _student(*moved, *df) if df else _normal(*moved)
    if declared is GAMMA:
        return _function_of_gamma(subject, variable.symbol, *numbers)
    if subject != variable.symbol:
        return None
    if declared is BETA:
        a, b = numbers
        variance = a * b / ((a + b) ** 2 * (a + b + 1))
        return NamedLaw(call_text("Beta", a, b), _in_scipy(BETA, a, b), (a / (a + b), variance))
    title = "".join(word.title() for word in declared.title.replace("-", " ").split())
    if len(numbers) == 1:
        text = call_text(title, *numbers)
    else:
        text = call_text(title, **dict(zip(declared.parameters, numbers, strict=True)))
    return NamedLaw(text, _in_scipy(declared, *numbers))


def _in_scipy(distribution: Distribution, *numbers: float) -> SciPyLaw | None:
    return distribution.scipy(*numbers) if distribution.scipy else None


def _normal(mean: float, tau: float) -> NamedLaw:
    text = call_text("Normal", mean=mean, sd=tau**-0.5)
    return NamedLaw(text, _in_scipy(NORMAL, mean, tau), (mean, 1 / tau))


def _student(location: float, tau: float, df: float) -> NamedLaw:
    if df > 2:
        moments = location, df / (df - 2) / tau
    elif df > 1:
        moments = location, inf
    else:
        moments = nan, nan
    text = call_text("t", df=df, location=location, scale=tau**-0.5)
    return NamedLaw(text, _in_scipy(STUDENT, location, tau, df), moments)


def _function_of_gamma(subject: Expr, t: Expr, shape: float, rate: float) -> NamedLaw | None:
    """The law of a power of t, or of a line in its log."""
    if power := power_law(subject, t):
        return _gamma_power(shape, rate, *power)
    if not (line := log_line(subject, t)):
        return None
    intercept, slope = line
    base = _gamma_power(shape, rate, np.exp(intercept / abs(slope)), np.sign(slope))
    return base and NamedLaw(f"{abs(slope):.6g} * log({base.text})".removeprefix("1 * "))


def _gamma_power(shape: float, rate: float, factor: float, power: float) -> NamedLaw | None:
    """The law of factor * t^power, for a gamma t."""
    scale = factor * rate**-power
    if abs(power - 1) < ROUNDING:
        rate /= factor
        text = call_text("Gamma", shape=shape, rate=rate)
        return NamedLaw(text, _in_scipy(GAMMA, shape, rate), (shape / rate, shape * scale**2))
    if abs(power + 1) < ROUNDING:
        mean = scale / (shape - 1) if shape > 1 else inf
        variance = mean**2 / (shape - 2) if shape > 2 else inf
        text = call_text("InvGamma", shape=shape, scale=scale)
        return NamedLaw(text, _in_scipy(INVERSE_GAMMA, shape, scale), (mean, variance))
    base = _gamma_power(shape, rate, factor ** (1 / abs(power)), np.sign(power)) if power else None
    if base is None:
        return None
    text = f"sqrt({base.text})" if abs(power) == 0.5 else f"{base.text}^{abs(power):.6g}"
    # The library's generalised gamma has no negative powers.
    law = NamedLaw(text, ("gengamma", {"a": shape, "c": 1 / power, "scale": scale}))
    if shape >= LARGE_SHAPE:
        return law
    first, second = (
        scipy_special().poch(shape, k * power) if shape + k * power > 0 else inf for k in (1, 2)
    )
    variance = inf if second == inf else scale**2 * (second - first**2)
    return replace(law, moments=(scale * first, variance))
