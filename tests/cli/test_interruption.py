"""Signals sent to a real process. A checkpoint on disk shows that it has begun to sample."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest

from support.processes import finish, start, wait_for

resource = pytest.importorskip("resource", reason="needs POSIX signals and resource limits")

pytestmark = pytest.mark.usefixtures("command")
RUN = ("run", "m.bug", "--data", "d.R", "--monitor", "mu", "--plan", "gibbs", "--chains", 2)
CHECKPOINT = Path("x.csv.checkpoint")
ENDLESS = ("--draws", 10**6, "--thin", 10**4, "--output", "x.csv")


def test_ctrl_c_keeps_the_draws_so_far(command):
    process = start(*RUN, *ENDLESS)
    wait_for(CHECKPOINT.exists, process)
    process.send_signal(signal.SIGINT)
    status, out, err = finish(process)
    assert status == 130
    assert "mu" in out
    assert "--resume" in err
    assert len(np.loadtxt("x.csv", delimiter=",", skiprows=1)) >= 2
    # Its draws were written, so a new run may replace them.
    assert command(*RUN, "--draws", 5, "--output", "x.csv").status == 0


def test_kill_then_resume(command):
    process = start(*RUN, *ENDLESS, "--seed", 8)
    wait_for(CHECKPOINT.exists, process)
    process.kill()
    finish(process)
    stored = np.load(CHECKPOINT)["columns"].shape[2]
    refused = command(*RUN, *ENDLESS)
    assert (refused.status, "--resume" in refused.err) == (1, True)

    process = start(*RUN, *ENDLESS, "--resume")
    wait_for(lambda: np.load(CHECKPOINT)["columns"].shape[2] > stored, process)
    process.send_signal(signal.SIGINT)
    finish(process)
    resumed = np.loadtxt("x.csv", delimiter=",", skiprows=1)
    unbroken = ("--draws", len(resumed) // 2, "--thin", 10**4, "--seed", 8, "--output", "y.csv")
    assert command(*RUN, *unbroken).status == 0
    assert Path("y.csv").read_text() == Path("x.csv").read_text()
    assert not Path("y.csv.checkpoint").exists()


def test_a_full_disk_leaves_the_previous_file_whole():
    def small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    Path("x.csv").write_text("the last run's draws")
    status, out, err = finish(
        start(*RUN, "--draws", 9000, "--output", "x.csv", preexec_fn=small_files)
    )
    assert status == 1
    assert "cannot write x.csv" in err
    assert "mu" in out
    assert Path("x.csv").read_text() == "the last run's draws"
    assert not [name for name in os.listdir() if name.startswith(".bmodel")]


@pytest.mark.parametrize(
    "relations",
    ["for (i in 1:1e12) { x[i] ~ dnorm(0, 1) }", "x <- " + "(" * 100_000 + "1" + ")" * 100_000],
    ids=["loop", "brackets"],
)
def test_limits_hold_under_a_memory_cap(relations):
    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))

    Path("m.bug").write_text(f"model {{ {relations} }}")
    status, _, err = finish(start("run", "m.bug", preexec_fn=capped))
    assert status == 1
    assert "limit" in err
    assert len(err) < 1000
