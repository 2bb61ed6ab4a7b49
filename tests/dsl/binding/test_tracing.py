"""A datum that makes a density zero or infinite is named, with its line, and no prior is blamed."""

import pytest

import bmodel

TABLE = "y,dose\n2,1\n3,0\n1,4\n"
PRIOR = " b ~ dexp(1)"


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "doses.csv"
    path.write_text(TABLE)
    return path


def in_loop(body):
    return f"for (i in 1:3) {{ {body} }}" + PRIOR


@pytest.mark.parametrize(
    "text",
    [
        in_loop("x[i] <- log(dose[i])  m[i] <- b * x[i]  y[i] ~ dnorm(m[i], 1)"),
        in_loop("x[i] <- log(dose[i])  y[i] ~ dnorm(b * (x[i] - mean(x[])), 1)"),
        in_loop("log(m[i]) <- log(dose[i]) + b  y[i] ~ dpois(m[i])"),
        in_loop("w[i] <- pow(dose[i], -2)  a[i] ~ dnorm(0, w[i])  y[i] ~ dnorm(a[i], b)"),
        in_loop("w[i] <- 2 * dose[i] - 1  y[i] ~ dnorm(b, w[i])"),
        in_loop("w[i] <- b / dose[i]  y[i] ~ dnorm(1 / (1 + w[i]), 1)"),
        "w <- b / dose " + in_loop("y[i] ~ dnorm(1 / (1 + w[i]), 1)"),
        f"data {{ x <- log(dose) }} model {{ {in_loop('x[i] ~ dnorm(b, 1)')} }}",
    ],
)
def test_the_datum_is_named(text, table):
    with pytest.raises(bmodel.ModelError, match=r"dose\[2\] = 0 \(.*doses.csv, line 3\)") as caught:
        bmodel.Model(text, table).check()
    assert "prior" not in str(caught.value)


def test_an_outcome_of_infinite_density_is_named(table):
    with pytest.raises(bmodel.ModelError, match=r"(?s)dose\[2\] = 0 has infinite density.*line 3"):
        bmodel.Model(in_loop("dose[i] ~ dgamma(0.5, b)"), table).check()


def test_a_division_by_zero_that_no_density_feels_is_allowed(table):
    guarded = "y[i] ~ dnorm(ifelse(dose[i] > 0, b / dose[i], 0), 1)  ratio[i] <- b / dose[i]"
    by_hand = bmodel.Model(in_loop("y[i] ~ dnorm(b * w[i], 1)"), [table, {"w": [1, 0, 0.25]}])
    density = bmodel.Model(in_loop(guarded), table).log_density({"b": 2})
    assert density == pytest.approx(by_hand.log_density({"b": 2}))
