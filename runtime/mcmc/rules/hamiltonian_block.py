"""One Hamiltonian update for all the continuous unknowns that have a gradient."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bmodel.dsl.conjugacy.statistics import Obstacle
from bmodel.dsl.ir.expr import BINDERS, Expr, memory_reads, possible_addresses, postorder
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Graph, Recovery, Unknown
from bmodel.dsl.ir.rows import Mask, concat_indices
from bmodel.dsl.ir.steps import Assign, Call
from bmodel.dsl.reductions.transforms import Transformed, unconstrain
from bmodel.runtime.codegen.compiler import Density, kernel_of, program_for_cells
from bmodel.runtime.codegen.kernels import Kernel
from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.stdlib.native.abi import LANES
from bmodel.stdlib.native.compiled import task
from bmodel.stdlib.native.tasks import Task
from bmodel.stdlib.primitives import PRIMITIVES

LARGEST_DENSE = 96
HIGHEST_RANK = 16
VECTORS = (
    "start",
    "start_slopes",
    "start_push",
    "force",
    "push",
    "velocity",
    "work",
    "mean",
    "scales",
    "gains",
)


def read_under(graph: Graph, nodes: Sequence[Expr]) -> Mask:
    return graph.mask(*(possible_addresses(leaf) for leaf in memory_reads(*nodes)))


def gradient_obstacles(
    graph: Graph,
) -> tuple[list[tuple[Mask, Obstacle]], list[tuple[Mask, Obstacle]]]:
    """The cells that have no usable gradient, and those in which the density may jump."""
    flow = Flow(graph.steps, graph.memory.size)
    smooth = [term for term in graph.terms if not term.hard]
    steps = steps_for(graph.steps, read_by(graph.memory.size, smooth))
    pieces = [piece for step in steps if isinstance(step, Assign) for piece in step.pieces]
    nodes = postorder(*(piece.value for piece in (*smooth, *pieces)))
    calls = [step for step in steps if isinstance(step, Call) and not step.routine.backward]
    opaque = read_under(graph, [node for node in nodes if node.op in BINDERS])
    opaque |= read_by(len(opaque), (call for call in calls if not call.routine.whole))
    jumps = [node for node in nodes if node.op in PRIMITIVES and PRIMITIVES[node.op].stepwise]
    jumps += [index for node in nodes if node.op == "pick" for index in node.args]
    walls = [
        term
        for term in graph.terms
        if term.hard
        and not (
            term.kind == "support"
            and term.reads(graph.mask(term.cells)).all()
            and not term.node.ring
        )
    ]
    tied = flow.above(read_by(len(opaque), (term for term in walls if term.value.op == "equation")))
    ranked = flow.above(
        read_by(len(opaque), (term for term in walls if term.node.distribution.name == "drank"))
    )
    rough = flow.above(read_under(graph, jumps) | read_by(len(opaque), calls))
    return (
        [
            (flow.above(opaque), Obstacle("a function of it has no gradient")),
            (tied | ranked, Obstacle("a sum or an order confines it")),
        ],
        [
            (rough, Obstacle("the density may jump in it")),
            (flow.above(read_by(len(opaque), walls)), Obstacle("a condition confines it")),
        ],
    )


class HamiltonianBlock:
    """The update's kernels and cells. If it is `alone`, the chain's state is its coordinates."""

    def __init__(
        self, graph: Graph, unknowns: Sequence[Unknown], non_centred: bool, shared: bool = False
    ) -> None:
        """With `shared`, other updates move the same unknowns."""
        self.outer, self.unknowns, self.shared = graph, tuple(unknowns), shared
        self.cells = concat_indices(unknown.cells for unknown in unknowns)
        self.alone = len(self.cells) == len(graph.state) and not shared
        self.moved: Transformed = unconstrain(graph, unknowns, non_centred)
        self.position, self.size = self.moved.position, len(self.moved.position)
        self.padded = self.size + -self.size % LANES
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
    def to_coordinates(self) -> Kernel:
        graph = self.moved.graph
        return kernel_of(
            self.outer,
            program_for_cells(
                graph.memory, self.moved.entry, graph.mask(self.position), self.outer.unknowns
            ),
        )

    @cached_property
    def to_unknowns(self) -> Kernel:
        graph = self.moved.graph
        wanted = graph.mask(self.cells, *(each.scale for each in self.moved.centrings))
        return kernel_of(
            graph, program_for_cells(graph.memory, graph.steps, wanted, graph.unknowns)
        )

    @cached_property
    def refresh(self) -> Kernel:
        return kernel_of(self.outer, self.density.still)

    @cached_property
    def enter(self) -> Kernel:
        """Other updates have run. A coordinate changes only if its unknown or its transform has."""
        graph, entry = self.moved.graph, self.moved.entry
        others = concat_indices(each.cells for each in self.outer.unknowns_but(self.cells))
        changed = Flow(entry, graph.memory.size).below(
            graph.mask(others, self.cells[: self.shared * len(self.cells)])
        )
        steps = (
            []
            if self.alone
            else program_for_cells(
                graph.memory, entry, changed & graph.mask(self.position), self.outer.unknowns
            )
        )
        return kernel_of(self.outer, [*steps, *self.density.still])

    @cached_property
    def at(self) -> dict[str, int]:
        """The first cell of each of the job's arrays."""
        memory, width = self.outer.memory, self.padded if self.dense else HIGHEST_RANK
        sizes = dict.fromkeys(VECTORS, max(self.padded, HIGHEST_RANK)) | {"state": hmc.STATE_SIZE}
        sizes |= dict.fromkeys(("covariance", "whiten"), self.padded * width)
        sizes["root"] = width * (self.padded if self.dense else 1)
        return {name: memory.preset(np.zeros(size)) for name, size in sizes.items()}

    def task(self, control: int, jumping: bool = False) -> Task:
        density, nothing = self.density, kernel_of(self.outer, [])
        value = density.value if jumping else density.value_and_gradient
        metric = self.padded**2 / 12 if self.dense else self.padded * 3
        return task(
            hmc.hamiltonian,
            hmc.Hamiltonian,
            enter=self.enter,
            leave=nothing if self.alone else self.to_unknowns,
            gradient=density.gradient,
            value_and_gradient=density.value_and_gradient,
            value=value,
            gradient_cost=int(density.gradient.cost + metric + self.padded + 60),
            value_cost=int(
                value.cost - density.gradient.cost * (not jumping) + metric + 28 * self.size + 200
            ),
            size=self.size,
            padded=self.padded,
            dense=self.dense,
            control=control,
            position=self.position[0],
            slopes=density.slopes[0],
            **self.at,
        )
