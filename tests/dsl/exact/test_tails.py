"""Tails and quantiles as distributions declare them, and as they are found from a CDF."""

import numpy as np
import pytest
from scipy import special, stats

import bmodel
from bmodel.dsl.exact.inversion import invert_cdf
from bmodel.dsl.exact.variables import RandomVariable, symbol, value_at
from bmodel.stdlib.distributions import DISTRIBUTIONS

DECLARED = dict.fromkeys(DISTRIBUTIONS.values())


def variable_of(distribution):
    """With parameters that are valid and all differ."""
    arguments = {}
    for place, (name, domain) in enumerate(distribution.parameters.items()):
        if domain.whole:
            arguments[name] = 9
        else:
            arguments[name] = 0.3 if domain.upper == 1 else 1.7 + place
    return RandomVariable.of(symbol(0), distribution, **arguments), arguments.values()


@pytest.mark.parametrize("name", [each.name for each in DECLARED if each.scipy])
def test_the_law_in_scipy_has_the_declared_density(name):
    variable, numbers = variable_of(DISTRIBUTIONS[name])
    scipy_name, arguments = DISTRIBUTIONS[name].scipy(*numbers)
    law = getattr(stats, scipy_name)(**arguments)
    x = law.ppf([0.1, 0.5, 0.9])
    expected = law.logpmf(x) if variable.discrete else law.logpdf(x)
    assert value_at(variable.log_density, {variable.symbol: x}) == pytest.approx(expected, 1e-11)


@pytest.mark.parametrize("name", [each.name for each in DECLARED if each.inverse_cdf])
def test_an_inverse_cdf_undoes_both_tails(name):
    variable, _ = variable_of(DISTRIBUTIONS[name])
    scores = np.array([-12, -3, -1e-7, 0.5, 3, 6])
    below, above = variable.tails(variable.at_score(scores, {}), {})
    assert below == pytest.approx(special.ndtr(scores), rel=1e-10, abs=0)
    assert above == pytest.approx(special.ndtr(-scores), rel=1e-10, abs=0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        # Beta(a, 1) has the CDF x^a, and t(2) the density 1 / sqrt(8) at its centre.
        ("exp(logsf.beta(1e-20, 0.001, 1))", 1 - 1e-20**0.001),
        ("pt(1e-9, 0, 1, 2)", 0.5 + 1e-9 / np.sqrt(8)),
        # F(2, d) has the tail (1 + 2 x / d)^(-d / 2).
        ("logsf.f(3, 2, 1e12)", -5e11 * np.log1p(6e-12)),
    ],
)
def test_tails_keep_their_digits_next_to_an_argument_of_one(text, expected):
    assert bmodel.evaluate(text) == pytest.approx(expected, rel=1e-13)


def test_quantiles_at_very_different_scales_are_found_together():
    law = stats.lognorm(12)
    p = np.array([1e-6, 0.3, 0.999])
    mesh = law.ppf(special.ndtr(np.linspace(-7, 7, 100)))
    assert invert_cdf(law.cdf, mesh, p) == pytest.approx(law.ppf(p), rel=1e-10, abs=0)


@pytest.mark.parametrize("atom", [0, 0.37])
def test_a_quantile_inside_a_jump_is_the_atom_itself(atom):
    def cdf(x):
        return np.clip(x, 0, 1) / 2 + (x >= atom) / 2

    mesh = np.union1d(np.linspace(0, 1, 200), [atom])
    at_atom, beyond = invert_cdf(cdf, mesh, np.array([0.4, 0.9]))
    assert at_atom == atom
    assert beyond == pytest.approx(0.8, rel=1e-11)
