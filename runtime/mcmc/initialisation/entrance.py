"""Turning values of the model's own unknowns into a state of one plan."""

import numpy as np

from bmodel.dsl.ir.evaluator import run_step, running_order
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.runtime.mcmc.initialisation.linear import LinearConditions
from bmodel.runtime.mcmc.plans import Plan


class Entrance:
    """The way into a plan. Its methods return a log density, which is -inf for an invalid state."""

    def __init__(self, plan: Plan, model_state: Ints) -> None:
        graph = plan.base
        self._plan = plan
        self._cells = model_state[~graph.memory.known[model_state]]
        self._sums = LinearConditions(graph)
        self._lower, self._upper = (bound[graph.state] for bound in graph.bounds())
        entries = (each.entry for each in graph.recoveries if each.entry)
        flows = (Flow(entry, graph.memory.size) for entry in entries)
        self._steps = [step for flow in flows for step in running_order(flow)]

    def admit(self, proposal: Floats, workspace: Floats, given: Ints) -> float:
        """Make the proposal the workspace's state. The cells not given may move to meet a sum."""
        workspace[self._cells] = proposal[self._cells]
        self._add_unknowns(workspace)
        self._sums.meet(workspace, given)
        return self._log_density(workspace)

    def complete(self, workspace: Floats) -> float:
        """Complete the state of a workspace that has the model's unknowns."""
        self._add_unknowns(workspace)
        return self._log_density(workspace)

    def _add_unknowns(self, workspace: Floats) -> None:
        """Give the unknowns that reductions added their values."""
        for step in self._steps:
            run_step(step, workspace)

    def _log_density(self, workspace: Floats) -> float:
        plan = self._plan
        state = workspace[plan.base.state]
        if (state < self._lower).any() or (state > self._upper).any():
            return -np.inf  # the density has no terms for fixed bounds
        if plan.block:
            plan.block.to_coordinates(workspace)
        density = plan.log_density(workspace)
        is_valid = np.isfinite(density) and np.isfinite(workspace[plan.graph.state]).all()
        return density if is_valid else -np.inf
