"""Two data files, tidy predictions and exported tables, in a shell and in the REPL."""

import json
from io import StringIO
from pathlib import Path

import pandas as pd
import pytest

import bmodel
from support.sessions import Conversation

FILES = {
    "radon.bmodel": """
        for (i in 1:length(y)) { y[i] ~ dnorm(a[county[i]] + b * day[i], 1) }
        for (j in 1:length(level)) { a[j] ~ dnorm(level[j], 1) }
        b ~ dnorm(0, 1)""",
    "homes.csv": "county,day,y\nPolk,2024-05-02,5\nCass,2024-05-01,3\nCass,2024-05-04,4\n",
    "counties.csv": "county,level\nPolk,5\nTodd,7\nCass,3\n",
    "new.csv": "county,day,share,people\nTodd,2024-05-11,=5%,1\nPine,2024-04-30,7%,3\n",
    "pine.csv": "county,level\nPine,9\n",
}
DATA = ("--data", "homes.csv", "--data", "counties.csv", "--draws", 100, "--seed", 1)
NEW = ("--new", "new.csv", "--new", "pine.csv")


@pytest.fixture
def fit(command):
    for name, text in FILES.items():
        Path(name).write_text(text)
    return bmodel.load("radon.bmodel", ["homes.csv", "counties.csv"]).sample(100, seed=1)


def test_a_run_exports_its_table(command, fit):
    options = ("--level", 0.9, "--format", "markdown", "--table", "t.tex", "--output", "fit.nc")
    result = command("run", "radon.bmodel", *DATA, *options)
    assert "day in days since 2024-05-01" in result.err
    assert result.out == fit.summary(level=0.9).to_markdown() + "\n"
    assert Path("t.tex").read_text() == fit.summary(level=0.9).to_latex() + "\n"
    frame = pd.read_csv(StringIO(command("summary", "fit.nc", "a", "--format", "csv").out))
    assert frame.county.tolist() == ["Cass", "Polk", "Todd"]
    assert json.loads(command("summary", "fit.nc", "--format", "json").out)["epoch"] == "2024-05-01"
    assert "between 0 and 1" in command("summary", "fit.nc", "--level", 90).err
    overwriting = command("run", "radon.bmodel", *DATA, "--table", "homes.csv")
    assert overwriting.status == 1
    assert Path("homes.csv").read_text() == FILES["homes.csv"]


def test_predictions_and_checks(command, fit):
    command("predict", "radon.bmodel", *DATA, *NEW, "--expected", "--table", "rows.csv")
    rows = pd.read_csv("rows.csv")
    assert rows.iloc[0, :4].tolist() == ["Todd", "2024-05-11", "'=5%", 1]
    # Todd has no homes, so its effect is Normal(7, 1): this is 4 Monte Carlo errors.
    assert rows["mean"][0] == pytest.approx(7 + 10 * fit["b"].mean(), abs=4 / 400**0.5)
    pooled = command(
        "predict", "radon.bmodel", *DATA, *NEW, "--weights", "people", "--format", "json"
    )
    assert json.loads(pooled.out)["rows"][0]["mean"] == pytest.approx(rows["mean"] @ [0.25, 0.75])
    command("ppc", "radon.bmodel", *DATA, "--by", "county", "--output", "check.md")
    assert Path("check.md").read_text() == fit.predictive_check(by="county").to_markdown() + "\n"


def test_the_repl_does_the_same(fit):
    say = Conversation(f"{FILES['radon.bmodel']}\nset seed=1 draws=100\ndata counties.csv")
    say("data homes.csv")
    assert not any("replaced" in line and "level" in line for line in say.told)
    assert "days since 2024-05-01" in repr(say("summary a level=0.8 output=a.md"))
    assert Path("a.md").read_text() == fit.summary("a", level=0.8).to_markdown() + "\n"
    expected = fit.predict(["new.csv", "pine.csv"], weights="people", by="county")
    assert repr(say("predict new.csv pine.csv weights=people by=county")) == repr(expected)
    # The model has a variable of the name of an option.
    typed = say('predict expected county="Pine" day="2024-05-01" level=90')
    assert typed["y"].mean() == pytest.approx(90, abs=0.3)
    assert "mean(y)[Cass]" in say("ppc by=county")
    say("save session")
    again = bmodel.load("session.bmodel", "session.data.R")
    assert again.epoch == "2024-05-01"
    assert again.query("E(b)").value == pytest.approx(fit.query("E(b)").value)
    Path("counties.csv").write_text("county,level\nCass,0\nPolk,1\n")
    say("data counties.csv")
    assert say.session.model().data.variables["level"].values.tolist() == [0, 1]
