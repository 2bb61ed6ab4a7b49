"""What the printer writes is parsed back to the same number, whatever brackets it leaves out."""

import numpy as np
import pytest
import sympy

import bmodel
from bmodel.stdlib.printer import Printer, Unwritable
from bmodel.stdlib.spellings import in_language
from bmodel.stdlib.symbolic import F

a, b, c = sympy.symbols("a b c")
POINT = {"a": 0.7, "b": 1.9, "c": 3.2}
OPERATIONS = (
    lambda x, y: x + y,
    lambda x, y: x - y,
    lambda x, y: x * y,
    lambda x, y: -x / (1 + y**2),
    lambda x, y: (1 + x**2) ** sympy.sin(y),
    lambda x, y: sympy.Mod(x, 1 + y**2, evaluate=False),
    lambda x, y: sympy.sign(x - y - sympy.pi),
    lambda x, y: sympy.erf(x) * y,
)
LEAVES = (a, b, c, sympy.Rational(3, 7), sympy.Integer(-2), sympy.Float(0.31))


def random_formula(rng, depth):
    if not depth:
        return LEAVES[rng.integers(len(LEAVES))]
    operation = OPERATIONS[rng.integers(len(OPERATIONS))]
    return operation(random_formula(rng, depth - 1), random_formula(rng, depth - 1))


@pytest.mark.parametrize("seed", range(30))
def test_text_means_what_the_formula_does(seed):
    formula = random_formula(np.random.default_rng(seed), 3)
    expected = float(formula.subs(POINT).doit())
    assert bmodel.evaluate(Printer()(formula), POINT) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("formula", "text"),
    [
        (F.lt(0, a) * F.div(b - 1, c), "(b - 1)*(0 < a)/c"),
        (F.total(F.seq(a) / 2), "sum((1:a)/2)"),
        (F.min(F.at(a + b, c), 0), "pmin((a + b)[c], 0)"),
        (F.lgamma(a) + sympy.loggamma(b), "lgamma(a) + lgamma(b)"),
    ],
)
def test_the_library_is_spelt_as_the_language(formula, text):
    assert Printer()(in_language(formula)) == text


def test_a_function_of_the_model_keeps_a_name_that_sympy_has_too():
    assert Printer()(F.erf(a) * F.min(b)) == "erf(a)*min(b)"


def test_what_has_no_spelling_is_refused():
    with pytest.raises(Unwritable):
        Printer()(sympy.zeta(a))
