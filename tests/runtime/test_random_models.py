"""Random models against the oracle, and the default plan against plain Gibbs sampling.

BMODEL_RANDOM_MODELS sets how many are tried, and BMODEL_RANDOM_SEED which.
"""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, assume, given, seed, settings

from support.agreement import distance
from support.oracle import Case, check_everything
from support.random_models import random_models

COUNT = int(os.environ.get("BMODEL_RANDOM_MODELS", 40))
SEED = int(os.environ.get("BMODEL_RANDOM_SEED", 0))
# About 20 comparisons a model, so one false alarm in a hundred long runs.
LIMIT = 5.5


def check_model(example):
    assume(all(np.abs(np.nan_to_num(values)).max() < 1e4 for values in example.data.values()))
    case = Case(example.text, example.data)
    check_everything(case)
    options = {"draws": 1500, "chains": 4, "cores": 1, "seed": 1, "monitor": example.latent}
    default, plain = (case.model.sample(plan=plan, **options) for plan in ("auto", "gibbs"))
    trusted = all(
        np.nanmax(fit.verdict.diagnostics.rhat, initial=1) < 1.02 for fit in (default, plain)
    )
    for name in default.names:
        assert np.isfinite(default[name]).all(), name
        assert not trusted or distance(default[name], plain[name]) < LIMIT, name


@pytest.mark.parametrize("half", [0, 1])
def test_random_models(half):
    @seed(2 * SEED + half)
    @settings(
        max_examples=COUNT // 2,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    @given(random_models())
    def each(example):
        check_model(example)

    each()
