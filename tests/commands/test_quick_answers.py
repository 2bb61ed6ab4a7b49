"""`optimize` and `approximate`, in a shell and in the REPL."""

import json

import pytest

from bmodel.cli.main import main
from support.sessions import Conversation

SKEWED = "a ~ dlogis(0, 1)\ny ~ dbin(ilogit(a), 20)\n"  # ilogit(a) is Beta(1 + y, 21 - y)


@pytest.fixture
def shell(tmp_path, capsys, monkeypatch):
    def run(text, *words):
        (tmp_path / "m.bmodel").write_text(f"model {{ {text} }}")
        status = main([words[0], "m.bmodel", "--format=json", *words[1:]])
        return status, json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    return run


def test_optimize_in_a_shell(shell, tmp_path):
    status, result = shell(SKEWED, "optimize", "--data=y=10", "--output=mode.csv")
    (row,) = result["rows"]
    assert (status, row["name"]) == (0, "a")
    assert (row["mode"], row["se"]) == pytest.approx((0, (4 / 22) ** 0.5), abs=1e-3)
    assert (tmp_path / "mode.csv").read_text().startswith("name,mode,se")


def test_approximate_in_a_shell(shell, tmp_path):
    words = "--data=y=3", "--seed=1", "--query=E(ilogit(a))", "--output=fit.nc", "--draws=1000"
    status, result = shell(SKEWED, "approximate", *words)
    (answer,) = result["queries"]
    assert status == 0
    assert result["pareto_k"] < 0.7
    assert answer["value"] == pytest.approx(4 / 22, abs=4 * answer["mcse"] + 1e-9)
    assert main(["summary", "fit.nc"]) == 0


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("optimize", "a ~ dflat()  b ~ dflat()  y ~ dnorm(a + b, 1)"),
        ("approximate", "a ~ dnorm(1, 0.1)  y ~ dnorm(a^2, 1)"),
    ],
)
def test_an_answer_that_is_not_to_be_trusted_has_its_own_status(shell, command, text):
    status, result = shell(text, command, "--data=y=9", "--seed=1")
    assert (status, result["converged"]) == (3, False)


def test_in_the_repl():
    say = Conversation(SKEWED + "y <- 10\np <- ilogit(a)\nset seed=1 draws=50")
    assert dict(say("optimize p effects=none jacobian=yes")) == pytest.approx({"p": 0.5})
    say("approximate 500")
    assert "500 draws from a normal approximation, Pareto k" in say.told[0]
    assert say("summary a")["a"]["mean"] == say.session.stage.fit["a"].mean()
    assert "no chains to extend" in say.mistake("extend")
