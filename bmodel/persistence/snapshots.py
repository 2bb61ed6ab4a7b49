"""A fit as plain values, for a file or for another process. Nothing in it depends on the plan."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Floats, Ints, ints
from bmodel.dsl.quantities.monitors import DEVIANCE, Monitors
from bmodel.persistence.recipes import Recipe
from bmodel.runtime.diagnostics.convergence import Verdict
from bmodel.runtime.diagnostics.findings import Finding
from bmodel.runtime.posterior.model_states import model_states_of, unknown_names
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.recording import DrawBatch
from bmodel.runtime.settings import Settings

NEARLY_ALL = 0.9  # of the unknowns: to copy out more than these would cost more than it saves


@dataclass(frozen=True)
class Snapshot:
    """All that a fit is, but for its chains."""

    recipe: Recipe
    results: dict[str, Datum]  # of the data block
    settings: Settings
    sampling: dict[str, Any]  # the keywords of `sample`
    names: list[str]  # of the monitored scalars
    columns: Floats  # their draws, as (names, chains, draws)
    unknowns: list[str]  # the model's, perhaps less those that `columns` shows
    states: Floats  # their draws, as (unknowns, chains, kept draws)
    stride: int  # draws for each kept state
    statistics: dict[str, Floats]  # of the sampler, as (chains, draws)
    verdict: Verdict
    findings: list[Finding]
    left_out: dict[str, int]  # the size of each variable that the default monitors left out
    thin: int
    warmup: int
    plan: str  # the text that explains it
    interrupted: bool
    history: list[str]  # sentences on what else it would take to repeat the run
    versions: dict[str, str]  # of the software that made the draws


def states_to_store(
    posterior: Posterior, columns: Floats, places: Mapping[str, int]
) -> tuple[list[str], Floats, int]:
    """A snapshot's `unknowns`, `states` and `stride`. `places` has each monitored name's column."""
    unknowns = unknown_names(posterior)
    states, stride = model_states_of(posterior)
    unshown = [
        row
        for row, name in enumerate(unknowns)
        if name not in places or not np.array_equal(states[row], columns[places[name], :, ::stride])
    ]
    if len(unshown) > NEARLY_ALL * len(unknowns):
        return unknowns, states, stride
    return [unknowns[row] for row in unshown], states[unshown], stride


def restore_posterior(saved: Snapshot, bound: BoundModel) -> Posterior:
    """The snapshot's draws, as a posterior of the model that its recipe builds."""
    posterior = Posterior(bound, saved.settings)
    posterior.warmup = saved.warmup
    posterior.watch(_monitors_of(saved, bound.graph.memory), saved.thin)
    states = _states_of(saved, unknown_names(posterior))
    diverging = saved.statistics.get("diverging", np.zeros(saved.columns.shape[1:])) > 0
    batch = DrawBatch(saved.columns.transpose(1, 0, 2), states.transpose(1, 2, 0))
    posterior.draws.add(batch, diverging)
    posterior.draws.stride = saved.stride
    return posterior


def _monitors_of(saved: Snapshot, memory: Memory) -> Monitors:
    """The monitors that have the saved names: elements, then expressions, then the deviance."""
    has_deviance = DEVIANCE in saved.names and DEVIANCE not in memory.variables
    names = saved.names[:-1] if has_deviance else saved.names
    expressions = tuple(name for name in names if "(" in name)
    cells = _cells_of(memory, names[: len(names) - len(expressions)])
    return Monitors(cells, has_deviance, saved.left_out, expressions)


def _cells_of(memory: Memory, elements: list[str]) -> Ints:
    """The cell of each element that is named as in "b[1,2]"."""
    parts = [element.rstrip("]").partition("[") for element in elements]
    tables = {name: memory.variables[name].cells for name in {part[0] for part in parts}}
    cells = []
    for name, _, indices in parts:
        at = tuple(int(index) - 1 for index in indices.split(",") if index)
        cells.append(tables[name][at])
    return ints(cells)


def _states_of(saved: Snapshot, unknowns: list[str]) -> Floats:
    """The kept draws of these unknowns, from the saved states or else from the monitors."""
    if unknowns == saved.unknowns:
        return saved.states
    monitored = saved.columns[:, :, :: saved.stride]
    rows = dict(zip([*saved.names, *saved.unknowns], [*monitored, *saved.states], strict=True))
    return np.reshape([rows[name] for name in unknowns], (-1, *monitored.shape[1:]))
