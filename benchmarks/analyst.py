"""Time an analyst's job on a simulated survey, from Python and from the command line.

It prints CPU seconds in Markdown. A command's time includes its start.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import bmodel

Steps = Iterator[tuple[str, Callable[[], object]]]

MODEL = """model {
  for (i in 1:length(yes)) {
    yes[i] ~ dbern(ilogit(a[district[i]] + inprod(X[i, ], b) + trend * day[i] / 100))
    visits[i] ~ dpois(exp(rate + slope * age[i]))
  }
  for (j in 1:length(cars)) { a[j] ~ dnorm(mu + g * cars[j], sd = s) }
  for (k in 1:2) { b[k] ~ dnorm(0, 1) }
  mu ~ dnorm(0, 1)  g ~ dnorm(0, 1)  trend ~ dnorm(0, 1)  s ~ dexp(1)
  rate ~ dnorm(0, 1)  slope ~ dnorm(0, 1)
}"""
CONJUGATE = "for (i in 1:length(visits)) { visits[i] ~ dpois(rate) }  rate ~ dgamma(a, b)"
PRIOR = ["a=2", "b=1"]  # without which it is explained in letters
DISTRICTS = 20
DATA = ["people.csv", "districts.csv", "X=design.csv"]
NEW = ["people.csv", "X=design.csv"]  # as many new rows as old ones
ELSEWHERE = ["new-people.csv", "new-districts.csv", "X=design.csv"]  # those, in new districts
# Each picture's kind, its subject and its options.
PICTURES = [
    ("intervals", "a", {}),
    ("replicates", "visits", {}),
    ("rootogram", "visits", {}),
    ("curve", "visits", {"x": "age"}),
    ("fitted", "visits", {"x": "age"}),
    ("residuals", "visits", {"x": "age"}),
    ("calibration", "yes", {}),
    ("pit", "visits", {}),
    ("pareto", "yes", {}),
]


def write_survey(rows: int, rng: np.random.Generator) -> None:
    names = np.array([f"district {number}" for number in range(DISTRICTS)])
    cars = rng.normal(size=DISTRICTS).round(2)
    effects = rng.normal(-0.5 * cars, 0.5)
    district = rng.integers(DISTRICTS, size=rows)
    days = rng.integers(100, size=rows)
    design = pd.DataFrame({"income": rng.normal(size=rows), "owner": rng.integers(2, size=rows)})
    age = rng.uniform(-1, 1, rows).round(2)
    people = {
        "district": names[district],
        "day": np.datetime64("2024-01-01") + days,
        "age": age,
        "people": rng.integers(1, 500, rows),
        "yes": rng.binomial(1, expit(effects[district] + design @ [0.5, -0.3] + days / 200)),
        "visits": rng.poisson(np.exp(0.5 + 0.4 * age)),
    }
    for name, columns in {"people": people, "districts": {"district": names, "cars": cars}}.items():
        table = pd.DataFrame(columns)
        table.to_csv(f"{name}.csv", index=False)
        table.assign(district="new " + table["district"]).to_csv(f"new-{name}.csv", index=False)
    design.round(2).to_csv("design.csv", index=False)
    Path("survey.bmodel").write_text(MODEL)
    Path("conjugate.bmodel").write_text(CONJUGATE)


def in_python() -> Steps:
    yield "read two tables", (model := cache(lambda: bmodel.load("survey.bmodel", DATA)))
    yield "optimize", lambda: model().optimize(seed=1)
    yield "approximate", lambda: model().approximate(seed=1)
    yield "sample", (fit := cache(lambda: model().sample(seed=1)))
    yield "save", lambda: fit().save("fit.nc")
    yield "export a table", lambda: fit().summary(level=0.9).to_latex()
    yield "predict rows", lambda: fit().predict(NEW, "yes", expected=True).save_table("rows.csv")
    yield "post-stratify", lambda: str(fit().predict(NEW, "yes", weights="people", by="district"))
    yield (
        "predict new groups",
        lambda: fit().predict(ELSEWHERE, "yes", by="district").to_dataframe(),
    )
    yield "check by group", lambda: str(fit().predictive_check(observed="yes", by="district"))

    def draw(kind: str, subject: str, options: dict[str, str]) -> None:
        fit().plot(kind, subject, **options).save("plot.png")

    for picture in PICTURES:
        yield f"plot {picture[0]}", partial(draw, *picture)
    yield "plot a ranking", lambda: bmodel.compare([fit()], observed="yes").plot().save("plot.png")
    yield "report", lambda: fit().report("report.html", title="A survey")
    conjugate = partial(bmodel.load, "conjugate.bmodel", ["people.csv", *PRIOR])
    yield "plot an exact curve", lambda: conjugate().exact().plot("rate").save("plot.png")
    yield "explain in letters", lambda: bmodel.explain(CONJUGATE, "people.csv")


def command(*words: str) -> Callable[[], object]:
    return partial(subprocess.run, ["bmodel", *words], check=True, capture_output=True)


def by_command() -> Steps:
    files = "survey.bmodel", *(f"--data={each}" for each in DATA)
    predict = "predict", "fit.nc", *(f"--new={each}" for each in NEW), "--monitor=yes"
    yield "read two tables", command("check", *files)
    yield "optimize", command("optimize", *files, "--seed=1")
    yield "approximate", command("approximate", *files, "--seed=1")
    yield "sample", command("run", *files, "--seed=1", "--output=fit.nc")
    yield "export a table", command("summary", "fit.nc", "--level=0.9", "--format=latex")
    yield "predict rows", command(*predict, "--expected", "--table=rows.csv")
    yield "post-stratify", command(*predict, "--weights=people", "--by=district")
    elsewhere = (f"--new={each}" for each in ELSEWHERE)
    yield "predict new groups", command(*predict[:2], *elsewhere, "--monitor=yes", "--by=district")
    yield "check by group", command("ppc", "fit.nc", "--observed=yes", "--by=district")
    for kind, subject, options in PICTURES:
        flags = (f"--{name}={value}" for name, value in options.items())
        yield f"plot {kind}", command("plot", kind, "fit.nc", subject, *flags, "--output=plot.png")
    yield "plot a ranking", command("compare", "fit.nc", "--observed=yes", "--plot=plot.png")
    yield "report", command("summary", "fit.nc", "--report=report.html", "--title=A survey")
    conjugate = "conjugate.bmodel", "--data=people.csv"
    given = *conjugate, *(f"--data={each}" for each in PRIOR)
    yield "plot an exact curve", command("plot", "density", *given, "--output=plot.png")
    yield "explain in letters", command("explain", *conjugate)


INTERFACES = {"Python": in_python, "Command": by_command}


def cpu_seconds() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def timed(steps: Steps, title: str, skipped: list[str]) -> dict[str, float]:
    found = {}
    for step, action in steps:
        if step not in skipped:
            began = cpu_seconds()
            action()
            found[step] = cpu_seconds() - began
            print(f"{title}: {step}, {found[step]:.2f}", file=sys.stderr, flush=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[200, 50_000])
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=list(INTERFACES))
    parser.add_argument("--skip", nargs="+", default=[], metavar="STEP")
    parser.add_argument("--seed", type=int, default=1, help="for the data")
    options = parser.parse_args()
    warnings.simplefilter("ignore", bmodel.SamplingNotice)
    columns = {}
    for interface in options.interfaces:
        for rows in options.rows:
            title = f"{interface}, {rows:,}"
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                write_survey(rows, np.random.default_rng(options.seed))
                columns[title] = timed(INTERFACES[interface](), title, options.skip)
    print(f"| Step | {' | '.join(columns)} |\n| --- |{' --: |' * len(columns)}")
    for step in max(columns.values(), key=len):
        cells = (f"{times[step]:.1f}" if step in times else "" for times in columns.values())
        print(f"| {step} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
