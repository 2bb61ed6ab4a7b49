import inspect

import numpy as np
import pytest

from bmodel.dsl.exact.integration.enclosure import DIRECTIONS, RULES, Enclosure
from bmodel.dsl.exact.variables import symbol, value_at
from bmodel.dsl.ir.expr import apply

BOXES = 2000
ON_THE_WHOLE_LINE = ("sin", "cos", "cosh", "div", "and", "or")
DOMAINS = {"asin": (-1, 1), "acos": (-1, 1), "acosh": (1, 9), "log1mexp": (-9, -0.01)}


def arity(op):
    if op in DIRECTIONS:
        return len(DIRECTIONS[op])
    return 2 if op in ("and", "or") else len(inspect.signature(RULES[op]).parameters)


@pytest.mark.parametrize("op", sorted({*DIRECTIONS, *RULES} - {"ifelse"}))
def test_the_limits_hold_every_value_in_the_box(op):
    rng = np.random.default_rng(1)
    names = [symbol(k) for k in range(arity(op))]
    domain = (-5, 5) if op in ON_THE_WHOLE_LINE else DOMAINS.get(op, (0.01, 3))
    low, inside, high = np.sort(rng.uniform(*domain, (3, len(names), BOXES)), axis=0)
    if op in ("betainc", "betaincc"):
        low[2], inside[2], high[2] = low[2] / 3, inside[2] / 3, high[2] / 3
    low, inside, high = (dict(zip(names, each, strict=True)) for each in (low, inside, high))
    expr = apply(op, *names)
    ((least, most, _),) = Enclosure([expr], set(names))(low, high)
    values = value_at(expr, inside)
    assert ((least <= values + 1e-12) & (values <= most + 1e-12)).all()
    assert np.isfinite(most - least).mean() > 0.1
