"""Predictive checks: a statistic of the data, against the same statistic of replicates."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Unpack

import numpy as np

from bmodel.api.assessment.selection import Selection
from bmodel.api.assessment.simulation import draw_prior
from bmodel.api.assessment.statistics import Statistics
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.inference.model_record import ModelRecord
from bmodel.api.results.levels import Level, Quantiles, quantiles_for
from bmodel.api.results.table import Record, Table, records_of
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.rows import Floats, Mask, concat_indices, ints, mask_of
from bmodel.dsl.ir.steps import Step, Wired
from bmodel.dsl.predictive.grafting import graft, matching_cells
from bmodel.dsl.predictive.observations import Names, as_list, names_of_nodes
from bmodel.dsl.predictive.replication import Outcomes, Replica, fill_gaps, outcomes_of, replica_of
from bmodel.files.values.columns import variable_name
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import listed
from bmodel.runtime.assessment.log_likelihoods import draws_that_fit
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.statistics.mixing import mean_error, varies

if TYPE_CHECKING:
    from bmodel.plots.figures import Plot
    from bmodel.plots.looks import Look

LEAST_ROUNDING = 1e-14  # relative to a statistic
MOST_ROUNDING = 1e-11
TIE_SHARE = 1e-6  # of the median difference between a replicate and the data
MOST_WARNINGS = 5  # on statistics that are undefined
COPIES = 4  # arrays of each statistic's draws that the table needs at once


@dataclass(repr=False, eq=False, kw_only=True)
class PredictiveCheck(Table):
    """Where each statistic of the data falls among those of the replicates."""

    observed: dict[str, Floats]  # each statistic's values, as (chains, draws)
    replicated: dict[str, Floats]

    key: ClassVar[str] = "statistic"
    formats: ClassVar[dict[str, str]] = {"p_above": ".4f", "p_below": ".4f", "mcse": ".4f"}

    def plot(self, **look: Unpack["Look"]) -> "Plot":
        from bmodel.plots.statistics import statistics_plot

        tails = {name: row["p_above"] for name, row in self.rows.items()}
        return statistics_plot(self.observed, self.replicated, tails).styled(**look)


def posterior_check(
    fit: FitRecord,
    statistics: Names,
    observed: Names,
    fresh: Names,
    by: Names = None,
    level: Level = None,
) -> PredictiveCheck:
    """Compare the data with a replicate at each of a fit's draws."""
    posterior = fit.posterior
    outcomes = outcomes_of(posterior.bound, fit.model.program, observed)
    replica = replica_of(outcomes, fresh)
    notes = []
    if fresh:
        notes.append(f"Drawn anew in each: {listed(as_list(fresh))}.")
    if why := replica.frozen:
        notes.append(f"What the model computes from the data keeps its observed value, as {why}.")
    real = _unchanged(posterior.bound)
    return _check(posterior, outcomes, statistics, real, replica, notes, by, level)


def prior_check(
    model: ModelRecord,
    statistics: Names,
    draws: int,
    given: object,
    observed: Names,
    seed: int | None,
    by: Names = None,
    level: Level = None,
) -> PredictiveCheck:
    """Compare the data with data sets that are drawn from the prior."""
    prior = draw_prior(model, draws, given, observed, seed)
    real = fill_gaps(prior.outcomes, prior.sample.bound.graph)
    fake = _unchanged(prior.sample.bound)
    return _check(prior.sample, prior.outcomes, statistics, real, fake, prior.notes, by, level)


def _unchanged(bound: BoundModel) -> Replica:
    """The sampled model itself, as one side of a check."""
    return Replica(bound, list(bound.graph.steps), matching_cells(bound.graph, bound.graph))


def _check(
    posterior: Posterior,
    outcomes: Outcomes,
    statistics: Names,
    real: Replica,
    fake: Replica,
    notes: list[str],
    by: Names,
    level: Level,
) -> PredictiveCheck:
    """Compare the statistics of two sides, which share each draw of the parameters."""
    if not outcomes.roles.counted:
        raise ModelError("the model has no observations to check", code=Code.UNSUPPORTED)
    quantiles = quantiles_for(level)
    columns = [variable_name(str(heading)) for heading in as_list(by)]
    posterior = posterior.scratch()
    cells = []
    steps: list[Step] = []
    for side in (real, fake):
        chosen = Statistics(side.bound, outcomes, as_list(statistics), columns)
        side_cells, side_steps = graft(
            posterior.graph.memory,
            chosen.builder.memory,
            [*side.steps, *chosen.builder.steps],
            chosen.cells,
            side.source,
        )
        cells.append(side_cells)
        steps += side_steps
    _check_varying(chosen, outcomes)
    names = chosen.names
    most = draws_that_fit(posterior, COPIES * len(names))
    observed, replicated = np.split(posterior.derive(concat_indices(cells), steps, most), 2)

    lead = (
        f"{observed[0].size:,} replicates of {listed(list(outcomes.cells))}. p_above is the share "
        "whose statistic is at least the observed one, and p_below at most."
    )
    notes = [lead, *notes, *_notes_on_gaps(outcomes, are_drawn=bool(statistics))]
    with np.errstate(invalid="ignore"):  # a vague prior can give infinite statistics
        if varies(observed).any():
            notes.append("Where the observed value varies from draw to draw, its mean is shown.")
    undefined = (np.isnan(observed) | np.isnan(replicated)).sum(axis=(1, 2))
    warnings = [
        f"{names[place]} is undefined in {undefined[place]:,} draws, which are left out."
        for place in np.flatnonzero(undefined)[:MOST_WARNINGS]
    ]
    return PredictiveCheck(
        rows=dict(zip(names, _rows_of(observed, replicated, quantiles), strict=True)),
        labels=chosen.labels,
        coordinates=chosen.coordinates,
        notes=notes,
        warnings=warnings,
        observed=dict(zip(names, observed, strict=True)),
        replicated=dict(zip(names, replicated, strict=True)),
    )


def _check_varying(chosen: Selection, outcomes: Outcomes) -> None:
    """Raise if some statistic does not depend on the replicated data."""
    graph = chosen.bound.graph
    memory = chosen.builder.memory
    data = mask_of(memory.size, *(graph.memory.variables[name].cells for name in outcomes.cells))
    flow: Flow[Wired] = Flow([*graph.steps, *chosen.builder.steps], memory.size)
    dependent = flow.below(data & ~memory.known)
    for text, places in chosen.places.items():
        if not dependent[chosen.cells[places[places >= 0]]].any():
            raise ModelError(
                f"{text} does not depend on {listed(list(outcomes.cells))}, "
                "so it is the same in every replicate",
                code=Code.OPTION,
            )


def _ties_of(observed: Floats, replicated: Floats) -> Mask:
    """Where the two are equal, as the same sum is when it is added up in another order.

    Far from 0, real differences can be as small as rounding might be. So the tolerance is also kept
    far below the typical difference.
    """
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(np.abs(replicated - observed), nan=np.inf, posinf=np.inf)
        typical = np.median(gaps, axis=(1, 2), keepdims=True)
        size = np.nan_to_num(np.abs(observed), posinf=0)
        tolerance = np.clip(TIE_SHARE * typical, LEAST_ROUNDING * size, MOST_ROUNDING * size)
    return np.asarray((replicated == observed) | (gaps <= tolerance))


def _rows_of(observed: Floats, replicated: Floats, quantiles: Quantiles) -> list[Record]:
    """Each statistic's row of the table, from its values as (statistics, chains, draws)."""
    defined = ~np.isnan(observed) & ~np.isnan(replicated)
    count = defined.sum(axis=(1, 2))
    tied = _ties_of(observed, replicated)
    above = tied | (replicated > observed)
    below = tied | (replicated < observed)
    ordered = np.sort(replicated.reshape(len(replicated), -1), axis=1)  # with NaN last
    ranks = ints((~np.isnan(ordered)).sum(axis=1, keepdims=True) * list(quantiles.values()))
    ends = np.take_along_axis(ordered, ranks, axis=1).T
    with np.errstate(all="ignore"):
        error_in_draws = mean_error(above.astype(np.float64)) * ordered.shape[1]
        columns = {
            "observed": np.where(defined, observed, 0).sum(axis=(1, 2)) / count,
            **dict(zip(quantiles, ends, strict=True)),
            "p_above": above.sum(axis=(1, 2)) / count,
            "p_below": below.sum(axis=(1, 2)) / count,
            "mcse": np.fmax(error_in_draws, 1) / count,
        }
    return records_of(columns)


def _notes_on_gaps(outcomes: Outcomes, are_drawn: bool) -> list[str]:
    """What stands in for the values that the data lack."""
    graph = outcomes.bound.graph
    censored = outcomes.roles.censored
    notes = []
    if names := [name for name in names_of_nodes(censored) if name in outcomes.cells]:
        notes.append(f"Censored values of {listed(names)} are drawn within their bounds.")
    if names := names_of_nodes(outcomes.roles.covariates):
        notes.append(f"Taken as covariates, and not replicated: {listed(names)}.")
    missing = graph.mask(graph.state) & ~graph.mask(*(node.first for node in censored))
    variables = graph.memory.variables
    if names := [name for name in outcomes.cells if missing[variables[name].cells].any()]:
        how = "drawn from the model" if are_drawn else "left out"
        notes.append(f"Missing values of {listed(names)} are {how}.")
    return notes
