"""Summaries of any expression, and the names of their rows."""

from pathlib import Path

import numpy as np
import pytest

import bmodel

TEXT = "for (i in 1:3) { y[i] ~ dt(a[soil[i]], 1, 4)  a[i] ~ dnorm(m, 1) }  m ~ dnorm(0, 1)"
MODEL = bmodel.Model(TEXT + "  gap[2] <- m + 1", {"y": [1, 2, 4], "soil": ["c", "b", "a"]})


@pytest.fixture(scope="module")
def fit():
    return MODEL.sample(draws=200, seed=1, monitor="m, a[2:3], deviance")


def test_one_text_may_list_several_monitors(fit):
    assert list(fit) == ["m", "a[2]", "a[3]", "deviance"]


def test_a_summary_of_expressions(fit):
    summary = fit.summary("a", "exp(a - m)", "m / 2", "gap", "deviance")
    shown = [row[0] for row in summary.cells()[1:]]
    assert shown[:4] == ["a[a]", "a[b]", "a[c]", "(exp(a - m))[a]"]
    assert shown[6:] == ["m / 2", "gap[2]", "deviance"]
    assert summary["a[2]"] == fit.summary()["a[2]"]
    assert summary["m / 2"]["mean"] == pytest.approx(fit["m"].mean() / 2)


@pytest.mark.parametrize(("query", "row"), [("Pr(a[] > 0)", "[c]"), ("E(sort(a))", "[3]")])
def test_an_answer_has_labels_where_the_order_is_kept(fit, query, row):
    assert repr(fit.query(query)).split("\n")[-1].split()[0] == row


def test_an_array_with_holes_can_be_drawn(fit):
    assert np.isnan(fit.derive("gap")[0, 0]).tolist() == [True, False]
    (axes,) = fit.plot("density", "gap").figure.axes
    assert "gap[2]" in axes.get_title("left") + axes.get_title()


def test_an_answer_formats_as_its_value(fit):
    assert f"{fit.query('E(m)'):.2f}" == f"{fit['m'].mean():.2f}"


@pytest.mark.parametrize(
    ("read", "given", "advice"),
    [
        (bmodel.Model, "models/rats.bug", "bmodel.load"),
        (bmodel.Model, Path("rats"), "bmodel.load"),
        (bmodel.load, "m ~ dnorm(0, 1)", "bmodel.Model"),
    ],
)
def test_a_path_and_a_text_are_told_apart(read, given, advice):
    with pytest.raises(bmodel.ModelError, match=advice):
        read(given)
