"""Predictive laws: a beta or gamma variable integrated out of its only child.

The child's log density is collected in the parent's statistics, which gives the integral as a
ratio of normalising constants. Where the library has a distribution with that density, the pair
becomes one variable.
"""

from collections.abc import Iterator

import numpy as np
import sympy

from bmodel.dsl.conjugacy.families import family_of
from bmodel.dsl.conjugacy.statistics import NotCollectable, X, collect
from bmodel.dsl.exact.powers import in_powers
from bmodel.dsl.exact.variables import RandomVariable, symbols_in, value_at
from bmodel.dsl.ir.expr import ZERO, Expr, total
from bmodel.dsl.ir.values import as_number
from bmodel.stdlib.distributions.continuous import BETA, GAMMA, STUDENT
from bmodel.stdlib.distributions.discrete import BERNOULLI, BETA_BINOMIAL, NEGATIVE_BINOMIAL

STATISTICS = {BETA: (sympy.log(X), sympy.log(1 - X)), GAMMA: (sympy.log(X), X)}
PROBES = np.array([0.0, 1, 2, 3, 5, 11])  # where a candidate's density must be the integral


def _candidates(
    parent: RandomVariable, child: RandomVariable, first: Expr, second: Expr
) -> Iterator[RandomVariable]:
    """Laws that the child may have. `first` and `second` multiply the parent's statistics."""
    a, b = (float(each.array[0]) for each in parent.arguments.values())
    at_zero, at_one = (
        [float(value_at(each, {child.symbol: np.array([y])})[0]) for each in (first, second)]
        for y in (0.0, 1.0)
    )
    if parent.distribution is BETA and child.discrete:
        yield RandomVariable.of(child.symbol, BERNOULLI, prob=a / (a + b))
        yield RandomVariable.of(child.symbol, BETA_BINOMIAL, shape1=a, shape2=b, size=sum(at_zero))
    elif parent.distribution is GAMMA and child.discrete and at_zero[1] < 0:
        yield RandomVariable.of(child.symbol, NEGATIVE_BINOMIAL, prob=b / (b - at_zero[1]), size=a)
    elif parent.distribution is GAMMA and not child.discrete:
        yield RandomVariable.of(child.symbol, STUDENT, mu=0, tau=-2 * at_one[1] * a / b, df=2 * a)


def _compound(parent: RandomVariable, child: RandomVariable) -> RandomVariable | None:
    """The child with the parent integrated out, if the library has that law."""
    t = parent.symbol
    y = child.symbol
    if parent.distribution not in STATISTICS or parent.parents or child.parents != {t}:
        return None
    if parent.truncated or child.truncated:
        return None
    law = child.mapped(lambda expr: in_powers(expr, t)).law()
    try:
        weights = collect(in_powers(total(map(as_number, law.log_density(y))), t), {t: X})
    except NotCollectable:
        return None
    statistics = STATISTICS[parent.distribution]
    family = family_of(set(statistics), 0, parent.distribution.support.upper)
    if family is None or not set(weights) <= {*statistics, sympy.S.One}:
        return None
    gains = family.arguments(lambda statistic: weights.get(statistic, ZERO))
    base = family.arguments(lambda _: ZERO)
    updated = {name: value + gains[name] - base[name] for name, value in parent.arguments.items()}
    before = family.log_mass(**parent.arguments)
    density = weights.get(sympy.S.One, ZERO) + family.log_mass(**updated) - before
    # The child's own support must not move with the parent.
    if t in symbols_in(*law.ends()):
        return None
    for candidate in _candidates(parent, child, *(weights.get(each, ZERO) for each in statistics)):
        scale = candidate.arguments["tau"].array ** -0.5 if candidate.distribution is STUDENT else 1
        points = {y: PROBES * scale, t: parent.at_score(np.zeros(1), {})}
        own = value_at(candidate.log_density, points)
        wanted = value_at(density, points)
        wanted = np.where(value_at(child.log_density, points) > -np.inf, wanted, -np.inf)
        if np.allclose(own, wanted, rtol=1e-11, atol=1e-11 + 1e-14 * abs(before.array[0])):
            return candidate
    return None


def with_compounds(variables: list[RandomVariable], wanted: set[Expr]) -> list[RandomVariable]:
    """Integrate out the variables that are not `wanted` and have one child."""
    left = {each.symbol: each for each in variables}
    for parent in (each for each in variables if each.symbol not in wanted):
        children = [each for each in left.values() if parent.symbol in each.parents]
        if len(children) == 1 and (both := _compound(left[parent.symbol], children[0])):
            del left[parent.symbol]
            left[both.symbol] = both
    return list(left.values())
