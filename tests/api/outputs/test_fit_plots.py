import struct
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import special, stats

import bmodel
from bmodel.api.outputs.plotting.requests import SCALAR_KINDS
from support.towns import TOWNS, towns_fit


@pytest.fixture(scope="module")
def fit():
    return towns_fit()


def line(axes, label):
    (found,) = (each for each in axes.lines if each.get_label().strip() == label)
    return found.get_data()


def texts(plot):
    return [each.text for each in ElementTree.fromstring(plot.picture("svg")).iter()]


@pytest.mark.parametrize("kind", SCALAR_KINDS)
def test_each_kind_shows_labels_as_text_without_pyplot(fit, kind, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    assert f"b[{TOWNS[0]}]" in texts(fit.plot(kind, "b"))


def test_the_curves_are_the_posterior_and_the_prior():
    model = bmodel.Model("model { p ~ dbeta(6, 6)  y ~ dbin(p, 20) }", {"y": 5})
    (axes,) = model.sample(5000, seed=1, plan="gibbs").plot("density", "1 - p").figure.axes
    for label, law in (("posterior", stats.beta(21, 11)), ("prior", stats.beta(6, 6))):
        at, height = line(axes, label)
        assert height == pytest.approx(law.pdf(at), abs=0.25)


def test_an_exact_posterior_is_drawn_exactly_however_few_the_draws():
    model = bmodel.Model("model { p ~ dbeta(6, 6)  y ~ dbin(p, 20)  z ~ dbin(p, 4) }", {"y": 5})
    curves, bars = model.sample(5, seed=1).plot("density", "p", "z").figure.axes
    for label, law in (("posterior", stats.beta(11, 21)), ("prior", stats.beta(6, 6))):
        at, height = line(curves, label)
        assert height == pytest.approx(law.pdf(at), rel=1e-9)
    assert curves.get_xlabel() == "exact: Beta(11, 21)"
    assert bars.containers[0].datavalues == pytest.approx(stats.betabinom.pmf(range(5), 4, 11, 21))
    at, height = line(model.exact().plot("p / (1 - p)").figure.axes[0], "posterior")
    assert height == pytest.approx(stats.betaprime.pdf(at, 11, 21), rel=1e-4)


def test_a_grids_contours_hold_their_shares():
    model = bmodel.Model(
        "model { a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  y ~ dnorm(a, 3)  z ~ dnorm(b, 3) }",
        {"y": 0, "z": 0},
    )
    contours = model.grid().plot().figure.axes[0].collections[1]
    radii = [np.hypot(*path.vertices.T).mean() for path in contours.get_paths()]
    assert stats.chi2.cdf(4 * np.square(radii), 2) == pytest.approx(
        [0.99, 0.95, 0.8, 0.5], abs=0.005
    )


def test_intervals_are_sorted_and_renamed_and_their_keys_differ(fit):
    plot = fit.plot("intervals", "b", "mu", sort=True, labels={"b": "", "b[3]": "Third"}, level=0.8)
    (axes,) = plot.figure.axes
    draws = np.dstack([fit["b"], fit["mu"]]).reshape(-1, 4)
    order = np.argsort(-np.median(draws, axis=0))
    names = np.array([*TOWNS[:2], "Third", "mu"])
    assert [each.get_text() for each in axes.get_yticklabels()] == list(names[order])
    ends = np.array(axes.collections[0].get_segments())[:, :, 0]
    assert ends == pytest.approx(np.quantile(draws, [0.1, 0.9], axis=0).T[order], abs=0.03)
    (legend,) = plot.figure.legends
    assert [each.get_text() for each in legend.texts] == ["80%", "50%", "median"]
    thin, thick, _ = (each.get_linewidth() for each in legend.legend_handles)
    assert thick > 2 * thin


def test_coefficients_share_an_axis_with_a_line_at_zero():
    fit = bmodel.Model("model { a ~ dnorm(9, 99)  s ~ dgamma(99, 1)  b ~ dnorm(8, 99) }").sample(9)

    def lines(axes):
        return [each.get_xdata()[0] for each in axes.lines if each.get_gid() == "reference"]

    shared, own = fit.plot("intervals").figure.axes
    assert [each.get_text() for each in shared.get_yticklabels()] == ["a", "b"]
    assert (lines(shared), lines(own)) == ([0], [])
    assert lines(fit.plot("intervals", "s", reference=1).figure.axes[0]) == [1]


def test_the_size_and_the_resolution_are_kept_and_a_title_has_room_of_its_own(fit):
    plot = fit.plot("intervals", "b", title="$a$ title " * 6, size=(4, 3), dpi=50)
    assert struct.unpack(">II", plot.picture()[16:24]) == (200, 150)
    figure = plot.figure
    figure.draw_without_rendering()
    title, legend, axes = (
        each.get_window_extent() for each in (figure.texts[0], figure.legends[0], figure.axes[0])
    )
    assert axes.y1 <= legend.y0 < legend.y1 <= title.y0
    assert 0 <= title.x0 < title.x1 <= figure.bbox.x1


def test_scores_and_rankings_are_drawn_from_their_tables(fit):
    (axes,) = fit.plot("pareto").figure.axes
    k = fit.loo().pareto_k
    assert np.sort(np.hstack([each.get_ydata() for each in axes.lines[2:]])) == pytest.approx(
        np.sort(k)
    )
    ranking = bmodel.compare({"short": towns_fit(60), "long": fit}, criterion="waic")
    (axes,) = ranking.plot().figure.axes
    assert [each.get_text() for each in axes.get_yticklabels()] == list(ranking)
    worse = ranking[list(ranking)[1]]
    ends = worse["difference"] + np.array([-2, 2]) * worse["se_difference"]
    assert axes.collections[0].get_segments()[1][:, 0] == pytest.approx(ends)


def test_only_priors_that_depend_on_an_improper_one_are_missing():
    text = "model { m ~ dflat()  t ~ dexp(1)  a <- m + t  for (i in 1:3) { y[i] ~ dnorm(m, t) } }"
    plot = bmodel.Model(text, {"y": [1, 2, 4]}).sample(100, seed=1).plot("density", "t", "a")
    assert [len(axes.lines) for axes in plot.figure.axes] == [2, 1]
    assert "An improper prior is not drawn." in texts(plot)


def test_shrinkage_starts_from_each_groups_own_estimate(fit):
    raw = line(fit.plot("shrinkage", "b").figure.axes[0], "own data alone")[0]
    assert raw == pytest.approx(special.logit([1 / 4, 8 / 19, 8 / 12]), abs=1e-3)
    given = fit.plot("shrinkage", "b", "n[1:3]").figure.axes[0]
    assert list(line(given, "n[1:3]")[0]) == [4, 10, 12]
    assert line(given, "median")[0] == pytest.approx(np.median(fit["b"], (0, 1)), abs=0.02)


def test_raw_estimates_that_are_infinite_or_shared_are_not_invented():
    text = """model { for (j in 1:2) { b[j] ~ dnorm(0, 1)  y[j] ~ dbin(ilogit(b[j]), 5)
        c[j] ~ dnorm(0, 1) }  z ~ dnorm(c[1] + c[2], 1) }"""
    fit = bmodel.Model(text, {"y": [0, 2], "z": 1}).sample(50, seed=1)
    assert "1 of 2 have no finite raw estimate." in texts(fit.plot("shrinkage", "b"))
    with pytest.raises(bmodel.ModelError, match="several elements of c"):
        fit.plot("shrinkage", "c")


def test_of_many_scalars_each_variable_gets_a_panel_and_all_get_an_interval():
    text = "model { for (j in 1:5000) { x[j] ~ dnorm(j, 1) }  s ~ dexp(1)  k <- 0 * s }"
    fit = bmodel.Model(text).sample(20, ess=1, chains=1, seed=1, monitor=["x", "s", "k"])
    plot = fit.plot("rank", most=3)
    assert [axes.get_title()[0] for axes in plot.figure.axes] == ["x", "x", "s"]
    assert plot.figure.get_supxlabel() == "3 of 5,001 are shown."
    medians = line(fit.plot("intervals").figure.axes[0], "median")[1]
    assert medians == pytest.approx(np.arange(1, 5001), abs=2)


def test_what_has_not_converged_is_shown_first():
    text = """model { for (j in 1:9) { x[j] ~ dnorm(0, 1) }  y ~ dnorm(x[7]^2, 100) }"""
    inits = [{"x": [None] * 6 + [start] + [None] * 2} for start in (-5, 5)]
    fit = bmodel.Model(text, {"y": 25}).sample(200, ess=20, seed=1, inits=inits, plan="gibbs")
    assert fit.plot("trace", most=1).figure.axes[0].get_title() == "x[7]"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trase"], "Did you mean trace"),
        (["trace", "nu"], "no variable nu"),
        (["trace", ["mu"]], "is text"),
        (["pairs", "mu", "N"], "two or more"),
        (["shrinkage"], "needs one expression"),
        (["shrinkage", "b", "n"], "same shape"),
        (["shrinkage", "mu"], "directly above the data"),
    ],
)
def test_mistakes_are_named(fit, arguments, message):
    with pytest.raises(bmodel.ModelError, match=message):
        fit.plot(*arguments)
