"""R's functions of vectors and matrices, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import special

import bmodel

V = np.array([3.0, -1, 4, 1, 4, 2.5])
W = np.array([2.0, 7, 1, 8, 2, 8])
A = V.reshape(2, 3, order="F")
VALUES = {
    "median(v)": np.median(V),
    "quantile(v, probs = c(0, 0.3, 1))": np.quantile(V, [0, 0.3, 1]),
    "c(cov(v, w), cor(v, w))": [np.cov(V, W)[0, 1], np.corrcoef(V, W)[0, 1]],
    "cov(cbind(v, w), cbind(v, w))": np.cov(V, W),
    "cor(cbind(v, w), cbind(w, v^2, v))": np.corrcoef([V, W, W, V**2, V])[:2, 2:],
    "cor(cbind(v, w), cbind(v, w))": np.corrcoef(V, W),
    "cov(matrix(v[1:4], 2), matrix(v[1:4], 2))": np.cov(V[:4].reshape(2, 2)),
    "cbind(v) %*% rbind(w)": np.outer(V, W),
    "c(rowMeans(matrix(v, 2)), colMeans(matrix(v, 2)))": [*A.mean(axis=1), *A.mean(axis=0)],
    "choose(1e6, c(2, 1e6 - 2)) - 5e11": [-5e5, -5e5],
    "c(lchoose(1e12, 2), choose(0, 0))": [np.log(1e12 * (1e12 - 1) / 2), 1],
    "c(which.max(v), which.min(v))": [3, 2],
    "choose(c(30, 4, 4, 4.5), c(12, 5, -1, 2))": special.binom([30, 4, 4, 4.5], [12, 5, -1, 2]),
    "lchoose(2000, 1000)": special.gammaln(2001) - 2 * special.gammaln(1001),
    "c(cumsum(v), cumprod(v))": [*V.cumsum(), *V.cumprod()],
    "cbind(v, 1, w)": np.column_stack([V, np.ones(6), W]),
    "rbind(matrix(v, 2), w[1:3])": np.vstack([A, W[:3]]),
    "matrix(v, ncol = 3, byrow = 1)": V.reshape(2, 3),
    "nimMatrix(value = v[1:2], nrow = 2, ncol = 3)": np.tile(V[:2, None], 3),
    "c(rowSums(matrix(v, 2)), colSums(matrix(v, 2)))": [*A.sum(axis=1), *A.sum(axis=0)],
    "nimRep(v[1:2], each = 2, times = 2)": np.tile(V[:2].repeat(2), 2),
    "rep(v[1:2], length.out = 3)": V[[0, 1, 0]],
    "nimC(seq(3), seq(2, 0), seq_len(2), seq_along(w[2:3]))": [1, 2, 3, 2, 1, 0, 1, 2, 1, 2],
    "seq(0, 0.3, by = 0.1)": [0, 0.1, 0.2, 0.3],
    "seq(v[1], v[2], length.out = 5)": np.linspace(3, -1, 5),
    "seq(to = 9, by = 2, length = 3)": [5, 7, 9],
}


@pytest.mark.parametrize("text", VALUES)
def test_values_of_data_and_of_unknowns(text):
    expected = np.array(VALUES[text])
    assert bmodel.evaluate(text, {"v": V, "w": W}) == pytest.approx(expected)
    weights = np.sqrt(1.0 + np.arange(expected.size)).reshape(expected.shape)
    model = bmodel.Model(
        f"for (i in 1:6) {{ v[i] ~ dflat() }}  z ~ dloglik(sum(({text}) * weights))",
        {"w": W, "weights": weights},
    )
    assert model.log_density({"v": V}) == pytest.approx((expected * weights).sum())


def test_sizes_may_differ_between_the_passes_of_a_loop():
    text = """for (i in 1:3) {
        total[i] <- sum(cumsum(rep(m * seq(1, i), each = 2)) * cbind(1, 1:(2 * i))[, 2])
    }  m ~ dnorm(1, 1)  y ~ dnorm(total[3] / 100 + total[1], 1)"""
    slope = (np.arange(1, 4).repeat(2).cumsum() * np.arange(1, 7)).sum() / 100 + 5
    mean = bmodel.Model(text, {"y": 2}).query("E(m)", seed=1)
    assert mean.value == pytest.approx((1 + 2 * slope) / (1 + slope**2), abs=1e-9 + 4 * mean.mcse)


RANDOM = np.random.default_rng(1).normal(size=(7, 7))
MATRICES = {
    "symmetric": RANDOM + RANDOM.T,
    "general": RANDOM,
    "repeated": np.eye(4) + 1,
    "periodic": np.array([[0, 0, 6], [0.5, 0, 0], [0, 0.4, 0]]),
}


@pytest.mark.parametrize("name", MATRICES)
def test_eigenvalues_and_vectors(name):
    matrix = MATRICES[name]
    values, vectors = (
        bmodel.evaluate(f"eigen(A)${part}", {"A": matrix}) for part in ("values", "vectors")
    )
    expected = np.linalg.eigvals(matrix)
    if is_symmetric := np.array_equal(matrix, matrix.T):
        expected = np.sort(expected.real)[::-1]
    else:
        expected = expected[np.argsort(-np.abs(expected) - 1e-9 * expected.real)]
    real = expected.imag == 0
    assert values == pytest.approx(np.where(real, expected.real, np.nan), nan_ok=True)
    assert matrix @ vectors[:, real] == pytest.approx(vectors[:, real] * values[real])
    products = vectors[:, real].T @ vectors[:, real]
    assert np.diag(products) == pytest.approx(1)
    assert not is_symmetric or products == pytest.approx(np.eye(len(matrix)))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("matrix(1:5, 2)", "fill it a whole number of times"),
        ("cbind(1:2, 1:3)", "one length"),
        ("seq(1, 5, by = -1)", "number of steps"),
        ("seq(1, 1e15)", "limit"),
        ("rep(1, each = 0.5)", "whole number"),
        ("rep(1, eech = 2)", "no argument named eech"),
        ("cov(1:3, 2)", "cannot|needs"),
        ("choose(-1, 2)", "undefined"),
        ("svd(1)$d", "not supported"),
        ("diff.lotvol(1)", "not supported"),
    ],
)
def test_mistakes(text, words):
    with pytest.raises(bmodel.ModelError, match=words):
        bmodel.evaluate(text)


def test_a_model_keeps_its_own_meanings_of_these_names():
    text = """function cumsum(x) { return 2 * x }  function seq(a) { return a + median(a) }
        function quantile(a) { return 7 }
        distribution x ~ cauchy(a) { logdensity <- a }
        model { matrix ~ dflat()  z ~ dloglik(cumsum(seq(matrix)) + logdensity.cauchy(0, 5)) }"""
    assert bmodel.Model(text).log_density({"matrix": 3}) == pytest.approx(17)
