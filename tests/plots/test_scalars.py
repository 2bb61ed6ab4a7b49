import numpy as np
import pytest
from scipy.signal import lfilter

from bmodel.plots.intervals import Scale, intervals
from bmodel.plots.scalars import PAINTERS, Scalar, each_scalar

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=(2, 3000))
AWKWARD = {
    "constant": np.full((2, 50), 3.0),
    "undefined": np.full((2, 50), np.nan),
    "gaps": np.where(NORMAL > 1, np.inf, np.where(NORMAL < -1, np.nan, NORMAL)),
    "one chain undefined": NORMAL * [[1], [np.nan]],
    "stuck": np.array([[0.5] * 50, [1.25] * 50]),
    "one draw": NORMAL[:, :1],
    "huge": np.exp(200 * NORMAL.clip(-3, 3.5)),
    "tiny": 1e-300 * NORMAL,
    "narrow": 1e9 + 1e-4 * NORMAL,
}


def drawn(kind, draws, prior=None):
    return each_scalar(kind, [Scalar("x", draws, prior=prior)]).figure.axes[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [*PAINTERS, "intervals"])
def test_awkward_draws_are_drawn_without_complaint(kind):
    scalars = [Scalar(name, draws, prior=NORMAL[0]) for name, draws in AWKWARD.items()]
    plot = intervals([Scale("", scalars)]) if kind == "intervals" else each_scalar(kind, scalars)
    svg = plot.picture("svg", dpi=30).decode()
    assert all(name in svg for name in AWKWARD)
    assert kind == "intervals" or ("always 3" in svg and "100 undefined or infinite" in svg)


def test_a_long_trace_keeps_its_spikes():
    draws = NORMAL.copy()
    draws[1, 1234] = 99
    at, values = drawn("trace", draws).lines[1].get_data()
    assert len(at) < 3000
    assert (values.max(), at[values.argmax()]) == (99, pytest.approx(1235, abs=6))


def test_ranks_are_level_for_a_discrete_node_and_tilt_for_chains_apart():
    def tilt(draws):
        bars = drawn("rank", draws).patches[0].get_data().values
        return abs(bars[:10].sum() / bars.sum() - 0.5)

    assert tilt(1.0 * (NORMAL > 1)) < 0.03 < 0.15 < tilt(NORMAL + np.array([[0], [1]]))


def test_the_autocorrelation_of_an_autoregression():
    lags, rho = drawn("autocorrelation", lfilter([1], [1, -0.7], NORMAL)).lines[0].get_data()
    assert rho == pytest.approx(0.7**lags, abs=0.1)


def test_a_discrete_node_gets_probabilities_and_a_spike_its_share():
    coin = np.array([[0.0, 1, 1, 1]] * 2)
    axes = drawn("density", coin, prior=np.array([0.0, 1]))
    assert [bar.get_height() for bar in axes.patches] == [0.25, 0.75]
    assert list(axes.lines[0].get_ydata()) == [0.5, 0.5]
    axes = drawn("density", NORMAL * np.tile([0, 0, 0, 1], 750))
    assert axes.get_xlabel() == "75% of the draws are 0"
    assert np.trapezoid(*axes.lines[0].get_data()[::-1]) == pytest.approx(0.25, abs=0.01)
