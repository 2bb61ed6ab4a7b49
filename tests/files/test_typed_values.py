"""A value that comes with a type is never read as if it were text."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bmodel.files import read_data
from bmodel.grammar.errors import ModelError


@pytest.fixture
def sheet(tmp_path):
    def sheet(*rows):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return sheet


def test_a_number_keeps_its_value_beside_text_with_decimal_commas(sheet, values_in):
    found = values_in(sheet(["a", "b"], [7.125, 2.125], ["0,5", 3.375], [1e-7, 1]))
    assert found == {"a": [7.125, 0.5, 1e-7], "b": [2.125, 3.375, 1]}


def test_a_number_does_not_settle_what_a_comma_in_text_means(sheet, values_in):
    with pytest.raises(ModelError, match="ambiguous"):
        values_in(sheet(["a"], [2.5], ["1,250"]))


@pytest.mark.parametrize("first", [3, "=A2+1"])
def test_a_formula_with_no_value_is_refused(first, sheet, values_in):
    with pytest.raises(ModelError, match=r"b\[\d\] is '=A\d\+1' .* no stored value"):
        values_in(sheet(["a", "b"], [1, first], [2, "=A3+1"]))


@pytest.mark.parametrize(
    "durations",
    [
        pd.Series(pd.to_timedelta([3, -40], "D")),
        pd.Series(pd.to_timedelta([3, 40], "ns")),
        list(pd.to_timedelta([3, 40], "h")),
        np.array([3, 40], "timedelta64[m]"),
        list(np.array([3, 40], "timedelta64[ns]")),
    ],
)
def test_durations_are_refused(durations, values_in):
    with pytest.raises(ModelError, match="a date or a time"):
        values_in({"wait": durations})


def test_the_levels_of_a_frames_factors_keep_their_order():
    levels = {"a": ["none", "mild"], "b": ["mild", "bad"]}
    frame = pd.DataFrame({name: pd.Categorical(each, each) for name, each in levels.items()})
    assert read_data({"x": frame}).variables["x"].labels == ("none", "mild", "bad")
