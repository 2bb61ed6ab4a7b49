"""Predictions for new rows and new groups, from the draws that a fit already has."""

from dataclasses import replace

import numpy as np

from bmodel.api.assessment.new_table import NewTable, Variables, columns_shown
from bmodel.api.assessment.poststratification import add_averages, checked_weights
from bmodel.api.assessment.selection import Selection
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.results.coordinates import Columns, unused_heading
from bmodel.api.results.levels import Level
from bmodel.api.results.prediction import Prediction
from bmodel.api.results.summary import summary_quantiles
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.new_data.updating import row_count
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.predictive.forecasting import forecast, with_new_rows
from bmodel.dsl.predictive.grafting import graft, prediction_for
from bmodel.dsl.predictive.grouping import Groups, check_one_each
from bmodel.dsl.predictive.observations import Names, as_list, names_of_nodes, predictor_names
from bmodel.dsl.predictive.replication import Replica
from bmodel.files.values.objects import datum_of
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import listed
from bmodel.runtime.assessment.log_likelihoods import draws_that_fit


def predict(
    fit: FitRecord,
    data: object,
    monitor: Names = None,
    expected: bool | None = None,
    weights: object = None,
    by: Names = None,
    level: Level = None,
) -> Prediction:
    """Draw what new rows of data add to the model, at each of the fit's draws."""
    summary_quantiles(level)  # a mistake in it should not wait for the work
    pooled = weights is not None or bool(as_list(by))
    expected = pooled if expected is None else expected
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
    texts = as_list(monitor) or _outcomes_among(grown, old, graph, expected)
    means = [name for name in grown if name in texts] if expected else []
    chosen = _select_new_parts(bound.graph, replica, texts, means)
    table = NewTable(model, data, new)
    if weights is not None and not isinstance(weights, str):
        heading = unused_heading("weights", {*old, *new})
        table = replace(table, given=new | {heading: datum_of(heading, weights, "the call")})
        weights = heading
    rows = _rows_beside(chosen, table, bound.graph)
    frame = None
    if pooled:
        chosen, beside = _post_stratify(chosen, table, rows, weights, as_list(by))
    else:
        beside = {name: columns_shown(own) for name, own in rows.items() if own}
        frames = [table.frame_of(own) for own in rows.values()]
        frame = frames[0] if frames and all(each is frames[0] for each in frames) else None
    cells, steps = graft(
        posterior.graph.memory,
        chosen.builder.memory,
        [*replica.steps, *chosen.builder.steps],
        chosen.cells,
        replica.source,
        prediction_for(new),
    )
    columns = posterior.derive(cells, steps, most=draws_that_fit(posterior, len(chosen.cells)))

    notes = [_note_on_pooling(weights, as_list(by))] if pooled else []
    notes += _notes_on_nodes(means, grown, hidden)
    return Prediction(
        chosen.names,
        columns,
        chosen.places,
        chosen.labels,
        notes,
        independent=False,
        axes=chosen.axes,
        level=level,
        beside=beside,
        frame=frame,
        pooled=pooled,
    )


def _outcomes_among(grown: list[str], old: Variables, graph: Graph, expected: bool) -> list[str]:
    """What to predict by default, of the variables that have new elements."""
    if not grown:
        message = "the new data give the model nothing new to predict"
        hint = "Do the model's loops end at a size in the data, such as N? Or name what to monitor."
        raise ModelError(message, hint=hint, code=Code.UNSUPPORTED)
    # Whether a value will be censored has no expected value of its own.
    signals = {node.name for node in graph.nodes if expected and node.distribution.coarsening}
    return [name for name in grown if name in old and name not in signals] or grown


def _note_on_pooling(weights: str | None, by: list[str]) -> str:
    each = f" for each {listed(by)}" if by else ""
    how = f"weighted by {weights}" if weights else "with equal weights"
    return f"Means of the new rows{each}, {how}."


def _notes_on_nodes(means: list[str], grown: list[str], hidden: list[str]) -> list[str]:
    notes = []
    if means:
        notes.append(f"These are expected values of {listed(means)}, not single outcomes.")
    if drawn := [name for name in grown if name not in means]:
        notes.append(f"Drawn anew at each posterior draw: the new elements of {listed(drawn)}.")
    if hidden:
        notes.append(f"The new data's own {listed(hidden)} was not used.")
    return notes


def _rows_beside(chosen: Selection, table: NewTable, before: Graph) -> dict[str, Variables]:
    """For each chosen variable that has new rows, the columns of the new data beside those."""
    found = {}
    for name, places in chosen.places.items():
        added = _rows_of(chosen.bound.graph, name) - _rows_of(before, name)
        if places.ndim and len(places) == added:
            if (rows := table.rows_of(name, added)) is not None:
                found[name] = rows
    return found


def _post_stratify(
    chosen: Selection,
    table: NewTable,
    rows: dict[str, Variables],
    weights: str | None,
    by: list[str],
) -> tuple[Selection, dict[str, Columns]]:
    """The groups' means of all that was chosen, and the columns that say what each group is."""
    averages = Selection(chosen.bound, chosen.builder)
    beside = {}
    for title, places in chosen.places.items():
        if title not in rows or (places < 0).any():
            message = f"{title} does not have a value for each new row, so it cannot be averaged"
            hint = "Name a variable that does. For an expression, add it to the model's loop."
            raise ModelError(message, hint=hint, code=Code.SHAPE)
        count = len(places)
        columns = {
            name: table.column(name, rows[title]) for name in [*by, *filter(None, [weights])]
        }
        for name, column in columns.items():
            check_one_each(name, column, count, "the new data")
        groups = Groups.by({name: columns[name] for name in by}, count)
        counts = checked_weights(weights, columns[weights], groups) if weights else np.ones(count)
        add_averages(averages, title, chosen.cells[places], chosen.axes[title][1:], counts, groups)
        if by:
            beside[title] = groups.columns
    return averages, beside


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


def _select_new_parts(
    before: Graph, replica: Replica, texts: list[str], means: list[str]
) -> Selection:
    """The expressions, with only the new elements of a variable, or for `means` their means."""
    after = replica.bound.graph
    is_new = replica.source < 0
    chosen = Selection(replica.bound)
    for text in texts:
        variable = after.memory.variables.get(text) if isinstance(text, str) else None
        if variable and is_new[variable.cells].any():
            # A variable with no more rows than before has grown along another axis.
            first_row = _rows_of(before, text) % _rows_of(after, text)
            add = chosen.add_expected_values if text in means else chosen.add_variable
            add(text, is_new, first_row)
        else:
            chosen.add_expression(text)
    return chosen


def _rows_of(graph: Graph, name: str) -> int:
    variable = graph.memory.variables.get(name)
    if variable is None:
        return 0
    return variable.shape[0] if variable.shape else 1
