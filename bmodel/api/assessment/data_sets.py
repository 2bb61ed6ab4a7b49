"""Data sets that a model made: fake ones, or the real one with its gaps filled."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any

import numpy as np

from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.results.draws import Draws
from bmodel.api.results.tabular import frame_of
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.predictive.editing import values_of
from bmodel.files.text import AnyPath
from bmodel.files.writing.records import as_given, data_columns, write_data_sets
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.assessment.log_likelihoods import chains_and_draws
from bmodel.runtime.settings import whole

MOST_SHOWN = 12  # values of each variable


@dataclass(frozen=True, repr=False, eq=False)
class DataSets(Sequence[dict[str, Floats]]):
    """A list of data sets, each of which maps every name in the data to an array."""

    shared: dict[str, Datum]  # the real data
    made: list[dict[str, Floats]]  # for each set, the variables that take their place
    truth: Draws | None = None  # for fake data, the values that made each set
    notes: list[str] = field(default_factory=list)

    def variables(self, place: int) -> dict[str, Datum]:
        """One whole set, with the real data's labels."""
        usable = {name: datum for name, datum in self.shared.items() if not datum.problem}
        return usable | {
            name: replace(usable.get(name) or Datum(values), values=values)
            for name, values in self.made[place].items()
        }

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return [self[each] for each in range(len(self))[place]]
        return {name: as_given(datum) for name, datum in self.variables(place).items()}

    def __len__(self) -> int:
        return len(self.made)

    def save(self, path: AnyPath) -> None:
        """Write one .csv table, or a .json or .R file for each, numbered if there are several."""
        sets = [self.variables(place) for place in range(len(self))]
        write_data_sets(path, sets, list(self.made[0]))

    def to_dataframe(self) -> Any:
        """The rows of all the sets, numbered in the column `.set` if there are several."""
        sets = [self.variables(place) for place in range(len(self))]
        return frame_of(data_columns(sets, list(self.made[0])))

    def to_json(self) -> dict[str, Any]:
        truth = {name: self.truth[name].tolist() for name in self.truth.names} if self.truth else {}
        sets = [{name: values.tolist() for name, values in each.items()} for each in self.made]
        return {"sets": sets, "truth": truth, "notes": self.notes}

    def __repr__(self) -> str:
        truth = {name: draws[0] for name, draws in self.truth.items()} if self.truth else {}
        lines = [
            f"  {name}: {_first_values(np.asarray(values))}"
            for name, values in (truth | self.made[0]).items()
        ]
        title = "1 data set:" if len(self) == 1 else f"{len(self):,} data sets. The first:"
        return "\n".join([title, *lines, *self.notes])


def _first_values(values: Floats) -> str:
    texts = [f"{value:.4g}".replace("nan", "NA") for value in values.flat[:MOST_SHOWN]]
    if values.size > MOST_SHOWN:
        texts.append("...")
    return " ".join(texts)


def impute(fit: FitRecord, sets: int) -> DataSets:
    """Copies of the data, each with one posterior draw in place of the missing values."""
    posterior = fit.posterior
    graph = posterior.bound.graph
    data = fit.model.data.variables
    unknown = graph.mask(graph.state)
    tables = {
        name: variable.cells
        for name, variable in graph.memory.variables.items()
        if name in data and unknown[variable.cells].any()
    }
    if not tables:
        message = "the data have no gaps for the model to fill"
        hint = "A value is imputed if it is NA in the data, and the model has a ~ for it."
        raise ModelError(message, hint=hint, code=Code.UNSUPPORTED)
    chains, draws = chains_and_draws(posterior)
    if whole("sets", sets, 1) > chains * draws:
        message = f"the fit has only {chains * draws:,} draws for {sets:,} data sets"
        raise ModelError(message, code=Code.LIMIT)
    gaps = np.concatenate([table[unknown[table]] for table in tables.values()])
    # Even spacing may give only half as many draws as are asked for.
    columns = posterior.derive(gaps, most=min(2 * ceil(sets / chains), draws))
    given = {name: values_of(posterior.bound, name) for name in tables}
    values = np.full(graph.memory.size, np.nan)
    made = []
    for draw in columns.transpose(2, 1, 0).reshape(-1, len(gaps))[-sets:]:
        values[gaps] = draw
        made.append(
            {
                name: np.where(unknown[table], values[table], given[name])
                for name, table in tables.items()
            }
        )
    note = f"Each has one posterior draw of the {len(gaps):,} missing values."
    return DataSets(data, made, notes=[note])
