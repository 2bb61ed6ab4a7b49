"""The posterior mode, by name, with its standard errors."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bmodel.api.inference.approximating import MIRROR_IMAGES, climb, monitored_cells, working_within
from bmodel.api.inference.initial_values import Inits
from bmodel.api.inference.model_record import ModelRecord
from bmodel.api.inference.sampling import ConvergenceWarning, monitors_for
from bmodel.api.results.coordinates import Columns, axes_of, coordinates_of
from bmodel.api.results.formatting import figure, sizes_text
from bmodel.api.results.table import MOST_SHOWN, Table
from bmodel.api.results.tabular import Tabular
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.predictive.observations import Names
from bmodel.dsl.quantities.monitors import labelled_names
from bmodel.dsl.quantities.queries import add_expressions, parse_text
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.lexing import between_commas
from bmodel.grammar.wording import did_you_mean, listed, plural
from bmodel.runtime.approximation.effects import effect_names
from bmodel.runtime.approximation.laplace import Integration
from bmodel.runtime.approximation.standard_errors import AtMode, DeltaMethod
from bmodel.runtime.approximation.summit import Summit, with_parameters_kept
from bmodel.runtime.mcmc.initialisation.refusal import check_constant_terms
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.settings import Settings

Figure = float | Floats
HOW_INTEGRATED = {
    Integration.EXACT: "exactly",
    Integration.SPARSE: "by Laplace's method",
    Integration.DENSE: "by Laplace's method",
    Integration.ROUGH: "by Laplace's method, with a part of their curvature only to first order",
}


class ModeTable(Table):
    """Maps each scalar's name to its `mode` and `se`."""

    def cells(self, most: int | None = MOST_SHOWN) -> list[list[str]]:
        headings, *rows = super().cells(most)
        for row, record in zip(rows, self.records(), strict=False):
            row[-2:] = (figure(record[key], record["se"]) for key in ("mode", "se"))
        return [headings, *rows]


@dataclass(frozen=True, repr=False, eq=False)
class Figures(Mapping[str, Figure]):
    """Maps each monitored scalar to a number. Any variable or expression can be looked up too."""

    numbers: dict[str, float]
    look_up: Callable[[str], Floats]

    def __getitem__(self, text: str) -> Figure:
        if text in self.numbers:
            return self.numbers[text]
        found = self.look_up(text)
        return found if found.ndim else float(found)

    def __contains__(self, name: object) -> bool:
        return any(name in (each, each.partition("[")[0]) for each in self.numbers)

    def __iter__(self) -> Iterator[str]:
        return iter(self.numbers)

    def __len__(self) -> int:
        return len(self.numbers)

    def __repr__(self) -> str:
        return repr(self.numbers)


@dataclass(frozen=True, repr=False, eq=False)
class Optimum(Figures, Tabular):
    """A posterior mode, as `optimum["b[2]"]` or `optimum["b"]`. `se` is indexed in the same way."""

    se: Figures
    table: ModeTable

    @property
    def converged(self) -> bool:
        """Whether the climb ended at a smooth peak, or on a bound."""
        return not self.table.gave_up

    @property
    def gave_up(self) -> bool:
        return self.table.gave_up

    @property
    def warnings(self) -> list[str]:
        return self.table.warnings

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()

    def to_json(self) -> dict[str, Any]:
        return {"converged": self.converged} | self.table.to_json()

    def to_dataframe(self) -> Any:
        return self.table.to_dataframe()

    def all_cells(self) -> list[list[str]]:
        return self.table.all_cells()

    def tidy_columns(self) -> Columns:
        return self.table.tidy_columns()


def optimize(
    model: ModelRecord,
    monitor: str | Sequence[str] | None,
    effects: Names,
    jacobian: bool,
    inits: Inits,
    seed: int | None,
    max_time: float | None,
) -> Optimum:
    """Do what `Model.optimize` says."""
    settings = Settings(chains=1, seed=seed or 0, max_time=max_time)
    with working_within(settings):
        monitors = monitors_for(model.bound, monitor)
        posterior = Posterior(model.bound, settings)
        reductions = posterior.reductions
        check_constant_terms(model.bound, reductions)
        integrated = _chosen_effects(reductions, effects)
        graph = with_parameters_kept(reductions, integrated)
        if not graph.unknowns:
            message = "there is no mode to find: data bear on no continuous parameter"
            raise ModelError(message, hint="Sample, or ask a query.", code=Code.UNSUPPORTED)
        summit = climb(model, posterior, graph, integrated, inits, jacobian)
        posterior.watch(monitors, thin=1)
        delta = DeltaMethod(summit)
        scratch = posterior.scratch()
        table = _table_of(posterior, delta.at_mode(scratch, *monitored_cells(scratch, monitors)))
    table.notes[:0] = _notes(summit, jacobian)
    table.warnings = list(_warnings(summit))
    table.gave_up = not summit.peak.is_smooth
    if table.gave_up:
        warnings.warn("\n".join(table.warnings), ConvergenceWarning, stacklevel=3)
    found: dict[str, AtMode] = {}

    def look_up(text: str) -> AtMode:
        if text not in found:
            found[text] = _expression_at_mode(posterior, delta, text)
        return found[text]

    modes, errors = ({name: row[key] for name, row in table.items()} for key in ("mode", "se"))
    se = Figures(errors, lambda text: look_up(text).errors)
    return Optimum(modes, lambda text: look_up(text).values, se, table)


def _chosen_effects(reductions: Reductions, effects: Names) -> set[str]:
    """The names of the unknowns to integrate out."""
    graph = reductions.plain
    if effects is None:
        return effect_names(graph)
    texts = [effects] if isinstance(effects, str) else effects
    chosen = {name.strip() for text in texts for name in between_commas(text)}
    names = {each.node.name for each in graph.unknowns}
    for name in sorted(chosen - names):
        message = f"cannot integrate {name} out: it is no unknown that data bear on."
        raise ModelError(message + did_you_mean(name, names), code=Code.OPTION)
    return chosen


def _expression_at_mode(posterior: Posterior, delta: DeltaMethod, text: str) -> AtMode:
    scratch = posterior.scratch()
    lowered = add_expressions(posterior.bound, [parse_text(text)], scratch.scope(), holes=True)
    (cells,) = lowered.cells
    found = delta.at_mode(scratch, cells.ravel(), lowered.steps)
    if np.isnan(found.values).all():
        raise ModelError(
            f"{text} has no value at the mode: it is a prediction, or was summed or integrated out",
            hint="An approximation has draws of it.",
            code=Code.UNSUPPORTED,
        )
    return replace(
        found, values=found.values.reshape(cells.shape), errors=found.errors.reshape(cells.shape)
    )


def _table_of(posterior: Posterior, found: AtMode) -> ModeTable:
    """The rows of those monitors that have a value at the mode, and notes on the others."""
    names = posterior.names
    table = ModeTable(
        rows={
            name: {"mode": float(value), "se": float(error)}
            for name, value, error in zip(names, found.values, found.errors, strict=True)
            if not np.isnan(value)
        }
    )
    if not table:
        raise ModelError(
            f"none of {listed(names)} has a value at the mode",
            hint="Monitor a continuous parameter that data bear on.",
            code=Code.OPTION,
        )
    axes = axes_of(posterior.bound)
    table.coordinates = {name: coordinates_of(name, axes) for name in table}
    if posterior.bound.scope.labels:
        shown = labelled_names(posterior.bound, posterior.monitors.cells)
        table.labels = dict(zip(names, shown, strict=False))
    if drawn := dict.fromkeys(name.partition("[")[0] for name in names if name not in table):
        table.notes.append(f"Predicted, or summed or integrated out: {listed(list(drawn))}.")
    if left_out := posterior.monitors.left_out:
        table.notes.append(f"Not shown: {sizes_text(left_out)}. For one of these, monitor it.")
    return table


def _notes(summit: Summit, jacobian: bool) -> Iterator[str]:
    if summit.effect_names:
        yield (
            f"Integrated out {HOW_INTEGRATED[summit.marginal.integration]}: "
            f"{listed(summit.effect_names)}. Each is at its mode given the other unknowns."
        )
    if jacobian:
        yield "A bounded unknown is at the mode of its log or its logit."
    if summit.has_images:
        yield MIRROR_IMAGES


def _warnings(summit: Summit) -> Iterator[str]:
    peak = summit.peak
    if names := summit.names_at(peak.is_unsettled):
        cause = "The data may not identify it" + (
            "" if peak.is_level else ", or it may have a kink"
        )
        yield (
            f"the density has no smooth peak in {listed(names)}, so this may be no mode, and there "
            f"is no standard error. {cause}."
        )
    if names := summit.names_at(peak.bound_sides != 0):
        yield (
            f"the density is highest at a bound of {listed(names)}, which has no standard error "
            "there. Those of the others take it as known, and may be too small."
        )
    if summit.rivals:
        yield f"the posterior has {plural(summit.rivals, 'other mode')} with mass."
    if names := summit.jumping:
        yield f"the density may jump in {listed(names)}, and a climb by gradients cannot see jumps."
