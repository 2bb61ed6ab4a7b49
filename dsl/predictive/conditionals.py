"""The full conditional of some unknowns, beside the log likelihoods that depend on them.

Cross-validation sums or integrates over such unknowns where draws of them would not do.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from bmodel.dsl.ir.expr import apply, data, load
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Graph, Node, Term, Unknown
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import (
    Floats,
    Ints,
    Mask,
    any_in_row,
    broadcast_rows,
    concat_indices,
    dense_rank,
    mask_of,
)
from bmodel.dsl.ir.steps import Step, Wired
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import build_terms
from bmodel.dsl.predictive.dependence import cells_behind, linked_cells
from bmodel.dsl.predictive.observations import subject_of
from bmodel.dsl.predictive.pointwise import Likelihood, store_sums
from bmodel.dsl.reductions.forward import draw_forward
from bmodel.dsl.reductions.transforms import unconstrain
from bmodel.dsl.simplify.normal_form import simplify

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# A value this near to a bound may have been rounded to stay inside it.
RELATIVE_MARGIN = 1e-14
MARGIN_AT_ZERO = 1e-290


@dataclass(frozen=True)
class Computation:
    """Steps that compute the cells `outputs` from the cells `inputs`."""

    memory: Memory
    steps: Sequence[Step]
    inputs: Ints
    outputs: Ints

    @classmethod
    def of(cls, memory: Memory, steps: Iterable[Step], outputs: Ints) -> "Computation":
        """The steps that the outputs need. The inputs are the unknown cells that none computes."""
        wanted = mask_of(memory.size, outputs)
        steps = steps_for(steps, wanted)
        written = mask_of(memory.size, *(step.cells for step in steps))
        inputs = np.flatnonzero((read_by(memory.size, steps) | wanted) & ~written & ~memory.known)
        return cls(memory, steps, inputs, outputs)

    def dependence(self, sources: Ints) -> "csr_array":
        """Which outputs depend on which of these inputs, as a matrix of (sources, outputs)."""
        from scipy.sparse import csr_array

        size = self.memory.size
        moving = Flow(self.steps, size).below(mask_of(size, sources))
        tails = []
        heads = []
        for step in self.steps:
            follows_head = step.cells != step.heads
            tails.append(step.heads[follows_head])
            heads.append(step.cells[follows_head])
            for read, targets in step.edges:
                read = broadcast_rows(read[:, moving[read].any(axis=0)], len(targets))
                rows, places = np.nonzero(moving[read])
                tails.append(read[rows, places])
                heads.append(targets[rows])
        edges = incidence(concat_indices(tails), concat_indices(heads), (size, size))
        reached = newest = incidence(np.arange(len(sources)), sources, (len(sources), size))
        while newest.nnz:
            newest = newest @ edges
            reached = reached + newest
        return csr_array(reached[:, self.outputs])


def incidence(rows: Ints, columns: Ints, shape: tuple[int, int]) -> "csr_array":
    """A sparse matrix that is true at these places."""
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape=shape)


def _informed_cells(graph: Graph) -> Ints:
    """The unknowns that the data bear on. The others only follow their priors."""
    return draw_forward(replace(graph, memory=graph.memory.copy())).state


def _nodes_in_play(
    likelihood: Likelihood, fitted: Graph, informed: Ints, totals: Ints
) -> list[Node]:
    """The fitted model's rows, less the unknowns that neither its data nor the totals need."""
    size = likelihood.memory.size
    flow: Flow[Wired] = Flow([*likelihood.steps, *fitted.nodes], size)
    needs = flow.above(mask_of(size, totals)) | mask_of(size, informed)
    return [
        part
        for node in fitted.nodes
        for part in node.where(any_in_row(needs[node.table]) | node.observed)
    ]


def _terms_touching(builder: Builder, nodes: Iterable[Node], cells: Ints) -> list[Term]:
    """The terms of those rows that hold one of the cells, or that depend on one."""
    size = builder.memory.size
    moving = Flow(builder.steps, size).below(mask_of(size, cells))
    rows = [
        part
        for node in nodes
        for part in node.where(node.reads(moving) | any_in_row(moving[node.table]))
    ]
    terms = [term for node in rows for term in build_terms(builder, node)]
    return [term for term in terms if term.kind != "geometry"]


@dataclass(frozen=True)
class DiscreteConditional:
    """The discrete unknowns `cells`, and all the log densities that can depend on them.

    The first outputs of `densities` are each unit's log likelihood. The others are the rest of
    the model, a row at a time.
    """

    cells: Ints
    lower: Floats  # the bounds under the prior. Data that are left out must not narrow them
    upper: Floats
    densities: Computation


def discrete_conditional(
    likelihood: Likelihood, fitted: Graph, informed: Ints, units: Ints
) -> DiscreteConditional | None:
    """The conditional of the discrete unknowns that these units read, if there are any."""
    read = Computation.of(likelihood.memory, likelihood.steps, likelihood.totals[units]).inputs
    cells = np.intersect1d(
        read, concat_indices(each.cells for each in fitted.unknowns if each.discrete)
    )
    if not len(cells) or fitted.has_cut:
        return None
    in_totals = mask_of(likelihood.memory.size, likelihood.heads, likelihood.summed_cells)
    for signal in likelihood.roles.signals:
        in_totals[signal.first] = in_totals[subject_of(signal)]
    nodes = _nodes_in_play(likelihood, fitted, informed, likelihood.totals[units])
    rest = [part for node in nodes for part in node.where(~in_totals[node.first])]
    builder = Builder(likelihood.memory.copy(), steps=list(likelihood.steps))
    terms = _terms_touching(builder, rest, cells)
    heads = mask_of(builder.memory.size, *(term.cells for term in terms))
    sums = store_sums(builder, terms, np.cumsum(heads) - 1, int(heads.sum()))
    outputs = concat_indices([likelihood.totals, sums])
    priors = tuple(term for term in fitted.terms if np.isin(term.node.cells, cells).any())
    lower, upper = simplify(replace(fitted, memory=fitted.memory.copy(), terms=priors)).bounds()
    densities = Computation.of(builder.memory, builder.steps, outputs)
    return DiscreteConditional(cells, lower[cells], upper[cells], densities)


@dataclass(frozen=True)
class OwnEffects:
    """Continuous unknowns that only some held-out units read, such as a new group's effects.

    They are mapped to free coordinates, which fall into blocks that are independent given all the
    other unknowns.
    """

    units: Ints  # the held-out units that read an effect
    block_of_unit: Ints
    block_of_coordinate: Ints
    # From the model's unknowns to the coordinates.
    coordinates: Computation
    # From the coordinates and the other unknowns to each unit's log likelihood, and then each
    # block's log density without the held-out data, up to a constant.
    densities: Computation

    @property
    def others(self) -> Ints:
        """The model's other unknowns that the densities read."""
        return np.setdiff1d(self.densities.inputs, self.coordinates.outputs)

    @property
    def unknowns(self) -> Ints:
        """All the model's unknowns that either computation reads."""
        return np.union1d(self.others, self.coordinates.inputs)


def _effect_cells(
    likelihood: Likelihood, training: Graph, informed: Ints, nodes: list[Node], totals: Ints
) -> Mask:
    """What the totals need and the training data do not read, less the informed hyperparameters."""
    size = training.memory.size
    is_effect = training.mask(*(node.cells for node in nodes)) & ~training.mask(informed)
    if not training.has_cut:
        # An effect in a random walk or a field is informed, but only through its neighbours.
        evidence = [node for node in nodes if node.observed] + [
            part
            for node in (*likelihood.roles.partial, *likelihood.roles.censored)
            for part in node.where(any_in_row(training.mask(training.state)[node.table]))
        ]
        read = mask_of(size, Computation.of(likelihood.memory, likelihood.steps, totals).inputs)
        is_effect |= read & ~cells_behind(training, evidence)
    movable = training.mask()
    for unknown in training.unknowns:
        if unknown.geometry == "free":
            movable[unknown.table] = not unknown.discrete
        else:
            movable[unknown.table] = is_effect[unknown.table].all(axis=1, keepdims=True)
    return is_effect & movable


def _clear_of_bounds(unknown: Unknown) -> Iterator[Term]:
    """Conditions that fail where a value may have been rounded to stay inside its bounds."""
    each = unknown.elements()
    for bound, inwards in ((each.lower, 1), (each.upper, -1)):
        if len(rows := np.flatnonzero(np.isfinite(bound))):
            margin = np.maximum(RELATIVE_MARGIN * np.abs(bound[rows]), MARGIN_AT_ZERO)
            distance = inwards * (load(each.first[rows]) - data(bound[rows]))
            yield Term(each.first[rows], apply("lt", data(margin), distance), each.node, "support")


def own_effects(likelihood: Likelihood, training: Graph, units: Ints) -> OwnEffects | None:
    """The effects of the units that the training graph leaves out, if they have any."""
    totals = likelihood.totals[units]
    informed = _informed_cells(training)
    nodes = _nodes_in_play(likelihood, training, informed, totals)
    is_effect = _effect_cells(likelihood, training, informed, nodes, totals)
    if not is_effect.any():
        return None
    builder = Builder(likelihood.memory.copy(), steps=list(likelihood.steps))
    terms = _terms_touching(builder, nodes, np.flatnonzero(is_effect))
    unknowns = training.unknowns_but(np.flatnonzero(~is_effect))
    memory = builder.memory
    graph = Graph(memory, tuple(builder.steps), tuple(terms), unknowns, ())
    free = unconstrain(graph, unknowns)

    terms = [*free.graph.terms, *(term for each in unknowns for term in _clear_of_bounds(each))]
    steps = steps_for(
        free.graph.steps, read_by(memory.size, terms) | graph.mask(totals, graph.state)
    )
    moving = Flow(steps, memory.size).below(graph.mask(free.position))
    units = units[moving[totals]]
    if not len(units):
        return None
    labels = linked_cells(moving, [*steps, *terms])
    block_of_coordinate, count = dense_rank(labels[free.position])
    block_of_label = np.zeros(len(labels), dtype=np.int64)
    block_of_label[labels[free.position]] = block_of_coordinate
    block_of_cell = block_of_label[labels]

    builder = Builder(memory, steps=steps)
    outputs = concat_indices(
        [likelihood.totals[units], store_sums(builder, terms, block_of_cell, count)]
    )
    return OwnEffects(
        units,
        block_of_cell[likelihood.totals[units]],
        block_of_coordinate,
        Computation.of(memory, free.entry, free.position),
        Computation.of(memory, builder.steps, outputs),
    )
