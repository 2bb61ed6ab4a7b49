"""The adapter of a whitened field: a normal fit to the likelihood of each of its predictors."""

from collections.abc import Sequence

import numpy as np

from bmodel.dsl.ir.evaluator import run_step, running_order
from bmodel.dsl.ir.expr import evaluate
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.rows import Floats, broadcast_rows
from bmodel.dsl.ir.steps import Piece
from bmodel.dsl.reductions.fields import SHIFT, Predictor
from bmodel.dsl.reductions.whitening import Whitening
from bmodel.runtime.mcmc.adaptation.centring import NormalLikelihood, fit_likelihood
from bmodel.runtime.mcmc.chains import Chain
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.rules.hamiltonian_block import HamiltonianBlock
from bmodel.stdlib.native.tasks import aligned_copy

NUDGE = 1e-3  # of a predictor's mean size, in a second difference
LEAST_NUDGE = 1e-5
# Newton's method for the first fit.
MOST_STEPS = 25
LONGEST_STEP = 2  # of a predictor
SETTLED_STEP = 0.05  # on average over the rows


class StandIns:
    """Measures the likelihoods of a block's field."""

    def __init__(self, block: HamiltonianBlock, whitening: Whitening) -> None:
        self.block = block
        self.whitening = whitening
        self.predictors = whitening.field.predictors
        size = block.outer.memory.size
        readers = [Piece(each.curvature, each.likelihood or each.value) for each in self.predictors]
        steps = steps_for(whitening.steps, read_by(size, readers))
        self._steps = running_order(Flow(steps, size))
        self._rng = np.random.default_rng(0)

    def refit(self, workspaces: Sequence[Floats], draws: Floats) -> None:
        """Give the workspaces the fit at some (workspaces, draws, coordinates)."""
        measured = []
        for values, points in zip(workspaces, draws, strict=True):
            for point in points:
                values[self.block.position] = point
                found = zip(self.predictors, self._evaluate(values), strict=True)
                measured.append([self._derivatives(each, values, t, t) for each, t in found])
        fits = [fit_likelihood(*np.stack(own, axis=1)) for own in zip(*measured, strict=True)]
        self.whitening.install(workspaces, fits)

    @np.errstate(all="ignore")
    def fit_at_mode(self, start: Floats) -> list[NormalLikelihood]:
        """The fits at the field's mode, given the other unknowns in a workspace."""
        values = aligned_copy(start)
        reached = self._evaluate(values)
        points = [np.zeros_like(each) for each in reached]
        values[self.whitening.coordinates] = 0
        for _ in range(MOST_STEPS):
            found = zip(self.predictors, reached, points, strict=True)
            fits = [
                fit_likelihood(*self._derivatives(p, values, t, at)[:, None]) for p, t, at in found
            ]
            self.whitening.install([values], fits)
            aims = self._evaluate(values)
            steps = [aim - at for aim, at in zip(aims, points, strict=True)]
            if not np.abs(np.concatenate(steps)).mean() > SETTLED_STEP:
                break
            for at, step in zip(points, steps, strict=True):
                at += step.clip(-LONGEST_STEP, LONGEST_STEP)
            reached = aims
        return fits

    def _evaluate(self, values: Floats) -> list[Floats]:
        """The predictors at the workspace's position, with all that their likelihoods read."""
        self.block.to_unknowns(values)
        for step in self._steps:
            run_step(step, values)
        return [
            broadcast_rows(evaluate(each.value, values), len(each.curvature))
            for each in self.predictors
        ]

    @np.errstate(all="ignore")
    def _derivatives(
        self, predictor: Predictor, values: Floats, present: Floats, at: Floats
    ) -> Floats:
        """Some values of a predictor, the likelihood's derivative there, and minus the second."""
        nudge = max(NUDGE * np.abs(at).mean(), LEAST_NUDGE)
        if predictor.likelihood is None:
            # With random signs, what the other elements add to a difference averages out.
            nudges = nudge * self._rng.choice([-1, 1], len(at))
            here, ahead = (self._indirect_slopes(values, x) for x in (at, at + nudges))
            return np.array([at, here, (here - ahead) / nudges])
        shifts = at - present + np.array([[-nudge], [0], [nudge]])
        behind, here, ahead = evaluate(predictor.likelihood, values, {SHIFT: shifts})
        return np.array(
            [at, (ahead - behind) / (2 * nudge), (2 * here - ahead - behind) / nudge**2]
        )

    def _indirect_slopes(self, values: Floats, elements: Floats) -> Floats:
        assert self.block.indirect_slopes
        kernels, slopes = self.block.indirect_slopes
        probe = aligned_copy(values)
        probe[self.whitening.field.quadratic.cells] = elements
        for kernel in kernels:
            kernel(probe)
        return probe[slopes]


def fit_first_stand_ins(plan: Plan, chains: Sequence[Chain]) -> None:
    """Give a plan's started chains, and all its later ones, the same first coordinates."""
    block = plan.block
    if not block or not (whitening := block.moved.whitening):
        return
    fits = StandIns(block, whitening).fit_at_mode(chains[0].values)
    workspaces = [chain.values for chain in chains]
    for values in workspaces:
        block.to_unknowns(values)
    whitening.install([*workspaces, plan.base.memory.values], fits)
    for values in workspaces:
        block.to_coordinates(values)
