"""Simulation-based calibration: fit fake data, and see where the true values fall."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from bmodel.api.assessment.draws import Selection
from bmodel.api.assessment.simulation import in_memory, prior_of, worlds
from bmodel.api.inference.refits import (
    Sampling,
    checked,
    finished,
    fitted,
    gave_up,
    reseeded,
    with_bound,
)
from bmodel.api.model import Model
from bmodel.api.results.table import Table
from bmodel.dsl.ir.evaluator import run_steps as run_steps
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices
from bmodel.dsl.predictive.editing import rebound
from bmodel.dsl.predictive.grafting import graft, matching
from bmodel.dsl.predictive.observations import Names, as_list
from bmodel.dsl.predictive.pointwise import likelihood_of
from bmodel.dsl.quantities.monitors import Monitors
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import listed
from bmodel.runtime.assessment import ranks
from bmodel.runtime.assessment.log_likelihoods import shape_of
from bmodel.runtime.progress import Progress
from bmodel.runtime.settings import whole

if TYPE_CHECKING:
    from bmodel.plots.figures import Plot

LIKELIHOOD, FALSE_ALARM = "log likelihood", 0.01
DEFAULTS = {"ess": 300, "chains": 2, "max_time": 60}
TOO_FEW = f"each fit needs at least {ranks.DRAWS} draws in all"
LEVELS = {"cover50": 0.5, "cover90": 0.9}


@dataclass(repr=False, eq=False, kw_only=True)
class Calibration(Table):
    """`ranks` has each quantity's rank in each replicate, from 0 to 99.

    `failing` are the quantities whose ranks are not uniform, at a false-alarm rate of 1% in all.
    """

    ranks: dict[str, Ints]
    failing: list[str]

    formats: ClassVar[dict[str, str]] = dict.fromkeys(LEVELS, ".3f") | {
        "p_uniform": ".2g",
        "bias_se": ".2g",
    }

    @property
    def passed(self) -> bool:
        return not self.failing

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"passed": self.passed}

    def plot(self) -> "Plot":
        from bmodel.plots.calibration import ranks_plot

        return ranks_plot(self.labelled(self.ranks), [self.labels.get(n, n) for n in self.failing])


@dataclass(frozen=True)
class Replicate:
    """`world` has the true value of the original model's `cells`, and `changes` the fake data.

    The `texts` are expressions to follow, or else the cells `watched` are followed.
    """

    model: Model
    changes: dict[str, Floats]
    cells: Ints
    world: Floats
    texts: list[str]
    watched: Ints
    truth: Floats
    sampling: Sampling


def outcome_of(job: Replicate) -> tuple[Floats, bool]:
    """Each quantity's rank, error and coverage, with the log likelihood last.

    A sampler that ignored the data would still rank every parameter well, but not that.
    """
    old, bound = job.model.bound, rebound(job.model.bound, job.model.program, job.changes)
    chosen, found = Selection(bound), likelihood_of(bound, summing=False)
    for text in job.texts:
        chosen.expression(text)
    cells = chosen.cells if job.texts else matching(old.graph, bound.graph)[job.watched]
    watched = Monitors(np.unique(cells[cells < bound.graph.memory.size]))
    fit, total = (
        fitted(with_bound(job.model, bound), job.sampling, watched),
        found.merged(0 * found.unit, ""),
    )
    if np.prod(shape_of(run := fit.posterior.scratch())) < ranks.DRAWS:
        raise ModelError(TOO_FEW)
    own = graft(run.graph.memory, chosen.builder.memory, chosen.builder.steps, cells)
    last = graft(run.graph.memory, total.memory, total.steps, total.totals)
    draws = run.derive(concat_indices([own[0], last[0]]), [*own[1], *last[1]]).reshape(
        len(cells) + 1, -1
    )
    values, state = total.memory.values.copy(), bound.graph.state
    values[state] = in_memory(old, job.cells, job.world)[matching(bound.graph, old.graph)[state]]
    truth = np.append(job.truth, run_steps(total.steps, values)[total.totals])
    with np.errstate(all="ignore"):
        rank = ranks.ranks_of(truth, draws, np.random.default_rng(job.sampling["seed"]))
        ends = [
            np.quantile(draws, [(1 - p) / 2, (1 + p) / 2], axis=1, method="weibull")
            for p in LEVELS.values()
        ]
        covered = [(low <= truth) & (truth <= high) for low, high in ends]
        figures = np.array([rank, draws.mean(axis=1) - truth, *covered])
    return figures, gave_up(fit)


def calibrate(
    model: Model,
    replicates: int,
    given: object,
    observed: Names,
    executor: Executor | None,
    progress: bool | Progress,
    sampling: Sampling,
) -> Calibration:
    sampling = DEFAULTS | checked(sampling)
    monitor = sampling.pop("monitor", None)
    prior = prior_of(model, whole("replicates", replicates, 2), given, observed, sampling["seed"])
    bound, chosen = model.bound, prior.parameters(monitor)
    (truth, cells, drawn), texts = worlds(prior, chosen), as_list(monitor)
    watched = (
        concat_indices([]) if texts else matching(prior.run.bound.graph, bound.graph)[chosen.cells]
    )
    jobs = [
        Replicate(
            model,
            prior.outcomes.data_set(in_memory(bound, cells, world)),
            cells,
            world,
            texts,
            watched,
            truth.columns[:, 0, place],
            reseeded(sampling, place),
        )
        for place, world in enumerate(drawn)
    ]
    try:
        done = finished(outcome_of, jobs, executor, progress, "replicates")
    except ModelError as error:
        advice = "" if error.message == TOO_FEW else "If the prior is very vague, narrow it."
        raise error.reworded("no fake data set could be fitted: ", advice) from None
    found, errors, *covered = np.array([each for each, _ in done.results.values()]).swapaxes(0, 1)
    names, count, found = [*truth.names, LIKELIHOOD], len(errors), found.astype(np.int64)
    with np.errstate(all="ignore"):
        columns = dict(zip(LEVELS, np.mean(covered, axis=1), strict=True)) | {
            "bias": errors.mean(axis=0),
            "bias_se": errors.std(axis=0) / np.sqrt(count - 1),
            "mse": (errors**2).mean(axis=0),
        }
    failing: list[str] = []
    if prior.given:
        verdict = "With values given, the ranks need not be uniform, so they are not tested."
    else:
        columns["p_uniform"] = tails = ranks.uniformity(found)
        failing = [names[k] for k in np.argsort(tails) if tails[k] < FALSE_ALARM / len(names)]
        culprits = listed([truth.labels.get(name, name) for name in failing])
        verdict = f"Not calibrated: the ranks of {culprits} are not uniform."
        verdict = verdict if failing else "No sign of miscalibration: the ranks look uniform."
    rows = np.array(list(columns.values())).T.tolist()
    state = done.state("replicates", sum(short for _, short in done.results.values()))
    if done.failures:
        state["warnings"].append(
            "a very vague prior makes data that cannot be fitted. "
            "Leaving those out may bend the ranks."
        )
    return Calibration(
        rows={
            name: dict(zip(columns, row, strict=True))
            for name, row in zip(names, rows, strict=True)
        },
        notes=[f"{count:,} fake data sets. {prior.notes[0]}", *prior.notes[1:], verdict],
        labels=truth.labels,
        **state,
        ranks=dict(zip(names, found.T, strict=True)),
        failing=failing,
    )
