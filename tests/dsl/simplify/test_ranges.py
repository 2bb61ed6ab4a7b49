"""An increasing operation is bounded by its values at the ends, whichever library computes it."""

import numpy as np
import pytest

from bmodel.dsl.ir.arithmetic import compute
from bmodel.dsl.ir.expr import apply, load
from bmodel.dsl.simplify.ranges import operation
from bmodel.stdlib.intervals import ANYTHING, Interval
from bmodel.stdlib.primitives import PRIMITIVES

INCREASING = [
    name for name, each in PRIMITIVES.items() if each.increasing and name not in ("min", "max")
]


@pytest.mark.parametrize("name", INCREASING)
def test_the_limits_are_the_values_at_the_ends(name):
    ends = np.array([-0.6, -0.2] if name == "probit_exp" else [0.2, 0.6])
    found = operation(apply(name, load(np.array([5]))), [Interval(ends[:1], ends[1:])])
    assert [found.low[0], found.high[0]] == list(compute(name, [ends]))


@pytest.mark.parametrize("name", INCREASING)
def test_the_declared_limits_are_the_tightest(name):
    """They stand in for the values at infinity, so a loose one would lose a proof."""
    node = apply(name, load(np.array([5])))
    declared = operation(node, [ANYTHING])
    for end, sign in ((declared.low, -1), (declared.high, 1)):
        with np.errstate(all="ignore"):
            limit = compute(name, [np.array([sign * np.inf])])
        assert np.isnan(limit[0]) or end[0] == pytest.approx(limit[0])
