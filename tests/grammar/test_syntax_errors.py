import pytest

from bmodel.grammar.errors import IncompleteInput, ModelError
from bmodel.grammar.limits import MAX_PROGRAM_CHARACTERS
from bmodel.grammar.parser import parse, parse_statements


@pytest.mark.parametrize(
    ("mistake", "culprit", "words"),
    [
        ("y ~ dt(0, 1", "(", "a ) is missing"),
        ("y[i) ~ dt()", ")", "expected ]"),
        ("y ~ dt(0 1)", "1", "a , or an operator"),
        ("y ~ dt(0,, 1)", "dt(0,, 1)", "empty"),
        ("y ~ dt(a = 1, a = 2)", "a", "twice"),
        ("y ~ dt(0) T(0)", "T(0)", "two bounds"),
        ("y ~ dt(0) T[0,]", ") T[0,]", "round brackets"),
        ("y ~ T(dt(0), 0, 1, 2)", "T(dt(0), 0, 1, 2)", "T(distribution, lower, upper)"),
        ("y ~ -a", "-a", "<- in place of ~"),
        ("y <- a T(0,)", "T", "only a distribution"),
        ("y <- 2 x[i]", "x", "operator is missing"),
        ("y <- 2(a)", "(", "operator is missing"),
        ("y <- a < b < c", "<", "chained"),
        ("y <- step(a<-1)", "<-", "x < -1"),
        ("y <- 1.0D-3", "1.0D-3", "with E"),
        ("y <- 1e999", "1e999", "too large"),
        ("y <- 1 // one", "//", "comment"),
        ("y <- \u201ca\u201d", "\u201c", "word processor"),
        ("y <- x[i = 1]", "[i = 1]", "=="),
        ("y + 1 <- 2", "y", "expected ~ or <-"),
        ("y(i, j) <- 2", "y(i, j)", "y[i]"),
        ("y[i][j] <- 2", "[", "y[i, j]"),
        ("total += 1", "+=", "defined once"),
        ("for (i = 1:3) {}", "=", "the word in"),
        ("for (i in 1:3 {}", "(", "a ) is missing"),
        ("y <- 2 * for (i in 1:3) {}", "for", "unfinished"),
        ("real<lower=0> s;", "real<lower=", "Stan"),
        ("parameters { }", "parameters {", "Stan"),
        ("data { }", "data", "outside all blocks"),
    ],
)
def test_mistake_in_a_relation(mistake, culprit, words):
    with pytest.raises(ModelError) as caught:
        parse(f"model {{\n  {mistake}\n  z ~ dnorm(0, 1)\n}}")
    error = caught.value
    assert (error.line, error.span.text) == (2, culprit)
    assert words in f"{error.message} {error.hint}"
    assert not isinstance(error, IncompleteInput)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("model { } }", "closes nothing"),
        ("modle { }", "Did you mean model"),
        ("model { } model { }", "one model block"),
        ("y ~ dbern(p)  list(y = 1)", "after model"),
        ("model { } x <- 1", "outside the model"),
        ("f <- nimbleFunction(run = function(x = double(0)) { })", "nimbleFunction defines a"),
        ("registerDistributions(list(dmine = list(BUGSdist = 'd(a)')))", "registers a"),
        ("nimbleCode({ mu[1:3] <- LINPRED(~ x + (1 | g)) })", "LINPRED is a macro"),
        ("nimbleCode({ LM(y ~ x) })", "LM is a macro"),
        ("nimbleCode({ mu <- mine(~ x) })", "mine takes a formula"),
        ("x ~ dnorm\n(0, 1)", "same line"),
        ("var x[]", "sizes"),
        ("function f(x) { y <- x }", "return"),
        ("function f(x, x) { return x }", "all different"),
        ("function f(x) { y ~ d(x) return y }", "only <- relations"),
        ("# nothing", "empty"),
    ],
)
def test_mistake_in_a_file(text, words):
    with pytest.raises(ModelError, match=words):
        parse(text)


@pytest.mark.parametrize(
    "text", ["x <- 1 +", "x ~ dnorm(0,", "x[1]", "for (i in 1:2)", "for (i in 1:2) {\n", "/* a"]
)
def test_unfinished_input_is_recognisable(text):
    with pytest.raises(IncompleteInput):
        parse_statements(text)


def test_an_empty_line_is_no_statements():
    assert parse_statements(" # nothing").model == ()


@pytest.mark.parametrize(
    "text",
    [
        "x <- " + "(" * 100_000,
        "x <- " + "-" * 3000 + "1",
        "x <- 2" + "^2" * 3000,
        "x <- y" + "[1]" * 3000,
        "function f(a) { return a" + " %*% a" * 3000 + "}",
        "for (i in 1:2) " * 1000 + "x <- 1",
    ],
    ids=lambda text: text[:12],
)
def test_deep_nesting_is_refused(text):
    with pytest.raises(ModelError, match="levels deep"):
        parse(text)


def test_nesting_within_the_limit_is_taken():
    assert parse("x <- " + "f(" * 90 + "1" + ")" * 90).model[0].value.name == "f"


def test_an_overlong_model_is_refused():
    with pytest.raises(ModelError, match="limit"):
        parse(" " * (MAX_PROGRAM_CHARACTERS + 1))
