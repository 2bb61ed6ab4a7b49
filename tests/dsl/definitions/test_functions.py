import time

import numpy as np
import pytest

import bmodel
from support.defined import library_of, value

SOFTMAX = "function softmax(v) { e <- exp(v - max(v))  return e / sum(e) }"


def test_locals_and_definitions_come_in_any_order():
    text = """
        function outer(x) { return inner(x, by = 3) + 1 }
        function inner(x, by) { b <- a * by;  logit(p) <- 0;  a <- x + p;  return b }"""
    assert value(text, "outer(c(1, 2))") == pytest.approx([5.5, 8.5])


def test_arrays_indices_and_ranges():
    text = """
        function gaps(v) { n <- length(v)  return v[2:n] - v[1:(n - 1)] }
        function corner(m) { return (t(m) %*% m)[1, 2] + sum(m[, 1]) }
        function pi() { return acos(-1) }"""
    assert value(text, "gaps(v)", v=[1, 4, 9]) == pytest.approx([3, 5])
    assert value(text, "corner(m)", m=[[1, 2], [3, 4]]) == 18
    assert value(text, "pi()") == np.pi


def test_a_call_is_the_same_model_as_its_body_written_out():
    head = "for (k in 1:3) { b[k] ~ dnorm(0, 1) }  for (i in 1:2) { y[i] ~ dcat(%s) }"
    data, at = {"y": [1, 3], "n": [2, 3]}, {"b": [0.3, -1, 2]}
    called = bmodel.Model(SOFTMAX + head % "softmax(b[1:n[i]])", data)
    written = bmodel.Model(head % "exp(b[1:n[i]])", data)
    assert called.log_density(at) == pytest.approx(written.log_density(at))


def test_a_body_sees_neither_the_callers_counters_nor_its_variables():
    text = "function f(i) { y <- 2 * i  return y }  for (i in 1:2) { y[i] ~ dnorm(f(10 * i), 1) }"
    assert bmodel.Model(text).log_density({"y": [20, 40]}) == pytest.approx(-np.log(2 * np.pi))


def test_names_mean_nothing_to_python_or_sympy():
    text = "function Add(lambda, E, I, a.b, lambda_) { return lambda + E * I - a.b / lambda_ }"
    assert value(text, "Add(1, 2, 3, 4, 8)") == 6.5


def test_an_undefined_side_of_ifelse_is_dropped():
    text = "function xlogx(x) { return ifelse(x > 0, x * log(x), 0) }"
    assert value(text, "xlogx(c(-1, 0, 2))") == pytest.approx([0, 0, 2 * np.log(2)])


def test_a_mistake_shows_the_body_and_each_call():
    text = """function third(v) { return v[3] }
        function f(v) { return 1 + third(v) }
        for (i in 1:2) { y[i] <- 2 * f(x[1:n[i]]) }"""
    with pytest.raises(bmodel.ModelError, match="v has only 2 elements") as caught:
        bmodel.Model(text, {"x": [1, 2, 3], "n": [3, 2]})
    shown = str(caught.value)
    assert caught.value.line == 1
    assert shown.count("in the call at") == 2
    assert shown.index("<model>:2:") < shown.index("<model>:3:") < shown.index("when i = 2")


def test_an_undefined_result_blames_the_step():
    with pytest.raises(bmodel.ModelError, match=r"sqrt\(x - 1\) is undefined"):
        value("function f(x) { r <- sqrt(x - 1)  return r + 1 }", "f(0)")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("function f(x) { return f(x - 1) }", "f -> f"),
        ("function f(x) { return g(x) } function g(x) { return f(x) }", "in terms of itself"),
        ("function f(x) { a <- b; b <- a; return a }", "depends on itself"),
        ("function f(rate) { return rat }", "rat is not defined in f. Did you mean rate"),
        ("function f(x) { x <- 1; return x }", "f is given x"),
        ("function f(x) { a <- 1; a <- 2; return a }", "a is defined twice"),
        ("function f(x) { a[1] <- 1; return a }", "whole, with no index"),
        ("function f(x) { return x } function f(y) { return y }", "defined twice.*line 1"),
        ("function exp(x) { return x }", "exp is built in"),
        ("function f(x) { return exq(x) }", "no function exq"),
        ("function f(x) { return x } function g(x) { return f(x, x) }", "f takes 1 argument"),
        ("function f(x) { return replicate.post(x) }", "acts on a model's nodes"),
    ],
)
def test_mistakes_are_found_without_a_call(text, words):
    with pytest.raises(bmodel.ModelError, match=words):
        library_of(text)


@pytest.mark.parametrize(
    ("body", "words"), [("f{0}(x) + f{0}(x + 1)", "expands to more"), ("f{0}(x)", "too deeply")]
)
def test_runaway_expansion_is_refused_at_once(body, words):
    lines = [f"function f{n + 1}(x) {{ return {body.format(n)} }}" for n in range(200)]
    began = time.process_time()
    with pytest.raises(bmodel.ModelError, match=words):
        library_of("function f0(x) { return x }" + "\n".join(lines))
    assert time.process_time() - began < 2


def test_reused_locals_do_not_double_the_graph():
    steps = "".join(f"r{n + 1} <- (r{n} + a / r{n}) / 2;" for n in range(60))
    text = f"function root(a) {{ r0 <- a; {steps} return r60 }} a ~ dexp(1); y ~ dexp(root(a))"
    assert bmodel.Model(text, {"y": 1}).log_density({"a": 9}) == pytest.approx(-9 + np.log(3) - 3)


def test_a_definition_may_hide_a_shipped_one_without_changing_the_others():
    text = "function zero.inflated(a, b, c) { return 7 }  function pt(x) { return 1 }"
    assert value(text, "zero.inflated(1, 1, 1) + pt(1) + dzipois(0, 0, 0)") == 9
