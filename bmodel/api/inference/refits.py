"""The fits that an analysis makes for itself, of variants of the user's model."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.inference.model_record import ModelRecord
from bmodel.api.inference.runs import sample_to_the_end, warm_up
from bmodel.api.inference.sampling import monitors_for
from bmodel.dsl.ir.rows import concat_indices
from bmodel.dsl.predictive.observations import check_names
from bmodel.dsl.quantities.monitors import Monitors
from bmodel.grammar.errors import ModelError
from bmodel.runtime.settings import SEED_RANGE, Settings

Sampling = dict[str, Any]  # keywords of `Model.sample`
PRECEDENT = "precedent"  # one more, which no user gives
SETTING_NAMES = [each.name for each in fields(Settings)]


def checked_sampling(sampling: Mapping[str, Any]) -> Sampling:
    """The keywords that were given, with a seed, so that every job can be told it."""
    check_names(sampling, [*SETTING_NAMES, "monitor", "inits"], "an option here")
    given = {name: value for name, value in sampling.items() if value is not None}
    inits = given.get("inits")
    if isinstance(inits, list | tuple) and len(inits) > 1:
        given.setdefault("chains", len(inits))
    return given | {"seed": _settings_of(given).seed}


def reseeded(sampling: Sampling, place: int) -> Sampling:
    """The keywords with a seed of its own for the job at this place."""
    rng = np.random.default_rng([sampling["seed"], place])
    return sampling | {"seed": int(rng.integers(SEED_RANGE))}


def with_precedent(sampling: Sampling, example: Callable[[], ModelRecord]) -> Sampling:
    """The keywords, with the plan and the tuning that the warm-up of an example finds.

    It is made before any job, so that each job's draws are the same wherever it runs.
    """
    try:
        bound = example().bound
        no_monitors = Monitors(concat_indices([]))
        run = warm_up(bound, _settings_of(sampling), no_monitors, sampling.get("inits"))
    except ModelError:  # the example's own job will report it
        return sampling
    return sampling | {PRECEDENT: run.trial.best.precedent}


def refit(model: ModelRecord, sampling: Sampling, monitors: Monitors | None = None) -> FitRecord:
    """Fit a model. Unlike `sample` it warns of nothing, and Ctrl-C gives the fit up."""
    monitors = monitors or monitors_for(model.bound, sampling.get("monitor"))
    sampling = dict(sampling)
    precedent = sampling.pop(PRECEDENT, None)
    settings = _settings_of(sampling)
    run = warm_up(model.bound, settings, monitors, sampling.get("inits"), precedent=precedent)
    verdict, interrupted = sample_to_the_end(run)
    if interrupted:
        raise KeyboardInterrupt
    return FitRecord(model, run, sampling, verdict)


def _settings_of(sampling: Sampling) -> Settings:
    return Settings(**{name: sampling[name] for name in SETTING_NAMES if name in sampling})
