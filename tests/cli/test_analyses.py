import csv
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster
from scipy import stats

from support import checked
from support.agreement import LIMIT

COURSE = Path(__file__).parents[2] / "examples" / "course"
GROUPED = ["g.bmodel", "--data", "g.csv", "--data", "N=12", "--data", "J=3", "--seed", "1"]
QUICK = ["--draws", "100"]


def write_rows(path, count=12):
    rows = zip(["NA", *checked.Y[1:count]], checked.X, checked.LABELS * 4, strict=False)
    Path(path).write_text("y,x,g\n" + "".join(f"{y},{x},{g}\n" for y, x, g in rows))


def table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.fixture
def answer(command):
    """The JSON that a command prints, in a folder that has g.bmodel and g.csv too."""
    Path("g.bmodel").write_text(checked.GROUPED)
    write_rows("g.csv")

    def run(*arguments):
        result = command(*arguments, "--format", "json")
        assert result.status == 0, result.err
        return json.loads(result.out)

    return run


def documented(name):
    """The command in the example's opening comment."""
    text = (COURSE / f"{name}.bmodel").read_text().replace("\\\n#", "")
    words = shlex.split(re.search(r"^# +bmodel (.*)", text, re.MULTILINE)[1])
    return [COURSE / Path(word).name if name in word else word for word in words]


def test_hoffs_table_9_1(answer):
    rows = {row["model"]: row for row in answer(*documented("hoff_09_oxygen"))["rows"]}
    found = [round(rows[f"m={m}"]["log_marginal"], 2) for m in range(1, 6)]
    assert found == [-44.33, -42.35, -37.66, -36.42, -37.60]
    assert [round(rows[f"m={m}"]["probability"], 2) for m in range(1, 6)] == [
        0,
        0,
        0.18,
        0.63,
        0.19,
    ]


def test_hoffs_predictive_check(answer):
    (row,) = answer(*documented("hoff_04_children"))["rows"]
    # Given theta, the count of ones is binomial, and so is that of twos among the rest.
    theta = stats.gamma.ppf((np.arange(2000) + 0.5) / 2000, 219, scale=1 / 112)[:, None]
    ones, (one, two) = np.arange(112), (stats.poisson.pmf(k, theta) for k in (1, 2))
    twice = stats.binom.sf(2 * ones - 1, 111 - ones, two / (1 - one))
    exact = (stats.binom.pmf(ones, 111, one) * twice).sum(axis=1).mean()
    assert row["observed"] == 2
    assert abs(row["p_above"] - exact) < LIMIT * row["mcse"] < 0.0015


def test_hoffs_figure_1_2(answer):
    rows = answer(*documented("hoff_01_rare_event"))["rows"]
    w, theta0, mean, below = np.array([list(row.values()) for row in rows]).T
    law = stats.beta(w * theta0, w * (1 - theta0) + 20)
    assert len(rows) == 13 * 13
    assert mean == pytest.approx(law.mean())
    assert below == pytest.approx(law.cdf(0.1))
    assert Path("figure.png").read_bytes().startswith(b"\x89PNG")


def test_simulated_draws_and_fake_data_are_written(answer):
    found = answer("simulate", *GROUPED, "--given", "mu=50", "--output", "draws.csv", *QUICK)
    draws = [float(row["y[2]"]) for row in table("draws.csv")]
    assert np.mean(draws) == pytest.approx(found["summary"]["y[2]"]["mean"])
    assert min(draws) > 40
    found = answer("fake", *GROUPED, "--sets", 2, "--output", "fake.json", "--truth", "truth.csv")
    assert json.loads(Path("fake-2.json").read_text())["y"] == found["sets"][1]["y"]
    assert [float(row["b"]) for row in table("truth.csv")] == found["truth"]["b"]


def test_a_saved_fit_serves_every_check(answer, command):
    assert command("run", *GROUPED, *QUICK, "--output", "g.nc").status == 0
    Path("new.csv").write_text("x,g\n4,other\n")
    assert list(answer("predict", "g.nc", "--new", "new.csv")["summary"]) == ["y[13]"]
    assert None not in answer("impute", "g.nc", "--sets", 1)["sets"][0]["y"]
    (row,) = answer("ppc", "g.nc", "--stat", "y[2]", "--plot", "check.svg")["rows"]
    assert row["observed"] == pytest.approx(checked.Y[1])
    assert "<svg" in Path("check.svg").read_text()
    for name, *more in (["compare", "--criterion", "waic"], ["powerscale", "--monitor", "b"]):
        (saved,), (fresh,) = (answer(name, *f, *more)["rows"] for f in (["g.nc"], GROUPED + QUICK))
        assert saved == pytest.approx(fresh)


def test_a_batch_goes_on_after_a_bad_file_and_writes_no_formulas(answer, command):
    write_rows("=short.csv", 9)
    Path("bad.csv").write_text("y\n1\n")
    each = ["--each", "g.csv", "bad.csv", "=short.csv"]
    result = command("batch", "g.bmodel", *GROUPED[3:], *each, *QUICK, "--output", "all.csv")
    assert result.status == 1
    assert "error: bad.csv" in result.err
    rows = table("all.csv")
    assert {row["data"] for row in rows} == {"g.csv", "'=short.csv"}
    assert "a[=two()]" in {row["name"] for row in rows}


def test_a_query_in_a_heading_is_no_formula(answer):
    answer("sweep", *GROUPED, "--vary", "b:2=1,2", "--query=-E(b)", "--output", "sweep.csv")
    assert list(table("sweep.csv")[0]) == ["b:2", "'-E(b)"]


def test_a_failed_calibration_shows_in_the_status(command):
    Path("slip.bmodel").write_text("""
        distribution x ~ dslip(m) { logdensity <- -(x - m)^2 / 2  draw <- random.norm(m + 5, 1) }
        model { m ~ dnorm(0, 1)  y ~ dslip(m) }""")
    result = command("calibrate", "slip.bmodel", "--data", "y=0", "--replicates", 10, "--seed", 1)
    assert result.status == 3
    assert "Not calibrated" in result.out


def test_a_dask_cluster_gives_the_local_results(answer):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    commands = (
        ["compare", "--criterion", "kfold", "--folds", 3],
        ["sweep", "--vary", "b:2=1:3", "--query", "E(b)"],
        ["calibrate", "--replicates", 3],
        ["batch", "--each", "g.csv", "g.csv", "g.csv"],
    )
    with LocalCluster(n_workers=1, **options) as cluster, Client(cluster) as client:
        for name, *more in commands:
            run = [name, *GROUPED, *more, *QUICK, "--plan", "gibbs"]
            there = answer(*run, "--scheduler", client.scheduler.address)
            checked.assert_same_rows(there["rows"], answer(*run)["rows"])
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) >= 12


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ppc", "--stat", "max(yy)"], "no variable yy"),
        (["ppc", "--given", "mu=1"], "only a check of the prior takes given"),
        (["ppc", "--plot", "check.doc"], "check.doc"),
        (["compare", "--output", "table.xlsx"], "End it in .csv"),
        (["fake", "--output", "d.R"], "d.R"),
        (["sweep", "--vary", "N=4", "--vary", "N=5", "--query", "E(mu)"], "one constant twice"),
        (["predict", "--new", "absent.csv"], "no file absent.csv"),
    ],
)
def test_mistakes_are_found_before_sampling(command, arguments, message):
    result = command(arguments[0], "m.bug", "--data", "d.R", *arguments[1:])
    assert (result.status, result.out) == (1, "")
    assert message in result.err
    assert "draws" not in result.err
