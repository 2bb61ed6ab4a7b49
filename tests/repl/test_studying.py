"""What a student types: named answers, grids, help on questions, and slips."""

import re

import numpy as np
import pytest
from scipy import stats

from support.sessions import COIN, ROBUST, Conversation


def test_a_named_answer_serves_later_questions():
    talk = Conversation(f"{COIN}m <- E(theta)\nends <- interval(theta)")
    posterior = stats.beta(2, 40)
    assert talk("Pr(theta > m)").value == pytest.approx(posterior.sf(posterior.mean()))
    assert talk.data["ends"].values == pytest.approx(posterior.interval(0.95))


def test_naming_an_answer_keeps_the_draws():
    talk = Conversation(f"{ROBUST}sample\nset seed=2")
    draws = talk.session.fit()["m"]
    talk("middle <- median(m)")
    assert np.array_equal(talk.session.fit()["m"], draws)
    assert talk("Pr(m > middle)").value == pytest.approx(0.5, abs=0.001)


def test_the_mean_of_an_array_stays_a_relation():
    assert "centre <- mean(b)" in Conversation(f"{ROBUST}centre <- mean(b)").relations


def test_a_question_may_read_data_that_the_model_does_not():
    talk = Conversation(f"{COIN}limit <- 0.1; gaps <- c(1, NA)")
    assert talk("Pr(theta < limit)").value == pytest.approx(stats.beta.cdf(0.1, 2, 40))
    assert "missing values" in talk.mistake("Pr(theta < gaps[2])")


def test_contours_follow_the_correlation():
    talk = Conversation("a ~ dnorm(0, 1); b ~ dnorm(0, 1); y ~ dt(a - b, 9, 30); y <- 0")
    rows = talk("grid").splitlines()[1:-2]
    middles = [np.mean(found.span()) for row in rows if (found := re.search("[█#]+", row))]
    assert len(middles) > 2
    assert middles == sorted(middles, reverse=True)


@pytest.mark.parametrize(("topic", "words"), [("Pr", "probability"), ("hdi()", "highest-density")])
def test_questions_have_help(topic, words):
    assert words in Conversation()(f"help {topic}").description


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("sumary", "summary"),
        ("smaple 100", "sample"),
        ("plot(theta)", "plot theta"),
        ("help hdii", "hdi"),
    ],
)
def test_a_mistyped_command_is_suggested(typed, meant):
    assert f"Did you mean {meant}?" in Conversation(COIN).mistake(typed)


@pytest.mark.parametrize(
    ("typed", "is_reminded"),
    [("pnorm(1, 0, 2)", True), ("pnorm(1, 0, sd = 2)", False), ("pnorm(1, 0, 1 / 4)", False)],
)
def test_a_precision_that_looks_like_an_sd_gets_a_reminder(typed, is_reminded):
    talk = Conversation(typed)
    assert any("is a precision" in note for note in talk.told) == is_reminded
