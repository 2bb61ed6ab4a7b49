"""Chains that a script advances by a given number of sweeps at a time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.inference.runs import warm_up
from bmodel.api.model_and_fit import Fit, Model
from bmodel.api.terminal import showing
from bmodel.cli.script.monitors import Monitor, common_thinning
from bmodel.dsl.binding.data import Dataset
from bmodel.dsl.quantities.monitors import chosen_monitors
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.diagnostics.cutoffs import refuse_cut_offs
from bmodel.runtime.settings import Settings


def start_chains(model: Model, inits: list[Dataset], seed: int | None) -> Fit:
    """Warm up one chain from each set of initial values, with nothing monitored yet."""
    settings = Settings(draws=1, chains=len(inits))
    if seed is not None:
        settings = replace(settings, seed=seed)
    with showing(True) as progress:
        run = warm_up(model.bound, settings, chosen_monitors(model.bound, []), inits, progress)
    return Fit(FitRecord(model.record, run), model)


def advance_chains(fit: Fit, monitors: Sequence[Monitor], iteration: int, sweeps: int) -> None:
    """Make some sweeps after this iteration, and give each monitor its draws."""
    run = fit.record.ensure_run()
    thin = common_thinning(monitors, iteration, sweeps)
    draws = sweeps // thin
    run.start_afresh(chosen_monitors(run.bound, [monitor.text for monitor in monitors]), thin)
    if draws > run.most_draws:
        message = f"{draws:,} draws of these monitors would not fit in memory: thin them"
        raise ModelError(message, code=Code.LIMIT)
    stretch = FitRecord(fit.model.record, run)
    stretch.extend(draws, progress=True)
    if stretch.interrupted:
        raise KeyboardInterrupt
    refuse_cut_offs(run)
    places = {name: place for place, name in enumerate(run.names)}
    iterations = iteration + thin * np.arange(draws)
    for monitor in monitors:
        columns = run.draws.columns(np.array([places[name] for name in monitor.names]))
        monitor.record(columns.transpose(1, 2, 0), iterations)
