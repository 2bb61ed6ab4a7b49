"""Fitting one model, as a user asks for it."""

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.inference.initial_values import Inits, read_init_sets
from bmodel.api.inference.model_record import ModelRecord
from bmodel.api.inference.runs import sample_to_the_end, warm_up
from bmodel.api.terminal import showing
from bmodel.clock import OutOfTime, one_wait, time_limit
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.rows import concat_indices
from bmodel.dsl.quantities.monitors import Monitors, chosen_monitors
from bmodel.dsl.quantities.symmetries import identified_monitors
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.diagnostics.cutoffs import refuse_cut_offs
from bmodel.runtime.mcmc.adaptation.outcome import Precedent
from bmodel.runtime.mcmc.run import Run
from bmodel.runtime.posterior.storage import check_memory
from bmodel.runtime.progress import Progress
from bmodel.runtime.settings import Settings

if TYPE_CHECKING:
    from bmodel.runtime.approximation.grid import Grid

FEWEST_GRID_POINTS = 10  # along each axis
MOST_GRID_POINTS = 2000
# The run that finds where a grid should lie.
PILOT_CHAINS = 8
PILOT_DRAWS = 250


class ConvergenceWarning(UserWarning):
    """A run that was to go on until it converged has stopped short, or an approximation is poor."""


def monitors_for(bound: BoundModel, monitor: str | Sequence[str] | None) -> Monitors:
    """What the keyword `monitor` asks for, or else the default monitors."""
    if monitor is None:
        return identified_monitors(bound)
    return chosen_monitors(bound, [monitor] if isinstance(monitor, str) else list(monitor))


@one_wait()
def sample(
    model: ModelRecord,
    *,
    monitor: str | Sequence[str] | None = None,
    inits: Inits = None,
    progress: bool | Progress = False,
    executor: Executor | None = None,
    checkpoint: str | PathLike[str] | None = None,
    resume: bool = False,
    precedent: Precedent | None = None,
    **options: Any,
) -> FitRecord:
    """Do what `Model.sample` says. The `options` are fields of `Settings`, or None for defaults."""
    bound = model.bound
    inits = read_init_sets(bound, model.own_inits if inits is None and model.inits else inits)
    if options.get("chains") is None and isinstance(inits, list) and len(inits) > 1:
        options["chains"] = len(inits)
    chosen = {name: value for name, value in options.items() if value is not None}
    settings = Settings(**chosen)
    with time_limit(settings.time_limit):
        monitors = monitors_for(bound, monitor)
    checkpointer = None
    if checkpoint is not None:
        from bmodel.persistence.checkpoints import Checkpointer, monitor_names, resumed_monitors

        if resume and monitor is None:
            monitors = resumed_monitors(checkpoint, bound, monitors)
        names = monitor_names(bound, monitors)
        checkpointer = Checkpointer(
            checkpoint, model.recipe, settings, names, resume, seeded="seed" in chosen
        )
        settings = checkpointer.settings
    elif resume:
        raise ModelError("there is no checkpoint to resume from: name its file", code=Code.OPTION)
    check_memory(settings, len(monitors.cells) + int(monitors.deviance))
    with showing(progress) as shown:
        run = warm_up(bound, settings, monitors, inits, shown, precedent)
        if executor is not None:
            from bmodel.runtime.mcmc.remote import RemoteRunner

            run.sampler = RemoteRunner(run.runner, executor)
        if checkpointer:
            checkpointer.attach(run)
        verdict, interrupted = sample_to_the_end(run)
    fit = FitRecord(model, run, options | {"monitor": monitor}, verdict, interrupted)
    if fit.gave_up:
        # The warning points past the decorator, at the line that called `Model.sample`.
        warnings.warn("\n".join(fit.warnings), ConvergenceWarning, stacklevel=4)
    return fit


def sample_again(fit: FitRecord, model: ModelRecord, changes: Mapping[str, Any]) -> FitRecord:
    """Fit a related model as `fit` was fitted, but for `changes`, from where its chains ended."""
    from bmodel.runtime.posterior.last_draws import last_draws

    options: dict[str, Any] = fit.sampling | {"chains": fit.chains, "seed": fit.seed + 1}
    if fit.pareto_k is not None:  # an approximation's draws and its one chain do not suit sampling
        options |= {"chains": Settings.chains, "draws": None}
    if "ess" in changes:
        options["draws"] = None
    options |= changes
    if isinstance(fit.posterior, Run):
        options["precedent"] = fit.posterior.trial.best.precedent
    if "inits" not in options and fit.draws and len(fit.posterior.graph.state):
        starts = last_draws(fit.posterior, model.bound)
        try:
            return sample(model, **options, inits=lambda chain: starts[(chain - 1) % fit.chains])
        except OutOfTime:
            raise
        except ModelError:
            pass  # the new data may rule out where a chain was
    return sample(model, **options)


def try_to_start(bound: BoundModel, inits: Inits) -> None:
    """Start a chain from each set of initial values, and raise if that cannot be done."""
    sets = read_init_sets(bound, inits)
    chains = len(sets) if isinstance(sets, list) else 1
    settings = Settings(draws=1, warmup=0, chains=chains, seed=0)
    warm_up(bound, settings, Monitors(concat_indices([])), sets)


def posterior_on_grid(bound: BoundModel, points: int) -> "Grid":
    """The posterior of one or two unknowns, on a grid that a short run has placed."""
    from bmodel.runtime.approximation.grid import grid_graph, on_grid

    is_whole = isinstance(points, int | np.integer)
    if not is_whole or not FEWEST_GRID_POINTS <= points <= MOST_GRID_POINTS:
        raise ModelError(
            f"points must be a whole number from {FEWEST_GRID_POINTS} to {MOST_GRID_POINTS}, "
            f"not {points!r}",
            code=Code.OPTION,
        )
    graph = grid_graph(Reductions(bound.graph))
    pilot = warm_up(bound, Settings(seed=0, chains=PILOT_CHAINS), Monitors(graph.state))
    pilot.extend(PILOT_DRAWS)
    refuse_cut_offs(pilot)
    draws = pilot.draws.columns().reshape(len(graph.state), -1)
    return on_grid(graph, draws, points, bound.graph.proper)
