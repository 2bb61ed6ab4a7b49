"""Totals that are computed from shorter ones, in the chances of a first recapture."""

import numpy as np

from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.runtime.codegen.compiler import Density
from support.oracle import Case, check_gradient, check_normal_form, graph_of

MODEL = """model {{
  for (t in 1:T) {{ stay[t] ~ dunif(0, 1) }}
  for (t in 1:T) {{
    for (j in 1:T) {{ chance[t, j] <- ifelse(j < t, 0, prod(stay[t:max(t, j)]) * 0.5^(j - t + 1)) }}
    chance[t, T + 1] <- 1 - sum(chance[t, {}:T])
    back[t, 1:(T + 1)] ~ dmulti(chance[t, ], sum(counts[t, ]))
  }}
}}"""


def recaptures(length):
    counts = np.triu(np.ones((length, length + 1)))
    return {"T": length, "back": counts, "counts": counts}


def test_the_density_and_the_gradient_stay_as_they_are():
    for first in ("1", "2"):  # with the second, the chances do not add up to 1
        case = Case(MODEL.format(first), recaptures(12))
        check_normal_form(case)
        assert check_gradient(case, case.tidy)


def simplified(length):
    return Reductions(graph_of(MODEL.format(1), recaptures(length))).compressed


def test_chances_that_end_with_their_complement_need_no_total():
    assert sum(step.combine == "add" for step in simplified(12).steps) == 1


def test_the_cost_grows_with_the_products_and_not_with_their_factors():
    short, long = (Density(each, each.state).gradient.cost for each in map(simplified, (20, 80)))
    assert long < 20 * short
