"""Data sets that a model made: fake ones, or the real one with its gaps filled."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bmodel.api.assessment.draws import Draws
from bmodel.api.fit import Fit
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.predictive.editing import values_of
from bmodel.files.records import as_given, write_data_sets
from bmodel.files.text import AnyPath
from bmodel.grammar.errors import ModelError
from bmodel.runtime.assessment.log_likelihoods import shape_of
from bmodel.runtime.settings import whole


@dataclass(frozen=True, repr=False, eq=False)
class DataSets(Sequence[dict[str, Floats]]):
    """Each set maps every name in the data to an array. `truth` has the values that made each."""

    shared: dict[str, Datum]
    made: list[dict[str, Floats]]
    truth: Draws | None = None
    notes: list[str] = field(default_factory=list)

    def variables(self, place: int) -> dict[str, Datum]:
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
        """As one .csv table, or as a .json or .R file for each, numbered if there are several."""
        write_data_sets(path, [self.variables(k) for k in range(len(self))], list(self.made[0]))

    def to_json(self) -> dict[str, Any]:
        truth = {name: self.truth[name].tolist() for name in self.truth.names} if self.truth else {}
        sets = [{name: x.tolist() for name, x in each.items()} for each in self.made]
        return {"sets": sets, "truth": truth, "notes": self.notes}

    def __repr__(self) -> str:
        def listed(values: Floats) -> str:
            texts = [f"{x:.4g}".replace("nan", "NA") for x in values.flat[:12]]
            return " ".join(texts) + " ..." * (values.size > 12)

        values = {name: self.truth[name][0] for name in self.truth or ()} if self.truth else {}
        lines = [
            f"  {name}: {listed(np.asarray(x))}" for name, x in (values | self.made[0]).items()
        ]
        title = "1 data set:" if len(self) == 1 else f"{len(self):,} data sets. The first:"
        return "\n".join([title, *lines, *self.notes])


def imputed(fit: Fit, sets: int) -> DataSets:
    run, graph = fit.posterior, fit.posterior.bound.graph
    unknown, data = graph.mask(graph.state), fit.model.data.variables
    tables = {name: each.cells for name, each in graph.memory.variables.items() if name in data}
    if not (tables := {name: cells for name, cells in tables.items() if unknown[cells].any()}):
        hint = "A value is imputed if it is NA in the data, and the model has a ~ for it."
        raise ModelError("the data have no gaps for the model to fill", hint=hint)
    chains, draws = shape_of(run)
    if whole("sets", sets, 1) > chains * draws:
        raise ModelError(f"the fit has only {chains * draws:,} draws for {sets:,} data sets")
    cells = np.concatenate([each[unknown[each]] for each in tables.values()])
    found = run.derive(cells, most=min(2 * -(-sets // chains), draws))
    values, made = np.full(graph.memory.size, np.nan), []
    blanks = {name: values_of(run.bound, name) for name in tables}
    for draw in found.transpose(2, 1, 0).reshape(-1, len(cells))[-sets:]:
        values[cells] = draw
        made.append({n: np.where(unknown[t], values[t], blanks[n]) for n, t in tables.items()})
    note = f"Each has one posterior draw of the {len(cells):,} missing values."
    return DataSets(data, made, notes=[note])
