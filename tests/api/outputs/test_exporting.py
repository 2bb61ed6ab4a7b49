import sys
from importlib.metadata import PackageNotFoundError

import numpy as np
import pytest
import xarray
from arviz_stats.base import array_stats
from matplotlib.figure import Figure
from scipy import special, stats

import bmodel
from bmodel.api.outputs import exporting
from support.towns import DATA, TOWNS, towns_fit


@pytest.fixture(autouse=True)
def without_old_arviz(monkeypatch):
    def version(name):
        raise PackageNotFoundError

    monkeypatch.setattr(exporting, "version", version)


@pytest.fixture(scope="module")
def fit():
    return towns_fit(monitor=["b", "m", "mu", "draw", "y[4]", "deviance"])


def test_the_frame_has_a_row_for_each_draw_of_each_chain(fit):
    frame = fit.to_dataframe()
    assert list(frame.columns) == fit.names
    assert frame.index.names == ["chain", "draw"]
    assert frame.loc[(2, 7), "m[2,1]"] == fit["m"][1, 6, 1, 0]


def test_dimensions_have_names_and_labels(fit):
    posterior = fit.to_arviz().posterior
    assert list(posterior["town"].values) == TOWNS
    assert np.array_equal(posterior["b"].sel(town="_x"), fit["b[2]"])
    assert posterior["m"].dims == ("chain", "draw", "r", "town")
    assert np.array_equal(posterior["m"].sel(r=2, town=TOWNS[0]), fit["m[2,1]"])
    assert np.array_equal(posterior["draw_"], fit["draw"])
    assert np.array_equal(posterior["y"].sel(y_i=4), fit["y[4]"])
    assert np.array_equal(posterior["deviance"], fit["deviance"])
    ess = array_stats.ess(posterior["mu"].values, chain_axis=0, draw_axis=1)
    assert ess == pytest.approx(fit.summary()["mu"]["ess_bulk"], rel=0.02)


def test_the_data_and_the_likelihood_leave_out_what_is_missing(fit):
    tree = fit.to_arviz()
    y, (axis,) = tree.observed_data["y"], tree.observed_data["y"].dims
    assert (list(y.values), list(y[axis].values)) == ([1, 3, 8, 5], [1, 2, 3, 5])
    assert set(tree.constant_data.data_vars) == {"N", "n", "town_idx"}
    chance = special.expit(fit["b"][..., [0, 1, 2, 1]])
    expected = stats.binom.logpmf(y.values, [4, 10, 12, 9], chance)
    assert tree.log_likelihood["y"].values == pytest.approx(expected)
    assert tree.posterior_predictive["y"].dims == ("chain", "draw", axis)
    assert tree.posterior_predictive["y"].dtype == y.dtype == np.int64


@pytest.mark.parametrize("monitor", [["mu", "theta"], ["mu"]])
def test_the_groups_are_joint_draws_even_of_what_was_integrated_out(monitor):
    text = """model { mu ~ dlogis(0, 1)
        for (j in 1:30) { theta[j] ~ dnorm(mu, 1)  y[j] ~ dnorm(theta[j], 1) } }"""
    fit = bmodel.Model(text, {"y": np.zeros(30)}).sample(500, ess=10**6, seed=1, monitor=monitor)
    assert "integrated" in fit.record.plan()
    tree = fit.to_arviz()
    likelihood, new = (tree[name]["y"].values.ravel() for name in exporting.POINTWISE)
    assert np.corrcoef(likelihood, new**2)[0, 1] < -0.2
    if "theta" in monitor:
        assert likelihood == pytest.approx(stats.norm.logpdf(fit["theta"]).ravel())


def test_scattered_elements_are_listed_and_constants_fill_a_variable():
    text = """model { a[1] <- 0  for (k in 2:3) { a[k] ~ dnorm(k, 1) }
        for (i in 1:4) { for (j in 1:4) { s[i, j] ~ dnorm(10 * i + j, 1) } }
        for (i in 1:2) { for (j in 1:2) { t[i, j] ~ dnorm(0, 1) } } }"""
    fit = bmodel.Model(text).sample(5, seed=1, monitor=["a[2:3]", "s[3,1]", "s[1,2]", "t"])
    posterior = fit.to_arviz().posterior
    assert np.array_equal(posterior["a"], fit["a"])
    assert list(posterior["s_element"].values) == ["1,2", "3,1"]
    assert np.array_equal(posterior["s"].sel(s_element="3,1"), fit["s[3,1]"])
    assert posterior["t"].dims[2:] == ("i", "j")


def test_large_groups_are_left_out_unless_asked_for():
    fit = towns_fit(max_memory=1e5, monitor="mu")
    with pytest.warns(bmodel.SamplingNotice, match="log_likelihood=True"):
        assert "log_likelihood" not in fit.to_arviz(posterior_predictive=False).children
    tree = fit.to_arviz(log_likelihood=True, posterior_predictive=False)
    assert "y" in tree.log_likelihood


def test_arviz_can_use_a_default_file_whose_groups_had_to_be_thinned(tmp_path):
    arviz = pytest.importorskip("arviz")
    y = np.random.default_rng(1).normal(size=40)
    text = "model { for (i in 1:40) { y[i] ~ dnorm(m, 1) }  m ~ dnorm(0, 1) }"
    fit = bmodel.Model(text, {"y": y}).sample(1000, seed=1, max_memory=8e6)
    fit.save(path := tmp_path / "fit.nc")
    saved = arviz.from_netcdf(path)
    draws = saved.log_likelihood.draw.values
    assert (len(draws), saved.posterior_predictive.sizes["draw"]) == (250, 50)
    assert saved.log_likelihood["y"].values == pytest.approx(
        stats.norm.logpdf(y, fit["m"][:, draws, None])
    )
    exact = stats.norm.logpdf(y, (y.sum() - y) / 40, np.sqrt(1 + 1 / 40)).sum()
    assert arviz.loo(saved).elpd_loo == pytest.approx(exact, abs=0.2)
    assert arviz.bfmi(saved) == pytest.approx(2, abs=0.25)  # the draws are independent
    axes = Figure().add_subplot()
    arviz.plot_ppc(saved, num_pp_samples=3, mean=False, ax=axes)
    assert len(axes.lines) > 3


def test_the_file_has_the_same_groups(fit, tmp_path):
    fit.save(path := tmp_path / "fit.nc")
    with xarray.open_datatree(path) as saved:
        for name, group in fit.to_arviz().children.items():
            xarray.testing.assert_identical(saved[name].to_dataset(), group.to_dataset())
        assert saved.sample_stats["lp"].shape == (2, 200)
    assert np.float64(DATA["salary"][0]).tobytes() not in path.read_bytes()


@pytest.mark.parametrize(("module", "method"), [("pandas", "to_dataframe"), ("xarray", "to_arviz")])
def test_a_missing_library_gets_the_install_command(fit, monkeypatch, module, method):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(bmodel.ModelError, match=r'pip install "\.\[arviz\]"'):
        getattr(fit, method)()
