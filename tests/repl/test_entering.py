from pathlib import Path

import numpy as np
import pytest

from bmodel.repl.reading import is_finished
from bmodel.repl.table import TABLE
from support.sessions import COIN, Conversation

LOOP = "for (i in 1:N) {\n  y[i] ~ dnorm(mu[i], 1)  # seen\n  mu[i] <- a + i\n}\n"


@pytest.mark.parametrize(
    ("first", "second", "replaces"),
    [
        ("a ~ dexp(1)", "a ~ dexp(2)", True),
        ("a ~ dexp(1)", "a <- 2 * b", True),
        ("tau <- 1 / sigma^2", "tau ~ dexp(1)", True),
        ("logit(p) <- a", "p ~ dbeta(1, 1)", True),
        ("for (i in 1:N) y[i] ~ dexp(1)", "for (j in 1:n) y[j] ~ dexp(2)", True),
        ("for (i in 1:N) y[i] ~ dexp(1)", "for (i in 2:N) y[i] ~ dexp(2)", True),
        ("for (i in 1:3) p[i] ~ dexp(1)", "p[] ~ ddirch(a)", True),
        ("b[1] ~ dexp(1)", "b[2] ~ dexp(1)", False),
        ("x[1] ~ dexp(1)", "for (t in 2:N) x[t] ~ dexp(x[t - 1])", False),
        ("for (i in 1:N) m[i, 1] <- a", "for (i in 1:N) m[i, 2] <- b", False),
        ("if (k == 1) a ~ dexp(1)", "if (k == 2) a ~ dexp(2)", False),
        ("D(C[1], t) <- a", "D(C[2], t) <- b", False),
        ("D(C[1], t) <- a", "D(C[1], t) <- b", True),
        ("y <- log(z)", "y ~ dnorm(0, 1)", False),
    ],
)
def test_a_relation_replaces_one_for_the_same_cells(first, second, replaces):
    talk = Conversation(f"z <- 3\n{first}")
    talk(second)
    assert len(talk.relations) == 2 - replaces
    assert talk.relations[-1] in second
    assert any(note.startswith("replaced") for note in talk.told) == replaces


def test_a_loop_loses_one_relation_and_then_itself():
    talk = Conversation(LOOP + "remove mu")
    assert talk("show") == "model {\n  for (i in 1:N) {\n    y[i] ~ dnorm(mu[i], 1)  # seen\n  }\n}"
    assert talk.told == ["still needed: N, mu"]
    assert talk("remove y[i]\nshow") == "model {\n}"


@pytest.mark.parametrize(("name", "left"), [("a", "b ~ dexp(2)"), ("b", "a ~ dexp(1)")])
def test_one_side_of_a_branch_can_go(name, left):
    talk = Conversation(f"if (k) a ~ dexp(1) else b ~ dexp(2)\nremove {name}")
    assert talk.relations == [left]


def test_data_are_typed_as_r_writes_them():
    talk = Conversation('y <- c(1, NA)\nm = matrix(1:6,\n 2)\ng <- c("b",\n "a")\nlist(k = 2L)')
    assert not talk.relations
    assert np.array_equal(talk.data["y"].values, [1, np.nan], equal_nan=True)
    assert talk.data["m"].values.tolist() == [[1, 3, 5], [2, 4, 6]]
    assert "g  a vector of length 2: b, a" in talk("data")
    assert talk("k * m[2, 3]") == "12"


def test_data_observe_a_distribution_and_replace_a_formula():
    talk = Conversation("y ~ dexp(a)\na <- 2 * b")
    talk("y <- 1; a <- 3")
    assert talk.told == ["replaced: a <- 2 * b", "observed: y"]
    talk("remove data y\na <- T")
    assert (talk.relations, talk.data) == (["y ~ dexp(a)", "a <- T"], {})


def test_definitions_are_replaced_and_kept_consistent():
    talk = Conversation("function f(x) { return x }\nfunction g(x) { return f(x) + 1 }")
    assert talk("function f(x) {\n return 10 * x\n}\ng(2)") == "21"
    assert "no function f" in talk.mistake("remove f")
    assert "in terms of itself" in talk.mistake("function f(x) { return g(x) }")


def test_commands_leave_their_names_to_variables():
    talk = Conversation("sample ~ dexp(1)\nplot <- 3\ndata[1] <- plot\nsave = 1\nexact ~ dexp(1)")
    assert len(talk.relations) == 3
    assert [talk(text) for text in ("plot", "plot - 1", "save < -1")] == ["3", "2", "0"]
    assert talk(":data").startswith("plot  3")
    assert "needs a model file" in talk.mistake("load")


def test_undo_takes_back_each_change():
    talk = Conversation(COIN + "theta ~ dunif(0, 1)\nreset\nundo\nundo")
    assert talk.relations == ["theta ~ dbeta(2, 20)", "y ~ dbin(theta, n)"]
    assert set(talk.data) == {"y", "n"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("theta ~ dbetta(1, 1)", "Did you mean dbeta"),
        ("theta ~ dbeta(1)", "takes 2 parameters"),
        ("n <- 5; theta ~ dbeta(1 1)", "missing between"),
        ("for (i in 1:2) {\n z[i] ~~ dexp(1)\n w ~ dexp(1)\n}", "<input>:2"),
        ("for (i in 1:2) {", "never closed"),
        ("m <- matrix(1:5, 2)", "has 5 values"),
        ('import "none.bmodel"', "there is no file"),
        ("smple 100", "Did you mean sample"),
        (":nothing", "there is no command"),
        ("remove thet", "Did you mean theta"),
        ("remove data theta", "the data have no theta"),
        ("undo 2", "takes nothing"),
        ("set sed=1", "Did you mean seed"),
        ("set seed=x", "seed must be a whole number"),
        ("set dialect=stan", "dialect must be one of"),
        ("sample 0", "draws must be"),
        ("sample seed", "needs a value"),
        ("save 'a", "quote is never closed"),
        ("?nothing", "no distribution or function"),
    ],
)
def test_a_mistake_changes_nothing(text, words):
    assert words in Conversation(COIN).mistake(text)


@pytest.mark.parametrize(
    "text", ["x ~", "x <- 1 +", "for (i in 1:3)", "Pr(a >", 'g <- c("a",', "model", "f(x) +"]
)
def test_unfinished_input_waits(text):
    assert not is_finished(text)


def test_help():
    talk = Conversation("# Twice as much.\nfunction twice(x) { return 2 * x }")
    assert "rate*x" in repr(talk("?dgamma"))
    assert "Twice as much" in repr(talk("help twice"))
    assert "seed" in repr(talk("help sample"))
    assert "dhalfnorm" in talk("help distributions")
    assert "twice" in talk("help functions")
    assert "undo" in talk("help")


def test_every_command_has_a_handler_and_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "repl.md").read_text(encoding="utf-8")
    for command in TABLE:
        assert callable(command.load_handler())
        assert f"`{command.name}" in manual
