"""Data frames, exports, predictions beside their rows, post-stratification and checks by group."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bmodel
from bmodel.api.results.markup import latex_table, markdown_table

TEXT = """
for (i in 1:length(y)) { y[i] ~ dbin(p[i], n[i])  logit(p[i]) <- a[town[i]] + inprod(X[i, ], b) }
for (j in 1:length(rain)) { a[j] ~ dnorm(rain[j], 1) }
for (k in 1:2) { b[k] ~ dnorm(0, 1) }"""
ROWS = pd.DataFrame(
    {
        "town": ["Ely", "Bath", "Ely", "York", "Bath", "Ely"],
        "sex": ["F", "M", "M", "F", "F", "F"],
        "y": [3, 9, 5, 1, None, 4],
        "n": 10,
    }
)
TOWNS = pd.DataFrame(
    {"town": ["York", "Ely", "Bath"], "rain": [-1, 0, 1], "coast": ["east", "east", "west"]}
)
X = pd.DataFrame({"age": [0.1, 0.5, -0.3, 1, 0, -1], "I(x, 2)": [1, 0, 0, 1, 1, 0]})
CELLS = pd.DataFrame(
    {
        "town": ["York", "Bath", "Ely", "Bath"],
        "the sex": ["F", "F", "M", "M"],
        "n": 1,
        "people": [10, 30, 0, 60],
    },
    index=[7, 5, 3, 1],
)
NEW = [CELLS, {"X": X[:4].to_numpy()}]


@pytest.fixture(scope="module")
def fit():
    return bmodel.Model(TEXT, [ROWS, TOWNS, {"X": X}]).sample(draws=200, seed=1, cores=1)


@pytest.fixture(scope="module")
def chances(fit):
    """Each cell's probability, as (draws, cells)."""
    effects = np.stack([fit[f"a[{town}]"].ravel() for town in CELLS.town], axis=1)
    return special.expit(effects + fit["b"].reshape(-1, 2) @ X[:4].to_numpy().T)


def test_a_summary_has_its_labels_as_columns(fit):
    frame = fit.summary().to_dataframe()
    assert frame.loc["a[2]", ["variable", "town"]].tolist() == ["a", "Ely"]
    assert frame.loc["b[2]", "term"] == "I(x, 2)"
    assert frame.loc["y[5]", "i"] == 5
    assert frame.loc["b[1]", "mean"] == pytest.approx(fit["b[age]"].mean())
    assert fit.summary("exp(a)").to_dataframe().town.tolist() == ["Bath", "Ely", "York"]


def test_long_draws(fit):
    frame = fit.to_dataframe(long=True)
    ely = frame[frame.town == "Ely"].pivot(index="chain", columns="draw", values="value")
    assert np.array_equal(ely, fit["a[Ely]"])


def test_any_level(fit):
    row = fit.summary("b", level=0.89)["b[age]"]
    assert [key for key in row if key[0] == "q"] == ["q5.5", "q50", "q94.5"]
    assert [row["q5.5"], row["q94.5"]] == pytest.approx(np.quantile(fit["b[1]"], [0.055, 0.945]))
    coin = bmodel.Model("p ~ dbeta(2, 3)")
    for summary in (coin.sample(20, seed=1).summary(level=0.8), coin.exact().summary(level=0.8)):
        assert summary["p"]["q10"] == pytest.approx(stats.beta(2, 3).ppf(0.1))
    with pytest.raises(bmodel.ModelError, match="between 0 and 1"):
        fit.summary(level=95)


def test_answers_as_frames(fit):
    frame = fit.query("interval(a, 0.5)").to_dataframe().set_index("town")
    expected = np.quantile(fit["a[Ely]"], [0.25, 0.75])
    assert frame.loc["Ely", ["lower", "upper"]].tolist() == pytest.approx(expected, abs=0.01)
    frame = fit.query("quantile(b, c(0.1, 0.9))").to_dataframe()
    assert frame.probability.tolist() == [0.1, 0.9] * 2
    assert frame.term.tolist() == ["age", "age", "I(x, 2)", "I(x, 2)"]
    assert fit.query("E(b[1]) / 2").to_dataframe().value[0] == pytest.approx(fit["b[1]"].mean() / 2)


def test_other_results_as_frames(fit):
    pointwise = fit.waic().to_dataframe(pointwise=True)
    assert pointwise.i.tolist() == [1, 2, 3, 4, 6]
    assert pointwise.elpd.sum() == pytest.approx(fit.waic().elpd)
    filled = fit.impute(2).to_dataframe()
    assert filled[".set"].tolist() == [1] * 6 + [2] * 6
    assert filled.town.tolist() == ROWS.town.tolist() * 2
    assert filled.y.notna().all()


def test_a_grid_as_a_frame():
    frame = bmodel.Model("p ~ dbeta(2, 3)  y ~ dbin(p, 4)", {"y": 1}).grid().to_dataframe()
    assert frame.p @ frame.mass == pytest.approx(3 / 9, abs=1e-4)


def test_predictions_stand_beside_the_new_rows(fit, chances):
    prediction = fit.predict(NEW, expected=True, level=0.9)
    np.testing.assert_allclose(prediction["y"], chances)
    frame = prediction.to_dataframe()
    pd.testing.assert_frame_equal(frame[CELLS.columns], CELLS)
    np.testing.assert_allclose(frame.q95, np.quantile(chances, 0.95, axis=0))
    assert frame["X[,1]"].tolist() == X.age[:4].tolist()
    assert repr(prediction).splitlines()[1].split()[:3] == ["y[7]", "York", "F"]
    outcomes = fit.predict(NEW)
    assert set(np.unique(outcomes["y"])) == {0, 1}
    long = outcomes.to_dataframe(long=True)
    assert np.array_equal(long[long.people == 60].value, outcomes["y"][:, 3])


def test_post_stratification(fit, chances, tmp_path):
    whole = fit.predict(NEW, weights="people")
    np.testing.assert_allclose(whole["y"], chances @ [0.1, 0.3, 0, 0.6])
    np.testing.assert_allclose(fit.predict(NEW, weights=[1, 3, 0, 6])["y"], whole["y"])
    fit.save(tmp_path / "fit.nc")
    expected = np.column_stack([chances[:, :2] @ [0.25, 0.75], chances[:, 3]])
    for each in (fit, bmodel.load_fit(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        by_sex = pickle.loads(pickle.dumps(each.predict(NEW, weights="people", by="the sex")))
        np.testing.assert_allclose(by_sex["y"], expected)
    assert by_sex.to_dataframe()["the sex"].tolist() == ["F", "M"]
    np.testing.assert_allclose(by_sex["y[M]"], chances[:, 3])


def test_groups_may_come_from_several_columns_and_other_tables(fit, chances):
    frame = fit.predict(NEW, by=["coast", "the sex"]).to_dataframe()
    assert frame.iloc[:, :2].sum(axis=1).tolist() == ["eastF", "eastM", "westF", "westM"]
    np.testing.assert_allclose(frame["mean"], chances.mean(axis=0)[[0, 2, 1, 3]])
    hull = pd.DataFrame({"town": ["Hull"], "rain": [0], "coast": ["north"]})
    new = [CELLS.replace("York", "Hull"), hull, NEW[1]]
    assert fit.predict(new, by="coast").to_dataframe().coast.tolist() == ["east", "north", "west"]


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"weights": "peple"}, "no column peple. Did you mean people"),
        ({"weights": "town"}, "holds text"),
        ({"weights": [1, -1, 1, 1]}, "is -1"),
        ({"weights": [1, None, 1, 1]}, "is NA"),
        ({"weights": [1, 2]}, "2 values"),
        ({"weights": "people", "by": "town"}, "all 0 for Ely"),
        ({"by": "town", "monitor": "a"}, "for each new row"),
    ],
)
def test_bad_weights_and_groups_are_refused(fit, keywords, words):
    with pytest.raises(bmodel.ModelError, match=words):
        fit.predict(NEW, **keywords)


def test_the_expected_value_of_a_category_is_its_probability():
    text = """for (i in 1:N) { vote[i] ~ dcat(p[sex[i], ]) }
        for (s in 1:2) { p[s, 1:3] ~ ddirch(c(1, 1, 1)) }"""
    data = {"vote": ["red", "blue", "green", "red"], "sex": list("FMMF"), "N": 4}
    fit = bmodel.Model(text, data).sample(draws=50, seed=1, cores=1)
    frame = fit.predict({"sex": ["M", "F"], "w": [3, 1]}, weights="w").to_dataframe()
    assert frame.category.tolist() == ["blue", "green", "red"]
    np.testing.assert_allclose(frame["mean"], [0.25, 0.75] @ fit["p"].mean(axis=(0, 1)))


def test_checks_by_group(fit):
    check = fit.predictive_check(by="town", level=0.5)
    replicates = fit.replicates()["y"]
    assert check["mean(y)[Ely]"]["observed"] == 4
    assert check["mean(y)[Bath]"]["observed"] == 9
    assert "sd(y)[York]" not in check
    ely = replicates[..., [0, 2, 5]]
    np.testing.assert_allclose(check.replicated["sd(y)[Ely]"], ely.std(axis=-1, ddof=1), atol=1e-12)
    frame = check.to_dataframe()
    assert frame.loc["max(y)[Ely]", ["town", "variable", "observed"]].tolist() == [
        "Ely",
        "max(y)",
        5,
    ]
    assert "q25" in frame


def test_any_statistic_by_group(fit):
    check = fit.predictive_check(["sum(y) / sum(n[1:6])", "mean(y - a[town])"], by=["coast", "sex"])
    assert check["sum(y) / sum(n[1:6])[east,F]"]["observed"] == pytest.approx(8 / 30)
    expected = 9 - fit["a[Bath]"]
    np.testing.assert_allclose(check.observed["mean(y - a[town])[west,M]"], expected)
    with pytest.raises(bmodel.ModelError, match="picks rows by their number"):
        fit.predictive_check("y[1]", by="sex")
    with pytest.raises(bmodel.ModelError, match="one number for each group"):
        fit.predictive_check("y - 1", by="sex")


def test_markdown_and_latex(fit):
    summary = fit.summary("b", level=0.9)
    lines = summary.to_markdown(["mean", "q5", "95%"]).splitlines()
    assert lines[0].replace(" ", "") == "||mean|5%|95%|"
    name, mean = (cell.strip() for cell in lines[2].split("|")[1:3])
    assert name == "b[age]"
    assert float(mean) == pytest.approx(fit["b[1]"].mean(), abs=1e-3)
    assert r"5\%" in summary.to_latex()
    with pytest.raises(bmodel.ModelError, match="not a column"):
        summary.to_latex(["2.5%"])


AWKWARD = [
    ["", "x_1"],
    ["a|b <i> [c](d) *e*", "-1.5e-07"],
    [r"[\input{x}] & 5% é", "-"],
]


def test_text_stays_text():
    assert markdown_table(AWKWARD).splitlines()[2].split() == [
        *("|", r"a\|b", "&#60;i>", "[c]&#40;d)", r"\*e\*", "|", "-1.5e-07", "|")
    ]
    lines = [" ".join(line.split()) for line in latex_table(AWKWARD).splitlines()]
    assert lines[0] == r"\begin{tabular}{lr}"
    assert lines[4].endswith(r"& $-1.5 \times 10^{-7}$ \\")
    assert lines[5] == r"{}[\textbackslash{}input\{x\}] \& 5\% é & -- \\"
