"""Simulation-based calibration: fit fake data, and see where the true values fall."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Unpack

import numpy as np

from bmodel.api.assessment.selection import Selection
from bmodel.api.assessment.simulation import Prior, Worlds, draw_prior, draw_worlds, memory_with
from bmodel.api.defaults import CALIBRATION_SAMPLING
from bmodel.api.inference.jobs import run_jobs
from bmodel.api.inference.model_record import ModelRecord
from bmodel.api.inference.refits import Sampling, checked_sampling, refit, reseeded, with_precedent
from bmodel.api.results.table import Table, records_of
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.evaluator import run_steps
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices
from bmodel.dsl.predictive.editing import rebind
from bmodel.dsl.predictive.grafting import graft, matching_cells
from bmodel.dsl.predictive.observations import Names, as_list
from bmodel.dsl.predictive.pointwise import likelihood_of
from bmodel.dsl.quantities.monitors import Monitors
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import listed
from bmodel.runtime.assessment import ranks
from bmodel.runtime.assessment.log_likelihoods import chains_and_draws
from bmodel.runtime.progress import Progress
from bmodel.runtime.settings import whole

if TYPE_CHECKING:
    from bmodel.plots.figures import Plot
    from bmodel.plots.looks import Look

LIKELIHOOD = "log likelihood"  # the name of the last quantity
FALSE_ALARM = 0.01  # the chance that some quantity of a calibrated model fails
LEVELS = {"cover50": 0.5, "cover90": 0.9}  # of the central intervals, by their columns
TOO_FEW = f"each fit needs at least {ranks.DRAWS} draws in all"


@dataclass(repr=False, eq=False, kw_only=True)
class Calibration(Table):
    """The coverage, bias and uniformity of ranks of each quantity, over many fake data sets."""

    ranks: dict[str, Ints]  # each quantity's rank in each replicate, from 0 to 99
    failing: list[str]  # those whose ranks are not uniform, at a false-alarm rate of 1% in all

    formats: ClassVar[dict[str, str]] = dict.fromkeys(LEVELS, ".3f") | {
        "p_uniform": ".2g",
        "bias_se": ".2g",
    }

    @property
    def passed(self) -> bool:
        return not self.failing

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"passed": self.passed}

    def plot(self, **look: Unpack["Look"]) -> "Plot":
        from bmodel.plots.calibration import ranks_plot

        failing = [self.labels.get(name, name) for name in self.failing]
        return ranks_plot(self.labelled(self.ranks), failing).styled(**look)


@dataclass(frozen=True)
class _Replicate:
    """The fit of one fake data set, as a job that another process can do."""

    model: ModelRecord  # with the real data
    fake_data: dict[str, Floats]
    cells: Ints  # all of the model's `~` cells
    world: Floats  # their true values
    expressions: list[str]  # the quantities to follow, if the user named any
    default_cells: Ints  # the cells to follow otherwise
    truth: Floats  # of the quantities
    sampling: Sampling

    def bind(self) -> BoundModel:
        """The model with the fake data."""
        return rebind(self.model.bound, self.model.program, self.fake_data)


class _Recovery(NamedTuple):
    """How well one fit found the true value of each quantity, with the log likelihood last.

    A sampler that ignored the data would still rank every parameter well, but not that.
    """

    ranks: Ints
    errors: Floats  # of the posterior means
    covered: Floats  # 1 or 0, as (levels, quantities)
    gave_up: bool


def calibrate(
    model: ModelRecord,
    replicates: int,
    given: object,
    observed: Names,
    executor: Executor | None,
    progress: bool | Progress,
    sampling: Sampling,
) -> Calibration:
    """Fit fake data sets from the prior, and tabulate how well each quantity was recovered."""
    sampling = CALIBRATION_SAMPLING | checked_sampling(sampling)
    monitor = sampling.pop("monitor", None)
    prior = draw_prior(model, whole("replicates", replicates, 2), given, observed, sampling["seed"])
    chosen = prior.select_parameters(monitor)
    worlds = draw_worlds(prior, chosen)
    jobs = _replicates_of(model, prior, chosen, worlds, as_list(monitor), sampling)
    shared = with_precedent(sampling, lambda: model.with_bound(jobs[0].bind()))
    jobs = [replace(job, sampling=shared | job.sampling) for job in jobs]
    try:
        done = run_jobs(_fit_replicate, jobs, executor, progress, "replicates")
    except ModelError as error:
        advice = "" if error.message == TOO_FEW else "If the prior is very vague, narrow it."
        raise error.reworded("no fake data set could be fitted: ", advice) from None

    recoveries = list(done.results.values())
    names = [*chosen.names, LIKELIHOOD]
    all_ranks = np.array([each.ranks for each in recoveries], dtype=np.int64)
    columns = _accuracy_of(recoveries)
    failing: list[str] = []
    if prior.given:
        verdict = "With values given, the ranks need not be uniform, so they are not tested."
    else:
        p_values = ranks.uniformity_p_values(all_ranks)
        columns["p_uniform"] = p_values
        failing = [names[k] for k in np.argsort(p_values) if p_values[k] < FALSE_ALARM / len(names)]
        verdict = _verdict_on([chosen.labels.get(name, name) for name in failing])
    unconverged = sum(each.gave_up for each in recoveries)
    warnings = done.warnings("replicates", unconverged)
    if done.failures:
        warnings.append(
            "a very vague prior makes data that cannot be fitted. "
            "Leaving those out may bend the ranks."
        )
    first_note, *other_notes = prior.notes
    return Calibration(
        rows=dict(zip(names, records_of(columns), strict=True)),
        notes=[f"{len(recoveries):,} fake data sets. {first_note}", *other_notes, verdict],
        warnings=warnings,
        labels=chosen.labels,
        coordinates=chosen.coordinates,
        interrupted=done.interrupted,
        gave_up=unconverged > 0,
        ranks=dict(zip(names, all_ranks.T, strict=True)),
        failing=failing,
    )


def _replicates_of(
    model: ModelRecord,
    prior: Prior,
    chosen: Selection,
    worlds: Worlds,
    expressions: list[str],
    sampling: Sampling,
) -> list[_Replicate]:
    """A job for each world."""
    default_cells = concat_indices([])
    if not expressions:
        default_cells = matching_cells(prior.sample.bound.graph, model.bound.graph)[chosen.cells]
    return [
        _Replicate(
            model=model,
            fake_data=prior.outcomes.data_set(memory_with(model.bound, worlds.cells, world)),
            cells=worlds.cells,
            world=world,
            expressions=expressions,
            default_cells=default_cells,
            truth=worlds.truth.columns[:, 0, place],
            sampling=reseeded(sampling, place),
        )
        for place, world in enumerate(worlds.values)
    ]


def _fit_replicate(job: _Replicate) -> _Recovery:
    real = job.model.bound
    fake = job.bind()
    chosen = Selection(fake)
    for text in job.expressions:
        chosen.add_expression(text)
    cells = (
        chosen.cells
        if job.expressions
        else matching_cells(real.graph, fake.graph)[job.default_cells]
    )
    likelihood = likelihood_of(fake, summing=False)
    total = likelihood.merged(np.zeros_like(likelihood.unit), "")

    monitors = Monitors(np.unique(cells[cells < fake.graph.memory.size]))
    fit = refit(job.model.with_bound(fake), job.sampling, monitors)
    posterior = fit.posterior.scratch()
    if np.prod(chains_and_draws(posterior)) < ranks.DRAWS:
        raise ModelError(TOO_FEW, code=Code.OPTION)
    memory = posterior.graph.memory
    own_cells, own_steps = graft(memory, chosen.builder.memory, chosen.builder.steps, cells)
    total_cell, total_steps = graft(memory, total.memory, total.steps, total.totals)
    draws = posterior.derive(concat_indices([own_cells, total_cell]), [*own_steps, *total_steps])

    state = fake.graph.state
    values = total.memory.values.copy()
    values[state] = memory_with(real, job.cells, job.world)[
        matching_cells(fake.graph, real.graph)[state]
    ]
    truth = np.append(job.truth, run_steps(total.steps, values)[total.totals])
    return _recovery_of(truth, draws.reshape(len(truth), -1), job.sampling["seed"], fit.gave_up)


def _recovery_of(truth: Floats, draws: Floats, seed: int, gave_up: bool) -> _Recovery:
    """Compare each true value with its draws, which are (quantities, draws)."""
    with np.errstate(all="ignore"):
        covered = []
        for level in LEVELS.values():
            tails = [(1 - level) / 2, (1 + level) / 2]
            low, high = np.quantile(draws, tails, axis=1, method="weibull")
            covered.append((low <= truth) & (truth <= high))
        return _Recovery(
            ranks=ranks.ranks_of(truth, draws, np.random.default_rng(seed)),
            errors=draws.mean(axis=1) - truth,
            covered=np.array(covered, dtype=float),
            gave_up=gave_up,
        )


def _accuracy_of(recoveries: list[_Recovery]) -> dict[str, Floats]:
    """The table's columns of coverage and error."""
    errors = np.array([each.errors for each in recoveries])
    coverage = np.mean([each.covered for each in recoveries], axis=0)
    with np.errstate(all="ignore"):
        return dict(zip(LEVELS, coverage, strict=True)) | {
            "bias": errors.mean(axis=0),
            "bias_se": errors.std(axis=0) / np.sqrt(len(errors) - 1),
            "mse": (errors**2).mean(axis=0),
        }


def _verdict_on(failing: list[str]) -> str:
    if failing:
        return f"Not calibrated: the ranks of {listed(failing)} are not uniform."
    return "No sign of miscalibration: the ranks look uniform."
