"""Laws that have a name, and moments in closed form."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, nan
from typing import Any

import numpy as np

from bmodel.dsl.exact.powers import affine, log_line, power_law
from bmodel.dsl.exact.variables import RandomVariable, scipy_special, value_at
from bmodel.dsl.ir.expr import Expr
from bmodel.dsl.ir.rows import Floats
from bmodel.stdlib.distributions.continuous import BETA, GAMMA, NORMAL, STUDENT

InSciPy = tuple[str, dict[str, Any]]

# SciPy's name and arguments, from those of the library.
SCIPY: dict[str, Callable[..., InSciPy]] = {
    "dbern": lambda p: ("bernoulli", {"p": p}),
    "dbin": lambda p, n: ("binom", {"n": int(n), "p": p}),
    "dbetabin": lambda a, b, n: ("betabinom", {"n": int(n), "a": a, "b": b}),
    "dnegbin": lambda p, n: ("nbinom", {"n": n, "p": p}),
    "dpois": lambda mu: ("poisson", {"mu": mu}),
    "dunif": lambda a, b: ("uniform", {"loc": a, "scale": b - a}),
    "dexp": lambda rate: ("expon", {"scale": 1 / rate}),
    "dchisqr": lambda df: ("chi2", {"df": df}),
    "dlnorm": lambda mu, tau: ("lognorm", {"s": tau**-0.5, "scale": np.exp(mu)}),
    "dlogis": lambda mu, rate: ("logistic", {"loc": mu, "scale": 1 / rate}),
    "ddexp": lambda mu, rate: ("laplace", {"loc": mu, "scale": 1 / rate}),
    "dweib": lambda c, rate: ("weibull_min", {"c": c, "scale": rate ** (-1 / c)}),
    "dpar": lambda b, least: ("pareto", {"b": b, "scale": least}),
}


def call_text(title: str, *plain: float, **named: float) -> str:
    parts = [f"{x:.6g}" for x in plain] + [f"{name}={x:.6g}" for name, x in named.items()]
    return f"{title}({', '.join(parts)})"


@dataclass(frozen=True)
class NamedLaw:
    """A mean or a variance that does not exist is NaN, and one that is infinite is inf."""

    text: str
    scipy: InSciPy | None = None
    moments: tuple[float, float] | None = None


def location_scale(variable: RandomVariable, shift: float, slope: float) -> NamedLaw:
    centre, tau, *rest = (float(each.array[0]) for each in variable.arguments.values())
    mean, scale = shift + slope * centre, abs(slope) * tau**-0.5
    place = {"loc": mean, "scale": scale}
    if not rest:
        return NamedLaw(call_text("Normal", mean=mean, sd=scale), ("norm", place), (mean, scale**2))
    (df,) = rest
    variance = scale**2 * df / (df - 2) if df > 2 else inf if df > 1 else nan
    text = call_text("t", df=df, location=mean, scale=scale)
    return NamedLaw(text, ("t", {"df": df} | place), (mean if df > 1 else nan, variance))


def gamma_power(a: float, rate: float, c: float, k: float) -> NamedLaw | None:
    """The law of c * t^k."""
    scale = c * rate**-k
    if abs(k - 1) < 1e-14:
        text = call_text("Gamma", shape=a, rate=rate / c)
        return NamedLaw(text, ("gamma", {"a": a, "scale": scale}), (a * c / rate, a * scale**2))
    if abs(k + 1) < 1e-14:
        mean = scale / (a - 1) if a > 1 else inf
        moments = mean, mean**2 / (a - 2) if a > 2 else inf
        text = call_text("InvGamma", shape=a, scale=scale)
        return NamedLaw(text, ("invgamma", {"a": a, "scale": scale}), moments)
    base = gamma_power(a, rate, c ** (1 / abs(k)), np.sign(k)) if k else None
    if base is None:
        return None
    first, second = (scipy_special().poch(a, j * k) if a + j * k > 0 else inf for j in (1, 2))
    variance = inf if second == inf else scale**2 * (second - first**2)
    text = f"sqrt({base.text})" if abs(k) == 0.5 else f"{base.text}^{abs(k):.6g}"
    in_scipy = "gengamma", {"a": a, "c": 1 / k, "scale": scale}
    # For a large shape the variance cancels, and quadrature does better.
    return NamedLaw(text, in_scipy, (scale * first, variance) if a < 100 else None)


def untruncated(subject: Expr, variable: RandomVariable) -> NamedLaw | None:
    numbers = [float(each.array[0]) for each in variable.arguments.values()]
    declared, (shift, slope, inner) = variable.distribution, affine(subject)
    if declared in (NORMAL, STUDENT) and inner == variable.symbol:
        return location_scale(variable, shift, slope)
    if declared is GAMMA and (power := power_law(subject, variable.symbol)):
        return gamma_power(numbers[0], numbers[1], *power)
    if declared is GAMMA and (line := log_line(subject, variable.symbol)):
        base = gamma_power(numbers[0], numbers[1], np.exp(line[0] / abs(line[1])), np.sign(line[1]))
        return base and NamedLaw(f"{abs(line[1]):.6g} * log({base.text})".removeprefix("1 * "))
    if subject != variable.symbol:
        return None
    if declared is BETA:
        a, b = numbers
        moments = a / (a + b), a * b / ((a + b) ** 2 * (a + b + 1))
        return NamedLaw(call_text("Beta", a, b), ("beta", {"a": a, "b": b}), moments)
    title = "".join(word.title() for word in declared.title.replace("-", " ").split())
    in_scipy = SCIPY[declared.name](*numbers) if declared.name in SCIPY else None
    if len(numbers) == 1:
        return NamedLaw(call_text(title, *numbers), in_scipy)
    return NamedLaw(
        call_text(title, **dict(zip(declared.parameters, numbers, strict=True))), in_scipy
    )


def named(subject: Expr, variable: RandomVariable) -> NamedLaw | None:
    """The law of a function of a variable with no parents. If it has a name, it is monotone."""
    with np.errstate(all="ignore"):
        try:
            found = untruncated(subject, variable)
        except (OverflowError, ZeroDivisionError):
            return None
    if found is None or not variable.truncated:
        return found
    low, high = np.sort(value_at(subject, {variable.symbol: np.hstack(variable.ends({}))}))
    return NamedLaw(f"{found.text} on ({low:.6g}, {high:.6g})")


def monotone_quantile(subject: Expr, variable: RandomVariable, p: Floats) -> Floats:
    def at(below: Floats, above: Floats) -> Floats:
        return value_at(subject, {variable.symbol: variable.quantile(below, above, {})})

    first, third = at(np.array([0.25, 0.75]), np.array([0.75, 0.25]))
    return at(p, 1 - p) if first <= third else at(1 - p, p)
