"""A distribution's special needs follow from its declaration, whatever it is called."""

from dataclasses import replace

import numpy as np
import pytest

import bmodel
from bmodel.stdlib.distributions import DISTRIBUTIONS, GROUPS
from bmodel.stdlib.symbolic import names_of

DECLARED = [distribution for group in GROUPS.values() for distribution in group]
CHAIN = {"adj": [2, 1, 3, 2], "num": [1, 2, 1], "C": [1, 0.5, 0.5, 1], "M": [1, 0.5, 1]}

# A model in which {0} stands for the distribution, its data and its dialect.
SPECIAL_USES = {
    "dpick": ("p ~ dbeta(2, 2)  m ~ {0}(p, 0.5, 2.5)  y ~ dnorm(m, 1)", {"y": 2}, "jags"),
    "dloglik": ("m ~ dnorm(0, 1)  term ~ {0}(-m^2)", {}, "jags"),
    "dunif": ("a ~ {0}(0, b)  b ~ {0}(a, 1)", {}, "openbugs"),
    "dcar_normal": ("s[1:3] ~ {0}(adj, num = num, tau = 1, zero_mean = 1)", CHAIN, "nimble"),
    "car.proper": ("s[1:3] ~ {0}(adj, C, num, 0 * M, M, 1, 0.5)", CHAIN, "openbugs"),
    "drank": (
        "b ~ dnorm(0, 1)  for (i in 1:3) {{ z[i] ~ dnorm(b * i, 1) }}  y[1:3] ~ {0}(z[])",
        {"y": [1, 3, 2]},
        "jags",
    ),
}


@pytest.mark.parametrize("name", SPECIAL_USES)
def test_a_copy_under_another_name_gives_the_same_draws(name, monkeypatch):
    text, data, dialect = SPECIAL_USES[name]
    monkeypatch.setitem(DISTRIBUTIONS, "dcopy", replace(DISTRIBUTIONS[name], name="dcopy"))

    def draws(called):
        model = bmodel.Model(text.format(called), data, dialect=dialect)
        return model.sample(20, warmup=20, plan="gibbs", seed=1, cores=1).array()

    np.testing.assert_array_equal(draws("dcopy"), draws(name))


def test_each_parameter_that_a_declaration_names_exists():
    for distribution in DECLARED:
        own = set(distribution.parameters)
        of_forms = own.union(*map(names_of, distribution.forms))
        must_be_own = {
            distribution.indexes,
            distribution.orders,
            distribution.size_parameter,
            distribution.zero_sum_switch,
        }
        if distribution.coarsening:
            must_be_own.add(distribution.coarsening.subject)
        if pick := distribution.pick:
            must_be_own |= {pick.probability, pick.first, pick.second}
        may_be_of_forms = {
            distribution.location,
            distribution.covariance_matrix,
            distribution.precision_matrix,
            *distribution.signed,
        }
        assert must_be_own - {""} <= own, distribution.name
        assert may_be_of_forms - {""} <= of_forms, distribution.name


def test_flatness_is_read_from_the_density():
    assert {each.name for each in DECLARED if each.is_flat} == {"dunif", "dflat", "dhalfflat"}


def test_only_the_signed_parameters_of_a_form_may_be_negative():
    uniform = bmodel.Model("u ~ dunif(mean = -3, sd = 1)")
    assert uniform.log_density({"u": -3}) == pytest.approx(-np.log(12) / 2)
    with pytest.raises(bmodel.ModelError, match="-3 to be positive"):
        bmodel.Model("g ~ dgamma(mean = -3, sd = 1)")
    with pytest.raises(bmodel.ModelError, match="-1 to be positive"):
        bmodel.Model("u ~ dunif(mean = 3, sd = -1)")
