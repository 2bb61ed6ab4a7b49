"""What all criteria of predictive accuracy share: the observations, and the table of a score."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np

from bmodel.api.results.coordinates import Axes, axes_of, before, columns_of, coordinates_of
from bmodel.api.results.table import Record, Table
from bmodel.api.results.tabular import frame_of
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.rows import Floats, Ints, first_rows, label_rows
from bmodel.dsl.predictive.grouping import Groups, column_by_row
from bmodel.dsl.predictive.observations import Names, check_names, names_of_nodes
from bmodel.dsl.predictive.pointwise import Likelihood, likelihood_of
from bmodel.dsl.quantities.monitors import names_of
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import listed

if TYPE_CHECKING:
    from bmodel.plots.figures import Plot
    from bmodel.plots.looks import Look


@dataclass(repr=False, eq=False, kw_only=True)
class Score(Table):
    """One model's predictive accuracy, by one criterion."""

    elpd: float  # the expected log predictive density, which is higher for a better model
    se: float  # its standard error
    penalty: float  # the effective number of parameters
    names: list[str]  # of the observations
    pointwise: Floats  # each observation's share of `elpd`
    pareto_k: Floats | None = None  # each observation's diagnostic, for LOO
    largest_k: float = np.inf  # at which LOO is reliable
    penalties: Floats | None = None  # each observation's share of `penalty`, for DIC
    axes: Axes = field(default_factory=dict)
    groups: Groups | None = None  # of the observations, if whole groups were left out

    key: ClassVar[str] = "criterion"
    formats: ClassVar[dict[str, str]] = dict.fromkeys(
        ("elpd", "se", "p_loo", "p_waic", "dic", "deviance", "pD", "pV", "max_k"), ".2f"
    )

    def to_dataframe(self, *, pointwise: bool = False) -> Any:
        """A pandas frame of its one row or, if `pointwise`, with a row for each observation."""
        if not pointwise:
            return super().to_dataframe()
        figures = {"elpd": self.pointwise}
        if self.pareto_k is not None:
            figures["pareto_k"] = self.pareto_k
        if self.groups:
            labels = {by: own[self.groups.of_row] for by, own in self.groups.columns.items()}
        else:
            labels = columns_of([coordinates_of(name, self.axes) for name in self.names])
        return frame_of(before(labels, figures), self.names)

    def plot(self, **look: Unpack["Look"]) -> "Plot":
        """Each observation's Pareto k, or for another criterion than LOO its share of elpd."""
        from bmodel.plots.scores import pareto_plot, pointwise_plot

        if self.pareto_k is None:
            return pointwise_plot(self.names, self.pointwise).styled(**look)
        return pareto_plot(self.names, self.pareto_k, self.largest_k).styled(**look)

    def to_json(self) -> dict[str, Any]:
        pointwise = {"name": self.names, "elpd": self.pointwise.tolist()}
        if self.pareto_k is not None:
            pointwise["pareto_k"] = self.pareto_k.tolist()
        return super().to_json() | {"pointwise": pointwise}


def likelihood_by_unit(bound: BoundModel, observed: Names, by: str | None = None) -> Likelihood:
    """The likelihood in the units that are left out: observations, or groups with one `by`."""
    likelihood = likelihood_of(bound, observed)
    if by is None:
        return likelihood
    check_names([by], bound.scope.data, "in the data")
    column = column_by_row(by, bound.scope.data)
    groups = column.values
    group_of_datum = np.zeros(len(likelihood.cells))
    for name, places in likelihood.variables.items():
        variable = likelihood.memory.variables[name]
        matches_rows = groups.ndim > 0 and groups.shape == variable.shape[: groups.ndim]
        if not matches_rows or np.isnan(groups).any():
            raise ModelError(f"{by} must give a group for each row of {name}", code=Code.SHAPE)
        rows = (likelihood.cells[places] - variable.start) % groups.size
        group_of_datum[places] = groups.ravel(order="F")[rows]
    units = label_rows([group_of_datum], len(group_of_datum))
    merged = likelihood.merged(units, f"one value of {by}")
    group_of_unit = group_of_datum[first_rows(merged.unit)]
    if (group_of_unit[merged.unit] != group_of_datum).any():  # latent nodes tie some together
        return merged
    by_unit = {by: replace(column, values=group_of_unit)}
    return replace(merged, groups=Groups.by(by_unit, len(group_of_unit)))


def _unit_names(likelihood: Likelihood, units: Ints) -> list[str]:
    """Each unit's name: that of its group, or else of its first value."""
    if groups := likelihood.groups:
        (by,) = groups.columns
        return [f"{by} {groups.titles[group]}" for group in groups.of_row[units]]
    return names_of(likelihood.memory, likelihood.leaders[units])


def standard_error(pointwise: Floats) -> float:
    """The standard error of the sum, from the sample variance (Vehtari et al., 2017)."""
    if len(pointwise) < 2:
        return np.nan
    return float(np.sqrt(len(pointwise) * pointwise.var(ddof=1)))


def score_of(
    likelihood: Likelihood, criterion: str, pointwise: Floats, penalty: float, columns: Record
) -> Score:
    """The score that sums these figures, of which NaN ones were not done, with further columns."""
    done = pointwise[~np.isnan(pointwise)]
    with np.errstate(all="ignore"):
        elpd = float(done.sum())
        se = standard_error(done)
    return Score(
        rows={criterion: {"elpd": elpd, "se": se} | columns},
        notes=_notes_on(likelihood),
        warnings=_warnings_on(likelihood),
        elpd=elpd,
        se=se,
        penalty=penalty,
        names=_unit_names(likelihood, np.arange(len(pointwise))),
        pointwise=pointwise,
        axes=axes_of(likelihood.bound),
        groups=likelihood.groups,
    )


def units_above(likelihood: Likelihood, figures: Floats, limit: float) -> str:
    """The names of the units whose figures are above the limit, with the highest first, or ""."""
    places = np.argsort(-figures)[: (figures > limit).sum()]
    return listed(_unit_names(likelihood, places))


def _notes_on(likelihood: Likelihood) -> list[str]:
    """What counts as an observation, and what does not."""
    roles = likelihood.roles
    count = len(likelihood.totals)
    lead = f"An observation is {_unit_text(likelihood)}: {count:,} in all."
    if count < len(likelihood.cells) and not likelihood.groups:
        lead += " Each is named after its first value."
    if likelihood.summed:
        lead += f" Summed out: {listed(likelihood.summed)}."
    if censored := sum(node.frame.count for node in roles.censored):
        lead += f" The {censored:,} censored values count by their probability."
    notes = [lead]
    uncounted = [*roles.fixed, *roles.covariates, *roles.constraints, *roles.opaque]
    if names := names_of_nodes(uncounted):
        notes.append(f"Taken as given, and not counted: {listed(names)}.")
    if likelihood.given:
        notes.append(f"Discrete parameters: {listed(likelihood.given)}.")
    return notes


def _unit_text(likelihood: Likelihood) -> str:
    names = listed(list(likelihood.variables))
    count = len(likelihood.totals)
    if likelihood.ties:
        return f"all of {names} that goes with {likelihood.ties}"
    if likelihood.summed and count < len(np.unique(likelihood.heads)):
        return f"all of {names} that goes with linked values of {listed(likelihood.summed)}"
    return f"one value of {names}" if count == len(likelihood.cells) else f"one vector of {names}"


def _warnings_on(likelihood: Likelihood) -> list[str]:
    warnings = [
        f"{name} looks like a zeros or ones trick. Its log likelihood includes any constant that "
        "the trick adds, and lacks any that it leaves out."
        for name in likelihood.tricks
    ]
    if len(likelihood.totals) == 1:
        warnings.append("one observation is too few to estimate this from.")
    return warnings
