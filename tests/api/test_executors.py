"""Work on other processes, including a real Dask cluster on loopback."""

import multiprocessing
import os
import signal
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster

import bmodel
from bmodel.api.inference.jobs import run_jobs
from bmodel.cli.main import main
from bmodel.runtime.mcmc import remote
from bmodel.runtime.progress import Progress
from support.platforms import posix_only

# Between them: a sparse factor, routines, SciPy's functions, slices, enumeration and predictions.
TEXT = """model {
    s ~ dunif(0.1, 3)  k ~ dcat(c(1, 2, 1))  P[1:5, 1:5] ~ dwish(R, 7)
    x[1] ~ dnorm(0, 1)
    for (t in 2:40) { x[t] ~ dnorm(x[t - 1], sd = s) }
    for (t in 1:40) { y[t] ~ dnorm(x[t], k) }
    v[1:5] ~ dmnorm(R[1, ], P)
    w ~ dgamma(s, 1) T(1, )
    new ~ dpois(s)
}"""
DATA = {"y": np.sin(np.arange(40)), "R": np.eye(5), "v": np.arange(5), "w": 2}
SMALL = "m ~ dlogis(0, 1)  y ~ dlogis(m, 1)"
MANY = 5000  # draws: more than the pilot supplies, which runs in this process


@pytest.fixture(scope="module")
def model():
    return bmodel.Model(TEXT, DATA)


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as connected:
        yield connected


def processes(count):
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


@pytest.mark.parametrize("pool", [ThreadPoolExecutor, processes])
def test_any_executor_gives_the_local_draws(model, pool):
    with pool(2) as executor:
        for plan in ("auto", "gibbs"):
            there = model.sample(MANY, seed=1, plan=plan, executor=executor)
            here = model.sample(MANY, seed=1, plan=plan)
            assert np.array_equal(there.extend(50).array(), here.extend(50).array())


@posix_only
def test_a_worker_killed_in_mid_run_changes_nothing(model, client, monkeypatch):
    monkeypatch.setattr(remote, "CHUNK_SECONDS", 0.05)
    victim = min(client.run(os.getpid).values())

    class Assassin(Progress):
        text, chunks = "", 0

        def stage(self, text, sweeps=None):
            self.text = text

        def advance(self, sweeps):
            self.chunks += self.text == "sampling"
            if self.chunks == 3:
                os.kill(victim, signal.SIGKILL)

    options, assassin = {"draws": 300, "thin": 20, "seed": 2, "warmup": 50}, Assassin()
    there = model.sample(**options, executor=client.get_executor(pure=False), progress=assassin)
    assert assassin.chunks > 4
    assert victim not in client.run(os.getpid).values()
    assert np.array_equal(there.array(), model.sample(**options).array())


def test_the_command_line_takes_a_scheduler(client, tmp_path, capsys):
    (tmp_path / "m.bmodel").write_text("model { m ~ dlogis(0, 1)  y ~ dlogis(m, 1) }")
    run = ["run", str(tmp_path / "m.bmodel"), "--data", "y=1", "--seed", "1", "--draws", str(MANY)]
    before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    assert main([*run, "--scheduler", client.scheduler.address]) == 0
    assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) >= before + 4
    there = capsys.readouterr().out
    main(run)
    assert there == capsys.readouterr().out


def test_a_dask_client_serves_as_an_executor(client):
    model = bmodel.Model(SMALL, {"y": 1})
    there = model.sample(MANY, seed=1, executor=client)
    assert np.array_equal(there.array(), model.sample(MANY, seed=1).array())


class Failing(Executor):
    """It runs some jobs, and then hands each future to `fail`."""

    def __init__(self, jobs, fail):
        self.jobs, self.fail = jobs, fail

    def submit(self, work, job):
        future = Future()
        self.jobs -= 1
        if self.jobs >= 0:
            future.set_result(work(job))
        else:
            self.fail(future)
        return future


def reset(future):
    future.set_exception(ConnectionResetError("by peer"))


@pytest.mark.parametrize("fail", [Future.cancel, reset])
def test_a_lost_executor_is_an_error_that_spares_finished_fits(fail):
    model = bmodel.Model(SMALL, {"y": 1})
    with pytest.raises(bmodel.ModelError, match="executor did not finish"):
        model.sample(MANY, seed=1, executor=Failing(2, fail))
    done = run_jobs(abs, [-1, -2, -3], Failing(2, fail), False, "jobs")
    assert done.results == {0: 1, 1: 2}
    assert list(done.failures) == [2]


def test_the_time_limit_holds_without_workers(monkeypatch):
    def expiring(future):
        monkeypatch.setattr(remote, "CHUNK_SECONDS", -np.inf)

    model = bmodel.Model(SMALL, {"y": 1})
    with pytest.raises(bmodel.ModelError, match="time limit came before the first draw"):
        model.sample(20, warmup=0, max_time=600, executor=Failing(0, expiring))
