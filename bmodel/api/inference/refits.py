"""Many fits of variants of one model, here or on an executor."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, fields
from typing import Any, Generic

import numpy as np

from bmodel.api.fit import Fit
from bmodel.api.inference.jobs import Job, Result, run_jobs
from bmodel.api.model import Model, sample_to_the_end
from bmodel.api.terminal import showing
from bmodel.dsl.binding.build import Bound
from bmodel.dsl.predictive.observations import check_names
from bmodel.dsl.quantities.monitors import Monitors
from bmodel.grammar.errors import ModelError
from bmodel.runtime.executors import ExecutorFailed
from bmodel.runtime.progress import Progress
from bmodel.runtime.settings import Settings

Sampling = dict[str, Any]
SETTINGS = [each.name for each in fields(Settings)]


def settings_of(sampling: Sampling) -> Settings:
    return Settings(**{name: sampling[name] for name in SETTINGS if name in sampling})


def checked(sampling: Mapping[str, Any]) -> Sampling:
    """The keywords of `sample`, with a seed, so that every job can be told it."""
    check_names(sampling, [*SETTINGS, "monitor", "inits"], "an option here")
    given = {name: value for name, value in sampling.items() if value is not None}
    if isinstance(inits := given.get("inits"), list | tuple) and len(inits) > 1:
        given.setdefault("chains", len(inits))
    return given | {"seed": settings_of(given).seed}


def reseeded(sampling: Sampling, place: int) -> Sampling:
    rng = np.random.default_rng([sampling["seed"], place])
    return sampling | {"seed": int(rng.integers(10**9))}


def with_bound(model: Model, bound: Bound) -> Model:
    """For this process only: its recipe is still the original's."""
    variant = object.__new__(Model)
    variant._adopt(model.recipe, model.program, bound)
    return variant


def fitted(model: Model, sampling: Sampling, monitors: Monitors | None = None) -> Fit:
    """Unlike `sample`, it warns of nothing, and a fit that Ctrl-C cut short is given up."""
    monitors = monitors or model._monitors(sampling.get("monitor"))
    run = model._warmed_up(settings_of(sampling), monitors, sampling.get("inits"), Progress())
    verdict, interrupted = sample_to_the_end(run)
    if interrupted:
        raise KeyboardInterrupt
    return Fit(model, run, verdict, False, sampling)


def gave_up(fit: Fit) -> bool:
    """A fixed number of draws is all that was asked for."""
    return fit.posterior.settings.draws is None and not fit.converged


@dataclass(frozen=True)
class Guarded(Generic[Job, Result]):
    """One job's mistake must not cost the others."""

    work: Callable[[Job], Result]

    def __call__(self, job: Job) -> Result | ModelError:
        try:
            return self.work(job)
        except ModelError as error:
            return error


@dataclass(frozen=True)
class Finished(Generic[Result]):
    """By each job's place, in order."""

    results: dict[int, Result]
    failures: dict[int, ModelError]
    total: int

    @property
    def interrupted(self) -> bool:
        return len(self.results) + len(self.failures) < self.total

    def state(self, what: str, unconverged: int) -> dict[str, Any]:
        """What a table says of how its work went."""
        of, found = f"of the {self.total:,} {what}", []
        if self.interrupted:
            found.append(f"interrupted, with {len(self.results):,} {of} done.")
        if self.failures:
            place, error = next(iter(self.failures.items()))
            found.append(
                f"{len(self.failures):,} {of} failed. Number {place + 1}: {error.message}."
            )
        found += [f"the fit did not converge for {unconverged:,} {of}."] * bool(unconverged)
        return {"warnings": found, "interrupted": self.interrupted, "gave_up": unconverged > 0}


def finished(
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    executor: Executor | None,
    progress: bool | Progress,
    title: str,
) -> Finished[Result]:
    """Ctrl-C or a lost executor keeps what is done. With no result at all, the cause is raised."""
    done: dict[int, Result | ModelError] = {}
    try:
        with showing(progress) as shown:
            for place, result in run_jobs(Guarded(work), jobs, executor, shown, title):
                done[place] = result
    except ExecutorFailed as error:
        done = dict.fromkeys(range(len(jobs)), error) | done
    except KeyboardInterrupt:
        if all(isinstance(each, ModelError) for each in done.values()):
            raise
    ordered = sorted(done.items(), key=lambda pair: pair[0])
    failures = {place: each for place, each in ordered if isinstance(each, ModelError)}
    if len(failures) == len(jobs):
        raise failures[0]
    results = {place: each for place, each in ordered if not isinstance(each, ModelError)}
    return Finished(results, failures, len(jobs))
