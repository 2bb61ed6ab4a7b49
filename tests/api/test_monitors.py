"""What the default table leaves out, and what it shows instead."""

import numpy as np
import pytest

import bmodel
from bmodel.dsl.quantities.symmetries import identified_monitors

FARMS = """model {
    for (i in 1:length(y)) { y[i] ~ dnorm(u[farm[i]], 1) }
    for (j in 1:max(farm)) { u[j] ~ dnorm(m, 1) }
    m ~ dlogis(0, 1)
}"""
YIELDS = {"y": np.linspace(-1, 1, 25), "farm": [f"farm {k:02}" for k in range(25)]}
PAIR = "for (k in 1:2) { u[k] ~ dnorm(0, 1) }"
# A model of y[1] and y[2], and the columns of its table.
SHOWN = {
    "named abs": ("s ~ dnorm(0, 1)  t <- abs(s)  for (k in 1:2) { y[k] ~ dt(0, t, 3) }", ["t"]),
    "inline abs": ("s ~ dnorm(0, 1)  for (k in 1:2) { y[k] ~ dt(0, abs(s), 3) }", ["abs(s)"]),
    "scaled abs": ("s ~ dnorm(0, 1)  for (k in 1:2) { y[k] ~ dt(0, abs(k * s), 3) }", ["abs(s)"]),
    "shifted abs": ("s ~ dnorm(0, 1)  for (k in 1:2) { y[k] ~ dt(0, abs(k + s), 3) }", ["s"]),
    "one element": (
        PAIR + " for (k in 1:2) { y[k] ~ dt(u[1], abs(u[2]), 3) }",
        ["u[1]", "abs(u[2])"],
    ),
    "element also in a loop": (
        PAIR + " for (k in 1:2) { y[k] ~ dt(u[k], abs(u[2]), 3) }",
        ["u[1]", "u[2]"],
    ),
    "one has no data": (
        PAIR + " for (k in 1:2) { t[k] <- abs(u[k])  y[k] ~ dt(0, t[1], 3) }",
        ["t[1]", "t[2]"],
    ),
    "no sign": ("s ~ dexp(1)  for (k in 1:2) { y[k] ~ dt(0, abs(s), 3) }", ["s"]),
    "sign is used": ("s ~ dnorm(0, 1)  for (k in 1:2) { y[k] ~ dt(s, abs(s), 3) }", ["s"]),
    "no data": ("s ~ dnorm(0, 1)  t <- abs(s)  for (k in 1:2) { y[k] ~ dt(0, 1, 3) }", ["s", "t"]),
    "named sort": (
        PAIR + " e <- sort(u)  for (k in 1:2) { y[k] ~ dt(e[k], 1, 3) }",
        ["e[1]", "e[2]"],
    ),
    "ranked": (
        PAIR + " for (k in 1:2) { y[k] ~ dt(ranked(u[], k), 1, 3) }",
        ["sort(u[])[1]", "sort(u[])[2]"],
    ),
    "joined": (
        "a ~ dexp(1)  b ~ dexp(1)  e <- sort(c(a, b))  for (k in 1:2) { y[k] ~ dt(e[k], 1, 3) }",
        ["e[1]", "e[2]"],
    ),
}


@pytest.fixture(scope="module")
def farms():
    return bmodel.Model(FARMS, YIELDS).sample(300, seed=1, cores=1)


def test_an_array_that_the_table_leaves_out_can_be_had_by_name(farms):
    assert farms.names == ["m"]
    assert "Not shown: u (25)" in repr(farms)
    assert "Not shown: u (25)" in farms._repr_html_()
    noise = (farms["u"] - (farms["m"][..., None] + YIELDS["y"]) / 2) * 2**0.5
    assert noise.std() == pytest.approx(1, abs=4 / np.sqrt(2 * noise.size))
    for name in ("u[4]", "u[farm 03]", 'u["farm 03"]'):
        assert farms[name] == pytest.approx(farms["u"][..., 3])
    assert farms.summary()["u[4]"]["mean"] == pytest.approx(farms["u[4]"].mean())
    for name in ("v", "y", "u[26]"):
        with pytest.raises(KeyError):
            farms[name]


def test_it_is_in_arviz_and_in_a_saved_fit(farms, tmp_path):
    assert farms.to_arviz().posterior["u"].values == pytest.approx(farms["u"])
    farms.save(tmp_path / "fit.nc")
    loaded = bmodel.load_fit(tmp_path / "fit.nc")
    assert loaded["u"] == pytest.approx(farms["u"])
    assert loaded.to_arviz().posterior["u"].sel(farm="farm 03").values == pytest.approx(
        farms["u[4]"]
    )


def test_past_the_memory_limit_a_notice_names_it():
    fit = bmodel.Model(FARMS, YIELDS).sample(300, seed=1, cores=1, max_memory=5e5)
    with pytest.warns(bmodel.SamplingNotice, match=r"posterior lacks u \(25\)"):
        tree = fit.to_arviz(log_likelihood=False, posterior_predictive=False)
    assert "u" not in tree.posterior


@pytest.mark.parametrize(("text", "names"), SHOWN.values(), ids=SHOWN)
def test_the_table_shows_what_the_model_uses(text, names):
    bound = bmodel.Model(text, {"y": [-1, 1]}).bound
    monitors = identified_monitors(bound)
    assert [*map(bound.graph.memory.name, monitors.cells), *monitors.expressions] == names


def test_chains_that_differ_only_in_a_sign_have_converged(tmp_path):
    model = bmodel.Model("s ~ dnorm(0, 0.01)  y ~ dnorm(abs(s), 100)", {"y": 8})
    fit = model.sample(seed=1, cores=1, inits=[{"s": 8}, {"s": -8}])
    row = fit.summary()["abs(s)"]
    assert fit.converged
    assert row["mean"] == pytest.approx(800 / 100.01, abs=4 * row["mcse"])
    assert np.abs(fit["s"]) == pytest.approx(fit["abs(s)"])
    fit.save(tmp_path / "fit.nc")
    loaded = bmodel.load_fit(tmp_path / "fit.nc").extend(10)
    assert np.abs(loaded["s"]) == pytest.approx(loaded["abs(s)"])
    loaded.report(tmp_path / "report.html")
    assert "abs(s)" in (tmp_path / "report.html").read_text()


def test_an_element_that_is_shown_by_its_size_keeps_its_sign_in_the_fit(tmp_path):
    text = PAIR + " for (k in 1:2) { y[k] ~ dt(u[2], abs(u[1]), 3) }"
    fit = bmodel.Model(text, {"y": [-1, 1]}).sample(100, seed=1, cores=1)
    fit.save(tmp_path / "fit.nc")
    for each in (fit, bmodel.load_fit(tmp_path / "fit.nc")):
        assert each.array() == pytest.approx(fit.array())
        for draws in (each["u"], each.to_arviz().posterior["u"].values):
            assert draws[..., 1] == pytest.approx(fit["u[2]"])
            assert np.abs(draws[..., 0]) == pytest.approx(fit["abs(u[1])"])
