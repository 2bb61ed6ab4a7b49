from pathlib import Path

import numpy as np
import pytest

from support import checked
from support.checked import Y, normal
from support.sessions import Conversation

TEXT = f"""
for (i in 1:N) {{ y[i] ~ dnorm(mu, 1) }}
mu ~ dnorm(0, prior)
y <- c({", ".join(map(str, Y))}); N <- 12; prior <- 0.25
set seed=1 draws=200
"""
SAMPLING = {"seed": 1, "draws": 200}


@pytest.fixture
def say(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Conversation(TEXT)


def fit():
    return normal().sample(**SAMPLING)


SAME = {
    "simulate mean(y), y[1] + 1 mu=3 draws=50": lambda: normal().simulate(
        50, given={"mu": 3}, monitor=["mean(y)", "y[1] + 1"], seed=1
    ),
    "fake 2 seed=5": lambda: normal().fake_data(2, seed=5),
    "ppc prior sum(y == 1), max(y)": lambda: normal().prior_check(
        ["sum(y == 1)", "max(y)"], seed=1
    ),
    "ppc": lambda: fit().predictive_check(),
    "predict N=14": lambda: fit().predict({"N": 14}),
    "powerscale mu^2": lambda: fit().power_scale("mu^2"),
    "sweep prior=1:3 E(mu), Pr(mu > 1)": lambda: normal().sweep(
        {"prior": [1, 2, 3]}, ["E(mu)", "Pr(mu > 1)"]
    ),
    "calibrate 3": lambda: normal().calibrate(3, **SAMPLING),
}


@pytest.mark.parametrize("line", SAME)
def test_a_command_gives_what_its_method_does(say, line):
    np.testing.assert_equal(say(line).to_json(), SAME[line]().to_json())


def test_comparing_with_a_file(say):
    Path("other.bmodel").write_text(checked.NORMAL.replace("prior", "400"))
    table = say("compare evidence other.bmodel")
    assert list(table) == ["this model", "other.bmodel"]
    assert table.scores["other.bmodel"].value == pytest.approx(
        normal(prior=400).marginal_likelihood().value
    )
    assert list(say("compare kfold folds=3").scores["this model"]) == ["3-fold"]


def test_a_batch_leaves_the_session_as_it_was(say):
    Path("more.csv").write_text("y\n1\n2\n")
    assert say("batch more.csv")["more.csv: mu"]["mean"] == pytest.approx(3 / 2.25)
    assert say.data["y"].values.size == 12


def test_a_file_is_not_overwritten_unasked(say):
    say("y <- c(1, NA, 2); N <- 3")
    say("impute 2 output=filled.csv")
    assert "replace" in say.mistake("impute 3 output=filled.csv")
    say("impute 3 output=filled.csv replace")
    assert len(Path("filled.csv").read_text().splitlines()) == 1 + 3 * 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ppc frsh=mu", "Did you mean fresh"),
        ("ppc max(yy)", "no variable yy"),
        ("fake many", "sets"),
        ("simulate draws=", "needs a value"),
        ("sweep E(mu)", "sweep needs a constant"),
        ("predict", "predict needs the new rows"),
        ("batch", "batch needs the files"),
        ("compare absent.bmodel", "no file absent.bmodel"),
    ],
)
def test_mistakes(say, line, message):
    assert message in say.mistake(line)
