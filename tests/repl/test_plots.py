import numpy as np
import pytest

from bmodel.repl.text_plots import Canvas, histogram, paths, ridges

CANVAS = Canvas(60)
NOISE = np.random.default_rng(1).standard_normal((4, 5000))


def column_of(label, line):
    return f" {line} ".index(f" {label} ") + len(label) // 2


def test_the_peak_stands_over_its_label():
    caption, top, *_, axis, labels = histogram("x", 10 + NOISE, CANVAS).splitlines()
    assert caption.startswith("x: median 9.99, 95% of 20,000 draws from 8.05 to 11.95")
    assert abs(top.index("█") - column_of("10", labels)) <= 4
    assert axis[column_of("10", labels)] == "┬"


def test_each_count_has_a_bar_of_its_own():
    *_, bottom, _, labels = histogram("k", np.array([0.0, 0, 1, 3]), CANVAS).splitlines()
    assert [bottom[column_of(k, labels)] for k in "0123"] == ["█", "█", " ", "█"]


@pytest.mark.parametrize(
    "draws",
    [1 / NOISE, NOISE * 1e-200, NOISE * 1e200, NOISE * 0 + 0.3, NOISE * 0, 1e9 + NOISE / 100],
)
def test_odd_draws_fit_the_width(draws):
    for plot in (histogram("x", draws, CANVAS), ridges({"a": draws.ravel()}, CANVAS)):
        assert "█" in plot
        assert max(map(len, plot.splitlines()[1:])) <= CANVAS.width + 12


def test_what_is_not_drawn_is_said():
    assert "% is off the plot" in histogram("x", 1 / NOISE, CANVAS)
    assert "no draw is a finite number" in histogram("x", NOISE * np.nan, CANVAS)


def test_a_stuck_chain_stands_out_even_in_ascii():
    plot = paths("x", NOISE + np.array([[0], [0], [0], [50]]), Canvas(60, unicode=False))
    assert plot.isascii()
    assert [line.count("#") > 20 for line in plot.splitlines()[1:]] == [False, False, False, True]
