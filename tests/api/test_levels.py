"""Tables at several levels, the names of a design matrix's columns, and dates."""

import pickle
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bmodel
from bmodel.files import read_data

# With these precisions each county's effect is its uranium, and each home's level its county's.
RADON = """
for (i in 1:length(y)) { y[i] ~ dnorm(a[county[i]], 1e4) }
for (j in 1:length(uranium)) { a[j] ~ dnorm(uranium[j], 1e8) }"""
NESTED = RADON.replace("dnorm(uranium[j],", "dnorm(uranium[j] + rock[state[j]],")
HOMES = pd.DataFrame({"county": ["Polk", "Cass", "Lake", "Cass"], "y": [5, 3, 9, 3]})
COUNTIES = pd.DataFrame({"county": ["Lake", "Todd", "Polk", "Cass"], "uranium": [9, 7, 5, 3]})
STATES = pd.DataFrame({"state": ["WI", "MN"], "rock": [20, 10]})
IN_STATES = COUNTIES.assign(state=["MN", "WI", "WI", "MN"])


def by_label(model, name):
    datum = model.data.variables[name]
    values = datum.texts() if datum.labels else datum.values.tolist()
    return dict(zip(datum.names_along(0), values, strict=True))


def codes(column):
    return column.values.astype(int) - 1


def predicted(fit, data):
    return fit.predict(data)["y"].mean(axis=0).round(1).tolist()


@pytest.fixture(scope="module")
def fit():
    return bmodel.Model(RADON, [HOMES, COUNTIES]).sample(draws=50, seed=1, cores=1)


def test_a_second_table_gives_each_groups_predictors(fit):
    means = {county: fit[f"a[{county}]"].mean() for county in COUNTIES.county}
    assert means == pytest.approx({"Lake": 9, "Todd": 7, "Polk": 5, "Cass": 3}, abs=0.01)


@pytest.mark.parametrize(
    "tables",
    [
        [COUNTIES, HOMES],
        [pl.DataFrame(HOMES.to_dict("list")), pl.DataFrame(COUNTIES.to_dict("list"))],
        [HOMES.merge(COUNTIES), COUNTIES],
        [HOMES.assign(note=list("abcd")), COUNTIES.assign(note=list("wxyz"))],
        [HOMES[:3], COUNTIES.sort_values("uranium")],
    ],
)
def test_other_arrangements_give_the_same_values(tables):
    found = by_label(bmodel.Model(RADON, tables), "uranium")
    assert found == {"Cass": 3, "Lake": 9, "Polk": 5, "Todd": 7}
    assert list(found) == ["Cass", "Lake", "Polk", "Todd"]


@pytest.mark.parametrize("names", [["Polk", "Cass", "Lake"], [3, 1, 2]])
@pytest.mark.parametrize("order", [[0, 1, 2], [2, 0, 1]])
def test_tables_with_one_row_for_each_group_in_both(names, order):
    homes = pd.DataFrame({"county": names, "y": [5, 3, 9]})
    counties = pd.DataFrame({"county": names, "uranium": [5, 3, 9]}).iloc[order]
    for tables in ([homes, counties], [counties, homes]):
        data = bmodel.Model(RADON, tables).data.variables
        assert data["uranium"].values.tolist() == [3, 9, 5]
        assert data["y"].values.tolist() == data["uranium"].values[codes(data["county"])].tolist()
    by_row = "for (i in 1:3) { y[i] ~ dnorm(b * uranium[i], 1) }  b ~ dnorm(0, 1)"
    data = bmodel.Model(by_row, [homes, counties]).data.variables
    assert data["uranium"].values.tolist() == [5, 3, 9]


def test_tables_with_the_same_numbered_rows_keep_their_order():
    text = "for (i in 2:3) { y[i] ~ dnorm(b * x[i - 1], 1) }  b ~ dnorm(0, 1)"
    rows = pd.DataFrame({"id": [3, 1, 2]})
    model = bmodel.Model(text, [rows.assign(x=[1, 2, 4]), rows.assign(y=[9, 2, 5])])
    assert model.query("E(b)").value == pytest.approx((1 * 2 + 2 * 5) / (1 + 1 + 4))


def test_files_and_sheets_are_linked(tmp_path):
    HOMES.to_csv(tmp_path / "homes.csv", index=False)
    COUNTIES.to_csv(tmp_path / "counties.csv", index=False)
    with pd.ExcelWriter(tmp_path / "both.xlsx") as book:
        HOMES.to_excel(book, sheet_name="homes", index=False)
        COUNTIES.to_excel(book, sheet_name="counties", index=False)
    for data in ([tmp_path / "homes.csv", tmp_path / "counties.csv"], tmp_path / "both.xlsx"):
        assert bmodel.Model(RADON, data).data.variables["uranium"].values.tolist() == [3, 9, 5, 7]


@pytest.mark.parametrize(
    ("counties", "words"),
    [
        (COUNTIES[:3], "no value for Cass"),
        (COUNTIES.assign(county=None), "no value for Cass"),
        (COUNTIES.iloc[[0, 1, 2, 3, 2]], "more than one row for the county Polk"),
        (COUNTIES.assign(county=COUNTIES.county.str.upper()), "no value for Cass"),
        (COUNTIES.assign(y=[1, 2, 3, 4]), "y is given twice"),
    ],
)
def test_a_missing_or_repeated_group_is_named(counties, words):
    with pytest.raises(bmodel.ModelError, match=words):
        bmodel.Model(RADON, [HOMES, counties])


def test_a_groups_value_may_be_used_by_row():
    text = "for (i in 1:length(y)) { y[i] ~ dnorm(b * uranium[i], 1) }  b ~ dnorm(0, 1)"
    model = bmodel.Model(text, [HOMES, COUNTIES])
    assert model.data.variables["uranium"].values.tolist() == [5, 3, 9, 3]
    later = model.update([pd.DataFrame({"county": ["Todd"], "y": [7]}), COUNTIES])
    assert later.data.variables["uranium"].values.tolist() == [5, 3, 9, 3, 7]


def test_no_observation_is_dropped_if_the_tables_come_in_the_wrong_order():
    with pytest.raises(bmodel.ModelError, match="no row for the county Polk"):
        bmodel.Model(RADON, [COUNTIES.iloc[[0, 3]], HOMES[:3]])


@pytest.mark.parametrize("homes", [HOMES, HOMES.merge(IN_STATES[["county", "state"]])])
def test_three_levels(homes):
    model = bmodel.Model(NESTED, [homes, IN_STATES, STATES])
    assert by_label(model, "state") == {"Cass": "MN", "Lake": "MN", "Polk": "WI", "Todd": "WI"}
    assert by_label(model, "rock") == {"MN": 10, "WI": 20}
    new = [
        pd.DataFrame({"county": ["Story", "Cass"], "y": [1, 2]}),
        pd.DataFrame({"county": ["Story"], "uranium": [1], "state": ["IA"]}),
        pd.DataFrame({"state": ["IA"], "rock": [30]}),
    ]
    later = model.update(new)
    assert by_label(later, "state")["Story"] == "IA"
    assert by_label(later, "rock") == {"MN": 10, "WI": 20, "IA": 30}


def test_numbered_groups():
    homes = HOMES.assign(county=[3, 1, 2, 1])
    counties = pd.DataFrame({"county": [2, 3, 1], "uranium": [9, 5, 3]})
    fit = bmodel.Model(RADON, [homes, counties]).sample(draws=50, seed=1, cores=1)
    more = pd.DataFrame({"county": [4, 2, 3, 1], "uranium": [7, 9, 5, 3]})
    assert predicted(fit, [pd.DataFrame({"county": [4, 1, 2]}), more]) == [7, 3, 9]


@pytest.fixture(scope="module")
def numbered():
    homes = pd.DataFrame({"county": [2, 1, 2], "y": [20, 10, 20]})
    counties = pd.DataFrame({"county": [2, 1], "uranium": [20, 10]})
    return bmodel.Model(RADON, [homes, counties]).sample(draws=50, seed=1, cores=1)


@pytest.mark.parametrize(
    ("homes", "counties"), [([4, 3], [4, 3]), ([4, 3], [3, 4]), ([3, 1, 3], [3]), ([1, 3], [1, 3])]
)
def test_new_numbered_groups_go_by_their_numbers(numbered, homes, counties):
    homes, counties = (pd.DataFrame({"county": each}) for each in (homes, counties))
    truth = (10 * homes.county).tolist()
    assert predicted(numbered, [homes, counties.assign(uranium=10 * counties.county)]) == truth
    assert predicted(numbered, homes.assign(uranium=truth)) == truth


def test_new_numbered_groups_leave_no_gap(numbered):
    with pytest.raises(bmodel.ModelError, match="no value for 3"):
        numbered.predict(pd.DataFrame({"county": [4], "uranium": [40]}))


@pytest.mark.parametrize("numbers", [[4, 1, 5, 2], [27001, 27173, 9, 27003], [0, 2, 1, 3]])
@pytest.mark.parametrize("rows", [[0, 1, 2, 1, 3], [0, 1, 2, 3]])
def test_groups_with_other_numbers_take_them_as_labels(numbers, rows):
    counties = pd.DataFrame({"county": numbers, "uranium": [5, 3, 9, 7]})
    homes = counties.iloc[rows].rename(columns={"uranium": "y"})
    for tables in ([homes, counties[::-1]], [counties, homes]):
        data = bmodel.Model(RADON, tables).data.variables
        assert sorted(data["county"].labels) == sorted(map(str, numbers))
        assert data["y"].values.tolist() == data["uranium"].values[codes(data["county"])].tolist()


def test_a_label_that_is_a_number_is_not_taken_for_an_index():
    homes = HOMES.assign(county=[3, 1, 7, 1])
    counties = pd.DataFrame({"county": [7, 4, 3, 1], "uranium": [9, 7, 5, 3]})
    fit = bmodel.Model(RADON, [homes, counties]).sample(draws=50, seed=1, cores=1)
    shown = [row[0] for row in fit.summary("a").cells()[1:]]
    assert shown == ["a[1]", 'a["3"]', "a[7]", "a[4]"]
    assert fit['a["3"]'].mean() == pytest.approx(5, abs=0.01)
    assert fit.query('sum(county == "7")').value == 1
    with pytest.raises(bmodel.ModelError, match="7 is a label of county"):
        fit.query("sum(county == 7)")
    new = pd.DataFrame({"county": [2, 3, 2]}), pd.DataFrame({"county": [2], "uranium": [20]})
    assert predicted(fit, list(new)) == [20, 5, 20]


def test_groups_may_count_from_0():
    text = RADON.replace("county[i]", "county[i] + 1")
    homes = HOMES.assign(county=[2, 0, 1, 0])
    counties = pd.DataFrame({"county": [1, 2, 0], "uranium": [9, 5, 3]})
    found = bmodel.Model(text, [homes, counties]).data.variables["uranium"]
    assert found.values.tolist() == [3, 9, 5]
    with pytest.raises(bmodel.ModelError, match="no value for 1"):
        bmodel.Model(text, [homes, counties.assign(county=[3, 2, 0])])


def test_a_number_that_a_table_of_groups_repeats_is_named():
    counties = pd.DataFrame({"county": [1, 2, 3, 3], "uranium": [9, 5, 3, 4]})
    with pytest.raises(bmodel.ModelError, match="more than one row for the county 3"):
        bmodel.Model(RADON, [HOMES.assign(county=[1, 1, 2, 2]), counties])


def test_new_groups_bring_their_rows(fit, tmp_path):
    homes = pd.DataFrame({"county": ["Pine", "Todd", "Cass", "Clay"]})
    counties = pd.DataFrame({"county": ["Clay", "Pine"], "uranium": [20, 30]})
    fit.save(tmp_path / "fit.nc")
    for each in (fit, bmodel.load_fit(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert predicted(each, [homes, counties]) == [30, 7, 3, 20]
    assert predicted(fit, [homes, pd.concat([COUNTIES, counties])]) == [30, 7, 3, 20]
    with pytest.raises(bmodel.ModelError, match="no value for Pine"):
        fit.predict([homes, counties[:1]])


def test_a_table_of_groups_can_be_replaced(fit):
    model = fit.model.update(replace=COUNTIES.assign(uranium=[1, 2, 3, 4]))
    assert by_label(model, "uranium") == {"Lake": 1, "Todd": 2, "Polk": 3, "Cass": 4}
    assert model.data.variables["county"].texts() == tuple(HOMES.county)


DESIGN = """
data { for (k in 1:2) { Z[1:3, k] <- X[, k] - mean(X[, k]) } }
model {
  for (i in 1:3) { y[i] ~ dnorm(inprod(Z[i, ], b), 1) }
  for (k in 1:2) { b[k] ~ dnorm(0, 1)  odds[k] <- exp(b[k]) }
}"""


def test_coefficients_are_named_after_the_columns(tmp_path):
    X = pd.DataFrame({"age": [1, 2, 4], "sex": [0, 1, 0]})
    X.to_csv(tmp_path / "X.csv", index=False)
    fit = bmodel.Model(DESIGN, {"X": X, "y": [1, 2, 3]}).sample(draws=50, seed=1, cores=1)
    fit.save(tmp_path / "fit.nc")
    for each in (fit, bmodel.load_fit(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        shown = [row[0] for row in each.summary().cells()[1:]]
        assert shown == ["b[age]", "b[sex]", "odds[age]", "odds[sex]"]
        assert np.array_equal(each["b[sex]"], each["b[2]"])
    from_file = bmodel.Model(DESIGN, [f"X={tmp_path / 'X.csv'}", "y=c(1, 2, 3)"])
    assert from_file.query("E(b[sex])").value == pytest.approx(fit.query("E(b[2])").value)
    assert "b[age]" in repr(from_file.exact())


def test_columns_that_are_named_like_indices_stay_numbers():
    X = pd.DataFrame([[1, 0], [2, 1], [4, 0]], columns=["2", "1"])
    assert not bmodel.Model(DESIGN, {"X": X, "y": [1, 2, 3]}).bound.scope.labels


@pytest.mark.parametrize(
    "dates",
    [
        ["2024-03-01", "2024-02-20", None],
        ["2024/3/1", "2024/2/20", "NA"],
        ["01/03/2024", "20/02/2024", ""],
        ["3/1/2024", "2/20/2024 12:00 AM", "?"],
        ["01-Mar-2024", "20-FEB-2024", None],
        ["2024-03-01T02:00+02:00", "2024-02-20 00:00:00", None],
        [date(2024, 3, 1), date(2024, 2, 20), None],
        pd.Series(pd.to_datetime(["2024-03-01", "2024-02-20", None])),
        pd.Series(pd.to_datetime(["2024-03-01", "2024-02-20", None], utc=True)),
        pl.Series([date(2024, 3, 1), date(2024, 2, 20), None]),
    ],
)
def test_dates_become_days(dates):
    datum = read_data({"day": dates}).variables["day"]
    np.testing.assert_array_equal(datum.values, [10, 0, np.nan])
    assert datum.epoch == "2024-02-20"


def test_dates_from_r_and_times_of_day():
    text = 'a <- structure(c(19783, 19773), class = "Date")'
    assert read_data(text).variables["a"].epoch == "2024-02-20"
    assert bmodel.evaluate("t - a[2]", [text, {"t": "2024-02-21 6:00 PM"}]) == 1.75


@pytest.mark.parametrize(
    ("dates", "words"),
    [
        (["01/03/2024", "02/03/2024"], "more than one way"),
        (["13/03/2024", "03/14/2024"], "more than one way"),
        (["13/03/24", "14/03/24"], "more than one way"),
        (["2024-02-28", "2024-02-30"], "'2024-02-30'.*no date"),
    ],
)
def test_doubtful_dates_are_refused(dates, words):
    with pytest.raises(bmodel.ModelError, match=words):
        bmodel.evaluate("day", {"day": dates})


def test_all_of_a_models_dates_count_from_one_day(tmp_path):
    text = """for (i in 1:length(y)) { y[i] ~ dnorm(b * (left[i] - came[i]) + came[i], 1e6) }
        b ~ dnorm(0, 1)"""
    data = {
        "came": ["2024-01-05", "2024-01-03"],
        "left": ["2024-01-06", "2024-01-07"],
        "born": ["1950-01-01", "1960-01-01"],
        "y": [4, 8],
    }
    fit = bmodel.Model(text, data).sample(draws=50, seed=1, cores=1)
    fit.save(tmp_path / "fit.nc")
    for each in (fit, bmodel.load_fit(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert each.model.epoch == "2024-01-03"
        assert "came, left in days since 2024-01-03" in repr(each.model)
        assert predicted(each, {"came": ["2024-01-01"], "left": ["2024-01-11"]}) == [18]
    earlier = fit.model.update({"came": ["2024-01-01"], "left": ["2024-01-11"], "y": [18]})
    assert earlier.data.variables["came"].values.tolist() == [2, 0, -2]
    with pytest.raises(bmodel.ModelError, match="has been numbers, but is dates"):
        fit.model.update({"came": [1], "left": [2], "y": ["2024-01-01"]})
