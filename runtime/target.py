"""A reduced model, compiled: what every method of inference works on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from threading import Event

import numpy as np

from bmodel.dsl.ir.graph import Graph, Term
from bmodel.dsl.ir.memory import RESULT, Memory
from bmodel.dsl.ir.rows import Floats, Ints, ints
from bmodel.dsl.ir.steps import Piece, Step
from bmodel.dsl.reductions.transforms import unconstrain
from bmodel.dsl.simplify.normal_form import simplify
from bmodel.runtime.codegen.compiler import (
    joint_density,
    kernel_of,
    program_for_cells,
    recovery_program,
)
from bmodel.runtime.codegen.kernels import EACH_DRAW, SLACK, Kernel
from bmodel.runtime.probe import DensityProbe, Probe
from bmodel.runtime.recording import Recorder, draw_keys, replay_states
from bmodel.runtime.threads import run_on_threads
from bmodel.stdlib.native.tasks import aligned_copy

REPLAY_WORK = 1e8  # instructions between two looks for Ctrl-C
COPYING_COST = 50  # instructions for each replayed state, beside its kernel and its cells


class Target:
    """A graph with a memory layout of its own, and the kernels that work in that layout.

    Compiling may add cells. The first `workspace` fixes the layout, so no caller's array can be
    too short for a kernel. To compile more after that, make an `extended` target.

    For the log density at many points use `log_densities`, and at a few a `density_probe`.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = replace(graph, memory=graph.memory.copy())
        self._inherited = graph.memory.size  # the cells that mean the same in the graph's own

    @property
    def memory(self) -> Memory:
        return self.graph.memory

    def extended(self, graph: Graph | None = None) -> "Target":
        """A target in which this one's kernels work too, for its own graph or a related one."""
        return Target(replace(graph or self.graph, memory=self.memory))

    @cached_property
    def log_density(self) -> Kernel:
        """The kernel that returns the joint log density of the unknowns in a workspace."""
        return kernel_of(self.graph, joint_density(self.graph), runs=EACH_DRAW)

    def compile_steps(self, steps: Sequence[Step], cells: Ints) -> Kernel:
        """A kernel that runs as much of the steps as these cells need."""
        wanted = self.graph.mask(cells)
        return kernel_of(
            self.graph, program_for_cells(self.memory, steps, wanted, ()), runs=EACH_DRAW
        )

    def compile_recovery(self, cells: Ints, last: Sequence[Step] = ()) -> Kernel:
        """A kernel that fills any of the model's cells from the unknowns, then runs `last`."""
        return kernel_of(self.graph, recovery_program(self.graph, cells, last), runs=EACH_DRAW)

    def workspace(self, carried: Floats | None = None) -> Floats:
        """An array for one caller to run kernels in.

        It takes over the state and the tuning in `carried`, a workspace of an earlier target.
        """
        memory = self.memory
        memory.freeze()
        values = aligned_copy(np.append(memory.values, np.zeros(SLACK)))
        if carried is not None:
            shared = min(self._inherited, len(carried) - SLACK)
            np.copyto(values[:shared], carried[:shared], where=~memory.known[:shared])
        return values

    def probe(self, readers: Sequence[Piece], inputs: Ints | None = None) -> Probe:
        """A probe of the cells that these read, with a workspace of its own."""
        return Probe(self.graph, readers, self.workspace(), inputs)

    def density_probe(
        self, terms: Sequence[Term] | None = None, inputs: Ints | None = None
    ) -> DensityProbe:
        """A probe of the joint log density, or of some of its terms."""
        chosen = self.graph.terms if terms is None else terms
        return DensityProbe(self.graph, chosen, self.workspace(), inputs)

    def replay(
        self,
        kernel: Kernel,
        cells: Ints,
        states: Floats,
        at: Ints | None = None,
        *,
        cores: int = 1,
        carried: Sequence[Floats] = (),
        keys: Sequence[range] = (),
    ) -> Floats:
        """Run the kernel at each state, and return the cells as (cells, chains, draws).

        `states` is (chains, draws, values), which go into the cells `at`: by default the unknowns.
        For each chain, `carried` may have a workspace to start from and `keys` its draws' keys.
        """
        chains, draws, size = states.shape
        columns = np.empty((chains, len(cells), draws))
        recorder = Recorder(kernel, cells, self.graph.state if at is None else at)
        step = 1 + int(REPLAY_WORK / (kernel.cost + size + COPYING_COST))

        kernel.prepare()

        def replay_chain(chain: int, stop: Event) -> None:
            values = self.workspace(carried[chain] if carried else None)
            own_states = np.ascontiguousarray(states[chain])
            own_keys = keys[chain] if keys else draw_keys(0, chain, range(draws), 1)
            rng = np.random.Generator(np.random.SFC64(0))  # each variate reseeds it from its key
            for start in range(0, draws, step):
                if stop.is_set():
                    return
                own_columns = columns[chain, :, start:]
                task = recorder.task(
                    replay_states, rng, own_columns, own_states[start:], own_keys[start:]
                )
                task(values, min(step, draws - start))

        if run_on_threads(replay_chain, chains, cores):
            raise KeyboardInterrupt
        return columns.transpose(1, 0, 2)

    def log_densities(self, states: Floats, cores: int = 1) -> Floats:
        """The joint log density of states that are (chains, draws, unknowns)."""
        return np.asarray(self.replay(self.log_density, ints([RESULT]), states, cores=cores)[0])


class Unconstrained:
    """A target of continuous unknowns, in coordinates that range over all numbers.

    Points are (chains, draws, coordinates), and states are (chains, draws, unknowns).
    """

    def __init__(self, target: Target, cores: int = 1) -> None:
        self._cores = cores
        self._model = target.extended()
        transformed = unconstrain(self._model.graph, self._model.graph.unknowns)
        self._position = transformed.position
        # Simplified, log(exp(u)) is u even where exp(u) is below the least double.
        self._free = self._model.extended(simplify(transformed.graph))
        self._to_points = self._model.compile_steps(transformed.entry, self._position)
        self._to_states = self._free.compile_steps(transformed.graph.steps, target.graph.state)
        self._log_density = self._free.log_density

    def points(self, states: Floats) -> Floats:
        """The coordinates of these states."""
        columns = self._model.replay(self._to_points, self._position, states, cores=self._cores)
        return columns.transpose(1, 2, 0)

    def states(self, points: Floats) -> Floats:
        """The values of the unknowns at these points."""
        return self._replay(self._to_states, self._model.graph.state, points).transpose(1, 2, 0)

    def log_densities(self, points: Floats) -> Floats:
        """The log density of the coordinates, with its Jacobian, as (chains, draws)."""
        return np.asarray(self._replay(self._log_density, ints([RESULT]), points)[0])

    def _replay(self, kernel: Kernel, cells: Ints, points: Floats) -> Floats:
        return self._free.replay(kernel, cells, points, self._position, cores=self._cores)
