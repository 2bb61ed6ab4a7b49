"""Draws from the prior, and fake data."""

import warnings
from dataclasses import dataclass

import numpy as np

from bmodel.api.assessment.data_sets import DataSets
from bmodel.api.assessment.draws import Draws, Selection
from bmodel.api.inference.refits import checked, fitted, with_bound
from bmodel.api.model import Model
from bmodel.dsl.binding.build import Bound
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices
from bmodel.dsl.predictive.editing import computed_names, values_of
from bmodel.dsl.predictive.grafting import graft, matching
from bmodel.dsl.predictive.observations import Names, as_list, check_names, names_of_nodes
from bmodel.dsl.predictive.replication import Outcomes, obstacle, outcomes_of
from bmodel.dsl.quantities.monitors import Monitors, default_monitors
from bmodel.files import read_data
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import listed
from bmodel.runtime.mcmc.initialisation.inits import given_cells
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.progress import SamplingNotice
from bmodel.runtime.settings import whole

MOST_DRAWS, MOST_VALUES, THINNING, WILD = 10_000_000, 250_000_000, 25, 1e15


@dataclass(frozen=True)
class Prior:
    """Draws of the model without its outcomes, with the `given` variables held fixed."""

    outcomes: Outcomes
    run: Posterior
    given: list[str]
    notes: list[str]
    independent: bool

    def parameters(self, monitor: Names) -> Selection:
        """By default, what a fit would monitor."""
        chosen, old, graph = Selection(self.run.bound), self.outcomes.bound, self.run.bound.graph
        for text in as_list(monitor):
            chosen.expression(text)
        if monitor is None:
            wanted = graph.mask(matching(old.graph, graph)[default_monitors(old).cells])
            for name in dict.fromkeys(each.target.name for each in old.relations):
                if name in graph.memory.variables and name not in self.outcomes.cells:
                    chosen.variable(name, wanted)
        return chosen

    def values(self, chosen: Selection, more: Ints) -> Floats:
        """Of the chosen cells and then the others, jointly, as (cells, 1, draws)."""
        cells, count = np.append(chosen.cells, more), self.run.draws.count
        if len(cells) * count > MOST_VALUES:
            message = f"{count:,} draws of {len(cells):,} values are too many to keep"
            raise ModelError(message, hint=f"Ask for at most {MOST_VALUES // len(cells):,}.")
        built = chosen.builder
        run = self.run.scratch()
        return run.derive(*graft(run.graph.memory, built.memory, built.steps, cells))


def fixed_values(bound: Bound, given: object) -> dict[str, Floats]:
    values, memory = read_data(given).variables, bound.graph.memory
    check_names(values, memory.variables, "a variable of the model")
    (cells, numbers), whole_memory = given_cells(bound, values, "a value"), memory.values.copy()
    whole_memory[cells] = numbers
    tables, set_now = (
        {name: memory.variables[name].cells for name in values},
        bound.graph.mask(cells),
    )
    return {
        name: np.where(set_now[table], whole_memory[table], values_of(bound, name))
        for name, table in tables.items()
    }


def prior_of(model: Model, draws: int, given: object, observed: Names, seed: int | None) -> Prior:
    if whole("draws", draws, 1) > MOST_DRAWS:
        raise ModelError(f"at most {MOST_DRAWS:,} can be drawn from the prior, not {draws:,}")
    outcomes = outcomes_of(model.bound, model.program, observed)
    for node in outcomes.staying if observed is None else ():
        reason = obstacle(model.bound, node) or "another relation for it has no draws"
        hint = "If it is part of the prior, name the observed variables to simulate."
        raise ModelError(f"{node.name} cannot be simulated: {reason}", node.span, hint=hint)
    fixed = fixed_values(model.bound, given)
    for name in fixed.keys() & outcomes.cells.keys():
        raise ModelError(f"{name} is to be simulated, so it cannot be given too")
    blank = with_bound(model, outcomes.blank(fixed))
    for node in blank.bound.graph.nodes:
        if (node.distribution.improper or node.ring) and not node.observed:
            message = f"{node.name} has an improper prior, so it cannot be simulated"
            raise ModelError(message, node.span, hint="Give it a value, or a proper prior.")
    sampled = blank._reductions.plain.state
    sampling = checked({"draws": draws, "chains": 1, "seed": seed})
    sampling |= {"thin": THINNING} if len(sampled) else {"plan": "gibbs"}
    run = fitted(blank, sampling, Monitors(concat_indices([]))).posterior
    kept = [*outcomes.staying, *outcomes.roles.covariates, *outcomes.roles.constraints]
    held = [*fixed, *names_of_nodes(kept)]
    notes = [
        f"Drawn from the prior{f', given {listed(held)}' * bool(held)}; seed {run.settings.seed}."
    ]
    if chained := bool(len(sampled) and run.graph.unknowns):
        names = listed(names_of_nodes(each.node for each in blank._reductions.plain.unknowns))
        notes.append(
            f"That needs a Markov chain for {names}, which was thinned to 1 in {THINNING}."
        )
    return Prior(outcomes, run, list(fixed), notes, not chained)


def simulate(
    model: Model, draws: int, given: object, monitor: Names, observed: Names, seed: int | None
) -> Draws:
    prior = prior_of(model, draws, given, observed, seed)
    chosen = prior.parameters(monitor)
    for name in prior.outcomes.cells if monitor is None else ():
        chosen.variable(name)
    if not chosen.names:
        raise ModelError("there is nothing to simulate")
    return chosen.drawn(prior.values(chosen, concat_indices([])), prior.notes, prior.independent)


def worlds(prior: Prior, chosen: Selection) -> tuple[Draws, Ints, Floats]:
    """Joint draws of the chosen cells, and of all the original model's `~` cells, by draw."""
    old = prior.outcomes.bound.graph
    cells = concat_indices(node.cells for node in old.nodes)
    own = matching(old, prior.run.bound.graph)[cells]
    values, count = prior.values(chosen, own), len(chosen.names)
    data = np.isin(cells, concat_indices(prior.outcomes.cells.values()))
    if wild := (~(np.abs(values[count:, 0]) < WILD))[data].any(axis=0).sum():
        message = (
            f"{wild:,} of the {values.shape[2]:,} fake data sets have values that are undefined "
            f"or beyond {WILD:g}. The prior may be too vague: narrow it, or give values"
        )
        warnings.warn(message, SamplingNotice, stacklevel=4)
    return chosen.drawn(values[:count].copy(), [], prior.independent), cells, values[count:, 0].T


def in_memory(bound: Bound, cells: Ints, world: Floats) -> Floats:
    values = bound.graph.memory.values.copy()
    values[cells] = world
    return values


def fake_data(
    model: Model, sets: int, given: object, monitor: Names, observed: Names, seed: int | None
) -> DataSets:
    prior, bound = prior_of(model, whole("sets", sets, 1), given, observed, seed), model.bound
    made_here = computed_names(bound) | (bound.scope.data.keys() - model.data.variables.keys())
    for name in (prior.outcomes.cells.keys() & made_here) - model.data.variables.keys():
        hint = f"Simulate {name} itself, or do that step outside the model."
        raise ModelError(f"the model computes {name}, so no data set can give it", hint=hint)
    truth, cells, drawn = worlds(prior, prior.parameters(monitor))
    made = [prior.outcomes.data_set(in_memory(bound, cells, world)) for world in drawn]
    for name in made[0].keys() & computed_names(bound):  # its <- cells stay the model's to give
        gaps = ~np.isin(bound.graph.memory.variables[name].cells, cells)
        gaps &= np.isnan(model.data.variables[name].values.reshape(gaps.shape))
        for each in made:
            each[name][gaps] = np.nan
    return DataSets(model.data.variables, made, truth, prior.notes)
