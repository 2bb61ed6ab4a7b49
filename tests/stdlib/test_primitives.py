"""What a primitive declares, against what it computes."""

import inspect

import numpy as np
import pytest

from bmodel.stdlib.intervals import Interval
from bmodel.stdlib.primitives import PRIMITIVES

ROWS = 2000
WITH_A_RULE = [name for name, each in PRIMITIVES.items() if each.interval or each.increasing]


def arity(primitive):
    formula = primitive.interval or primitive.partials
    return len(inspect.signature(formula).parameters) if formula else 1


@pytest.mark.parametrize("name", WITH_A_RULE)
def test_the_interval_holds_the_value(name):
    primitive = PRIMITIVES[name]
    rng = np.random.default_rng(0)
    # On a grid, so that the ends of intervals meet.
    low, x, high = np.sort(rng.integers(-8, 12, (3, arity(primitive), ROWS)) / 4, axis=0)
    with np.errstate(all="ignore"):
        found = primitive.interval_over([Interval(*ends) for ends in zip(low, high, strict=True)])
        value = primitive.evaluate(*x)
    defined = np.isfinite(value)
    assert defined.any()
    assert not ((value < found.low) | (value > found.high))[defined].any()
    assert not found.whole or (value == np.floor(value)).all()
