"""Draws from the prior, and fake data."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bmodel.api.assessment.data_sets import DataSets
from bmodel.api.assessment.selection import Selection
from bmodel.api.inference.model_record import ModelRecord
from bmodel.api.inference.refits import checked_sampling, refit
from bmodel.api.results.draws import Draws
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices
from bmodel.dsl.predictive.editing import computed_names, values_of
from bmodel.dsl.predictive.grafting import graft, matching_cells
from bmodel.dsl.predictive.observations import Names, as_list, check_names, names_of_nodes
from bmodel.dsl.predictive.replication import Outcomes, outcomes_of, why_not_simulated
from bmodel.dsl.quantities.monitors import Monitors, default_monitors
from bmodel.files import read_data
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import listed
from bmodel.runtime.mcmc.initialisation.inits import given_cells
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.progress import SamplingNotice
from bmodel.runtime.settings import whole

MOST_DRAWS = 10_000_000
MOST_VALUES = 250_000_000  # draws times scalars, which take 2 GB
THINNING = 25  # of the Markov chain for a prior that cannot be drawn forward
LARGEST_SANE_DATUM = 1e15  # fake data beyond it suggest that the prior is too vague


@dataclass(frozen=True)
class Prior:
    """Draws from a model without its outcomes."""

    outcomes: Outcomes
    sample: Posterior  # of the model in which they are unobserved
    given: list[str]  # the variables that the user held fixed
    notes: list[str]
    independent: bool  # whether the draws come from no Markov chain

    def select_parameters(self, monitor: Names) -> Selection:
        """Those named, or else what a fit would monitor."""
        chosen = Selection(self.sample.bound)
        for text in as_list(monitor):
            chosen.add_expression(text)
        if monitor is None:
            original = self.outcomes.bound
            graph = self.sample.bound.graph
            wanted = graph.mask(
                matching_cells(original.graph, graph)[default_monitors(original).cells]
            )
            for name in dict.fromkeys(each.target.name for each in original.relations):
                if name in graph.memory.variables and name not in self.outcomes.cells:
                    chosen.add_variable(name, wanted)
        return chosen

    def derive(self, chosen: Selection, further_cells: Ints) -> Floats:
        """Joint draws of the chosen cells and then the further ones, as (cells, 1, draws)."""
        cells = np.append(chosen.cells, further_cells)
        count = self.sample.draws.count
        if len(cells) * count > MOST_VALUES:
            message = f"{count:,} draws of {len(cells):,} values are too many to keep"
            hint = f"Ask for at most {MOST_VALUES // len(cells):,}."
            raise ModelError(message, hint=hint, code=Code.LIMIT)
        builder = chosen.builder
        scratch = self.sample.scratch()
        return scratch.derive(*graft(scratch.graph.memory, builder.memory, builder.steps, cells))


class Worlds(NamedTuple):
    """Joint draws of a model's parameters and data."""

    truth: Draws  # of the chosen quantities
    cells: Ints  # all of the model's `~` cells
    values: Floats  # (draws, cells)


def simulate(
    model: ModelRecord, draws: int, given: object, monitor: Names, observed: Names, seed: int | None
) -> Draws:
    """Draw the parameters from the prior, and then the observed variables."""
    prior = draw_prior(model, draws, given, observed, seed)
    chosen = prior.select_parameters(monitor)
    if monitor is None:
        for name in prior.outcomes.cells:
            chosen.add_variable(name)
    if not chosen.names:
        raise ModelError("there is nothing to simulate", code=Code.UNSUPPORTED)
    columns = prior.derive(chosen, concat_indices([]))
    return chosen.as_draws(columns, prior.notes, prior.independent)


def fake_data(
    model: ModelRecord, sets: int, given: object, monitor: Names, observed: Names, seed: int | None
) -> DataSets:
    """Data sets like the real one, with the values that made each."""
    bound = model.bound
    real = model.data.variables
    prior = draw_prior(model, whole("sets", sets, 1), given, observed, seed)
    computed = computed_names(bound)
    for name in prior.outcomes.cells:
        if name not in real and (name in computed or name in bound.scope.data):
            message = f"the model computes {name}, so no data set can give it"
            hint = f"Simulate {name} itself, or do that step outside the model."
            raise ModelError(message, hint=hint, code=Code.UNSUPPORTED)
    worlds = draw_worlds(prior, prior.select_parameters(monitor))
    made = [
        prior.outcomes.data_set(memory_with(bound, worlds.cells, world)) for world in worlds.values
    ]
    for name in made[0].keys() & computed:  # its <- cells stay the model's to give
        gaps = ~np.isin(bound.graph.memory.variables[name].cells, worlds.cells)
        gaps &= np.isnan(real[name].values.reshape(gaps.shape))
        for data_set in made:
            data_set[name][gaps] = np.nan
    return DataSets(real, made, worlds.truth, prior.notes)


def draw_prior(
    model: ModelRecord, draws: int, given: object, observed: Names, seed: int | None
) -> Prior:
    """Sample the model without its outcomes, holding the `given` variables fixed."""
    if whole("draws", draws, 1) > MOST_DRAWS:
        message = f"at most {MOST_DRAWS:,} can be drawn from the prior, not {draws:,}"
        raise ModelError(message, code=Code.LIMIT)
    outcomes = outcomes_of(model.bound, model.program, observed)
    if observed is None:
        _check_all_simulated(model.bound, outcomes)
    fixed = _fixed_values(model.bound, given)
    for name in fixed.keys() & outcomes.cells.keys():
        raise ModelError(f"{name} is to be simulated, so it cannot be given too", code=Code.OPTION)
    blank = model.with_bound(outcomes.blank(fixed))
    _check_proper_unknowns(blank.bound)

    not_forward = blank.reductions.plain  # what is left once all else is drawn forward
    sampling = checked_sampling({"draws": draws, "chains": 1, "seed": seed})
    sampling |= {"thin": THINNING} if len(not_forward.state) else {"plan": "gibbs"}
    posterior = refit(blank, sampling, Monitors(concat_indices([]))).posterior

    kept = [*outcomes.staying, *outcomes.roles.covariates, *outcomes.roles.constraints]
    held = [*fixed, *names_of_nodes(kept)]
    condition = f", given {listed(held)}" if held else ""
    notes = [f"Drawn from the prior{condition}; seed {posterior.settings.seed}."]
    needs_chain = bool(len(not_forward.state) and posterior.graph.unknowns)
    if needs_chain:
        names = listed(names_of_nodes(each.node for each in not_forward.unknowns))
        notes.append(
            f"That needs a Markov chain for {names}, which was thinned to 1 in {THINNING}."
        )
    return Prior(outcomes, posterior, list(fixed), notes, independent=not needs_chain)


def draw_worlds(prior: Prior, chosen: Selection) -> Worlds:
    """At each of the prior's draws, the chosen quantities and all the `~` cells."""
    original = prior.outcomes.bound.graph
    cells = concat_indices(node.cells for node in original.nodes)
    columns = prior.derive(chosen, matching_cells(original, prior.sample.bound.graph)[cells])
    count = len(chosen.names)
    values = columns[count:, 0].T
    is_datum = np.isin(cells, concat_indices(prior.outcomes.cells.values()))
    is_sane = np.abs(values[:, is_datum]) < LARGEST_SANE_DATUM
    if wild := (~is_sane).any(axis=1).sum():
        message = (
            f"{wild:,} of the {len(values):,} fake data sets have values that are undefined or "
            f"beyond {LARGEST_SANE_DATUM:g}. The prior may be too vague: narrow it, or give values"
        )
        warnings.warn(message, SamplingNotice, stacklevel=4)
    return Worlds(chosen.as_draws(columns[:count].copy(), [], prior.independent), cells, values)


def memory_with(bound: BoundModel, cells: Ints, values: Floats) -> Floats:
    """A copy of the model's memory, with these values in these cells."""
    memory = bound.graph.memory.values.copy()
    memory[cells] = values
    return memory


def _fixed_values(bound: BoundModel, given: object) -> dict[str, Floats]:
    """Each given variable in full: the given values, and elsewhere what the data have."""
    variables = bound.graph.memory.variables
    data = read_data(given).variables
    check_names(data, variables, "a variable of the model")
    cells, numbers = given_cells(bound, data, "a value")
    memory = memory_with(bound, cells, numbers)
    is_given = bound.graph.mask(cells)
    tables = {name: variables[name].cells for name in data}
    return {
        name: np.where(is_given[table], memory[table], values_of(bound, name))
        for name, table in tables.items()
    }


def _check_all_simulated(bound: BoundModel, outcomes: Outcomes) -> None:
    for node in outcomes.staying:
        reason = why_not_simulated(bound, node) or "another relation for it has no draws"
        message = f"{node.name} cannot be simulated: {reason}"
        hint = "If it is part of the prior, name the observed variables to simulate."
        raise ModelError(message, node.span, hint=hint, code=Code.UNSUPPORTED)


def _check_proper_unknowns(bound: BoundModel) -> None:
    for node in bound.graph.nodes:
        if (node.distribution.improper or node.ring) and not node.observed:
            message = f"{node.name} has an improper prior, so it cannot be simulated"
            hint = "Give it a value, or a proper prior."
            raise ModelError(message, node.span, hint=hint, code=Code.IMPROPER)
