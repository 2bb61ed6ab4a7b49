import csv
import json
from pathlib import Path

import numpy as np
import pytest

import bmodel

RUN = ("run", "m.bug", "--data", "d.R", "--seed", 3)


def test_the_table_goes_to_stdout_and_the_rest_to_stderr(command):
    result = command(*RUN)
    header, *rows = result.out.splitlines()
    assert result.status == 0
    assert header.split() == [
        "mean",
        "sd",
        "2.5%",
        "25%",
        "50%",
        "75%",
        "97.5%",
        "MCSE",
        "ESS",
        "R-hat",
    ]
    assert {"mu", "tau"} <= {row.split()[0] for row in rows}
    assert "JAGS" in result.err
    assert "seed 3" in result.err


def test_json_and_csv_have_the_draws_of_the_python_call(command):
    result = command(
        *RUN, "--monitor", "mu", "--monitor", "m[2,1]", "--format", "json", "--output", "x.csv"
    )
    fit = bmodel.load("m.bug", "d.R").sample(seed=3, monitor=["mu", "m[2,1]"])
    header, *rows = csv.reader(Path("x.csv").read_text().splitlines())
    assert header == ["chain", "draw", "mu", "m[2,1]"]
    assert np.array_equal(np.array(rows, dtype=float)[:, 2], fit["mu"].ravel())
    report = json.loads(result.out)
    assert report["converged"] is True
    assert report["summary"]["mu"]["mean"] == pytest.approx(fit["mu"].mean())
    assert report["summary"]["m[2,1]"]["mean"] == 21


def test_coda_output(command):
    command(*RUN, "--draws", 7, "--chains", 2, "--monitor", "m", "--output", "CODA")
    assert Path("CODAindex.txt").read_text().split()[:6] == [
        "m[1,1]",
        "1",
        "7",
        "m[2,1]",
        "8",
        "14",
    ]
    assert len(Path("CODAchain2.txt").read_text().splitlines()) == 28


def test_values_on_the_command_line_join_the_files(command):
    Path("y.csv").write_text("y\n1\n2\n4\n")
    assert "3 observed" in command("check", "m.bug", "--data", "y.csv", "--data", "N=3").err


def test_giving_up_exits_3_and_still_writes(command):
    command(*RUN)  # compiles
    result = command(*RUN, "--ess", 10**9, "--max-time", 2, "--output", "x.csv")
    assert result.status == 3
    assert "has not converged" in result.err
    assert Path("x.csv").stat().st_size > 1000


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("run", "absent.bug"), 1, "absent.bug"),
        (("run", "m.bug"), 1, "N is not defined"),
        ((*RUN, "--data", "absent.csv"), 1, "absent.csv"),
        ((*RUN, "--monitor", "mue"), 1, "mu"),
        ((*RUN, "--output", "d.R"), 1, "d.R"),
        ((*RUN, "--output", "no/such/x.csv"), 1, "no/such"),
        ((*RUN, "--chains", "many"), 2, "--chains"),
        ((*RUN, "--ess", 5, "--draws", 5), 2, "not allowed"),
        (("fit", "m.bug"), 2, "invalid choice"),
    ],
)
def test_mistakes_are_one_message(command, arguments, status, message):
    result = command(*arguments)
    assert (result.status, result.out) == (status, "")
    assert message in result.err
    assert "warm-up" not in result.err


def test_an_output_never_overwrites_an_input(command):
    Path("y.csv").write_text("y\n1\n2\n4\n")
    result = command("run", "m.bug", "--data", "y.csv", "--data", "N=3", "--output", "./y.csv")
    assert result.status == 1
    assert Path("y.csv").read_text() == "y\n1\n2\n4\n"


def test_check_works_without_data(command):
    result = command("check", "m.bug")
    assert result.status == 0
    assert "N" in result.out + result.err


def test_explain_says_what_each_node_got_and_why(command):
    out = command("explain", "m.bug", "--data", "d.R", "--plan", "gibbs").out
    assert "slice" in out
    assert "y[i] ~ dt(mu, tau, 4)" in out


def test_a_data_file_without_its_option(command):
    result = command("run", "m.bug", "d.R")
    assert (result.status, "Put --data before" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("relation", "status", "words"),
    [
        ("for (i in 1:N) { z[i] ~ dexp(1) }", 1, "length(Mass..g.)"),
        ("z ~ dexp(wing[1])", 1, "Did you mean Wing.length?"),
        ("z ~ dexp(size[1])", 1, "also have Mass..g., Wing.length"),
        ("for (i in 1:2) { mass[i] ~ dexp(1) }", 1, "but Mass..g. is"),
        ("for (i in 1:2) { weight[i] ~ dexp(Wing.length[i]) }", 0, "only simulated: weight"),
    ],
)
def test_a_column_under_another_name(command, tmp_path, relation, status, words):
    (tmp_path / "birds.csv").write_text("Mass (g),Wing length\n12,7\n14,8\n")
    (tmp_path / "m.bug").write_text(relation)
    result = command("check", "m.bug", "--data", "birds.csv")
    assert result.status == status
    assert words in result.err


def test_json_gives_the_key_to_text_labels(command):
    Path("soil.csv").write_text("soil,y\npeat,3\nclay,9\n")
    Path("soil.bmodel").write_text(
        "model { for (i in 1:2) { y[i] ~ dpois(rate[soil[i]])  rate[i] ~ dexp(1) } }"
    )
    found = json.loads(command("run", "soil.bmodel", "--data", "soil.csv", "--format", "json").out)
    assert found["labels"] == {"rate[1]": "rate[clay]", "rate[2]": "rate[peat]"}
    assert found["summary"]["rate[1]"]["mean"] == pytest.approx(5)


def test_json_gives_the_code_and_the_place_of_a_mistake(command):
    Path("bad.bug").write_text("y ~ dexp(1)\nx ~")
    result = command("run", "bad.bug", "--format", "json")
    (error,) = json.loads(result.out)["errors"]
    assert result.status == 1
    assert (error["code"], error["file"], error["line"]) == ("syntax", "bad.bug", 2)
    assert error["message"] in result.err


def test_a_late_mistake_joins_the_results_in_one_object(command):
    result = command(*RUN, "--draws", 50, "--query", "E(mu | mu > 1e6)", "--format", "json")
    found = json.loads(result.out)
    assert result.status == 1
    assert "mu" in found["summary"]
    assert found["errors"][0]["message"] in result.err


def test_json_gives_the_code_of_a_finding(command):
    result = command(*RUN, "--draws", 20, "--format", "json")
    findings = json.loads(result.out)["findings"]
    assert "not-converged" in {finding["code"] for finding in findings}
    assert all(finding["message"] in result.err for finding in findings)


def test_a_remedy_is_a_flag_in_text_and_a_value_in_json(command):
    Path("open.bug").write_text("model { x ~ dnorm(sum(y[2:N-1]), 1) }")
    Path("y.json").write_text('{"N": 3, "y": [1, 2, 4]}')
    result = command("run", "open.bug", "--data", "y.json", "--format", "json")
    (error,) = json.loads(result.out)["errors"]
    assert error["code"] == "dialect"
    assert {"option": "dialect", "value": "openbugs"} in error["remedies"]
    assert "--dialect openbugs" in result.err
