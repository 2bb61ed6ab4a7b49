import shutil
import warnings
from pathlib import Path

import numpy as np

import bmodel

TEXT = "for (k in 1:2) { u[k] ~ dnorm(0, 1)  y[k] ~ dt(e[k], 1, 3) }  e <- sort(u)"


def test_a_checkpoint_of_format_1_goes_on_with_the_monitors_that_it_began_with(tmp_path):
    path = shutil.copy(Path(__file__).with_name("format1_sort.checkpoint"), tmp_path)
    stored = np.load(path)["columns"].transpose(1, 2, 0)
    model = bmodel.Model(TEXT, {"y": [-1, 1]})
    options = {"chains": 2, "cores": 1, "max_memory": 10**9}
    with warnings.catch_warnings(action="ignore", category=bmodel.SamplingNotice):
        fit = model.sample(40, checkpoint=path, resume=True, **options)
    assert fit.draws == 40
    assert stored.shape == (2, 10, 2)
    assert np.array_equal(fit["u"][:, :10], stored)
    assert fit.names == ["u[1]", "u[2]"]
    assert model.sample(40, **options).names == ["e[1]", "e[2]"]
