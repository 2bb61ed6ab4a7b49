"""The routines that call LAPACK and BLAS, against NumPy and central differences."""

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from bmodel.dsl.ir.steps import LARGE_MATRIX, Call
from bmodel.runtime.codegen.compiler import Density, joint_density, kernel_of
from bmodel.stdlib.native.blas import running_native_code
from bmodel.stdlib.native.foreign import fortran_address
from bmodel.stdlib.native.lapack import LOWER, dpotrf
from support.oracle import filled, graph_of

N = LARGE_MATRIX + 2
RNG = np.random.default_rng(0)
A, B, W = RNG.normal(size=(3, N, N))
DATA = {"A": A, "B": B, "W": W, "K": A @ A.T / N + np.eye(N), "L": B @ B.T / N, "y": 0}
DATA |= {"D": np.diag(B[0]), "E": RNG.normal(size=(N, N + 9)), "F": RNG.normal(size=(N + 9, N))}
K, L, D, E, F = (DATA[name] for name in "KLDEF")

# The text of a matrix that depends on a and b, and the same in NumPy.
MATRICES = {
    "inverse(a * K + b * L)": lambda a, b: np.linalg.inv(a * K + b * L),
    "inverse(a * A + b * K)": lambda a, b: np.linalg.inv(a * A + b * K),
    "inverse(a * K - 9 * b * L)": lambda a, b: np.linalg.inv(a * K - 9 * b * L),
    "logdet(a * K + b * L)": lambda a, b: np.linalg.slogdet(a * K + b * L)[1],
    "chol(a * K + b * L)": lambda a, b: np.linalg.cholesky(a * K + b * L).T,
    "(E + a) %*% (F - b)": lambda a, b: (E + a) @ (F - b),
    "D %*% (A + a * b)": lambda a, b: D @ (A + a * b),
    "(A + a * b) %*% D": lambda a, b: (A + a * b) @ D,
}


def model_of(matrix):
    text = f"model {{ y ~ dnorm(sum(W * ({matrix})), 1)  a ~ dflat()  b ~ dflat() }}"
    graph = graph_of(text, {name: value for name, value in DATA.items() if name in text})
    return graph, np.array([graph.memory.variables[name].start for name in "ab"])


@pytest.mark.parametrize("matrix", MATRICES)
def test_values_and_gradients(matrix):
    graph, cells = model_of(matrix)
    assert any(isinstance(step, Call) for step in graph.steps) == ("D" not in matrix)
    kernels = Density(graph, cells)
    whole = kernel_of(graph, joint_density(graph))
    both = kernels.value_and_gradient
    point = np.array([0.7, 1.3])

    def expected(at):
        return -((W * MATRICES[matrix](*at)).sum() ** 2 + np.log(2 * np.pi)) / 2

    values = filled(graph, graph.memory.values)
    values[cells] = point
    assert whole(values) == pytest.approx(expected(point), rel=1e-9)
    both(values)
    slopes = [(expected(point + e) - expected(point - e)) / 2e-7 for e in 1e-7 * np.eye(2)]
    assert values[kernels.adjoints] == pytest.approx(slopes, rel=1e-5)


@pytest.mark.parametrize(
    "matrix",
    [
        "chol(a * K - 9 * b * L)",
        "logdet(a * K + b * A / 99)",
        "inverse((a - b) * K)",
        "chol(K * log(-a * b))",
    ],
)
def test_an_invalid_argument_has_no_density(matrix):
    graph, cells = model_of(matrix)
    kernel = kernel_of(graph, joint_density(graph))
    values = filled(graph, graph.memory.values)
    values[cells] = 1
    assert not np.isfinite(kernel(values))


def test_a_subroutine_can_be_called_from_python():
    lower = np.asfortranarray(K)
    assert dpotrf(LOWER, N, lower, N) == 0
    assert np.tril(lower) == pytest.approx(np.linalg.cholesky(K))


def test_blas_has_one_thread_until_the_last_caller_leaves():
    def counts():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    fortran_address("dgemm")
    with threadpool_limits(2, user_api="blas"):
        before = counts()
        first, second = running_native_code(), running_native_code()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert counts() <= {1}
        assert counts() == before
