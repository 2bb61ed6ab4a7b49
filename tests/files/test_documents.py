"""Files that hold a model together with its data and its initial values."""

import pytest

import bmodel

MODEL = """{
  for (i in 1:N) { y[i] ~ dnorm(mu + shift[1, 2], 1) }  # list(N = 9)
  mu ~ dnorm(0, 1)
}"""
BY_ROWS = "structure(.Data = c(0, 1, 5, 0), .Dim = c(2, 2))"
BY_COLUMNS = "structure(c(0, 5, 1, 0), .Dim = c(2, 2))"
VALUES = f"N = 3, y = c(2, 3, 6), shift = {BY_ROWS}"
PAGE = f"""Weights of three crates (the farmer's own), y_i ~ Normal(mu, 1)

Model
MODEL  # in capitals
{MODEL}

Data ( click to open )
list(N = 3, shift = {BY_ROWS})
y[]
2
3
6
END

Initial values for the data above
list(mu = -1)
list(mu = 4)

Results
 node mean sd
 mu 2.0 0.5
 y[1] 2.0 0.0
"""
FILES = {
    "page": PAGE,
    "no headings": f"model {MODEL}\nlist({VALUES})\nlist(mu = -1)\nlist(mu = 4)",
    "values first": f"# inits\nlist(mu = -1) list(mu = 4)\nlist({VALUES})\nmodel {MODEL}",
    "runjags": f"""model {MODEL}
        data{{\n"N" <- 3\n"y" <- c(2, 3, 6)\n"shift" <- {BY_COLUMNS}\n}}
        inits{{\n"mu" <- -1\n".RNG.name" <- "base::Super-Duper"\n}}  inits{{ mu <- 4 }}
        monitor{{ mu }}""",
    "runjags with lists": f"""model {MODEL}
        data{{ list({VALUES.replace(".Data = ", "")}) }}
        inits{{ list(mu = -1) }}  inits{{ list(mu = 4) }}""",
    "runjags with R's order": f"""data {{ N <- length(y) }}  model {MODEL}
        data{{ #Rdata#\n list(y = c(2, 3, 6), shift = {BY_COLUMNS}) }}
        inits{{ mu <- -1 }}  inits{{ mu <- 4 }}""",
    "R script": f"""library(nimble)\ncode <- nimbleCode({MODEL})
        constants <- list(N = 3L, shift = {BY_COLUMNS})\ndata <- list(y = c(2, 3, 6))
        inits <- list(list(mu = -1), list(mu = 4))""",
}


@pytest.mark.parametrize("name", FILES)
def test_one_file_gives_the_model_its_data_and_its_starts(name):
    model = bmodel.Model(FILES[name])
    assert model.query("E(mu)").value == pytest.approx((1 + 2 + 5) / 4)
    assert [float(each.variables["mu"].values) for each in model.record.inits] == [-1, 4]


@pytest.mark.parametrize(
    "values",
    [
        "Initial analysis\nlist(y = 3)\nInits\nlist(mu = 9)",
        "Data\nlist(y = 3)\nInits\nData are few, so start far out\nlist(mu = 9)",
    ],
)
def test_prose_is_not_taken_for_a_heading(values):
    model = bmodel.Model(f"model {{ y ~ dnorm(mu, 1)  mu ~ dnorm(0, 1) }}\n{values}")
    assert model.query("E(mu)").value == pytest.approx(1.5)


def test_the_starts_are_used_unless_others_are_given():
    model = bmodel.Model("model { p ~ dbeta(1, 1)  y ~ dbern(p) } list(y = 1) list(p = 7)")
    with pytest.raises(bmodel.ModelError, match="initial values are impossible"):
        model.sample(10, seed=1)
    assert model.sample(10, seed=1, inits={"p": 0.5}).chains == 4


@pytest.mark.parametrize(
    ("rest", "line", "words"),
    [
        ("list(p = 0.5)", 2, "data or initial values"),
        ("list(y = 1)\nlist(z = 1)", 3, "data or initial values"),
        ("list(y = 1)\nw ~ dbern(p)", 3, "outside the model"),
        ("Data\nlist(y = c(1 0))", 3, "a , is missing"),
        ("list(y = 1", 2, "never closed"),
    ],
)
def test_a_doubt_or_a_mistake_names_its_line(rest, line, words):
    with pytest.raises(bmodel.ModelError, match=words) as caught:
        bmodel.Model(f"model {{ p ~ dbeta(1, 1)  y ~ dbern(p)  z ~ dbern(p) }}\n{rest}")
    assert caught.value.line == line
