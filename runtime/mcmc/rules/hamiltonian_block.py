"""One Hamiltonian update for all the continuous unknowns that have a gradient."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bmodel.dsl.conjugacy.statistics import Obstacle
from bmodel.dsl.ir.expr import BINDERS, Expr, memory_reads, possible_addresses, postorder
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Graph, Recovery, Term, Unknown
from bmodel.dsl.ir.rows import Floats, Ints, Mask, concat_indices
from bmodel.dsl.ir.steps import Assign, Call
from bmodel.dsl.reductions.log_scales import is_log_scale
from bmodel.dsl.reductions.transforms import Transformed, unconstrain
from bmodel.dsl.reductions.whitening import Whitener
from bmodel.runtime.codegen.compiler import Density, kernel_of, program_for_cells
from bmodel.runtime.codegen.kernels import EACH_DRAW, Kernel
from bmodel.runtime.codegen.program import Instruction
from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.runtime.mcmc.samplers.hamiltonian.job import Hamiltonian
from bmodel.runtime.mcmc.samplers.hamiltonian.update import hamiltonian
from bmodel.stdlib.native.abi import padded_size
from bmodel.stdlib.native.compiled import task
from bmodel.stdlib.native.tasks import Task
from bmodel.stdlib.primitives import PRIMITIVES
from bmodel.stdlib.routines.variates import NORMAL

LARGEST_DENSE = 96  # coordinates, above which the metric has a low rank
HIGHEST_RANK = 16
# Rough costs, in instructions.
DENSE_PER_INSTRUCTION = 12  # elements of a dense matrix, in its product with a vector
LOW_RANK_COST = 3  # for each coordinate
STEP_OVERHEAD = 60
UPDATE_OVERHEAD = 200
_VECTORS = (
    "start",
    "start_gradient",
    "start_preconditioned",
    "scratch",
    "preconditioned",
    "velocity",
    "projection",
    "mean",
    "scales",
    "gains",
)


def _read_under(graph: Graph, nodes: Sequence[Expr]) -> Mask:
    return graph.mask(*(possible_addresses(leaf) for leaf in memory_reads(*nodes)))


def _is_wall(graph: Graph, term: Term) -> bool:
    """Whether it is a hard constraint that no transform of an unknown removes."""
    if not term.hard:
        return False
    bounds_own_cell = term.kind == "support" and term.reads(graph.mask(term.cells)).all()
    return bool(term.node.ring) or not bounds_own_cell


def gradient_obstacles(
    graph: Graph,
) -> tuple[list[tuple[Mask, Obstacle]], list[tuple[Mask, Obstacle]]]:
    """The cells that have no usable gradient, and those in which the density may jump."""
    size = graph.memory.size
    flow = Flow(graph.steps, size)
    smooth = [term for term in graph.terms if not term.hard]
    steps = steps_for(graph.steps, read_by(size, smooth))
    pieces = [piece for step in steps if isinstance(step, Assign) for piece in step.pieces]
    nodes = postorder(*(piece.value for piece in (*smooth, *pieces)))

    calls = [step for step in steps if isinstance(step, Call) and not step.routine.backward]
    opaque = _read_under(graph, [node for node in nodes if node.op in BINDERS])
    opaque |= read_by(size, (call for call in calls if not call.routine.whole))
    jumps = [node for node in nodes if node.op in PRIMITIVES and PRIMITIVES[node.op].stepwise]
    jumps += [index for node in nodes if node.op == "pick" for index in node.args]
    rough = _read_under(graph, jumps) | read_by(size, calls)
    walls = [term for term in graph.terms if _is_wall(graph, term)]
    tight = [term for term in walls if term.value.op == "equation" or term.node.distribution.orders]

    no_gradient = [
        (flow.above(opaque), Obstacle("a function of it has no gradient")),
        (flow.above(read_by(size, tight)), Obstacle("a sum or an order confines it")),
    ]
    may_jump = [
        (flow.above(rough), Obstacle("the density may jump in it")),
        (flow.above(read_by(size, walls)), Obstacle("a condition confines it")),
    ]
    return no_gradient, may_jump


class HamiltonianBlock:
    """The kernels and the cells of the Hamiltonian update of some unknowns."""

    def __init__(
        self,
        graph: Graph,
        unknowns: Sequence[Unknown],
        non_centred: bool,
        shared: bool = False,
        whitener: Whitener | None = None,
    ) -> None:
        self.outer = graph
        self.unknowns = tuple(unknowns)
        self.shared = shared  # other updates move the same unknowns
        self.cells = concat_indices(unknown.cells for unknown in unknowns)
        # If there is no other update, the chain's state is the block's coordinates.
        self.alone = len(self.cells) == len(graph.state) and not shared
        self.moved: Transformed = unconstrain(graph, unknowns, non_centred, whitener=whitener)
        self.position = self.moved.position
        self.is_retuned = len(self.moved.tuned_coordinates) > 0  # warm-up changes what they mean
        self.size = len(self.position)
        self.padded = padded_size(self.size)
        self.dense = self.size <= LARGEST_DENSE

    @cached_property
    def graph(self) -> Graph:
        """The graph whose unknowns are the chain's state."""
        if not self.alone:
            return self.outer
        inner = self.moved.graph
        recovery = Recovery(inner.steps, (), "", tuple(self.moved.entry))
        return replace(inner, recoveries=(*inner.recoveries, recovery))

    @cached_property
    def density(self) -> Density:
        return Density(self.moved.graph, self.position[0] + np.arange(self.padded))

    @cached_property
    def indirect_slopes(self) -> tuple[list[Kernel], Ints] | None:
        """Kernels for the gradient of a field's `indirect` terms in its elements, and its cells."""
        whitening = self.moved.whitening
        if not (whitening and whitening.field.indirect):
            return None
        graph = replace(self.outer, terms=whitening.field.indirect)
        density = Density(graph, whitening.field.quadratic.cells)
        return [kernel_of(graph, density.still), density.gradient], density.adjoints

    @property
    def gradient_cell(self) -> int:
        """The first of the cells in which the density's kernels leave the gradient."""
        return int(self.density.adjoints[0])

    def _entry_program(self, wanted: Mask) -> list[Instruction]:
        memory = self.moved.graph.memory
        return program_for_cells(memory, self.moved.entry, wanted, self.outer.unknowns)

    @cached_property
    def to_coordinates(self) -> Kernel:
        program = self._entry_program(self.moved.graph.mask(self.position))
        return kernel_of(self.outer, program, runs=EACH_DRAW)

    def _leaving(self) -> list[Instruction]:
        graph = self.moved.graph
        wanted = graph.mask(self.cells, *(each.scale for each in self.moved.centrings))
        return program_for_cells(graph.memory, graph.steps, wanted, graph.unknowns)

    @cached_property
    def to_unknowns(self) -> Kernel:
        return kernel_of(self.moved.graph, self._leaving())

    @cached_property
    def refresh(self) -> Kernel:
        """The kernel that computes the parts of the density that are free of the position."""
        return kernel_of(self.outer, self.density.still, runs=EACH_DRAW)

    @cached_property
    def enter(self) -> Kernel:
        """The kernel to run after other updates: it renews what they can have changed."""
        program: list[Instruction] = []
        if not self.alone:
            graph = self.moved.graph
            changed = graph.mask(*(each.cells for each in self.outer.unknowns_but(self.cells)))
            for each in self.unknowns:
                # Counts have updates of their own, and log scales get those of modes/plateaus.py.
                changed[each.cells] = self.shared or each.discrete or is_log_scale(each)
            stale = Flow(self.moved.entry, graph.memory.size).below(changed)
            program = self._entry_program(stale & graph.mask(self.position))
        return kernel_of(self.outer, [*program, *self.density.still])

    @cached_property
    def at(self) -> dict[str, int]:
        """The first cell of each of the job's arrays."""
        columns = self.padded if self.dense else HIGHEST_RANK
        sizes = dict.fromkeys(_VECTORS, max(self.padded, HIGHEST_RANK))
        sizes["state"] = hmc.STATE_SIZE
        sizes["covariance"] = self.padded * columns
        sizes["whiten"] = self.padded * columns
        sizes["root"] = self.padded**2 if self.dense else HIGHEST_RANK
        return {name: self.outer.memory.preset(np.zeros(size)) for name, size in sizes.items()}

    def array(self, values: Floats, name: str, size: int) -> Floats:
        """A view of the start of one of the job's arrays, in a workspace."""
        return values[self.at[name] : self.at[name] + size]

    def task(self, control: int, jumping: bool = False) -> Task:
        """The update. With `jumping` it is meant to make mostly independence proposals."""
        density = self.density
        nothing = kernel_of(self.outer, [])
        if jumping:
            value = density.value
            value_cost = value.cost
        else:
            value = density.value_and_gradient
            value_cost = value.cost - density.gradient.cost
        metric_cost = self.padded**2 / DENSE_PER_INSTRUCTION
        if not self.dense:
            metric_cost = self.padded * LOW_RANK_COST
        return task(
            hamiltonian,
            Hamiltonian,
            enter=self.enter,
            leave=nothing if self.alone else self.to_unknowns,
            compute_gradient=density.gradient,
            compute_both=density.value_and_gradient,
            compute_value=value,
            gradient_cost=int(density.gradient.cost + metric_cost + self.padded + STEP_OVERHEAD),
            value_cost=int(value_cost + metric_cost + NORMAL.cost * self.size + UPDATE_OVERHEAD),
            size=self.size,
            padded=self.padded,
            dense=self.dense,
            control=control,
            position=self.position[0],
            gradient=self.gradient_cell,
            **self.at,
        )
