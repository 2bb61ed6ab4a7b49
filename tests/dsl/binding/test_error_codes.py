"""Each kind of mistake in a model has its code, on which programs may rely."""

import pytest

import bmodel
from bmodel.grammar.errors import Code, Remedy

DATA = {"y": [1, 4, 0], "town": ["a", "b", "a"]}

CODES = {
    "z ~ dnorm(0, 1": Code.SYNTAX,
    "z ~ dnorm(nothing, 1)": Code.UNDEFINED,
    "z ~ dexp(1)  z ~ dexp(2)": Code.DUPLICATE,
    "z <- z + 1": Code.CYCLE,
    "z <- y[4]": Code.SHAPE,
    "z <- y %*% c(1, 2)": Code.SHAPE,
    "z <- log(-y[1])": Code.VALUE,
    "y[2] ~ dbern(0.5)": Code.VALUE,
    "z <- 2 * town[1]": Code.LABEL,
    "m ~ dexp(1)  z ~ dnorm(m, 1) I(0, )": Code.DIALECT,
    "p[1:2] ~ ddirch(c(1, 1)) T(0.1, )": Code.UNSUPPORTED,
    "z <- sum(1:1e12)": Code.LIMIT,
}


@pytest.mark.parametrize("text", CODES)
def test_a_mistake_has_its_code(text):
    with pytest.raises(bmodel.ModelError) as raised:
        bmodel.Model(text, DATA)
    assert raised.value.code == CODES[text]


def test_a_ring_of_flat_priors_offers_the_dialect_that_allows_it():
    with pytest.raises(bmodel.ModelError) as raised:
        bmodel.Model("a ~ dunif(0, b)  b ~ dunif(a, 1)")
    assert raised.value.remedies == (Remedy("dialect", "openbugs"),)


def test_a_misused_function_is_named_as_it_was_written():
    with pytest.raises(bmodel.ModelError, match=r"^pnegbin cannot combine"):
        bmodel.Model("z <- pnegbin(y, c(0.2, 0.5), 3)", DATA)
