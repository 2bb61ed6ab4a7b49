"""bmodel as a guest in another program."""

import os
import pickle
import random
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sympy

import bmodel
from bmodel.runtime.progress import Progress
from support.platforms import posix_only
from support.processes import PATIENCE, finish, start

TEXT = "model {{ m ~ dlogis({}, 1)  s ~ dexp(1)  for (i in 1:3) {{ y[i] ~ dt(m, s, 4) }} }}"
DATA = {"y": [1, 2, 4]}


def draws(centre, **options):
    return bmodel.Model(TEXT.format(centre), DATA).sample(200, seed=1, **options).array()


def test_models_sampled_from_several_threads_keep_their_draws():
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(draws, range(6)))
    assert all(np.array_equal(found, draws(centre)) for centre, found in enumerate(together))


def test_nothing_is_printed_and_no_global_state_changes(capfd):
    def state():
        legacy = np.random.get_state()[1].tobytes()
        handler = signal.getsignal(signal.SIGINT)
        return legacy, random.getstate(), np.geterr(), warnings.filters[:], handler, {**os.environ}

    draws(0)  # imports may add warning filters
    before, threads = state(), threading.active_count()
    draws(1)
    assert state() == before
    assert threading.active_count() <= threads
    assert capfd.readouterr() == ("", "")


@pytest.fixture
def ctrl_c_raises():
    """A background job inherits a SIGINT that is ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@posix_only
@pytest.mark.usefixtures("ctrl_c_raises")
def test_ctrl_c_returns_the_draws_so_far():
    class Impatient(Progress):
        text, sweeps = "", 0

        def stage(self, text, sweeps=None):
            self.text = text

        def advance(self, sweeps):
            before, self.sweeps = self.sweeps, self.sweeps + sweeps * (self.text == "sampling")
            if before < 10**6 <= self.sweeps:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    model = bmodel.Model(TEXT.format(0), DATA)
    fit = model.sample(10**6, thin=1000, seed=1, progress=Impatient(), max_time=PATIENCE)
    assert fit.interrupted
    assert 0 < fit.draws < 10**6
    # As long a pilot, and the same goal, give the same warm-up.
    unbroken = model.sample(max(fit.draws, 700), ess=2 * 10**6, thin=1000, seed=1)
    assert np.array_equal(fit.array(), unbroken.array()[:, : fit.draws])
    assert fit.extend(3).draws == fit.array().shape[1]


def test_draws_that_would_not_fit_are_thinned_with_a_notice():
    model = bmodel.Model(TEXT.format(0), DATA)
    with pytest.warns(bmodel.SamplingNotice, match="thinned to 1 in 8"):
        fit = model.sample(4000, seed=1, max_memory=100_000)
    assert (fit.draws, fit.thin) == (500, 8)
    assert fit.array().nbytes < 100_000
    with (
        warnings.catch_warnings(action="error"),
        pytest.raises(bmodel.SamplingNotice, match="too few"),
    ):
        model.sample(max_memory=10_000)


def test_a_pickled_model_needs_no_files(tmp_path):
    (tmp_path / "twice.bmodel").write_text("function twice(x) { return 2 * x }")
    (tmp_path / "m.bmodel").write_text(
        'import "twice.bmodel"\nmodel { m ~ dnorm(twice(half(y)), 1) }'
    )
    x = sympy.Symbol("x")
    library = bmodel.register_function("half", [x], x / 2)
    model = bmodel.load(tmp_path / "m.bmodel", {"y": 3}, library=library)
    stored = pickle.dumps(model)
    (tmp_path / "twice.bmodel").unlink()
    assert pickle.loads(stored).log_density({"m": 3}) == model.log_density({"m": 3})


@pytest.fixture
def first_run(tmp_path):
    (tmp_path / "m.bmodel").write_text("model { m ~ dlogis(0, 1)  y ~ dlogis(m, 1) }")
    cache, run = tmp_path / "cache", ("run", tmp_path / "m.bmodel", "--data", "y=1", "--seed", 1)
    environment = os.environ | {"BMODEL_CACHE": str(cache)}
    return cache, lambda: start(*run, "--plan", "gibbs", "--draws", 50, env=environment)


def test_the_cache_survives_concurrent_first_runs_and_damage(first_run):
    cache, run = first_run
    first, second = map(finish, [run(), run()])
    assert first[:2] == second[:2]
    assert first[0] == 0
    assert "Compiling" in first[2] + second[2]
    assert "Compiling" not in finish(run())[2]
    (path,) = cache.glob("slice_lines-*")
    path.write_bytes(path.read_bytes()[:-9] + b"\xff" * 9)
    repaired = finish(run())
    assert repaired[:2] == first[:2]
    assert "Compiling" in repaired[2]
