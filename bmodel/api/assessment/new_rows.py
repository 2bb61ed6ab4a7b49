"""Predictions for new rows and new groups, from the draws that a fit already has."""

import numpy as np

from bmodel.api.assessment.selection import Selection
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.results.draws import Draws
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.new_data.updating import row_count
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.predictive.forecasting import forecast, with_new_rows
from bmodel.dsl.predictive.grafting import graft, prediction_for
from bmodel.dsl.predictive.observations import Names, as_list, names_of_nodes, predictor_names
from bmodel.dsl.predictive.replication import Replica
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import listed
from bmodel.runtime.assessment.log_likelihoods import draws_that_fit

Variables = dict[str, Datum]


def predict(fit: FitRecord, data: object, monitor: Names) -> Draws:
    """Draw what new rows of data add to the model, at each of the fit's draws."""
    model = fit.model
    posterior = fit.posterior.scratch()
    bound = posterior.bound
    old = model.data.variables
    new = model.read_ordered(data)
    variables = with_new_rows(model.program, bound.scope.library, old, new)
    hidden = _hide_answers(bound, old, new, variables)
    informed = posterior.reductions.plain.state
    one_draw = posterior.derive(informed, most=1)[:, 0, 0]
    replica = forecast(bound, model.program, variables, model.recipe.seed, informed, one_draw)

    graph = replica.bound.graph
    drawn_anew = (replica.source < 0) & ~graph.memory.known
    grown = names_of_nodes(node for node in graph.nodes if drawn_anew[node.cells].any())
    texts = as_list(monitor) or [name for name in grown if name in old] or grown
    if not texts:
        message = "the new data give the model nothing new to predict"
        hint = "Do the model's loops end at a size in the data, such as N? Or name what to monitor."
        raise ModelError(message, hint=hint, code=Code.UNSUPPORTED)
    chosen = _select_new_parts(bound.graph, replica, texts)
    cells, steps = graft(
        posterior.graph.memory,
        chosen.builder.memory,
        [*replica.steps, *chosen.builder.steps],
        chosen.cells,
        replica.source,
        prediction_for(new),
    )
    columns = posterior.derive(cells, steps, most=draws_that_fit(posterior, len(chosen.cells)))

    notes = []
    if grown:
        notes.append(f"Drawn anew at each posterior draw: the new elements of {listed(grown)}.")
    if hidden:
        notes.append(f"The new data's own {listed(hidden)} was not used.")
    return chosen.as_draws(columns, notes, independent=False)


def _hide_answers(
    bound: BoundModel, old: Variables, new: Variables, joined: Variables
) -> list[str]:
    """Blank the new rows' outcomes in `joined`, and name them. Test data may come with those."""
    outcomes = set(names_of_nodes(bound.graph.nodes)) - predictor_names(bound)
    in_both = sorted(outcomes & new.keys() & old.keys())
    appended = [name for name in in_both if joined[name] is not new[name]]
    for name in appended:
        joined[name].values[row_count(old[name]) :] = np.nan
    return appended


def _select_new_parts(before: Graph, replica: Replica, texts: list[str]) -> Selection:
    """The expressions, with only the new elements of a variable that has any."""
    after = replica.bound.graph
    is_new = replica.source < 0
    chosen = Selection(replica.bound)
    for text in texts:
        variable = after.memory.variables.get(text) if isinstance(text, str) else None
        if variable and is_new[variable.cells].any():
            # A variable with no more rows than before has grown along another axis.
            first_row = _rows_of(before, text) % _rows_of(after, text)
            chosen.add_variable(text, is_new, first_row)
        else:
            chosen.add_expression(text)
    return chosen


def _rows_of(graph: Graph, name: str) -> int:
    variable = graph.memory.variables.get(name)
    if variable is None:
        return 0
    return variable.shape[0] if variable.shape else 1
