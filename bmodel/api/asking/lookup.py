"""The draws of a variable or of an element, by its name or its label."""

import numpy as np

from bmodel.api.inference.fit_record import FitRecord
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.rows import Floats, ints
from bmodel.dsl.quantities.monitors import labelled_names
from bmodel.dsl.quantities.queries import parse_text
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import did_you_mean
from bmodel.runtime.posterior.expressions import cell_draws, expression_draws
from bmodel.runtime.posterior.posterior import Posterior


class NoSuchNode(ModelError, KeyError):
    """A fit was indexed by a name that has no draws."""

    code = Code.UNDEFINED


def monitored_draws(fit: FitRecord) -> Floats:
    """All monitored draws as (chains, draws, names)."""
    return fit.posterior.draws.columns().transpose(1, 2, 0)


def is_monitored(fit: FitRecord, name: str) -> bool:
    """Whether this scalar is monitored, or some element of this variable."""
    return name in fit.places or any(each.startswith(f"{name}[") for each in fit.places)


def draws_of(fit: FitRecord, text: str) -> Floats:
    """A scalar as (chains, draws), or a variable as (chains, draws, *shape)."""
    posterior = fit.posterior
    name = text.replace(" ", "")
    if name in fit.places:
        return np.asarray(posterior.draws.columns(ints([fit.places[name]]))[0])
    is_variable = name in posterior.bound.graph.memory.variables
    if is_variable and name not in fit.left_out and is_monitored(fit, name):
        return _monitored_variable(fit, name)
    return _derive_unmonitored(posterior, _element_labelled(posterior.bound, name) or text)


def _monitored_variable(fit: FitRecord, name: str) -> Floats:
    """A variable's draws where it is monitored, and elsewhere its constants or NaN."""
    memory = fit.posterior.bound.graph.memory
    variable = memory.variables[name]
    offsets = fit.posterior.monitors.cells - variable.start
    own = np.flatnonzero((offsets >= 0) & (offsets < variable.size))
    values = np.tile(memory.values[variable.cells.ravel(order="F")], (fit.chains, fit.draws, 1))
    values[..., offsets[own]] = fit.posterior.draws.columns(own).transpose(1, 2, 0)
    return values[..., variable.cells - variable.start]


def _element_labelled(bound: BoundModel, label: str) -> str | None:
    """The plain name of the element that is shown so, without spaces."""
    variable = bound.graph.memory.variables.get(label.partition("[")[0])
    if variable is None or not bound.scope.labels:
        return None
    cells = variable.cells.ravel()
    shown = [each.replace(" ", "") for each in labelled_names(bound, cells)]
    return variable.element(cells[shown.index(label)]) if label in shown else None


def _derive_unmonitored(posterior: Posterior, name: str) -> Floats:
    """The draws of a variable or an element, derived from the kept states."""
    memory = posterior.bound.graph.memory
    varying = [key for key, each in memory.variables.items() if not memory.known[each.span].all()]
    variable = name.partition("[")[0].strip()
    if variable not in varying:
        raise NoSuchNode(
            f"{variable} is not a variable that has draws.{did_you_mean(variable, varying)}",
            hint="For an expression, use fit.derive().",
        )
    if variable != name.strip():
        try:
            return expression_draws(posterior, [parse_text(name)])[0]
        except ModelError as error:
            raise NoSuchNode(error.message, hint=error.hint) from None
    cells = memory.variables[variable].cells
    columns = cell_draws(posterior, cells.ravel())
    return columns.transpose(1, 2, 0).reshape(columns.shape[1:] + cells.shape)
