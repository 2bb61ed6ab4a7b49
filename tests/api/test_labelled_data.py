"""Data are paired by label in a fit, a prediction, an update, a batch and a saved fit."""

import numpy as np
import pandas as pd
import pytest

import bmodel
from bmodel.api.assessment.batches import fit_each
from bmodel.api.functions import load_for_batch
from bmodel.files import read_data

# With these precisions each farm's effect is its rainfall, and each plot's yield its farm's effect.
FARMS = """
for (i in 1:length(y)) { y[i] ~ dnorm(a[farm[i]], 1e4) }
for (j in 1:J) { a[j] ~ dnorm(rain[j], 1e8) }"""
PLOTS = {"farm": ["oak", "elm", "yew", "elm"], "y": [5, 3, 9, 3], "J": 3}
RAIN = {"yew": 9, "elm": 3, "oak": 5}
DESIGN = """
for (i in 1:length(y)) { y[i] ~ dnorm(inprod(X[i, ], b), 1e4) }
for (k in 1:2) { b[k] ~ dnorm(0, 1e-4) }"""
X = pd.DataFrame({"sun": [1.0, 0], "wind": [0.0, 1]})


def effects(model, *farms):
    return [round(float(model.query(f'E(a["{farm}"])').value), 1) for farm in farms]


def predicted(fit, data):
    return fit.predict(data)["y"].mean(axis=0).round(1).tolist()


@pytest.fixture(scope="module")
def model():
    return bmodel.Model(FARMS, PLOTS | {"rain": RAIN})


@pytest.fixture(scope="module")
def fit(model):
    return model.sample(draws=50, seed=1, cores=1)


@pytest.mark.parametrize(
    "source",
    [
        {"rain": pd.Series(RAIN)},
        {"rain": RAIN | {"ash": 1}},
        {"rain": [3, 5, 9]},
        "rain = c(yew = 9, elm = 3, oak = 5)",
        'rain = structure(c(9, 3, 5), names = c("yew", "elm", "oak"))',
        pd.DataFrame({"name": list(RAIN), "rain": RAIN.values()}),
        pd.DataFrame({"rain": RAIN}),
    ],
)
def test_a_groups_value_finds_its_group(source):
    assert effects(bmodel.Model(FARMS, [PLOTS, source]), *RAIN) == [9, 3, 5]


def test_a_column_of_a_merged_table_gives_one_value_for_each_group():
    merged = pd.DataFrame(PLOTS).drop(columns="J").assign(rain=[5, 3, 9, 3])
    assert effects(bmodel.Model(FARMS, [merged, "J=3"]), *RAIN) == [9, 3, 5]
    with pytest.raises(bmodel.ModelError, match="different values for elm"):
        bmodel.Model(FARMS, [merged.assign(rain=[5, 3, 9, 4]), "J=3"])


@pytest.mark.parametrize(
    ("rain", "words"),
    [
        ({"yew": 9, "elm": 3, "Oak": 5}, "no value for oak"),
        (pd.Series([5, 3, 9], index=[0, 1, 7]), "no value for elm"),
        ([5, 3, 9, 3], "4 values for 3 labels"),
    ],
)
def test_values_that_are_not_one_for_each_label_are_refused(rain, words):
    with pytest.raises(bmodel.ModelError, match=words):
        bmodel.Model(FARMS, PLOTS | {"rain": rain})


def test_groups_that_are_numbered_take_a_series_by_its_index():
    numbered = PLOTS | {"farm": [2, 1, 3, 1], "rain": pd.Series([9, 3, 5], index=[3, 1, 2])}
    fit = bmodel.Model(FARMS, numbered).sample(draws=50, seed=1)
    assert predicted(fit, {"farm": [1, 3, 4, 5], "rain": {5: 20, 4: 10}}) == [3, 9, 10, 20]


def test_labels_pass_through_whole_arrays():
    text = "for (i in 1:4) { farm[i] ~ dcat(p[1:3]) }  p[1:3] ~ ddirch(2 * rain)"
    model = bmodel.Model(text, PLOTS | {"rain": RAIN})
    assert model.query('E(p["yew"])').value == pytest.approx((18 + 1) / (34 + 4))


def test_named_values_are_matched_to_a_frames_columns():
    text = DESIGN.replace("dnorm(0, 1e-4)", "dnorm(guess[k], 1e12)")
    model = bmodel.Model(text, {"X": X, "y": [0, 0], "guess": {"wind": 2, "sun": 7}})
    assert model.data.variables["guess"].values.tolist() == [7, 2]
    by_name = model.log_density({"b": pd.Series({"wind": 2, "sun": 7})})
    assert by_name == model.log_density({"b": [7, 2]})


def test_initial_values_are_matched_by_label(model):
    assert model.log_density({"a": RAIN}) == model.log_density({"a": [3, 5, 9]})
    with pytest.raises(bmodel.ModelError, match="unknown label fir"):
        model.log_density({"a": RAIN | {"fir": 1}})


@pytest.mark.parametrize(
    "rain",
    [[20, 3, 10, 20], {"ash": 10, "zed": 20}, pd.Series({"ash": 10, "zed": 20} | RAIN)],
)
def test_new_groups_bring_their_own_values(model, fit, rain):
    new = {"farm": ["zed", "elm", "ash", "zed"], "rain": rain}
    assert predicted(fit, new) == [20, 3, 10, 20]
    later = model.update(new | {"y": [20, 3, 10, 20]})
    assert effects(later, "ash", "zed", "oak") == [10, 20, 5]


@pytest.mark.parametrize(
    ("new", "words"),
    [
        ({"farm": ["zed", "zed", "ash"], "rain": [20, 10]}, "does not say which"),
        ({"farm": ["elm"], "rain": [4]}, "value for elm already"),
        ({"farm": ["fir"]}, "no value for fir"),
        ({"farm": ["fir", "ash"], "rain": {"ash": 1}}, "no value for fir"),
        ({"farm": [7]}, "has been text"),
    ],
)
def test_doubtful_new_groups_are_refused(fit, new, words):
    with pytest.raises(bmodel.ModelError, match=words):
        fit.predict(new)


@pytest.mark.parametrize(
    "new",
    [
        {"farm": ["yew", "oak"], "y": [9, 5]},
        {"farm": ["yew", "oak"], "y": [9, 5], "J": 2},
        {"farm": ["yew", "oak"], "y": [9, 5], "J": 2, "rain": [5, 9]},
        {"farm": pd.Categorical(["yew", "oak", "elm"], list(RAIN)), "y": [9, 5, 3]},
        {"rain": RAIN},
    ],
)
def test_replaced_data_keep_each_value_with_its_label(model, new):
    assert effects(model.update(replace=new), "yew", "oak") == [9, 5]


def test_a_batch_keeps_each_value_with_its_label(model):
    sets = {"known": {"farm": ["yew"], "y": [9]}, "stray": {"farm": ["fir"], "y": [9]}}
    batch = model.fit_each(sets, draws=20, seed=1, cores=1)
    assert batch.fits["known"]["a[yew]"].mean() == pytest.approx(9, abs=0.01)
    assert "no value for fir" in batch.failures["stray"].message


def test_a_batch_of_files_shares_a_table_of_groups(tmp_path):
    texts = {
        "farms.bmodel": FARMS.replace("1:J", "1:length(rain)"),
        "rain.csv": "name,rain\nyew,9\nelm,3\noak,5\n",
        "one.csv": "farm,y\nyew,9\noak,5\n",
        "two.csv": "farm,y\nelm,3\nyew,9\noak,5\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    shared = read_data(tmp_path / "rain.csv")
    sets = [tmp_path / "one.csv", tmp_path / "two.csv"]
    model = load_for_batch(str(tmp_path / "farms.bmodel"), shared, sets, None)
    batch = fit_each(model.record, sets, None, False, {"draws": 20, "seed": 1, "cores": 1}, shared)
    fits = batch.map_fits(bmodel.Fit).fits
    assert [effects(fit.model, *RAIN) for fit in fits.values()] == [[9, 3, 5]] * 2


def test_numbers_name_the_levels_of_a_factor_of_numbers():
    data = PLOTS | {"farm": pd.Categorical([3, 2, 10, 2]), "rain": {10: 9, 2: 3, 3: 5}}
    assert predicted(bmodel.Model(FARMS, data).sample(50, seed=1), {"farm": [2, 10]}) == [3, 9]


def test_new_labels_in_two_columns_are_two_groups():
    text = """for (i in 1:length(y)) { y[i] ~ dnorm(a[left[i]] - a[right[i]], 1) }
        for (j in 1:J) { a[j] ~ dnorm(0, 1) }"""
    model = bmodel.Model(text, {"left": ["p"], "right": ["q"], "y": [0], "J": 2})
    data = model.update({"left": ["s"], "right": ["r"], "y": [1]}).data.variables
    assert data["left"].texts() + data["right"].texts() == ("p", "s", "q", "r")
    assert data["left"].labels == data["right"].labels
    assert data["J"].values == 4


@pytest.mark.parametrize("keyword", ["data", "replace"])
def test_a_label_that_the_model_cannot_tell_apart_is_refused(keyword):
    text = 'for (i in 1:length(y)) { y[i] ~ dnorm(b * (soil[i] == "clay"), 1) }  b ~ dnorm(0, 1)'
    model = bmodel.Model(text, {"y": [1, 2], "soil": ["clay", "sand"]})
    with pytest.raises(bmodel.ModelError, match="unknown label clayey"):
        model.update(**{keyword: {"y": [1, 2], "soil": ["clay", "clayey"]}})


def test_columns_are_matched_by_name():
    model = bmodel.Model(DESIGN, {"X": X, "y": [7, 2]})
    swapped = X[["wind", "sun"]]
    later = model.update({"X": swapped, "y": [7, 2]}).data.variables["X"].values
    assert np.array_equal(later, np.vstack([X, X]))
    assert np.array_equal(model.update(replace={"X": swapped}).data.variables["X"].values, X)
    fit = model.sample(draws=50, seed=1, cores=1)
    assert predicted(fit, {"X": swapped}) == [7, 2]
    with pytest.raises(bmodel.ModelError, match="no value for wind"):
        fit.predict({"X": X.rename(columns={"wind": "gale"})})


def test_a_saved_fit_matches_columns_by_name(tmp_path):
    bmodel.Model(DESIGN, {"X": X, "y": [7, 2]}).sample(50, seed=1).save(tmp_path / "fit.nc")
    assert predicted(bmodel.load_fit(tmp_path / "fit.nc"), {"X": X[["wind", "sun"]]}) == [7, 2]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("inits.R", "inits <- list(list(s = 1), list(s = 2), list(s = {}))"),
        ("inits.txt", "list(list(s = 1), list(s = 2), list(s = {}))"),
        ("inits.json", '[{{"s": 1}}, {{"s": 2}}, {{"s": {}}}]'),
    ],
)
def test_one_file_has_initial_values_for_each_chain(name, text, tmp_path):
    model = bmodel.Model("y ~ dnorm(0, s)  s ~ dunif(0, 9)", "y=1")
    path = tmp_path / name
    path.write_text(text.format(3))
    assert model.sample(draws=5, seed=1, inits=path).chains == 3
    path.write_text(text.format(-4))
    with pytest.raises(bmodel.ModelError, match="s = -4"):
        model.check(path)


@pytest.mark.parametrize("ids", [["u", "v"], [71, 12]])
def test_series_along_one_axis_are_paired_by_their_index(ids):
    text = "for (i in 1:length(y)) { y[i] ~ dnorm(b * x[i] + w[i], 1e6) }  b ~ dnorm(0, 1e-3)"
    data = {"y": pd.Series([2, 6], ids), "x": pd.Series([1, 3], ids).iloc[::-1], "w": [0, 0]}
    model = bmodel.Model(text, data)
    assert model.query("E(b)").value == pytest.approx(2)
    assert model.update(data).query("E(b)").value == pytest.approx(2)
    with pytest.raises(bmodel.ModelError, match="w has none"):
        bmodel.Model(text, data | {"w": [0, 1]})


def first_effect(text, *sources):
    return round(float(bmodel.Model(text, list(sources)).query("E(a[1])").value), 1)


@pytest.mark.parametrize(
    "text", ['"","rain"\n"yew",9\n"elm",3\n"oak",5\n', '"rain"\n"yew" 9\n"elm" 3\n"oak" 5\n']
)
def test_the_row_names_of_a_text_table_are_labels(tmp_path, text):
    (tmp_path / "rain.txt").write_text(text)
    model = bmodel.Model(FARMS, [PLOTS, tmp_path / "rain.txt"])
    assert effects(model, *RAIN) == list(RAIN.values())


def test_series_from_one_frame_keep_their_rows():
    farms = pd.DataFrame({"name": list(RAIN), "rain": list(RAIN.values())})
    model = bmodel.Model(FARMS, PLOTS | {"name": farms["name"], "rain": farms["rain"]})
    assert effects(model, *RAIN) == list(RAIN.values())


def test_a_counter_that_is_compared_with_text_runs_over_its_labels():
    text = """
    for (i in 1:4) { for (j in 1:J) { share[i, j] <- equals(farm[i], j) * rain[j] } }
    for (i in 1:4) { y[i] ~ dnorm(b + sum(share[i, ]), 1) }
    b ~ dflat()"""
    model = bmodel.Model(text, PLOTS | {"rain": RAIN})
    assert model.query("E(b)").value == pytest.approx(0, abs=1e-9)


def test_a_default_index_names_the_levels_0_to_k():
    farm = pd.Categorical([0, 1, 2, 1], categories=[2, 1, 0])
    assert first_effect(FARMS, PLOTS | {"farm": farm, "rain": pd.Series([5, 3, 9])}) == 9


@pytest.mark.parametrize("farm", [[1, 1, 0, 1], [True, True, False, True]])
def test_groups_that_count_from_0_take_the_values_of_their_names(farm):
    counts = pd.Series(farm, name="farm").value_counts()
    text = FARMS.replace("farm[i]", "farm[i] + 1")
    assert first_effect(text, PLOTS | {"farm": farm, "J": 2, "rain": counts}) == 1


@pytest.mark.parametrize(("index", "first"), [("farm[i]", 1), ("farm[i] + 1", 0)])
def test_old_row_numbers_are_not_taken_for_groups(index, first):
    farms = pd.DataFrame({"id": np.array([2, 0, 1]) + first, "rain": [9, 5, 3]})
    farms.index += first
    plots = PLOTS | {"farm": np.array([0, 1, 2, 1]) + first}
    with pytest.raises(bmodel.ModelError, match="before they were sorted"):
        first_effect(FARMS.replace("farm[i]", index), plots, farms.sort_values("id"))


@pytest.mark.parametrize("change", [pd.Series.sort_values, pd.Series.dropna])
def test_a_series_that_has_left_its_rows_is_not_paired_by_position(change):
    text = "for (i in 1:length(y)) { y[i] ~ dnorm(b * x[i], 1) }  b ~ dflat()"
    frame = pd.DataFrame({"x": [3, 1, 2, 4], "y": [6, None, 4, 8]})
    with pytest.raises(bmodel.ModelError, match="their names pair them otherwise"):
        bmodel.Model(text, {"x": frame["x"], "y": change(frame["y"])})


@pytest.mark.parametrize("argument", ["replace", "fill"])
def test_new_values_for_old_rows_follow_the_row_numbers(argument):
    text = "for (i in 1:3) { y[i] ~ dnorm(b * x[i], 1) }  b ~ dflat()"
    frame = pd.DataFrame({"x": [3, 1, 2], "y": [6, None, None]})
    new = {argument: {"y": (2 * frame["x"]).sort_values()}}
    with pytest.raises(bmodel.ModelError, match="their names pair them otherwise"):
        bmodel.Model(text, frame).update(**new)
    shuffled = bmodel.Model(text, frame.iloc[::-1])
    assert shuffled.update(**new).query("E(b)").value == pytest.approx(2)
