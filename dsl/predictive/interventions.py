"""A model in which one covariate can be set to any value, while all else stays as it is."""

from dataclasses import replace

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.rows import Floats, Ints, Mask, concat_indices
from bmodel.dsl.ir.steps import Wired
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.predictive.conditionals import Computation
from bmodel.dsl.predictive.editing import rebind
from bmodel.dsl.predictive.forecasting import with_centres_kept
from bmodel.dsl.predictive.grafting import matching_cells
from bmodel.dsl.predictive.replication import Outcomes
from bmodel.dsl.predictive.rowwise import RowPredictions, row_predictions
from bmodel.dsl.quantities.monitors import cells_named
from bmodel.grammar.errors import ModelError
from bmodel.grammar.parser import parse_statements

# Of a column's variance, the share that a smooth function of the covariate may leave unexplained
# for the column to count as made from it, as a square or a spline's basis is.
LEAST_FREEDOM = 0.1


class NoCurve(Exception):
    """The covariate cannot be moved alone. Its text ends a sentence that says why."""


def follows(columns: Floats, x: Floats, freedom: float) -> bool:
    """Whether a smooth function of x leaves less than this share of some column's variance.

    That is judged by von Neumann's ratio, from the differences between neighbours along x.
    """
    chance = np.random.default_rng(0).random(len(x))  # tied rows may be sorted by the column
    ordered = columns[np.lexsort([chance, x])]
    roughness = (np.diff(ordered, axis=0) ** 2).mean(axis=0) / 2
    return bool((roughness < freedom * ordered.var(axis=0)).any())


def _check_alone(bound: BoundModel, text: str, cells: Ints) -> None:
    """Raise if other predictors in the data would have to move with these cells."""
    memory = bound.graph.memory
    drawn = {node.name for node in bound.graph.nodes}
    for name, variable in memory.variables.items():
        datum = bound.scope.data.get(name)
        if datum and not datum.labels and name not in drawn and variable.shape[:1] == cells.shape:
            table = variable.cells.reshape(len(cells), -1)
            others = table[:, ~np.isin(table[0], cells)]
            if follows(memory.values[others], memory.values[cells], LEAST_FREEDOM):
                raise NoCurve(f"{name} moves with {text} in the data")


def _with_unknown(outcomes: Outcomes, name: str) -> BoundModel:
    """The model with a variable of its data made unknown. Centres such as its mean are kept."""
    bound = outcomes.bound
    shape = bound.graph.memory.variables[name].shape
    counters = [f"{name}.axis{axis}" for axis in range(len(shape))]
    text = f"{name}[{', '.join(counters)}] ~ dnorm(0, 1)"
    for counter, size in zip(counters, shape, strict=True):
        text = f"for ({counter} in 1:{size}) {{ {text} }}"
    program, copies = with_centres_kept(bound, outcomes.program)
    program = replace(program, model=(*program.model, *parse_statements(text).model))
    changes = {key: datum.values for key, datum in copies.items()}
    return rebind(bound, program, changes | {name: np.full(shape, np.nan)})


class Intervention:
    """The model with the covariate `text` as an input of the steps that predict an outcome."""

    def __init__(self, outcomes: Outcomes, outcome: str, text: str) -> None:
        self.outcome = outcome
        self.text = text
        old = outcomes.bound
        try:
            cells = cells_named(old, text)
        except ModelError:
            raise NoCurve(f"{text} is no variable of the model") from None
        variable = old.graph.memory.variable_at(cells[0])
        assert variable is not None
        _check_alone(old, text, cells)
        try:
            self.graph = _with_unknown(outcomes, variable.name).graph
        except ModelError:
            raise NoCurve(f"the model needs {text} as it is") from None
        self.source = matching_cells(self.graph, old.graph)  # the fitted model's cell, or -1
        self._own = matching_cells(old.graph, self.graph)
        self._moved = self.graph.mask(self._own[cells])

    def is_moved(self, cells: Ints) -> Mask:
        return self._moved[cells]

    def computation(self, cells: Ints) -> tuple[Computation, RowPredictions]:
        """The replicates and then the expected values of some of the fitted model's cells."""
        builder = Builder(self.graph.memory.copy(), steps=list(self.graph.steps))
        rows = row_predictions(builder, self.graph.nodes, self.outcome, self._own[cells])
        outputs = concat_indices([rows.replicates, rows.expected.ravel()])
        return Computation.of(builder.memory, builder.steps, outputs), rows

    def check_row_by_row(self, computation: Computation) -> None:
        """Raise unless each output follows from one value of the covariate, by `<-` alone."""
        graph = self.graph
        inputs = computation.inputs
        latent = [node for node in graph.nodes if not node.observed]
        flow: Flow[Wired] = Flow([*graph.steps, *latent], graph.memory.size)
        indirect = inputs[(flow.below(self._moved) & ~self._moved)[inputs]]
        if len(indirect):
            name = graph.memory.name(indirect[0]).partition("[")[0]
            raise NoCurve(f"{self.text} acts through the unknown {name}")
        moved = inputs[self._moved[inputs]]
        if not len(moved):
            raise NoCurve(f"{self.text} is no predictor of {self.outcome}")
        is_wide = len(moved) > len(computation.outputs)
        if is_wide or computation.dependence(moved).sum(axis=0).max() > 1:
            raise NoCurve(f"each {self.outcome} depends on several values of {self.text}")
