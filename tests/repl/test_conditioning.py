"""The REPL reads a bar, and statistics of data, as a query does."""

import numpy as np
import pytest
from scipy import stats

from support.sessions import Conversation

PRIOR = "p ~ dbeta(2, 3)\nk ~ dbin(p, 6)\nset seed=1 draws=2000\n"


@pytest.mark.parametrize("line", ["summary p | k == 6", "p | k == 6", "summary k, p | k == 6"])
def test_a_bar_conditions_a_summary(line):
    row = Conversation(PRIOR)(line)["p | k == 6"]
    assert row["mean"] == pytest.approx(stats.beta.mean(8, 3), abs=4 * row["mcse"])
    assert row["mcse"] < 0.02


def test_a_condition_must_be_a_possible_event():
    talk = Conversation(PRIOR)
    assert "holds in none" in talk.mistake("summary p | k > 6")
    assert "not an event" in talk.mistake("plot p | k")
    assert "under a condition" in talk.mistake("figure density p | k > 1")
    assert "p | k > 1" in talk("plot p | k > 1")
    assert talk("summary p > 2 || k < 7")["p > 2 || k < 7"]["mean"] == 1


@pytest.mark.parametrize("model", ["", "for (i in 1:4) { y[i] ~ dt(m, 1, 3) }\nm ~ dlogis(0, 1)"])
def test_the_median_of_data_is_the_samples(model):
    talk = Conversation(f"y <- c(9, 1, 4, 2)\n{model}")
    assert talk("median(y)") == "3"
    found = np.array(talk("quantile(y, c(0.25, 0.5))").split(), dtype=float)
    assert found == pytest.approx([1.75, 3])
    assert talk.session.stage.fit is None


def test_the_median_of_data_can_stand_in_a_formula():
    talk = Conversation(PRIOR + "y <- c(9, 1, 4, 2)\nfor (i in 1:4) { y[i] ~ dnorm(0, 1) }")
    assert talk("median(y) * E(p)").value == pytest.approx(3 * 0.4)
