"""What is timed: each feature, as a user calls it from Python and from the command line."""

import subprocess
from collections.abc import Callable, Iterator
from functools import cache, partial

from cases import Case

import bmodel

Steps = Iterator[tuple[str, Callable[[], object]]]
SPREADS = [0.5, 1, 2, 4]
REPLICATES, FOLDS = 10, 4


def fitting_in_python(case: Case) -> Steps:
    yield "parse", lambda: bmodel.parse(case.model.read_text())
    yield "build", (model := cache(lambda: bmodel.load(case.model, case.data_file)))
    yield "sample", (fit := cache(lambda: model().sample(seed=1, monitor=case.monitor)))
    yield "summarise", lambda: str(fit().summary())
    yield "query", lambda: fit().query(f"Pr({case.monitor[0]} > 1)")
    yield "explain", lambda: fit().explain()
    yield "save", lambda: fit().save(case.folder / "fit.nc")
    yield "reopen", lambda: bmodel.load_fit(case.folder / "fit.nc").summary()


def analyses_in_python(case: Case) -> Steps:
    model, sampling = bmodel.load(case.model, case.data_file), {"seed": 1, "monitor": case.monitor}
    yield "sample", (fit := cache(lambda: model.sample(**sampling)))
    yield "simulate", lambda: model.simulate(seed=1)
    yield "fake", lambda: model.fake_data(seed=1)
    yield "ppc", lambda: fit().predictive_check(observed="y")
    yield "predict", lambda: fit().predict(case.new_rows)
    if "w" in case.data:
        yield "impute", lambda: fit().impute()
    yield "loo", lambda: fit().loo(observed="y")
    yield "waic", lambda: fit().waic(observed="y")
    yield "dic", lambda: fit().dic(observed="y")
    yield "kfold", lambda: model.kfold(FOLDS, observed="y", seed=1)
    yield "evidence", lambda: fit().marginal_likelihood()
    yield "sweep", lambda: model.sweep({"spread": SPREADS}, f"E({case.monitor[0]})", **sampling)
    yield "powerscale", lambda: fit().power_scale()
    yield "calibrate", lambda: model.calibrate(REPLICATES, **sampling)
    yield "plot", lambda: fit().plot("density").save(case.folder / "plot.png")
    yield "report", lambda: fit().report(case.folder / "report.html")


def command(case: Case, *words: object) -> Callable[[], object]:
    line = ["bmodel", *map(str, words)]
    return partial(subprocess.run, line, cwd=case.folder, check=True, capture_output=True)


def monitored(case: Case) -> list[str]:
    return ["--seed=1", *(f"--monitor={name}" for name in case.monitor)]


def fitting_by_command(case: Case) -> Steps:
    files = case.model, "--data", case.data_file
    yield "check", command(case, "check", *files)
    yield "run", command(case, "run", *files, *monitored(case))
    outputs = "--output=draws.csv", "--output=fit.nc"
    yield "run and save", command(case, "run", *files, *monitored(case), *outputs)
    yield "summary", command(case, "summary", "fit.nc", f"--query=E({case.monitor[0]})")
    yield "graph", command(case, "graph", *files)


def analyses_by_command(case: Case) -> Steps:
    files, sampling = (case.model, "--data", case.data_file), monitored(case)
    yield "sample", command(case, "run", *files, *sampling, "--output=fit.nc")
    yield "simulate", command(case, "simulate", *files, "--seed=1")
    yield "fake", command(case, "fake", *files, "--seed=1", "--output=fake.json")
    yield "ppc", command(case, "ppc", "fit.nc", "--observed=y")
    yield "predict", command(case, "predict", "fit.nc", "--new", case.new_rows)
    if "w" in case.data:
        yield "impute", command(case, "impute", "fit.nc", "--output=imputed.json")
    for name in ("loo", "waic", "dic"):
        yield name, command(case, "compare", "fit.nc", "--criterion", name, "--observed=y")
    folds = "--criterion=kfold", f"--folds={FOLDS}", "--observed=y", "--seed=1"
    yield "kfold", command(case, "compare", *files, *folds)
    yield "evidence", command(case, "compare", "fit.nc", "--criterion=evidence")
    grid = f"--vary=spread={','.join(map(str, SPREADS))}", f"--query=E({case.monitor[0]})"
    yield "sweep", command(case, "sweep", *files, *grid, *sampling)
    yield "powerscale", command(case, "powerscale", "fit.nc")
    yield "calibrate", command(case, "calibrate", *files, f"--replicates={REPLICATES}", *sampling)
    yield "plot", command(case, "plot", "density", "fit.nc", "--output=plot.png")
    yield "report", command(case, "summary", "fit.nc", "--report=report.html")
