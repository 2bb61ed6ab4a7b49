import json
import os
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

RUN = ("run", "m.bug", "--data", "d.R", "--seed", 1, "--draws", 100, "--monitor", "mu")
QUERY = ("--query", "E(tau)")


def test_a_saved_fit_serves_without_its_files(command):
    first = command(*RUN, *QUERY, "--output", "fit.nc", "--output", "first.csv")
    os.remove("m.bug")
    os.remove("d.R")
    later = command("summary", "fit.nc", *QUERY, "--output", "later.csv", "--report", "r.html")
    assert (later.status, later.out) == (0, first.out)
    assert "has not converged" in later.err
    assert Path("later.csv").read_bytes() == Path("first.csv").read_bytes()
    assert first.out.splitlines()[-1] in Path("r.html").read_text(encoding="utf-8")
    assert json.loads(command("summary", "fit.nc", "--format", "json").out)["seed"] == 1
    assert command("plot", "pairs", "fit.nc", "mu", "1 / tau", "--output", "p.svg").status == 0
    assert "1 / tau" in Path("p.svg").read_text(encoding="utf-8")
    for arguments, message in [
        (["summary", "fit.nc", "--output", "fit.nc"], "would overwrite the input"),
        (["plot", "rank", "fit.nc", "--output", "p.png", "--draws", 5], "takes no such options"),
        (["run", "fit.nc"], "is a saved fit"),
        (["summary", "later.csv"], "not a fit that bmodel saved"),
    ]:
        result = command(*arguments)
        assert result.status == 1
        assert message in result.err


def test_a_model_can_be_plotted_at_once(command):
    assert command("plot", "trace", *RUN[1:], "--output", "t.png").status == 0
    assert Path("t.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("missing", "arguments", "message"),
    [
        ("h5netcdf", [*RUN, "--output", "fit.nc"], 'pip install ".[arviz]"'),
        ("matplotlib", [*RUN, "--report", "r.html"], 'pip install ".[plots]"'),
        ("", [*RUN, "--report", "nowhere/r.html"], "folder does not exist"),
        ("", ["plot", "trace", "m.bug", "nu", *RUN[2:], "--output", "t.png"], "no variable nu"),
        ("", ["plot", "trace", *RUN[1:], "--output", "t.gif"], "End it in .png"),
    ],
)
def test_mistakes_show_before_sampling(command, monkeypatch, missing, arguments, message):
    monkeypatch.setitem(sys.modules, missing, None)
    result = command(*arguments)
    assert result.status == 1
    assert message in result.err
    assert "warm-up" not in result.err


def test_a_summary_of_what_was_not_monitored(command):
    command(*RUN, "--monitor", "tau", "--output", "fit.nc")
    rows = command("summary", "fit.nc", "1/tau", "--format", "table", "mu").out.splitlines()[1:]
    assert [row.split()[0] for row in rows] == ["1/tau", "mu"]


def test_a_picture_of_the_data_takes_its_words_and_its_size(command):
    words = ["--title", "The errors", "--label", "y=height", "--size", "4x3", "--output", "r.svg"]
    fitting = ["m.bug", "--data", "d.R", "--draws", 50, "--seed", 1]
    assert command("plot", "residuals", *fitting, *words).status == 0
    picture = ElementTree.parse("r.svg").getroot()
    assert {"The errors", "residual of height"} <= {each.text for each in picture.iter()}
    assert picture.get("width") == "288pt"
    assert "y is continuous" in command("plot", "rootogram", *fitting, "--output", "r.svg").err
