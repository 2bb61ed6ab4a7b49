"""Draws apart from the run that made them, as values of the model's own unknowns."""

import numpy as np

from bmodel.dsl.binding.build import Bound
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.quantities.monitors import names_of
from bmodel.runtime.codegen.compiler import kernel_of, program_for_cells
from bmodel.runtime.mcmc.chains import Chain, DrawBatch
from bmodel.runtime.posterior.posterior import Posterior, Run
from bmodel.runtime.settings import Settings


class Restored(Posterior):
    """It has no plan. Its state is every unknown that cannot be drawn forward from the others."""

    def __init__(
        self,
        bound: Bound,
        settings: Settings,
        warmup: int,
        plan_text: str,
        statistics: dict[str, Floats],
    ) -> None:
        super().__init__(bound, settings)
        self.graph, self.warmup = self.planner.plain, warmup
        self.plan_text, self.statistics = plan_text, statistics
        self.chains = [Chain(np.random.SeedSequence(0)) for _ in range(settings.chains)]


def unknown_names(posterior: Posterior) -> list[str]:
    """Of a restored state. The hidden choice of a `dpick` is named by its place in the text."""
    graph, names = posterior.planner.plain, list[str]()
    for unknown in graph.unknowns:
        if graph.memory.variable_at(unknown.first[0]):
            names += names_of(graph.memory, unknown.cells)
            continue
        node = unknown.node
        rows = np.searchsorted(node.first, unknown.first)
        counters = [[f"{x:.0f}" for x in each[rows]] for each in node.frame.counters.values()]
        place = [f"{node.name}@{node.span.line}:{node.span.column}"] * len(rows)
        names += map(",".join, zip(place, *counters, strict=True))
    return names


def own_states(posterior: Posterior) -> tuple[Floats, int]:
    """Joint draws of a restored state as (cells, chains, draws), and the stride between them."""
    if (shown := posterior.shown_state()) is not None:
        return shown, 1
    cells, draws = posterior.planner.plain.state, posterior.draws
    stride = draws.stride
    while draws.count / stride > posterior.most_states(len(cells)):
        stride *= 2
    first = -draws.kept.start % stride // draws.stride
    which = slice(first, None, stride // draws.stride)
    if isinstance(posterior, Restored):
        return draws.states()[:, which].transpose(2, 0, 1), stride
    return posterior.derive_at(which, cells), stride


def adopt(run: Run, old: Restored) -> None:
    """Put the draws before those that a new run will make, with states in its own coordinates."""
    graph, draws = run.graph, old.draws
    program = [
        block
        for entry in (recovery.entry for recovery in graph.recoveries if recovery.entry)
        for block in program_for_cells(
            graph.memory, entry, graph.mask(*(s.cells for s in entry)), ()
        )
    ]
    states = run.replayed(kernel_of(graph, program), graph.state, draws.states(), old.graph.state)
    run.draws.add(
        DrawBatch(draws.columns().transpose(1, 0, 2), states.transpose(1, 2, 0)), draws.diverging
    )
    run.settings, run.thin, run.warmup = old.settings, old.thin, old.warmup
    run.draws.stride, run.goal = draws.stride, draws.count
    run.draws.inherited = draws.states()
