from pathlib import Path

import numpy as np
import pytest

from bmodel.files import read_data

START = """
load dic
model in "m.bug"
data in d.R
compile, nchains(2)
"""


def play(command, text):
    Path("run.cmd").write_text(START + text)
    return command("script", "run.cmd")


def test_a_script_writes_coda_files(command):
    Path("i.R").write_text('mu <- 1\n".RNG.name" <- "base::Super-Duper"\n".RNG.seed" <- 4')
    result = play(
        command,
        """
        parameters in "i.R", chain(1)
        initialize
        update 100, by(10)  /* burn-in */
        monitor mu, thin(5)
        monitor m[1:2, 2]
        monitor deviance
        monitor tau, type(mean)
        update 50
        coda *, stem("out_")
        parameters to "last.R", chain(2)
        exit
        update 1000000000""",
    )
    assert result.status == 0
    index = [line.split() for line in Path("out_index.txt").read_text().splitlines()]
    assert index == [
        ["mu", "1", "10"],
        ["m[1,2]", "11", "60"],
        ["m[2,2]", "61", "110"],
        ["deviance", "111", "160"],
    ]
    chain = np.loadtxt("out_chain2.txt")
    assert chain[:10, 0].tolist() == list(range(101, 151, 5))
    assert set(chain[60:110, 1]) == {22}
    assert Path("out_table1.txt").read_text().startswith("tau ")
    again = command("run", "m.bug", "--data", "d.R", "--inits", "last.R", "--draws", 1)
    assert again.status == 0


def test_each_update_has_its_own_noise(command):
    Path("prior.bug").write_text("model { x ~ dnorm(0, 1) }")
    Path("run.cmd").write_text(
        'model in "prior.bug"\ncompile\ninitialize\nmonitor x\nupdate 20\nupdate 20\ncoda *\n'
    )
    assert command("script", "run.cmd").status == 0
    assert len(set(np.loadtxt("CODAchain1.txt")[:, 1])) == 40


def test_system_is_refused_before_anything_runs(command):
    result = play(command, 'data to "copy.R"\nsystem touch made\n')
    assert result.status == 1
    assert "system" in result.err
    assert not Path("made").exists()
    assert not Path("copy.R").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("monitor mue", "mu"),
        ("coda *", "no monitored draws"),
        ("load nothing", "no module"),
        ('parameters in "d.R", chain(3)', "no chain 3"),
        ('data to "d.R"', "d.R"),
        ('run "run.cmd"', "deep"),
    ],
)
def test_a_mistake_names_its_line(command, line, message):
    result = play(command, line)
    assert result.status == 1
    assert message in result.err
    assert "run.cmd:6" in result.err


def test_variances_and_monitors_in_r_agree_with_the_trace(command):
    result = play(
        command,
        """
        forceadapt 3
        monitor mu, thin(1) type(trace)
        monitor m
        monitor mu, type(variance)
        update 20
        coda mu
        monitors to "trace.R"
        monitors to "variance.R", type(variance)""",
    )
    assert result.status == 0
    second = np.loadtxt("CODAchain2.txt")[:, 1]
    name, variance = Path("CODAtable2.txt").read_text().split()
    assert (name, float(variance)) == ("mu", pytest.approx(second.var(ddof=1)))
    assert read_data("variance.R").variables["mu"].values[0, 1] == float(variance)
    traces = read_data("trace.R").variables
    assert traces["mu"].values[0, :, 1] == pytest.approx(second)
    assert traces["m"].values[:, :, 19, 1].tolist() == [[11, 12], [21, 22]]
