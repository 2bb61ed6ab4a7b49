import numpy as np
import pytest
from scipy import linalg, stats

import bmodel
from bmodel.stdlib.native.abi import DRAW, STREAM, stream_address
from bmodel.stdlib.native.compiled import task
from bmodel.stdlib.routine import Cells
from bmodel.stdlib.routines import variates

RNG = np.random.default_rng(0)
A, v = RNG.normal(size=(5, 5)), np.array([3, 1, 4, 1, 5.0])
S = A @ A.T + np.eye(5)
DATA = {"A": A, "S": S, "v": v, "B": np.arange(6).reshape(2, 3), "g": [2, 2, 1]}

VALUES = {
    "-2^2 + 2^-1 + 2^3^2": 508.5,
    "1:3 - 1": [0, 1, 2],
    "7 %% 3 + (!0) + (2 > 1 && 0 || 1)": 3,
    "round(c(2.5, -2.5))": [3, -2],
    "step(0) + equals(0.1 + 0.2, 0.3)": 2,
    "0 * log(0)": 0,
    "B[g, c(3, 1)]": [[5, 3], [5, 3], [2, 0]],
    "c(B)": [0, 3, 1, 4, 2, 5],
    "rep(g, c(1, 0, 2))": [2, 1, 1],
    "dim(B[1, ])": [1, 3],
    "(v * 2)[2:3]": [2, 8],
    "max(v, 7) + min(B)": 7,
    "sd(v)": v.std(ddof=1),
    "var(v)": v.var(ddof=1),
    "c(any(v > 4), any(v > 5), all(v), all(v - 1))": [1, 0, 1, 0],
    "stick_breaking(v[1:3] / 4)": [0.75, 0.0625, 0.1875, 0],
    "diag(v)": np.diag(v),
    "diag(S)": np.diag(S),
    "diag(2) * v[1]": 3 * np.eye(2),
    "(v %*% A)[1, 2:3]": (v @ A)[1:3],
    "(A %*% v)[2:3, 1]": (A @ v)[1:3],
    "sort(v)": np.sort(v),
    "order(v)": [2, 4, 1, 3, 5],
    "rank(v)": [3, 1, 4, 2, 5],
    "rank(v, 2) + ranked(v, 4)": 6,
    "inverse(A)": np.linalg.inv(A),
    "logdet(S)": np.linalg.slogdet(S)[1],
    "chol(S)": linalg.cholesky(S),
    "mexp(3 * A)": linalg.expm(3 * A),
    "eigen.vals(S)": np.linalg.eigvalsh(S),
    "backsolve(A, v)": linalg.solve_triangular(A, v),
    "v %*% S %*% v": v @ S @ v,
    "t(B) %*% B": DATA["B"].T @ DATA["B"],
    "interp.lin(3.5, 1:5, v) + interp.lin(9, 1:5, v)": 7.5,
}


@pytest.mark.parametrize("text", VALUES)
def test_values(text):
    np.testing.assert_allclose(bmodel.evaluate(text, DATA), VALUES[text], rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        text
        for text in VALUES
        if "v" in text.replace("inv", "").replace("val", "") or "S" in text or "A" in text
    ],
)
def test_generated_code_gives_the_same(text):
    """Times a random number that is always 1, nothing is known before sampling."""
    unknown = "one ~ dbin(1, 1)  v <- v0 * one  S <- S0 * one  A <- A0 * one"
    data = {"v0": v, "S0": S, "A0": A, "B": DATA["B"]}
    fit = bmodel.Model(f"model {{ {unknown}  out <- {text} }}", data).sample(
        draws=1, chains=1, monitor="out", plan="gibbs"
    )
    np.testing.assert_allclose(np.squeeze(fit["out"]), VALUES[text], rtol=1e-9, atol=1e-11)


def drawn(function, arguments, count):
    rng = np.random.default_rng(1)
    inputs = DRAW + 1
    outputs = inputs + len(arguments) * count
    memory = np.concatenate([np.zeros(inputs), np.tile(arguments, count), np.zeros(count)])
    memory[STREAM] = stream_address(rng)
    unused = dict.fromkeys(["input_adjoints", "output_adjoints", "structure", "key"], 0)
    task(function, Cells, inputs=inputs, outputs=outputs, size=count, **unused)(memory)
    return memory[outputs:]


def test_the_ziggurat_is_normal_also_in_its_tails():
    x = drawn(variates.random_normal, [], 4_000_000)
    edges = np.array([-np.inf, -4.2, *np.linspace(-3.7, 3.7, 150), 4.2, np.inf])
    assert (
        stats.chisquare(np.histogram(x, edges)[0], len(x) * np.diff(stats.norm.cdf(edges))).pvalue
        > 1e-6
    )


@pytest.mark.parametrize(
    "ends", [(-np.inf, -0.3), (-0.5, 0.7), (-1, 4), (0, 0.01), (2, 2.5), (40, np.inf), (-31, -30)]
)
def test_truncated_normal_draws(ends):
    assert (
        stats.kstest(
            drawn(variates.random_normal_between, ends, 50_000), stats.truncnorm(*ends).cdf
        ).pvalue
        > 1e-6
    )
