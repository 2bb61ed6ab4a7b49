import subprocess
import sys
import time

import pytest
from scipy import stats

from support.sessions import COIN, ROBUST, Conversation


def test_lines_come_in_any_order_and_the_answer_follows_each_change():
    talk = Conversation("n <- 20\ny ~ dbin(theta, n)\ny <- 0")
    assert "theta is not defined" in talk.mistake("E(theta)")
    answer = talk("theta ~ dbeta(2, 20)\nPr(theta < 0.1)")
    assert (answer.exact, answer.value) == (True, pytest.approx(stats.beta.cdf(0.1, 2, 40)))
    assert talk("y <- 3\nE(theta)").value == pytest.approx(5 / 42)
    assert talk("remove data y\nE(theta)").value == pytest.approx(2 / 22)
    assert talk.session.stage.fit is None


def test_what_the_data_decide_needs_no_finished_model():
    talk = Conversation("z ~ dnorm(mu, 1)\nx <- c(1, 2, 6)\nfor (i in 1:3) d[i] <- x[i] - mean(x)")
    assert [talk(text) for text in ("d", "sd(d)^2", "phalfnorm(0, 1)")] == ["-2 -1 3", "7", "0"]
    assert "w is not defined" in talk.mistake("w + 1")


def test_one_fit_serves_all_questions_until_the_model_changes():
    talk = Conversation(ROBUST)
    assert "no variable c" in talk.mistake("E(c)")
    assert "no variable c" in talk.mistake("plot c")
    assert talk.session.stage.fit is None
    answer, fit = talk("E(b[1] + m)"), talk.session.stage.fit
    assert not answer.exact
    assert talk("b[1] + m")["b[1] + m"]["mean"] == pytest.approx(answer.value)
    assert list(talk("summary m, b[2:3] * 2")) == ["m", "(b[2:3] * 2)[1]", "(b[2:3] * 2)[2]"]
    assert talk("plot").count("┬") > 4
    assert talk("trace b m").count("ranks") == 4
    talk("extend\nextend 50")
    assert (talk.session.stage.fit, fit.draws) == (fit, 850)
    talk("m ~ dt(1, 1, 5)")
    assert "sample first" in talk.mistake("extend")


def test_undo_brings_back_the_draws():
    talk = Conversation(ROBUST + "sample 20 chains=2")
    fit = talk.session.stage.fit
    assert (fit.chains, fit.draws, fit.seed) == (2, 20, 1)
    talk("y <- c(0, 0, 0)\nundo")
    assert talk.session.stage.fit is fit


def test_exact_explain_and_graph(tmp_path):
    talk = Conversation(COIN)
    assert "Beta(2, 40)" in repr(talk("exact"))
    assert "theta | rest" in talk("explain")
    assert "digraph" in repr(talk("graph"))
    talk(f"graph {tmp_path / 'coin.dot'}")
    assert "exists" in talk.mistake(f"graph {tmp_path / 'coin.dot'}")
    assert Conversation(ROBUST)("exact").startswith("There is no exact posterior")


def test_asking_again_is_quicker_than_importing_sympy():
    code = "import time; t = time.process_time(); import sympy; print(time.process_time() - t)"
    importing = float(subprocess.check_output([sys.executable, "-c", code]))
    talk = Conversation(COIN + "Pr(theta < 0.1)")
    times = []
    for shape in (3, 4, 5):
        began = time.process_time()
        assert talk(f"theta ~ dbeta({shape}, 20)\nPr(theta < 0.1)").exact
        times.append(time.process_time() - began)
    assert min(times) < importing
