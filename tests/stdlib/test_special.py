import numpy as np
import pytest
import scipy.special

from bmodel.stdlib import special

POSITIVE = np.concatenate([np.geomspace(1e-300, 1e300, 200), np.linspace(0.01, 30, 3000)])
EDGES = [0, 1, 2, 4, 1e305, 1e308, np.inf, np.nan]
NON_NEGATIVE = np.append(POSITIVE, EDGES)
REAL = np.append(NON_NEGATIVE, -NON_NEGATIVE)


@pytest.mark.parametrize(
    ("function", "reference", "x", "rtol", "atol"),
    [
        (special.log_gamma, scipy.special.gammaln, NON_NEGATIVE, 1e-14, 2e-15),
        (special.erfcx, scipy.special.erfcx, NON_NEGATIVE, 4e-15, 1e-320),
        (special.phi, scipy.special.ndtr, REAL, 1e-12, 0),
        (special.log_phi, scipy.special.log_ndtr, REAL, 1e-12, 0),
    ],
)
@pytest.mark.parametrize("copies", [1, 20])
def test_they_agree_with_scipy_on_small_and_large_arrays(
    function, reference, x, rtol, atol, copies
):
    x = np.tile(x, (copies, 1))
    assert (x.size > special.FEW) == (copies > 1)
    np.testing.assert_allclose(function(x), reference(x), rtol=rtol, atol=atol)


def test_the_log_gamma_of_a_negative_number_is_undefined():
    assert np.isnan(special.log_gamma(np.array([-0.5, -1, -np.inf]))).all()


def test_counts_have_the_same_log_gammas_from_their_table():
    counts = np.arange(600.0).reshape(2, -1) % 37
    np.testing.assert_allclose(special.log_gamma(counts), scipy.special.gammaln(counts), atol=1e-13)


@pytest.mark.parametrize(("name", "at_zero"), [("betainc", 0), ("betaincc", 1)])
@pytest.mark.parametrize("x", [[0], [1], [0, 1], [0, 0.3]])
@pytest.mark.parametrize("a", [[0.5, 2], [-1, 2], [np.nan, 2]])
def test_the_incomplete_beta_agrees_with_scipy_at_its_ends(name, at_zero, x, a):
    args = np.array(a), np.array([0.5]), np.array(x, dtype=float)
    found = special.incomplete_beta(name, at_zero)(*args)
    np.testing.assert_array_equal(found, getattr(scipy.special, name)(*args))
