import subprocess
import sys
from datetime import time, timedelta
from math import inf, nan

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bmodel.files import read_data
from bmodel.grammar.errors import ModelError


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (3, 3),
        ([1, None, nan, True], [1, None, None, 1]),
        ([[1, 2], [3], 4], [[1, 2], [3, None], [4, None]]),
        (range(2), [0, 1]),
        (["b", None, "a"], ["b", None, "a"]),
        (np.ma.array([1, 2], mask=[0, 1]), [1, None]),
        ([np.ma.array([1, 2], mask=[0, 1]), (3, np.ma.masked)], [[1, None], [3, None]]),
        (pd.Series([True, None], dtype="boolean"), [1, None]),
        (pd.Series(["b", None], dtype="string"), ["b", None]),
        (pd.DataFrame([[1, 2], [3, 4]]), [[1, 2], [3, 4]]),
        (pl.Series([1, None]), [1, None]),
        (pl.Series(["b", "a"], dtype=pl.Categorical), ["b", "a"]),
    ],
)
def test_python_value(values_in, value, expected):
    assert values_in({"x": value}) == {"x": expected}


@pytest.mark.parametrize(
    "series", [pd.Categorical(["a"], ["z", "a"]), pl.Series(["a"], dtype=pl.Enum(["z", "a"]))]
)
def test_a_factor_keeps_its_levels(series):
    datum = read_data({"x": series}).variables["x"]
    assert (datum.values.tolist(), datum.labels) == ([2], ("z", "a"))


@pytest.mark.parametrize(
    "value",
    [{"a": {"b": 1}}, 1j, 10**400, [1, "a"], [time(9, 30)], [timedelta(days=2)]],
    ids=type,
)
def test_other_values_are_an_error_if_used(value):
    assert read_data({"x": value}).variables["x"].problem.message.startswith("x")


def test_arrays_are_copied():
    array = np.zeros(2)
    data = read_data({"x": array})
    array[0] = 1
    assert data.variables["x"].values.tolist() == [0, 0]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_gives_its_columns(values_in, library):
    frame = library.DataFrame({"body mass": [1.5, None], "g": ["b", "a"]})
    assert values_in(frame) == {"body.mass": [1.5, None], "g": ["b", "a"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"y": [[1, null], ["-inf", "NA"]], "n": 2}', {"y": [[1, None], [-inf, None]], "n": 2}),
        ('{"y": [NaN, Infinity]}', {"y": [None, inf]}),
        ('[{"y": 1, "g": "a"}, {"g": "b"}]', {"y": [1, None], "g": ["a", "b"]}),
    ],
)
def test_json(save, values_in, text, expected):
    assert values_in(save(text)) == expected


@pytest.mark.parametrize(
    ("content", "name", "words"),
    [
        ('{"y": [1,\n]}', "d.json", "d.json:[12]"),
        ('{"y": 1, "y": 2}', "d.json", "given twice"),
        ("[1, 2]", "d.json", "name its variables"),
        ("[" * 100_000, "d.json", "too deeply"),
        ("list(1, 2)", "d.txt", "needs a name"),
        ("text", "d.npz", "NumPy"),
        ("text", "d.xlsx", "spreadsheet"),
        ("text", "d.rds", "R data"),
    ],
    ids=lambda text: text[:12],
)
def test_a_damaged_file_is_refused(save, content, name, words):
    with pytest.raises(ModelError, match=words):
        read_data(save(content, name))


def test_npz_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "d.npz", m=np.eye(2), pickled=np.array([1, None]))
    variables = read_data(tmp_path / "d.npz").variables
    assert variables["m"].values.tolist() == [[1, 0], [0, 1]]
    assert "pickle" in variables["pickled"].problem.message


def test_sources_combine(save, values_in):
    sources = [
        None,
        "N=20",
        "x = c(1, 2)",
        {"N": [20]},
        read_data("a=1"),
        str(save("y\n3\n", "k=2")),
    ]
    assert values_in(sources) == {"N": 20, "x": [1, 2], "a": 1, "y": [3]}
    assert read_data(sources).marks == {}


def test_a_clash_names_both_sources(save):
    with pytest.raises(ModelError, match=r"N is given twice.*d\.json.*N=20"):
        read_data([save('{"N": 3}', "d.json"), "N=20"])


def test_generator_settings_are_dropped_but_mark_jags():
    data = read_data({"mu": 0, ".RNG.name": "base::Super-Duper", ".RNG.seed": 1})
    assert (list(data.variables), list(data.marks)) == (["mu"], ["jags"])


def test_text_formats_load_no_heavy_library(save):
    paths = [save('{"a": 1}', "a.json"), save("b <- 1", "b.R"), save("c\n1", "c.csv")]
    code = "import sys, bmodel.files as f; f.read_data(sys.argv[1:]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, *paths], text=True).split()
    assert {"pandas", "polars", "rdata", "python_calamine"}.isdisjoint(modules)


PIECES = [
    *'()[]{},;:="#\n\t -.',
    *["x <- ", "y=", "list(", "c(", "structure(", ".Dim=", "rep(", "matrix(", "1", "2,5", "NA"],
    *["a", "y[,2]", "z[]", "END", '{"a":', "null"],
]


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=400,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.lists(st.sampled_from([piece.encode() for piece in PIECES]), max_size=14).map(b"".join)
    | st.binary(max_size=12),
    st.sampled_from(["d.txt", "d.csv", "d.R", "d.json"]),
)
def test_any_file_gives_data_or_a_model_error(save, content, name):
    try:
        variables = read_data(save(content, name)).variables
    except ModelError as error:
        message = str(error)
    else:
        assert all(datum.values.dtype == np.float64 for datum in variables.values())
        return
    assert name in message
