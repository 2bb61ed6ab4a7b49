"""Predictions for new rows and new groups, from the draws that a fit already has."""

import numpy as np

from bmodel.api.assessment.draws import Draws, Selection
from bmodel.api.fit import Fit
from bmodel.dsl.binding.dialects import ordered_data
from bmodel.dsl.binding.updating import row_count
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.predictive.forecasting import forecast, with_new_rows
from bmodel.dsl.predictive.grafting import graft, prediction_for
from bmodel.dsl.predictive.observations import Names, as_list, covariates, names_of_nodes
from bmodel.files import read_data
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import listed
from bmodel.runtime.assessment.log_likelihoods import most_for


def rows_in(graph: Graph, name: str) -> int:
    variable = graph.memory.variables.get(name)
    return (variable.shape or (1,))[0] if variable else 0


def predict(fit: Fit, data: object, monitor: Names) -> Draws:
    run = fit.posterior.scratch()
    model = fit.model
    given = read_data(data)
    old, new = model.data.variables, ordered_data(given, model.dialect, set(given.variables))[0]
    variables = with_new_rows(model.program, run.bound.scope.library, old, new)
    before = run.bound.graph
    # Test data may come with their answers, which must not stand in for the predictions.
    outcomes = set(names_of_nodes(before.nodes)) - covariates(run.bound)
    answers = [n for n in sorted(outcomes & new.keys() & old.keys()) if variables[n] is not new[n]]
    for name in answers:
        variables[name].values[row_count(old[name]) :] = np.nan
    informed = run.reductions.plain.state
    draw = run.derive(informed, most=1)[:, 0, 0]
    replica = forecast(run.bound, model.program, variables, model.recipe.seed, informed, draw)
    graph, chosen = replica.bound.graph, Selection(replica.bound)
    fresh = (replica.source < 0) & ~graph.memory.known
    grown = names_of_nodes(node for node in graph.nodes if fresh[node.cells].any())
    texts = as_list(monitor) or [name for name in grown if name in old] or grown
    if not texts:
        hint = "Do the model's loops end at a size in the data, such as N? Or name what to monitor."
        raise ModelError("the new data give the model nothing new to predict", hint=hint)
    for text in texts:
        variable = graph.memory.variables.get(text) if isinstance(text, str) else None
        if variable and (replica.source[variable.cells] < 0).any():
            first = rows_in(before, text) % rows_in(graph, text)
            chosen.variable(text, replica.source < 0, first)
        else:
            chosen.expression(text)
    steps = [*replica.steps, *chosen.builder.steps]
    task = graft(
        run.graph.memory,
        chosen.builder.memory,
        steps,
        chosen.cells,
        replica.source,
        prediction_for(new),
    )
    notes = [f"Drawn anew at each posterior draw: the new elements of {listed(grown)}."] * bool(
        grown
    )
    notes += [f"The new data's own {listed(answers)} was not used."] * bool(answers)
    columns = run.derive(*task, most=most_for(run, len(chosen.cells)))
    return chosen.drawn(columns, notes, independent=False)
