"""Only an unknown that can crowd a bound is put on a log scale, and it loses nothing by that."""

import pytest

from bmodel.dsl.reductions.log_scales import is_log_scale
from support.grids import fitted

EFFECTS = "for (i in 1:12) { y[i] ~ dpois(exp(b[i]))  b[i] ~ dnorm(1, sd = scale) }"
COUNTS = {"y": [0, 1, 9, 3, 2, 14, 0, 5, 1, 7, 2, 21]}


@pytest.mark.parametrize(
    ("prior", "crowds"),
    [("dunif(0, 10)", False), ("dhalfnorm(1)", False), ("dgamma(0.001, 0.001)", True)],
)
def test_effects_are_non_centred_whatever_the_prior_of_their_scale(prior, crowds):
    fit = fitted(f"scale ~ {prior}  {EFFECTS}", COUNTS, draws=20, warmup=100)
    plan = fit.record.posterior.plan
    assert any(map(is_log_scale, plan.base.unknowns)) == crowds
    assert "partly non-centred" in str(fit.explain())
