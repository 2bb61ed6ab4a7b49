"""Predictive checks: a statistic of the data, against the same statistic of replicates."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from bmodel.api.assessment.draws import Selection
from bmodel.api.assessment.simulation import prior_of
from bmodel.api.fit import Fit
from bmodel.api.model import Model
from bmodel.api.results.table import Record, Table
from bmodel.dsl.binding.build import Bound
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.rows import Floats, Mask, concat_indices, ints, mask_of
from bmodel.dsl.ir.steps import Combine, Wired
from bmodel.dsl.lowering.densities import shaped
from bmodel.dsl.lowering.formulas import operate
from bmodel.dsl.predictive.grafting import graft, matching
from bmodel.dsl.predictive.observations import Names, as_list, names_of_nodes
from bmodel.dsl.predictive.replication import Outcomes, Replica, completed, outcomes_of, replica_of
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import listed
from bmodel.runtime.assessment.log_likelihoods import most_for
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.statistics.mixing import mean_error, varies

if TYPE_CHECKING:
    from bmodel.plots.figures import Plot

LEAST_ROUNDING = 1e-14  # relative to a statistic
MOST_ROUNDING = 1e-11
TIE_SHARE = 1e-6  # of the median difference between a replicate and the data
USUAL: dict[str, Combine] = {"mean": "add", "sd": "add", "min": "min", "max": "max"}


@dataclass(repr=False, eq=False, kw_only=True)
class PredictiveCheck(Table):
    """`observed` and `replicated` have each statistic's values, as (chains, draws)."""

    observed: dict[str, Floats]
    replicated: dict[str, Floats]

    key: ClassVar[str] = "statistic"
    formats: ClassVar[dict[str, str]] = {"p_above": ".4f", "p_below": ".4f", "mcse": ".4f"}

    def plot(self) -> "Plot":
        from bmodel.plots.statistics import statistics_plot

        tails = {name: row["p_above"] for name, row in self.rows.items()}
        return statistics_plot(self.observed, self.replicated, tails)


def statistics_in(bound: Bound, outcomes: Outcomes, texts: list[str]) -> Selection:
    chosen = Selection(bound)
    for text in texts:
        chosen.expression(text)
    builder, own = chosen.builder, matching(outcomes.bound.graph, bound.graph)
    for name, cells in () if texts else outcomes.cells.items():
        if len(cells) <= 1:
            chosen.variable(name, bound.graph.mask(own[cells]))
            continue
        values = shaped(1, cells.shape, builder.memory.read(own[cells]))
        is_binary = np.isin(outcomes.bound.graph.memory.values[cells], (0, 1)).all()
        for kind, combine in list(USUAL.items())[: 1 if is_binary else None]:
            value = values if kind in ("min", "max") else operate(builder, kind, values)
            cell = builder.store(builder.reduce(combine, value), 1)
            chosen.add(f"{kind}({name})", ints(cell), [f"{kind}({name})"])
    return chosen


def check_varying(chosen: Selection, outcomes: Outcomes) -> None:
    graph, size = chosen.bound.graph, chosen.builder.memory.size
    data = mask_of(size, *(graph.memory.variables[name].cells for name in outcomes.cells))
    flow: Flow[Wired] = Flow([*graph.steps, *chosen.builder.steps], size)
    below = flow.below(data & ~chosen.builder.memory.known)
    for text, places in chosen.places.items():
        if not below[chosen.cells[places[places >= 0]]].any():
            message = f"{text} does not depend on {listed(list(outcomes.cells))}"
            raise ModelError(f"{message}, so it is the same in every replicate")


def ties_of(observed: Floats, replicated: Floats) -> Mask:
    """The same sum, added up in another order, must still count as a tie.

    Far from 0, real differences can be as small as rounding might be. So the tolerance is also kept
    far below the typical difference.
    """
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(np.abs(replicated - observed), nan=np.inf, posinf=np.inf)
        typical = np.median(gaps, axis=(1, 2), keepdims=True)
        size = np.nan_to_num(np.abs(observed), posinf=0)
        tolerance = np.clip(TIE_SHARE * typical, LEAST_ROUNDING * size, MOST_ROUNDING * size)
    return np.asarray((replicated == observed) | (gaps <= tolerance))


def rows_of(observed: Floats, replicated: Floats) -> list[Record]:
    """Each statistic's row of the table, from its values as (statistics, chains, draws)."""
    flat = replicated.reshape(len(replicated), -1)
    defined = ~np.isnan(observed) & ~np.isnan(replicated)
    tied = ties_of(observed, replicated)
    above, below = (tied | (replicated > observed)), (tied | (replicated < observed))
    count, ordered = defined.sum(axis=(1, 2)), np.sort(flat, axis=1)
    ends = ints((~np.isnan(flat)).sum(axis=1, keepdims=True) * [0.025, 0.5, 0.975])
    low, middle, high = np.take_along_axis(ordered, ends, axis=1).T
    with np.errstate(all="ignore"):
        columns = {
            "observed": np.where(defined, observed, 0).sum(axis=(1, 2)) / count,
            "q2.5": low,
            "q50": middle,
            "q97.5": high,
            "p_above": above.sum(axis=(1, 2)) / count,
            "p_below": below.sum(axis=(1, 2)) / count,
            "mcse": np.fmax(mean_error(above.astype(np.float64)) * flat.shape[1], 1) / count,
        }
    return [
        dict(zip(columns, row, strict=True)) for row in np.array([*columns.values()]).T.tolist()
    ]


def on_gaps(outcomes: Outcomes, named: bool) -> list[str]:
    """What stands in for the values that the data lack."""
    graph, censored = outcomes.bound.graph, outcomes.roles.censored
    missing = graph.mask(graph.state) & ~graph.mask(*(node.first for node in censored))
    gaps = [n for n in outcomes.cells if missing[graph.memory.variables[n].cells].any()]
    hidden = [name for name in names_of_nodes(censored) if name in outcomes.cells]
    notes = [f"Censored values of {listed(hidden)} are drawn within their bounds."] * bool(hidden)
    if covariates := names_of_nodes(outcomes.roles.covariates):
        notes.append(f"Taken as covariates, and not replicated: {listed(covariates)}.")
    how = "drawn from the model" if named else "left out"
    return notes + [f"Missing values of {listed(gaps)} are {how}."] * bool(gaps)


def compared(
    run: Posterior,
    outcomes: Outcomes,
    statistics: Names,
    real: Replica,
    fake: Replica,
    notes: list[str],
) -> PredictiveCheck:
    """Both sides of each comparison come from one draw of the parameters."""
    if not outcomes.roles.counted:
        raise ModelError("the model has no observations to check")
    run = run.scratch()
    cells, steps = [], []
    for side in (real, fake):
        chosen = statistics_in(side.bound, outcomes, as_list(statistics))
        own = [*side.steps, *chosen.builder.steps]
        moved, more = graft(run.graph.memory, chosen.builder.memory, own, chosen.cells, side.source)
        cells.append(moved)
        steps += more
    check_varying(chosen, outcomes)
    names, values = (
        chosen.names,
        run.derive(concat_indices(cells), steps, most_for(run, 4 * len(moved))),
    )
    observed, replicated = np.split(values, 2)
    count, undefined = observed[0].size, np.isnan(observed) | np.isnan(replicated)
    lead = f"{count:,} replicates of {listed(list(outcomes.cells))}. p_above is the share whose "
    notes = [lead + "statistic is at least the observed one, and p_below at most.", *notes]
    notes += on_gaps(outcomes, bool(statistics))
    with np.errstate(invalid="ignore"):  # a vague prior can give infinite statistics
        if varies(observed).any():
            notes.append("Where the observed value varies from draw to draw, its mean is shown.")
    warnings = [
        f"{names[k]} is undefined in {undefined[k].sum():,} draws, which are left out."
        for k in np.flatnonzero(undefined.any(axis=(1, 2)))[:5]
    ]
    return PredictiveCheck(
        rows=dict(zip(names, rows_of(observed, replicated), strict=True)),
        notes=notes,
        warnings=warnings,
        observed=dict(zip(names, observed, strict=True)),
        replicated=dict(zip(names, replicated, strict=True)),
    )


def as_it_is(bound: Bound, run: Posterior) -> Replica:
    return Replica(bound, list(bound.graph.steps), matching(bound.graph, run.bound.graph))


def posterior_check(fit: Fit, statistics: Names, observed: Names, fresh: Names) -> PredictiveCheck:
    run, outcomes = fit.posterior, outcomes_of(fit.posterior.bound, fit.model.program, observed)
    replica = replica_of(outcomes, fresh)
    notes = [f"Drawn anew in each: {listed(as_list(fresh))}."] * bool(fresh)
    if why := replica.frozen:
        notes.append(f"What the model computes from the data keeps its observed value, as {why}.")
    return compared(run, outcomes, statistics, as_it_is(run.bound, run), replica, notes)


def prior_check(
    model: Model, statistics: Names, draws: int, given: object, observed: Names, seed: int | None
) -> PredictiveCheck:
    prior = prior_of(model, draws, given, observed, seed)
    real, fake = (
        completed(prior.outcomes, prior.run.bound.graph),
        as_it_is(prior.run.bound, prior.run),
    )
    return compared(prior.run, prior.outcomes, statistics, real, fake, prior.notes)
