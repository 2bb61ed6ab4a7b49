"""Batches of data sets, and all that makes many fits on an executor."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import bmodel
from bmodel.api.assessment import batches
from bmodel.stdlib.native.generated import loaded
from support import checked
from support.checked import Y, grouped, normal

SAMPLING = {"seed": 1, "draws": 100, "plan": "gibbs"}
WORK = {
    "folds": lambda model, **how: model.kfold(3, **how),
    "grid": lambda model, **how: model.sweep({"b:2": [1, 5, -1]}, "E(b)", **how),
    "replicates": lambda model, **how: model.calibrate(3, **how),
    "batch": lambda model, **how: model.fit_each([{"y": Y}, {"y": -Y}, {"x": [1]}], **how),
}


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        yield executor


@pytest.mark.parametrize("plan", ["auto", "gibbs"])
@pytest.mark.parametrize("name", WORK)
def test_a_process_pool_gives_the_local_results(name, plan, pool):
    how = SAMPLING | {"plan": plan}
    here, there = (WORK[name](grouped(), executor=each, **how) for each in (None, pool))
    assert (there.notes, there.warnings) == (here.notes, here.warnings)
    checked.assert_same_rows(there.records(), here.records())
    for key, fit in getattr(here, "fits", {}).items():
        assert np.array_equal(there.fits[key].array(), fit.array())


def test_each_data_set_has_its_own_size_and_fit():
    sets = {"short": {"y": Y[:5]}, "long": {"y": np.tile(Y, 2)}, "bad": {"prior": -1}}
    batch = normal().fit_each(sets, seed=1, draws=100)
    for name in ("short", "long"):
        law = checked.normal_posterior(sets[name]["y"])
        assert batch[f"{name}: mu"]["mean"] == pytest.approx(law.mean())
        assert batch.fits[name].query("sd(mu)").value == pytest.approx(law.std())
    assert list(batch.failures) == ["bad"]


def test_a_label_is_followed_where_its_code_differs():
    sets = [{"g": ["b", "c", "d"] * 4}, {"g": ["b", "c", "a"] * 4}]
    batch = grouped().fit_each(sets, seed=1, draws=100)
    assert batch["1: a[b]"]["mean"] == pytest.approx(batch["2: a[b]"]["mean"])
    assert batch["1: a[d]"]["mean"] == pytest.approx(batch["2: a[a]"]["mean"])


def test_kernels_are_reused_from_one_data_set_to_the_next():
    model = grouped()
    model.fit_each(model.fake_data(1, seed=1), **SAMPLING)
    sets, before = model.fake_data(3, seed=2), loaded.cache_info()
    model.fit_each(sets, **SAMPLING)
    assert loaded.cache_info().misses == before.misses
    assert loaded.cache_info().hits > before.hits


def test_ctrl_c_keeps_the_fits_that_are_done(monkeypatch):
    def fit_to(job, real=batches.fit_data_set):
        if job.variables["y"].values.size == 1:
            raise KeyboardInterrupt
        return real(job)

    monkeypatch.setattr(batches, "fit_data_set", fit_to)
    batch = normal().fit_each([{"y": Y}, {"y": [1]}, {"y": Y}], **SAMPLING)
    assert batch.interrupted
    assert list(batch.fits) == [1]


@pytest.mark.parametrize("sets", [[], "data.csv", 5])
def test_mistakes(sets):
    with pytest.raises(bmodel.ModelError, match="in a list"):
        normal().fit_each(sets)
