"""Each mistake is on the model's line 3, and its message has the words listed."""

import pytest

import bmodel
from bmodel.api.static_check import check_text

DATA = {"y": [1, 4, 0], "x": [0.5, None, 2], "g": [1, 0, 2], "n": 3, "A": [[1, 2], [2, 1]]}
LOOP = "for (i in 1:n) { %s }"

MISTAKES = {
    "z ~ dnrom(0, 1)": ["dnrom", "dnorm"],
    "z <- sqr(rate)": ["sqr", "sqrt"],
    "z ~ dnorm(rte, 1)": ["rte", "rate"],
    "z ~ dnorm(Rate, 1)": ["Rate", "rate"],
    "z ~ dnorm(0)": ["dnorm", "2"],
    "z ~ dnorm(0, sigma = 1)": ["sigma", "sd"],
    "z <- pow(rate)": ["pow", "2"],
    "z <- dnorm(0, 1)": ["~"],
    "z ~ exp(rate)": ["<-"],
    "sqrt(z) <- rate": ["sqrt", "logit"],
    "z ~ dstable(1, 2)": ["dstable", "not support"],
    "z <- dpolygene(1, 2, 3, 4, 5)": ["dpolygene", "not support"],
    "rate ~ dexp(2)": ["rate", "line 2"],
    "z <- z + 1": ["z", "itself"],
    "a ~ dnorm(b, 1)  b ~ dnorm(a, 1)": ["a, b", "each other"],
    "a <- b  b <- a": ["a, b", "each other"],
    "y[1] <- rate": ["y[1]", "data"],
    LOOP % "z ~ dnorm(0, 1)": ["z", "i"],
    LOOP % "y[i + 1] ~ dpois(rate)": ["y", "4", "i = 3"],
    LOOP % "z[i] <- y[i - 1]": ["y", "0", "i = 1"],
    LOOP % "z[i] <- y[g[i]]": ["g[2]", "0", "i = 2"],
    LOOP % "z[i] <- y[i / 2]": ["0.5", "whole"],
    LOOP % "y[i] ~ dnorm(x[i], 1)": ["x[2]", "NA"],
    LOOP % "y[i] ~ dnorm(g, 1)": ["g", "index missing"],
    LOOP % "y[i] ~ dbin(0.5, n)": ["y[2]", "4", "i = 2"],
    LOOP % "y[i] ~ dbern(0.5)": ["y[2]", "4"],
    LOOP % "y[i] ~ dcat(c(1, 1, 1, 1))": ["y[3]", "0"],
    LOOP % "y[i] ~ dpois(rate) T(1, )": ["y[3]", "0", "lower bound"],
    LOOP % "x[i] ~ dpois(rate)": ["x[1]", "0.5", "whole"],
    LOOP % "z[i] <- rate * log(y[i] - 1)": ["log", "y[3] is 0", "i = 3"],
    "for (i in 1:rate) { z[i] <- 1 }": ["rate", "random"],
    "z[1] <- 1  z[3] <- 2  w ~ dnorm(sum(z), 1)": ["z[2]"],
    "z <- A[1]": ["A", "2"],
    "z <- y[1, 1]": ["y", "2 indices"],
    "z <- inprod(y, A[1, ])": ["3", "2"],
    "z[1:2] ~ dmnorm(y[1:2], A)": ["A", "positive definite"],
    "z[1:3] ~ dmnorm(y, A)": ["3", "2"],
    "y[1:3] ~ dmulti(c(1, 1, 1), 9)": ["y", "9"],
    "z ~ dnorm(0, -1)": ["-1"],
    "z ~ dunif(2, 1)": ["2", "1"],
    "z ~ dbin(10, 0.5)": ["10", "dbin(prob, size)"],
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_is_located_and_explained(line):
    with pytest.raises(bmodel.ModelError) as caught:
        bmodel.Model(f"model {{\nrate ~ dgamma(1, 1)\n{line}\n}}", DATA)
    error = caught.value
    assert error.line == 3
    told = "\n".join(each for each in str(error).splitlines() if line not in each)
    assert "^" in told
    assert all(word in told for word in MISTAKES[line]), str(error)


def test_a_bad_value_is_traced_to_its_row_in_the_file(tmp_path):
    (tmp_path / "seeds.csv").write_text("y,n\n3,10\n\n12,10\n")
    text = "model { p ~ dbeta(1, 1)  for (i in 1:2) { y[i] ~ dbin(p, n[i]) } }"
    with pytest.raises(bmodel.ModelError, match=r"(?s)y\[2\] = 12.*seeds.csv, line 4"):
        bmodel.Model(text, tmp_path / "seeds.csv")


SEVERAL = "model {\na ~ dnrom(0, 1)\nb <- pow(a)\nc ~ dnorm(a, 1)\nc ~ dexp(1)\n}"


@pytest.mark.parametrize("check", [bmodel.Model, lambda text: check_text(text, "m.bug")])
def test_all_mistakes_come_in_one_go(check):
    with pytest.raises(bmodel.ModelError) as caught:
        check(SEVERAL)
    assert all(f"{line} | " in str(caught.value) for line in (2, 3, 5))


def test_all_bad_data_come_in_one_go():
    text = "model {\nm ~ dexp(1)\na ~ dpois(m)\nb ~ dlnorm(m, 1)\n}"
    with pytest.raises(bmodel.ModelError, match=r"(?s)a = -1.*b = -2"):
        bmodel.Model(text, {"a": -1, "b": -2})


def test_a_model_without_data_lists_what_it_needs():
    text = "model { for (i in 1:N) { y[i] ~ dnorm(slope * x[i], 1) }  slope ~ dnorm(0, 1) }"
    assert sorted(check_text(text, "m.bug")) == ["N", "x"]


@pytest.mark.parametrize(
    "relations",
    [
        "for (i in 1:1e12) { x[i] ~ dnorm(0, 1) }",
        "for (i in 1:1e5) { for (j in 1:1e5) { x[i, j] ~ dnorm(0, 1) } }",
        "x[1e12] <- 1",
        "x[1e5, 1e5, 1e5] <- 1",
        "x <- sum(rep(1, 1e12))",
        "x <- sum(1:1e12)",
        "v <- rep(1, 1e6)  for (i in 1:1e6) { x[i] <- sum(v[1:i]) }",
    ],
)
def test_sizes_past_the_limit_are_refused(relations):
    with pytest.raises(bmodel.ModelError, match=r"limit|100 million"):
        bmodel.Model(f"model {{ {relations} }}")
