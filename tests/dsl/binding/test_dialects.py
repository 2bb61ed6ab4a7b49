"""The same text in files that mark different dialects."""

import pytest
from scipy.stats import hypergeom, norm

import bmodel

LIST, DUMP, JSON = (
    ("d.txt", "list(n = 3, y = 1)"),
    ("d.R", "n <- 3\ny <- 1"),
    ("d.json", '{"n": 3, "y": 1}'),
)
BOUNDED = "a ~ dnorm(0, 1)  m ~ dnorm(0, 1) I(a, )"
CENSORED, TRUNCATED = 2 * norm.logpdf(0), 2 * norm.logpdf(0) - norm.logsf(0)
CHOICE = 'Try dialect="\\w+" or dialect="\\w+"'


@pytest.fixture
def load(tmp_path):
    def loaded(relations, data, name="m.bug", **options):
        (tmp_path / name).write_text(f"model {{ {relations} }}")
        (tmp_path / data[0]).write_text(data[1])
        return bmodel.load(tmp_path / name, tmp_path / data[0], **options)

    return loaded


@pytest.mark.parametrize(
    ("relations", "data", "options", "expected"),
    [
        (BOUNDED, LIST, {}, CENSORED),
        (BOUNDED, DUMP, {}, TRUNCATED),
        (BOUNDED, LIST, {"name": "m.bmodel"}, TRUNCATED),
        (BOUNDED, JSON, {"dialect": "openbugs"}, CENSORED),
        (BOUNDED, LIST, {"dialect": "jags"}, TRUNCATED),
        (BOUNDED + "  c <- cut(a)", JSON, {}, CENSORED),
        (BOUNDED + "  c <- dsum(a, a)", JSON, {}, TRUNCATED),
        ("a ~ dnorm(0, 1)  m ~ dnorm(a, 1) I(0, )", JSON, {}, CENSORED),
    ],
)
def test_marks_decide_what_bounds_mean(load, relations, data, options, expected):
    assert load(relations, data, **options).log_density({"a": 0, "m": 0}) == pytest.approx(expected)


@pytest.mark.parametrize(("data", "total", "title"), [(LIST, 3, "OpenBUGS"), (DUMP, 3, "JAGS")])
def test_marks_decide_what_a_range_means(load, data, total, title):
    model = load("for (i in 1:n-1) { z[i + 1] ~ dnorm(0, 1) }", data)
    first = "z[2]" if title == "OpenBUGS" else "z[1]"
    names = model.sample(draws=1, seed=0).names
    assert (names[0], names[-1]) == (first, f"z[{total}]")
    assert title in repr(model)


def test_a_reading_that_leaves_its_array_drops_out(load):
    model = load("for (i in 1:n-1) { z[i] ~ dnorm(0, 1) }", JSON)
    assert model.dialect == "openbugs"


@pytest.mark.parametrize(
    ("data", "expected"), [(LIST, hypergeom(5, 3, 4)), (DUMP, hypergeom(7, 3, 5))]
)
def test_marks_decide_the_parameters_of_dhyper(load, data, expected):
    found = load("m ~ dhyper(3, 4, 5, 1)", data).log_density({"m": 2})
    assert found == pytest.approx(expected.logpmf(2))


@pytest.mark.parametrize(
    "relations",
    [BOUNDED, "for (i in 1:n-1) { z[i + 1] ~ dnorm(0, 1) }", "m ~ dhyper(3, 4, 5, 1)"],
)
def test_nothing_is_guessed(load, relations):
    with pytest.raises(bmodel.ModelError, match=CHOICE):
        load(relations, JSON)


def test_text_that_all_read_alike_needs_no_dialect(load):
    assert "alike" in repr(load("m ~ dnorm(0, 1) I(0, )", JSON))


@pytest.mark.parametrize(
    ("text", "options", "corner"),
    [
        ("list(A = structure(.Data = c(1, 2, 3, 4), .Dim = c(2, 2)))", {}, 2),
        ("A <- structure(c(1, 2, 3, 4), .Dim = c(2, 2))", {}, 3),
        ("list(A = structure(c(1, 2, 3, 4), dim = c(2L, 2L)))", {}, 3),
        ("list(A = structure(c(1, 2, 3, 4), .Dim = c(2, 2)))", {"dialect": "openbugs"}, 2),
        ("list(A = structure(c(1, 2, 3, 4), .Dim = c(2, 2)))", {"dialect": "jags"}, 3),
    ],
)
def test_the_order_of_an_array(load, text, options, corner):
    model = load("m ~ dnorm(A[1, 2], 1)", ("d.txt", text), **options)
    assert model.log_density({"m": corner}) == pytest.approx(norm.logpdf(0))


def test_an_unmarked_order_is_not_guessed(load):
    with pytest.raises(bmodel.ModelError, match=CHOICE):
        load(
            "m ~ dnorm(A[1, 2], 1)", ("d.txt", "list(A = structure(c(1, 2, 3, 4), .Dim = c(2, 2)))")
        )


def test_fractional_counts_are_for_openbugs_alone(load):
    text = "m ~ dexp(1)  y ~ dpois(m)"
    assert load(text, ("d.txt", "list(y = 1.5)")).log_density({"m": 1}) < 0
    with pytest.raises(bmodel.ModelError, match="whole"):
        load(text, ("d.R", "y <- 1.5"))


def test_named_arguments_alone_do_not_make_text_nimble():
    assert bmodel.Model("m ~ dnorm(0, sd = 2)").dialect == "jags"
    with pytest.raises(bmodel.ModelError, match=CHOICE):
        bmodel.Model("m ~ dnorm(pnorm(1, 0, 4), sd = 2)")


def test_fractional_sizes_are_for_openbugs():
    text = "y ~ dbin(p, n)  p ~ dbeta(1, 1)"
    for data in ({"y": 4.5, "n": 17.5}, {"y": 4, "n": 17.5}, {"y": 4.5, "n": 17}):
        mean = bmodel.Model(text, data, dialect="openbugs").query("E(p)").value
        assert mean == pytest.approx((data["y"] + 1) / (data["n"] + 2))
        with pytest.raises(bmodel.ModelError, match='Try dialect="openbugs"'):
            bmodel.Model(text, data)
