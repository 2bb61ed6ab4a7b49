"""The pictures of a model against its data, checked by figures that are worked out here."""

import numpy as np
import pytest
from scipy import special, stats

import bmodel
from bmodel.api.outputs.plotting.columns import column_for
from bmodel.api.outputs.plotting.parameters import coefficients, group_effects
from bmodel.dsl.predictive.interventions import Intervention, NoCurve
from bmodel.dsl.predictive.replication import outcomes_of
from bmodel.plots.replicates import uniform_band

SURVEY = """model {
  for (i in 1:N) {
    vote[i] ~ dbern(ilogit(a[town[i]] + slope * (age[i] - mean(age[]))))
    visits[i] ~ dpois(rate)
    clumped[i] ~ dpois(rate)
  }
  for (j in 1:3) { a[j] ~ dnorm(0, 0.1) }
  slope ~ dnorm(0, 1)
  rate ~ dgamma(1, 1)
}"""
N = 900
RNG = np.random.default_rng(1)
TOWN = RNG.integers(3, size=N)
AGE = RNG.uniform(20, 60, N) + 10 * TOWN
DATA = {
    "N": N,
    "town": np.array(["Ash", "Elm", "Oak"])[TOWN],
    "age": AGE,
    "vote": RNG.binomial(1, special.expit(2 * TOWN - 2 + 0.05 * (AGE - 50))),
    "visits": RNG.poisson(3, N),
    "clumped": RNG.negative_binomial(1, 1 / 4, N),
}


@pytest.fixture(scope="module")
def fit():
    return bmodel.Model(SURVEY, DATA).sample(100, ess=100, seed=1)


def line(axes, label):
    (found,) = (each for each in axes.lines if each.get_label().strip() == label)
    return found.get_data()


def band(axes, label, at):
    """The lower and the upper edge of a band, at some of its own points."""
    (found,) = (each for each in axes.collections if each.get_label() == label)
    x, y = found.get_paths()[0].vertices.T
    return np.array([[y[x == point].min(), y[x == point].max()] for point in at]).T


def chances(fit, age):
    """The probability of each row's vote at these ages, as (draws, rows)."""
    effects = fit["a"].reshape(-1, 3)[:, TOWN]
    return special.expit(effects + fit["slope"].reshape(-1, 1) * (age - AGE.mean()))


def test_a_curve_moves_the_covariate_of_every_row_and_keeps_its_centre(fit):
    (axes,) = fit.plot("curve", "vote", x="age", level=0.8).figure.axes
    at, heights = line(axes, "mean")
    averages = np.array([chances(fit, age).mean(axis=1) for age in at])
    assert at[[0, -1]] == pytest.approx([AGE.min(), AGE.max()])
    assert heights == pytest.approx(averages.mean(axis=1), abs=0.003)
    ends = np.quantile(averages, [0.1, 0.9], axis=1)
    assert band(axes, "80% interval of the mean", at) == pytest.approx(ends, abs=0.004)


def test_each_group_has_its_own_curve_over_its_own_range(fit):
    plot = fit.plot("curve", "vote", x="age", by="town", labels={"age": "Age"})
    (axes,) = plot.figure.axes
    assert [text.get_text().strip() for text in plot.figure.legends[0].texts] == [
        "Ash",
        "Elm",
        "Oak",
    ]
    assert axes.get_xlabel() == "Age"
    at, heights = [each.get_data() for each in axes.lines if each.get_linestyle() == "-"][2]
    assert at[0] == AGE[TOWN == 2].min()
    assert heights == pytest.approx([chances(fit, x)[:, TOWN == 2].mean() for x in at], abs=0.002)


def test_along_categories_the_fitted_and_the_observed_means_are_compared(fit):
    fitted = chances(fit, AGE).mean(axis=0)
    sizes = np.bincount(TOWN)
    (axes,) = fit.plot("curve", "vote", x="town").figure.axes
    assert [each.get_text() for each in axes.get_xticklabels()] == ["Ash", "Elm", "Oak"]
    assert line(axes, "fitted mean")[1] == pytest.approx(np.bincount(TOWN, fitted) / sizes)
    (axes,) = fit.plot("residuals", "vote", x="town").figure.axes
    residuals = np.bincount(TOWN, DATA["vote"] - fitted) / sizes
    assert line(axes, "observed mean")[1] == pytest.approx(residuals)


def test_calibration_bins_by_the_fitted_probability_and_picks_the_binary_outcome(fit):
    (axes,) = fit.plot("calibration").figure.axes
    at, shares = line(axes, "observed mean")
    fitted = chances(fit, AGE).mean(axis=0)
    bins = np.argsort(fitted).reshape(len(at), -1)
    assert at == pytest.approx(fitted[bins].mean(axis=1))
    assert shares == pytest.approx(DATA["vote"][bins].mean(axis=1))


def test_a_rootogram_hangs_the_counts_from_those_expected(fit):
    (axes,) = fit.plot("rootogram", "clumped").figure.axes
    at, roots = line(axes, "expected")
    expected = N * stats.poisson.pmf(at[:8, None], fit["rate"].ravel()).mean(axis=1)
    assert (np.abs(roots[:8] ** 2 - expected) < 5 * np.sqrt(expected / 400)).all()
    bars = axes.containers[0]
    assert bars.datavalues[:8] ** 2 == pytest.approx(np.bincount(DATA["clumped"])[:8])
    assert (bars.datavalues**2).sum() == pytest.approx(N)
    assert [bar.get_y() + bar.get_height() for bar in bars] == pytest.approx(roots)


def test_replicates_are_drawn_for_the_largest_groups(fit):
    plot = fit.plot("replicates", "visits", by="town", most=2)
    largest = np.sort(np.argsort(np.bincount(TOWN))[1:])
    for axes, town in zip(plot.figure.axes, largest, strict=True):
        assert axes.containers[0].datavalues[2] == (DATA["visits"][town == TOWN] == 2).sum()
        assert line(axes, "their mean")[1].sum() == pytest.approx((town == TOWN).sum())
    assert plot.figure.get_supxlabel() == "The 2 largest of the 3 groups are shown."


def test_loo_pit_of_counts_is_uniform_only_if_the_model_is_right(fit):
    right, wrong = fit.plot("pit", "visits", "clumped").figure.axes
    at, gaps = line(right, "observed")
    limits = uniform_band(N, at)
    assert (np.abs(gaps) <= 1.5 * limits).all()
    assert (line(wrong, "observed")[1] > 3 * limits).any()


def test_loo_pit_leaves_each_observation_out():
    y = np.array([-1.0, 0.2, 0.4, 1.5])
    text = "model { for (i in 1:4) { y[i] ~ dnorm(m, 1) }  m ~ dnorm(0, 1) }"
    (axes,) = bmodel.Model(text, {"y": y}).sample(500, seed=1).plot("pit").figure.axes
    at, gaps = line(axes, "observed")
    found = at[1:][np.diff(gaps + at) > 0.1]
    left_out = stats.norm.cdf(y, (y.sum() - y) / 4, np.sqrt(1 + 1 / 4))
    assert found == pytest.approx(left_out, abs=0.045)
    assert np.abs(found - stats.norm.cdf(y, y.sum() / 5, np.sqrt(1.2))).max() > 0.045


def test_the_band_holds_95_percent_of_uniform_samples():
    at = np.linspace(0, 1, 101)
    samples = np.sort(np.random.default_rng(2).random((2000, 300)))
    gaps = np.array([np.searchsorted(each, at) for each in samples]) / 300 - at
    assert (np.abs(gaps) <= uniform_band(300, at)).all(axis=1).mean() == pytest.approx(
        0.95, abs=0.03
    )


def test_a_series_is_predicted_one_step_ahead_and_categories_each_get_a_panel():
    text = """model {
        for (t in 2:6) { y[t] ~ dnorm(rho * y[t - 1], 1e4) }  rho ~ dnorm(0, 1)
        for (i in 1:4) { pet[i] ~ dcat(p[]) }  p ~ ddirch(c(1, 1)) }"""
    y = np.array([8.0, 3, -5, 2, 7, 1])
    fit = bmodel.Model(text, {"y": y, "pet": ["cat", "dog", "cat", "cat"]}).sample(50, seed=1)
    (axes,) = fit.plot("fitted", "y").figure.axes
    at, fitted = line(axes, "fitted mean")
    assert fitted == pytest.approx(fit["rho"].mean() * y[:-1])
    assert band(axes, "95% of replicates", at).mean(axis=0) == pytest.approx(fitted, abs=0.01)
    cats, dogs = fit.plot("calibration").figure.axes
    assert dogs.get_ylabel() == "share of pet that is dog"
    assert np.ravel(line(cats, "observed mean")) == pytest.approx([fit["p[1]"].mean(), 0.75])


@pytest.mark.parametrize(
    ("mean", "reason"),
    [
        ("b * x[i] + b * square[i]", "square moves with x"),
        ("e[i]", "acts through the unknown e"),
        ("b * sum(x[1:i])", "several values of x"),
        ("b", "no predictor"),
    ],
)
def test_a_covariate_that_cannot_move_alone_gets_no_curve(mean, reason):
    text = f"""model {{ b ~ dnorm(0, 1)
        for (i in 1:20) {{ y[i] ~ dnorm({mean}, 1)  e[i] ~ dnorm(b * x[i], 1) }} }}"""
    x = np.arange(20.0)
    model = bmodel.Model(text, {"x": x, "square": x**2, "y": x})
    outcomes = outcomes_of(model.bound, model.program)

    def move():
        moved = Intervention(outcomes, "y", "x")
        moved.check_row_by_row(moved.computation(outcomes.cells["y"])[0])

    with pytest.raises(NoCurve, match=reason):
        move()


def test_a_covariate_is_matched_to_rows_by_its_loop_or_its_group():
    text = """model { b ~ dnorm(0, 1)
        for (i in 1:2) { for (j in 1:2) { y[i, j] ~ dnorm(b * dose[i] * day[j], 1) } }
        for (k in 1:3) { z[k] ~ dnorm(b * height[town[k]], 1) } }"""
    data = {"y": np.eye(2), "dose": [1, 2], "day": [7, 14], "z": [1, 2, 3]}
    bound = bmodel.Model(text, data | {"town": ["b", "a", "b"], "height": {"a": 5, "b": 9}}).bound

    def along(text, name):
        cells = bound.graph.memory.variables[name].cells.ravel()
        return column_for(bound, text, name, cells).values.tolist()

    assert along("dose", "y") == [1, 1, 2, 2]
    assert along("day", "y") == [7, 14, 7, 14]
    assert along("height", "z") == [9, 5, 9]
    with pytest.raises(bmodel.ModelError, match="do not go with the rows of z"):
        along("day", "z")


def test_coefficients_are_told_from_group_effects(fit):
    assert coefficients(fit.model.bound) == {"slope"}
    assert group_effects(fit.model.bound) == ["a"]


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["curve"], {}, "needs a covariate"),
        (["curve", "age"], {}, "age is not an observed variable"),
        (["curve"], {"x": "agee"}, "Did you mean age"),
        (["curve"], {"x": "slope"}, "only data"),
        (["residuals"], {"by": "age"}, "does not put the rows in groups"),
        (["calibration", "visits"], {}, "successes in trials"),
        (["trace"], {"x": "age"}, "x does not apply to trace"),
        (["pit"], {"titel": "a"}, "Did you mean title"),
        (["intervals"], {"level": 95}, "below 1"),
        (["intervals"], {"labels": {"slop": "Age"}}, "Did you mean slope"),
        (["intervals"], {"labels": ["Age"]}, "must map names"),
        (["intervals"], {"size": 6}, "a width and a height"),
        (["intervals"], {"size": (90, 90), "dpi": 600}, "limit of 100,000,000 pixels"),
    ],
)
def test_mistakes_are_named(fit, arguments, options, message):
    with pytest.raises(bmodel.ModelError, match=message):
        fit.plot(*arguments, **options)
