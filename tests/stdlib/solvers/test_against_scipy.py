"""Each solver's values and gradient, against SciPy and differences of its answers."""

import numpy as np
import pytest
from scipy.integrate import odeint, quad, solve_ivp
from scipy.linalg import expm
from scipy.optimize import brentq
from scipy.stats import norm

import bmodel
from bmodel.api.libraries import standard_library
from bmodel.dsl.binding.build import build
from bmodel.dsl.ir.evaluator import run_steps
from bmodel.dsl.simplify.normal_form import simplify
from bmodel.files import read_data
from bmodel.runtime.codegen.compiler import Density
from bmodel.runtime.target import Target
from bmodel.stdlib.solvers import frame

TIMES = np.array([0, 0.5, 1, 2, 2, 3.5, 6])
POINT = np.array([0.7, 1.3, 2.4])
CASES = {}


def case(text, accuracy=1e-6):
    """A model in a, b and c that defines z, and a function that gives the same z."""
    return lambda truth: CASES.setdefault(truth.__name__, (text, truth, accuracy))


def solved(rates, start, times=TIMES, origin=0.0, events=()):
    """SciPy's solution. An event is a time, and what the state becomes then."""
    stops = sorted([*((time, 0, jump) for time, jump in events), *((x, 1, None) for x in times)],
                   key=lambda stop: stop[:2])  # fmt: skip
    state = np.array(start, dtype=float)
    found = {}
    for time, _, jump in stops:
        if time > origin:
            inside = (origin + 1e-13, time - 1e-13)  # so that a switch is on the right side
            run = solve_ivp(rates, inside, state, "DOP853", rtol=1e-11, atol=1e-14)
            state = run.y[:, -1]
        origin = time
        if jump:
            state = state + jump(state)
        else:
            found[time] = state
    return np.array([found[time] for time in times])


def nothing(state):
    return 0


@case("""z <- ode(c(a, 1), times, D(C[1:2], t), 0, 1e-9)
    D(C[1], t) <- C[1] * (b - C[2])  D(C[2], t) <- C[2] * (C[1] - c) + exp(-a * t)""")
def nonlinear(a, b, c):
    return solved(lambda t, y: [y[0] * (b - y[1]), y[1] * (y[0] - c) + np.exp(-a * t)], [a, 1])


@case("""z <- ode.solution(c(c, 0), times, D(C[], t), 0, 0.1)
    D(C[1], t) <- 0.2 - a * C[1]  D(C[2], t) <- a * C[1] - C[2] / b""", accuracy=1e-9)  # fmt: skip
def linear(a, b, c):
    matrix = np.array([[-a, 0, 0.2], [a, -1 / b, 0], [0, 0, 0]])
    return np.array([(expm(matrix * time) @ [c, 0, 1])[:2] for time in TIMES])


@case("""z <- ode(c(1, 0), times, D(C[], t), 0, 1e-8)  fast <- 1e8 * a * (C[1] - b * C[2])
    D(C[1], t) <- -fast  D(C[2], t) <- fast - c * C[2] / 10""", accuracy=1e-5)  # fmt: skip
def linear_and_stiff(a, b, c):
    """The two states are in equilibrium at once."""
    total = np.exp(-c / 10 / (1 + b) * TIMES)
    return np.vstack([[1, 0], np.outer(total, [b, 1])[1:] / (1 + b)])


@case("""z <- ode(c(1, 0, 0), 100 * times, D(C[], t), 0, 1e-8)
    D(C[1], t) <- 1e4 * b * C[2] * C[3] - 0.04 * a * C[1]
    D(C[3], t) <- 1e7 * c * C[2]^2
    D(C[2], t) <- 0.04 * a * C[1] - 1e4 * b * C[2] * C[3] - 1e7 * c * C[2]^2""")
def stiff(a, b, c):
    def robertson(t, y):
        first, last = 1e4 * b * y[1] * y[2] - 0.04 * a * y[0], 1e7 * c * y[1] ** 2
        return [first, -first - last, last]

    return odeint(
        robertson, [1, 0, 0], 100 * TIMES, tfirst=True, rtol=1e-11, atol=1e-16, mxstep=9999
    )


@case("""z <- ode.block(dose[, ], times, D(A[], t), c(0, 1, 1 + b, 2 + c), 1e-9)
    D(A[1], t) <- -a * A[1]  D(A[2], t) <- a * A[1] - A[2] + piecewise(c(0, 3 / b, 0, 0))
    dose[1, 1] <- 1  dose[1, 2] <- 0  dose[2, 1] <- a  dose[4, 2] <- t * A[1] - A[2] / c""")
def doses_and_an_infusion(a, b, c):
    def rates(t, y):
        return [-a * y[0], a * y[0] - y[1] + 3 / b * (1 < t < 1 + b)]

    events = [
        (1, lambda y: [a, 0]),
        (1 + b, nothing),
        (2 + c, lambda y: [0, (2 + c) * y[0] - y[1] / c]),
    ]
    return solved(rates, [1, 0], events=events)


@case("""z <- ode(0, times, D(C, t), 0, 1e-9)
    D(C, t) <- 100 * step(t - c) * (t < c + b / 100) - a * pow(C, 2 * b)""")
def a_short_pulse(a, b, c):
    def rates(t, y):
        return 100 * (c < t < c + b / 100) - a * abs(y) ** (2 * b)

    return solved(rates, [0], events=[(c, nothing), (c + b / 100, nothing)])


@case("""z <- ode(0, times, D(C, t), 0, 1e-9)
    D(C, t) <- 100 * (t %% b < a / 100) + 50 * (abs(t - 2 * c) < 0.01) - c * C""")
def repeated_infusions(a, b, c):
    def rates(t, y):
        return 100 * (t % b < a / 100) + 50 * (abs(t - 2 * c) < 0.01) - c * y

    edges = [*b * np.arange(5), *b * np.arange(5) + a / 100, 2 * c - 0.01, 2 * c + 0.01]
    return solved(rates, [0], events=[(time, nothing) for time in edges])


@case("""z <- ode(1, times, D(C, t), 0, 1e-9)
    D(C, t) <- max(0, a - 50 * abs(t - 2 * c)) + b * (round(9 * t) == 25) - C^2 / 9""")
def a_spike_and_a_rounded_time(a, b, c):
    def rates(t, y):
        return max(0, a - 50 * abs(t - 2 * c)) + b * (round(9 * t) == 25) - y**2 / 9

    edges = [2 * c - a / 50, 2 * c, 2 * c + a / 50, 24.5 / 9, 25.5 / 9]
    return solved(rates, [1], events=[(time, nothing) for time in edges])


@case("""z <- ode(c(1, 1), times, D(C[], t), 0, 1e-9)
    D(C[1], t) <- a * step(sin(t / 3) - 0.99999)  D(C[2], t) <- b * dnorm(t, c + 0.4, 1e4)""")
def pulses_that_have_no_plain_edges(a, b, c):
    width = 6 * np.arccos(0.99999)
    return 1 + np.column_stack([a * width * (TIMES > 5), b * norm.cdf(TIMES, c + 0.4, 0.01)])


@case("""z <- ode(1, times, D(C, t), 0, 1e-9)
    D(C, t) <- a * (tanh(500 * (t - 2 * c)) - tanh(500 * (t - 2 * c - b / 50)))""")
def a_pulse_between_two_sigmoids(a, b, c):
    return 1 + a * b / 25 * (TIMES > 5)


@case("""y <- ode(c(1, 0), times, D(C[], t), 0, 1e-9)  z <- y[, 1]
    D(C[1], t) <- a * (C[2] > 4.8) * (C[2] < 4.82)  D(C[2], t) <- 1""")
def a_window_in_a_state(a, b, c):
    return 1 + 0.02 * a * (TIMES > 5)


@case("""z <- ode(1, times, D(C, t), 0, 1e-9)  D(C, t) <- -a * pow(t / c, a - 1) / c * C""")
def a_hazard_that_is_infinite_at_the_origin(a, b, c):
    return np.exp(-((TIMES / c) ** a))


@case("""y <- ode.block(doses[, ], times, D(C[], t), c(0, 1), 1e-9)  z <- y[, 2]
    D(C[1], t) <- 20 * b  D(C[2], t) <- C[1] * C[2] * (1 - C[2] / c)
    doses[1, 1] <- -60 * b - 1  doses[1, 2] <- a  doses[2, 1] <- 1.2""", accuracy=1e-5)  # fmt: skip
def a_population_that_recovers_from_almost_nothing(a, b, c):
    growth = 10 * b * TIMES * (TIMES - 6) - TIMES + 1.2 * np.maximum(TIMES - 1, 0)
    return c / (1 + (c / a - 1) * np.exp(-growth))


@case("""for (i in 1:9) {
    z[i] <- integral(F(x[i]), 0, ifelse(i < 5, Inf, 1000), 1e-8)
    F(x[i]) <- a * dnorm(x[i], 40 + 3 * c * i, 1 / b)
    }""")  # fmt: skip
def narrow_peaks(a, b, c):
    return np.full(9, a)


@case("""z <- ode(1, times + b, D(C, t), a, 1e-9)  D(C, t) <- sin(t) - c * C""")
def unknown_times(a, b, c):
    return solved(lambda t, y: np.sin(t) - c * y, [1], TIMES + b, origin=a)


@case("""z <- ode(1, times, D(C, t), 0, 1e-9)  w <- c(a, 0, b, 5, 1, c, 0)
    D(C, t) <- w[trunc(t) + 1] - interp.lin(t, c(1, 2, 4), c(a, 1, b)) * C""")
def tables(a, b, c):
    def rates(t, y):
        return [a, 0, b, 5, 1, c, 0][int(t)] - np.interp(t, [1, 2, 4], [a, 1, b]) * y

    return solved(rates, [1], events=[(time, nothing) for time in range(1, 6)])


@case("""for (i in 1:3) {
      z[first[i]:last[i], 1:2] <- ode(c(i, a), mixed[first[i]:last[i]], D(C[i, ], t), 0, 1e-9)
      D(C[i, 1], t) <- -b * C[i, 1] * sum(C[i, ]) / i
      if (i == 2) { D(C[i, 2], t) <- c } else { D(C[i, 2], t) <- -c * C[i, 2] }
    }
    first <- c(1, 4, 5)  last <- c(3, 4, 6)  mixed <- c(2, 0.5, 1, 3, 1, 0)""")
def subjects_that_differ(a, b, c):
    def subject(i, times):
        def rates(t, y):
            return [-b * y[0] * y.sum() / i, c if i == 2 else -c * y[1]]

        return solved(rates, [i, a], times)

    return np.vstack([subject(1, [2, 0.5, 1]), subject(2, [3]), subject(3, [1, 0])])


@case("""z <- ode(start, times, D(C[], t), 0, 1e-9)
    for (k in 1:18) { start[k] <- a / k  D(C[k], t) <- b * mean(C[]) - pow(c, k / 18) * C[k] }""")
def more_derivatives_than_lanes(a, b, c):
    k = np.arange(1, 19)
    matrix = b / 18 - np.diag(c ** (k / 18))
    return np.array([expm(matrix * time) @ (a / k) for time in TIMES])


@case("""z[1] <- integral(F(x[1]), 0, c, 1e-9)  F(x[1]) <- a * pow(x[1], a - 1) * exp(b * x[1])
    z[2] <- integral(F(x[2]), c, a, 1e-9)  F(x[2]) <- ifelse(x[2] < b, 1, sin(c * x[2]))
    z[3] <- integral(F(x[3]), a, 1 / 0, 1e-9)  F(x[3]) <- dnorm(x[3], b, c)
    z[4] <- integral(F(x[4]), 0, c, 1e-9)  F(x[4]) <- abs(x[4]^2 - b)
    z[5] <- integral(F(x[5]), -Inf, Inf, 1e-9)  F(x[5]) <- exp(-abs(x[5] - a)) * (x[5] < b)
    z[6] <- integral(F(x[6]), -Inf, c, 1e-9)  F(x[6]) <- exp(x[6]) * (x[6] > -b)""")
def integrals(a, b, c):
    return np.array([
        quad(lambda x: a * np.exp(b * x), 0, c, weight="alg", wvar=(a - 1, 0))[0],
        a - b - quad(lambda x: np.sin(c * x), b, c)[0],
        norm.sf(a, b, c**-0.5),
        c**3 / 3 - b * c + 4 / 3 * b**1.5,
        2 - np.exp(a - b),
        np.exp(c) - np.exp(-b),
    ])  # fmt: skip


@case("""for (i in 1:2) {
    z[i] <- solution(F(x[i]), 0, c, 1e-3)  F(x[i]) <- i * log(x[i]) + a * x[i] - b
    }""", accuracy=1e-9)  # fmt: skip
def roots(a, b, c):
    def root(i):
        return brentq(lambda x: i * np.log(x) + a * x - b, 1e-9, c, xtol=1e-15)

    return np.array([root(1), root(2)])


def bound_model(text):
    whole = f"""model {{ {text}
        total ~ dnorm(sum(sin(z)), 1)  a ~ dflat()  b ~ dflat()  c ~ dflat() }}"""
    data = read_data({"times": TIMES, "total": 30}).variables
    return build(bmodel.parse(whole), data, standard_library())


def values_at(graph, point):
    values = graph.memory.values.copy()
    values[graph.state] = point
    return run_steps(graph.steps, values)


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients(name):
    text, truth, accuracy = CASES[name]
    model = bound_model(text).graph
    found = values_at(model, POINT)[model.memory.variables["z"].cells]
    expected = truth(*POINT).squeeze()
    np.testing.assert_allclose(found.squeeze(), expected, rtol=accuracy, atol=1e-12)

    def log_likelihood(point):
        return -((30 - np.sin(truth(*point)).sum()) ** 2) / 2

    graph = simplify(model)
    density = Density(graph, model.state)
    kernel = density.value_and_gradient
    values = Target(graph).workspace()
    values[model.state] = POINT
    kernel(values)
    steps = 1e-5 * np.eye(3)
    slopes = [(log_likelihood(POINT + h) - log_likelihood(POINT - h)) / 2e-5 for h in steps]
    np.testing.assert_allclose(values[density.adjoints], slopes, rtol=2e-5, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "method"), [("nonlinear", 0), ("stiff", 1), ("linear", 0), ("linear_and_stiff", 1)]
)
def test_the_implicit_method_takes_over_only_where_it_must(name, method):
    bound = bound_model(CASES[name][0])
    (work,) = bound.scope.failure_rates.values()
    assert values_at(bound.graph, POINT)[work + frame.METHOD] == method


@pytest.mark.parametrize(
    ("text", "reached"),
    [
        ("z <- ode(a, times, D(C, t), 0, 1e-6)  D(C, t) <- C^2", 3),  # a pole at 1 / a
        ("z <- ode(a, times, D(C, t), 0, 1e-6)  D(C, t) <- sqrt(c - t)", 5),
        ("z <- ode(a, times, D(C, t), 0, 1e-6)  D(C, t) <- 300 * C", 5),  # it overflows
        ("z <- ode(a, times, D(C, t), 0, 1e-6)  D(C, t) <- 1e6 * cos(1e6 * t)", 1),
        ("z <- ode(1, times, D(C, t), a, 1e-6)  D(C, t) <- -C", 0),
        ("z <- integral(F(x), 0, a, 1e-6)  F(x) <- 1 / x", 0),
        ("z <- solution(F(x), 0, 1, 1e-6)  F(x) <- x + a", 0),
        ("z <- solution(F(x), 0, 1, 1e-6)  F(x) <- 1 / (x - a)", 0),  # a pole is no root
        ("z <- ode(a, times, D(C, t), 0, 1e-6)  D(C, t) <- (1e9 * t) %% 2", 1),
    ],
)
def test_a_solve_is_undefined_from_where_it_fails(text, reached):
    graph = bound_model(text).graph
    found = values_at(graph, POINT)[graph.memory.variables["z"].span]
    assert np.isfinite(found).tolist() == [place < reached for place in range(len(found))]
