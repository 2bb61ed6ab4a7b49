from math import inf
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rdata

from bmodel.files import read_data
from bmodel.grammar.errors import ModelError

BY_COLUMNS = [[1, 3, 5], [2, 4, 6]]
BY_ROWS = [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3L", 3),
        ("NA_integer_", None),
        ("c(0.5, NA, # two, three (\n 1e-3, - 2)", [0.5, None, 0.001, -2]),
        ("c(TRUE, F, NA_real_, NaN, -Inf, 0x1.8p+1, 2L)", [1, 0, None, None, -inf, 3, 2]),
        ("c(a = 1, `b c` = 2, 5:3)", [1, 2, 5, 4, 3]),
        ("-1:1", [-1, 0, 1]),
        ("numeric(0)", []),
        ('c("b", NA, "a\\"\u2013\\u00e9")', ["b", None, 'a"\u2013é']),
        ('structure(c(2L, NA), .Label = c("z", "a"), class = "factor")', ["a", None]),
        ("structure(1:6, dim = 2:3, dimnames = list(c('a', 'b'), NULL))", BY_COLUMNS),
        ("structure(.Data = 1:6, .Dim = as.integer(c(2, 3)))", BY_COLUMNS),
        ("matrix(1:6, ncol = 3)", BY_COLUMNS),
        ("matrix(1:6, 2, byrow = TRUE)", BY_ROWS),
        ("array(0, c(1, 2))", [[0, 0]]),
        ("c(rep(1:2, 2), rep(3:4, each = 2), rep(5:6, 2:1))", [1, 2, 1, 2, 3, 3, 4, 4, 5, 5, 6]),
        ("list(1:2, 3)", [[1, 2], [3, None]]),
    ],
)
def test_value_in_a_dump(save, values_in, text, expected):
    path = save(f'"x" <-\n{text}\n`y` <- 1; z = 2\n')
    assert values_in(path) == {"x": expected, "y": 1, "z": 2}
    assert list(read_data(path).marks) == ["jags"]


@pytest.mark.parametrize(
    ("array", "expected", "marks", "order_unknown"),
    [
        (".Data = c(1,2,3,4,5,6), .Dim = c(2,3)", BY_ROWS, ["openbugs"], False),
        (".Data = c(1,2,3,4,5,6), .\n Dim = c(2L,3L)", BY_ROWS, ["openbugs"], False),
        ("c(1,2,3,4,5,6), dim = c(2,3)", BY_COLUMNS, [], False),
        ("c(1,2,3,4,5,6), .Dim = c(2L,3L)", BY_COLUMNS, [], False),
        ("c(1,2,3,4,5,6), .Dim = 2:3", BY_COLUMNS, [], False),
        ("c(1,2,3,4,5,6), .Dim = c(2,3)", BY_COLUMNS, ["openbugs"], True),
        ("c(1,2), .Dim = c(1,2)", [[1, 2]], ["openbugs"], False),
    ],
)
def test_order_in_a_list(save, array, expected, marks, order_unknown):
    data = read_data(save(f"# comment\nlist(N = 2,\n m = structure({array}))"))
    assert data.variables["m"].values.tolist() == expected
    assert (list(data.marks), data.variables["m"].order_unknown) == (marks, order_unknown)


def test_a_workspace_gives_its_frames_columns_and_passes_over_code(save):
    variables = read_data(
        save(
            "f <-\nfunction (x) \n{\n    x[1] %in% 2\n}\nform <-\ny ~ x\nx <-\n7\nd <-\n"
            'structure(list(x = 1:2, y = 3:4), class = "data.frame", row.names = c(NA, -2L))\n'
        )
    ).variables
    assert variables["d"].values.tolist() == [[1, 3], [2, 4]]
    assert (variables["x"].values.tolist(), variables["y"].values.tolist()) == (7, [3, 4])
    assert "not numbers" in variables["f"].problem.message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("c(1, 2 3)", "a , is missing"),
        ("c(1, , 3)", "value is missing"),
        ("c(1, 1_0)", "1_0 is not a number"),
        ("c(1, 2", "never closed"),
        ("structure(1:5, .Dim = 2:3)", "has 5 values, but its sizes 2 x 3 need 6"),
        ("structure(1:6, .dim = 2:3)", ".Dim"),
        ("rnorm(3)", "cannot be used"),
        ("rep(1, length.out = 2)", "wrong arguments"),
        ("1:1e12", "limit"),
        ("rep(1:1e4, 1e7)", "limit"),
        ("c(" * 1000, "levels deep"),
    ],
    ids=lambda text: text[:30],
)
def test_mistake_in_a_dump(save, text, words):
    with pytest.raises(ModelError, match=words) as caught:
        read_data(save(f"n <- 1\nx <- {text}\n", "d.R"))
    assert caught.value.line == 2


def test_rectangular_files_make_one_matrix(save, values_in):
    first = save("# ages\nage[] y[,1] y[, 3]\n31 0.4 NA # one\n\n47\n1.1 9E-1\nEND\n", "a.txt")
    second = save("y[,2] z[,1,2]\n5 7\n6 8\nEND", "b.dat")
    assert values_in([first, second]) == {
        "age": [31, 47],
        "y": [[0.4, 5, None], [1.1, 6, 0.9]],
        "z": [[[None, 7]], [[None, 8]]],
    }
    assert read_data(first).variables["age"].lines.tolist() == [3, 5]
    assert list(read_data(first).marks) == ["openbugs"]


def test_a_short_rectangular_row_is_refused(save):
    with pytest.raises(ModelError, match="line 2, has 1 cell, not 2"):
        read_data(save("a[] b[]\n1\n2 3\n4\nEND\n"))


def test_binary_files(tmp_path, values_in):
    frame = pd.DataFrame({"g": pd.Categorical(["b", "a"], ["b", "a"]), "y": [1.5, np.nan]})
    frame.columns = frame.columns.astype(object)
    rdata.write_rds(tmp_path / "frame.rds", frame)
    rdata.write_rds(tmp_path / "m.rds", np.array(BY_ROWS))
    rdata.write_rda(tmp_path / "all.RData", {"m": np.array(BY_ROWS), "s": np.array(["é", "a"])})
    assert values_in(tmp_path / "frame.rds") == {"g": ["b", "a"], "y": [1.5, None]}
    assert read_data(tmp_path / "frame.rds").variables["g"].labels == ("b", "a")
    assert values_in(tmp_path / "m.rds") == {"m": BY_ROWS}
    assert values_in(tmp_path / "all.RData") == {"m": BY_ROWS, "s": ["é", "a"]}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("x <- c(b = 1, `a z` = 2)", (("b", "a z"),)),
        ('x <- matrix(1:2, 1, dimnames = list(NULL, c("u", "v")))', ((), ("u", "v"))),
        ('x <- structure(1:2, .Dim = 2:1, .Dimnames = list(c("u", "v"), c()))', (("u", "v"), ())),
    ],
)
def test_names_are_kept(text, names, save):
    assert read_data(save(text, "named.R")).variables["x"].names == names


def test_a_binary_file_with_a_falling_range_long_integers_and_a_spaced_name(values_in):
    """Made in R by saveRDS(list(down = 3:1, id = as.integer64(c(7, NA, 4e9)), `a b` = 1), ...)."""
    found = values_in(Path(__file__).with_name("awkward.rds"))
    assert found == {"down": [3, 2, 1], "id": [7, None, 4e9], "a.b": 1}
