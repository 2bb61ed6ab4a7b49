"""A fit as plain values, for a file or for another process. Nothing in it depends on the plan."""

import re
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from bmodel.api.fit import Fit
from bmodel.api.model import Model
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.placement import flatten
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Floats, Ints, ints
from bmodel.dsl.quantities.monitors import DEVIANCE, Monitors
from bmodel.persistence.recipes import Recipe
from bmodel.runtime.diagnostics.convergence import Verdict
from bmodel.runtime.diagnostics.findings import Finding
from bmodel.runtime.posterior.model_states import own_states, unknown_names
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.recording import DrawBatch
from bmodel.runtime.settings import Settings

TYPED = "the command"


@dataclass(frozen=True)
class Snapshot:
    """`columns` has the monitored `names`, as (names, chains, draws).

    `states` has the `unknowns` likewise, at every `stride`-th draw, but may leave out those that
    `columns` shows. `results` are those of the data block, and `sampling` the keywords of `sample`.
    """

    recipe: Recipe
    results: dict[str, Datum]
    settings: Settings
    sampling: dict[str, Any]
    names: list[str]
    columns: Floats
    unknowns: list[str]
    states: Floats
    stride: int
    statistics: dict[str, Floats]
    verdict: Verdict
    findings: list[Finding]
    left_out: dict[str, int]
    thin: int
    warmup: int
    plan: str
    interrupted: bool
    history: list[str]
    versions: dict[str, str]


def file_name(path: str) -> str:
    return PureWindowsPath(path).name  # it knows both separators


def without_paths(model: Model) -> Recipe:
    """For others' eyes: only the data that the model uses, and no folder's name."""
    recipe, unused = model.recipe, model.unused_data
    variables = {
        # The origin of a value such as N=20 is that text, in quotes.
        name: replace(x, origin=TYPED if x.origin[:1] in ("'", '"') else file_name(x.origin))
        for name, x in recipe.variables.items()
        if name not in unused
    }
    name = file_name(recipe.path or "<none>")  # the REPL's is <session>.bmodel
    path, note = None if name.startswith("<") else name, re.sub(r" \(.*\)", "", recipe.note)
    return replace(recipe, path=path, variables=variables, note=note)


def snapshot_of(fit: Fit) -> Snapshot:
    run, data, places = fit.posterior, fit.posterior.bound.scope.data, fit._places
    columns, unknowns, (states, stride) = run.draws.columns(), unknown_names(run), own_states(run)
    new = [
        row
        for row, name in enumerate(unknowns)
        if name not in places or not np.array_equal(states[row], columns[places[name], :, ::stride])
    ]
    if len(new) > 0.9 * len(unknowns):  # a copy of the rest would cost more than it saves
        new = list(range(len(unknowns)))
    made = {nested.target.name for nested in flatten(fit.model.program.data)}
    return Snapshot(
        recipe=fit.model.recipe,
        results={name: datum for name, datum in data.items() if name in made},
        settings=run.settings,
        sampling=fit._sampling,
        names=fit.names,
        columns=columns,
        unknowns=[unknowns[row] for row in new],
        states=states if len(new) == len(states) else states[new],
        stride=stride,
        statistics=fit._statistics(),
        verdict=fit.verdict,
        findings=fit.findings,
        left_out=fit.left_out,
        thin=fit.thin,
        warmup=fit.warmup,
        plan=fit._plan(),
        interrupted=fit.interrupted,
        history=fit._history,
        versions=fit._versions,
    )


def cells_of(memory: Memory, names: list[str]) -> Ints:
    parts = [name.rstrip("]").partition("[") for name in names]
    tables = {name: memory.variables[name].cells for name in {part[0] for part in parts}}
    return ints(
        [tables[name][tuple(int(i) - 1 for i in at.split(",") if i)] for name, _, at in parts]
    )


def restored(saved: Snapshot, model: Model | None = None) -> Fit:
    if model is None:
        model = object.__new__(Model)
        model._adopt(saved.recipe, *saved.recipe.followed(saved.results))
    run = Posterior(model.bound, saved.settings)
    run.warmup = saved.warmup
    memory = model.bound.graph.memory
    deviance = DEVIANCE in saved.names and DEVIANCE not in memory.variables
    names = saved.names[: len(saved.names) - deviance]
    expressions = tuple(name for name in names if "(" in name)
    cells = cells_of(memory, names[: len(names) - len(expressions)])
    run.watch(Monitors(cells, deviance, saved.left_out, expressions), saved.thin)
    states, shown = saved.states, saved.columns[:, :, :: saved.stride]
    if (wanted := unknown_names(run)) != saved.unknowns:
        rows = dict(zip([*saved.names, *saved.unknowns], [*shown, *states], strict=True))
        states = np.reshape([rows[name] for name in wanted], (-1, *shown.shape[1:]))
    diverging = saved.statistics.get("diverging", np.zeros(saved.columns.shape[1:])) > 0
    run.draws.add(DrawBatch(saved.columns.transpose(1, 0, 2), states.transpose(1, 2, 0)), diverging)
    run.draws.stride = saved.stride
    fit = Fit(model, run, saved.verdict, saved.interrupted, saved.sampling)
    fit._findings, fit._history, fit._versions = saved.findings, saved.history, saved.versions
    fit._stored_plan = saved.plan
    fit._stored_statistics = saved.statistics
    return fit
