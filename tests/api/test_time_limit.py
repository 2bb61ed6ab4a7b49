"""The time limit and Ctrl-C before the first draw. Time passes only when a test says so."""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from types import SimpleNamespace

import pytest

import bmodel
from bmodel import clock
from bmodel.api.inference.jobs import run_jobs
from bmodel.cli.main import main
from bmodel.clock import Stage
from bmodel.runtime.progress import Progress
from support.sessions import ROBUST, Conversation

TEXT = "m ~ dt(0, 1, 5)  for (i in 1:3) { y[i] ~ dt(m, 1, 4) }"
DATA = {"y": [1, 2, 4]}
LIMIT = 5000  # seconds: no real run comes near it
PATIENCE = 120  # seconds, after which a test that would hang fails


@pytest.fixture
def taking(monkeypatch):
    """Call it with a stage and some seconds, and the stage takes that long the first time."""
    skipped = []
    delays = {}
    switch = clock.Stopwatch.switch

    def slowly(stopwatch, following):
        ended = switch(stopwatch, following)
        skipped.append(delays.pop(following, 0))
        return ended

    fake = SimpleNamespace(monotonic=lambda: time.monotonic() + sum(skipped))
    monkeypatch.setattr(clock, "time", fake)
    monkeypatch.setattr(clock.Stopwatch, "switch", slowly)
    return delays.__setitem__


def stages_in(text):
    return [line.partition(" s  ")[2] for line in text.splitlines() if " s  " in line]


def fit(_=None):
    return bmodel.Model(TEXT, DATA).sample(20, seed=1, cores=1, max_time=LIMIT)


@pytest.mark.parametrize(
    "slow", [Stage.SIMPLIFYING, Stage.SOLVING, Stage.COMPILING, Stage.STARTING, Stage.WARMING_UP]
)
def test_the_error_names_the_stage_that_took_the_time(slow, taking):
    taking(slow, 2 * LIMIT)
    with pytest.raises(bmodel.ModelError, match="before the first draw, after 5000 s") as caught:
        fit()
    assert caught.value.code == "limit"
    assert stages_in(caught.value.hint) == [slow]
    assert "max_time=50000" in str(pickle.loads(pickle.dumps(caught.value)))
    assert fit().draws == 20


def test_the_limit_holds_on_another_thread(taking):
    taking(Stage.SIMPLIFYING, 2 * LIMIT)
    with ThreadPoolExecutor(1) as pool, pytest.raises(clock.OutOfTime):
        pool.submit(fit).result()


def test_each_job_has_a_limit_of_its_own(taking):
    taking(Stage.SIMPLIFYING, 2 * LIMIT)
    done = run_jobs(fit, range(2), None, False, "")
    assert isinstance(done.failures[0], clock.OutOfTime)
    assert list(done.results) == [1]


@pytest.mark.parametrize(
    ("reading", "stages"), [(1.1, [Stage.READING]), (0.7, [Stage.READING, Stage.SIMPLIFYING])]
)
def test_a_command_counts_reading_the_model_too(reading, stages, taking, tmp_path, capsys):
    (tmp_path / "m.bmodel").write_text(TEXT)
    taking(Stage.READING, reading * LIMIT)
    taking(Stage.SIMPLIFYING, 0.4 * LIMIT)
    assert main(["run", str(tmp_path / "m.bmodel"), "--max-time", str(LIMIT)]) == 3
    told = capsys.readouterr().err
    assert stages_in(told) == stages
    assert "Try --max-time 50000." in told


def test_a_session_goes_on_after_its_limit(taking):
    talk = Conversation(ROBUST)
    taking(Stage.SIMPLIFYING, 2 * LIMIT)
    assert stages_in(talk.mistake(f"sample max_time={LIMIT}")) == [Stage.SIMPLIFYING]
    assert talk.attempt("sample")


def test_a_compiler_that_does_not_return_is_left_behind(taking):
    released = Event()
    taking(Stage.COMPILING, 2 * LIMIT)
    with pytest.raises(clock.OutOfTime), clock.time_limit(LIMIT), clock.stage(Stage.COMPILING):
        clock.awaited(lambda: released.wait(PATIENCE))
    released.set()


def test_ctrl_c_reaches_a_job_on_another_thread():
    began = Event()
    interrupted = Event()
    outcomes = []

    def job(place):
        if place == 0:
            return began.wait(PATIENCE)
        began.set()
        interrupted.wait(PATIENCE)
        try:
            outcomes.append(fit())
        except KeyboardInterrupt:
            outcomes.append("interrupted")

    class Impatient(Progress):
        def advance(self, sweeps):
            raise KeyboardInterrupt

    with ThreadPoolExecutor(2) as pool:
        assert run_jobs(job, range(2), pool, Impatient(), "").interrupted
        interrupted.set()
    assert outcomes == ["interrupted"]
