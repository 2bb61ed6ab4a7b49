import numpy as np
import pytest
import sympy
from scipy import stats

import bmodel
from bmodel.api.libraries import register_distribution, register_function
from support.defined import follows

x, y = sympy.symbols("x y")


def write(folder, **files):
    for name, text in files.items():
        path = folder / f"{name.replace('_', '/')}.bmodel"
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    return folder / "main.bmodel"


def test_imports_are_relative_to_the_importer_and_may_meet(tmp_path):
    main = write(
        tmp_path,
        main='import "lib/a.bmodel" import "lib/b.bmodel" model { y ~ dshift(double(1)) }',
        lib_a='import "b.bmodel" distribution x ~ dshift(m) { x ~ dnorm(double(m), 1) }',
        lib_b="function double(x) { return 2 * x }",
    )
    assert bmodel.load(main).log_density({"y": 4}) == pytest.approx(stats.norm.logpdf(0))


@pytest.mark.parametrize(
    ("other", "words", "place"),
    [
        ('import "main.bmodel"', "main.bmodel -> other.bmodel -> main.bmodel", "other.bmodel:1"),
        ('import "none.bmodel"', "there is no file", "other.bmodel:1"),
        ('import "notes.txt"', "only a .bmodel file", "other.bmodel:1"),
        ("\nfunction g(x) { return x", "never closed", "other.bmodel:2"),
        ("function g(x) { return f(x) }", "no function f", "other.bmodel:1"),
        ("function f(x) { return x }", "f is defined twice", "main.bmodel:2"),
        ("model { z ~ dexp(1) }", "holds a model", "main.bmodel:1"),
    ],
)
def test_mistakes_in_imports(tmp_path, other, words, place):
    text = 'import "other.bmodel"\nfunction f(x) { return x }\nmodel { y ~ dexp(1) }'
    with pytest.raises(bmodel.ModelError, match=words) as caught:
        bmodel.load(write(tmp_path, main=text, other=other))
    assert place in str(caught.value)


@pytest.mark.parametrize(
    "expression",
    [
        sympy.gamma(x) / sympy.beta(x, y) + sympy.binomial(y, x) - sympy.factorial(x),
        sympy.loggamma(x) + sympy.log(sympy.gamma(200 * y)),
        sympy.log((x - 1) * (x - y) * (x - 3) ** 2 * y**x * sympy.exp(-x) / sympy.beta(x, y)),
        sympy.erf(x) * sympy.erfc(y) + sympy.erfinv(x),
        sympy.lowergamma(x, y) + 2 * sympy.uppergamma(x, y) + sympy.besselk(x, y),
        sympy.Abs(x - y) ** -x * sympy.sign(x - y) + sympy.Mod(y, x) + sympy.sqrt(y) / 3,
        sympy.Piecewise((1, (x > y) | sympy.Eq(x, 2)), (-2.5e-7, (x <= 1) & (y > 0)), (3, True)),
        sympy.Min(x, y, 1) - sympy.Max(x, y) + sympy.Heaviside(x) * sympy.pi * sympy.E,
        sympy.floor(y) * sympy.cot(x) - sympy.atan(x) ** 2 + (-2) ** sympy.ceiling(y),
    ],
    ids=lambda expression: str(expression)[:20],
)
def test_sympy_functions_keep_their_meaning(expression):
    library = register_function("f", [x, y], expression)
    expected = float(expression.subs({x: 0.4, y: 2.3}))
    assert bmodel.evaluate("f(0.4, 2.3)", library=library) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        (sympy.zeta(x), "SymPy's zeta has no counterpart"),
        (sympy.Integral(x, (x, 0, 1)), "SymPy's Integral"),
        (x + sympy.I, "I is not a real number"),
        (x + y, "y is not defined in f"),
        (sympy.Symbol("a b"), "cannot be a name"),
        (sympy.Piecewise((1, x > 0)), "needs a last case"),
        ("x + 1", "not the text"),
        ([x], "not a list"),
    ],
)
def test_what_cannot_be_translated_is_named(expression, words):
    with pytest.raises(bmodel.ModelError, match=words):
        register_function("f", [x], expression)


def test_a_registered_likelihood_is_checked_and_conjugate():
    k, rate = sympy.Symbol("k", integer=True, nonnegative=True), sympy.Symbol("rate", positive=True)
    mass = rate**k * sympy.exp(-rate) / sympy.factorial(k)
    draw = sympy.Function("random.pois")(rate)
    library = register_distribution("dcount", k, [rate], sympy.log(mass), draw=draw)
    library = register_function("twice", [x], 2 * x, library=library)
    text = "r ~ dgamma(2, 1); y ~ dcount(twice(r))"
    model = bmodel.Model(text, {"y": 300}, library=library)
    assert model.log_density({"r": 140}) == pytest.approx(
        stats.gamma.logpdf(140, 2) + stats.poisson.logpmf(300, 280)
    )
    fit = model.sample(1000, seed=1, samplers={"r": "conjugate"})
    assert follows(np.ravel(fit["r"]), stats.gamma(302, scale=1 / 3).cdf)
    with pytest.raises(bmodel.ModelError, match="to be a whole number, zero or more"):
        bmodel.Model(text, {"y": 0.5}, library=library)
    with pytest.raises(bmodel.ModelError, match="no function twice"):
        bmodel.Model(text, {"y": 3})
