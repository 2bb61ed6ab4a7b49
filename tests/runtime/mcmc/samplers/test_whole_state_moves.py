"""Moves of a few coordinates together: started from the exact posterior, they must keep it.

Each test is also run with a planted error in the data that the move sees.
"""

import numpy as np
import pytest
from scipy import stats

from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.runtime.mcmc.adaptation.metric import Metric
from bmodel.runtime.mcmc.adaptation.tuning import Tuner
from bmodel.runtime.mcmc.modes.hops import Hopper
from bmodel.runtime.mcmc.modes.weighing import Landscape
from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.runtime.mcmc.samplers import sweep
from bmodel.runtime.mcmc.samplers.hamiltonian.job import Hamiltonian
from bmodel.runtime.mcmc.samplers.hamiltonian.update import hamiltonian
from bmodel.runtime.mcmc.selection.candidates import Candidates
from bmodel.stdlib.native.abi import unpack
from support.oracle import graph_of

FALSE_ALARM = 1e-6
REPLICATES = 2000
TEXT = "model { a ~ dgamma(2, 1)  y ~ dpois(a)  b ~ dnorm(0, 1)  z ~ dnorm(b, 3) }"
POSTERIORS = (stats.gamma(3, scale=1 / 2), stats.norm(0.75, 0.5))  # given y = 1 and z = 1


class Case:
    """A chain of the block (log a, b), whose proposals fit the posterior only roughly."""

    def __init__(self, z):
        reductions = Reductions(graph_of(TEXT, {"y": 1, "z": z}), enabled=False)
        self.plan = Candidates(reductions, {}).hamiltonian(reductions.plain, "")
        self.block = self.plan.block
        self.update = self.block.task(self.plan.control, jumping=True)
        chain = self.chain = self.plan.new_chain(np.random.SeedSequence(1))
        self.values = chain.values
        self.values[self.plan.control + sweep.LAST_UPDATE] = 0
        tuner = Tuner(self.block, np.random.default_rng(2))
        tuner.begin([chain])
        directions = np.array([[0.6, 0.8], [-0.8, 0.6]])
        tuner.install_metric([chain], Metric(np.array([0.9, 0.5]), directions, np.array([2, 0.6])))
        self.block.array(self.values, "mean", 2)[:] = [0.6, 0.5]
        self.job = unpack(Hamiltonian, self.values, self.update.job.array)
        self.job.state[hmc.DEGREES_OF_FREEDOM] = 5

    def move_to(self, point):
        self.job.position[:2] = self.job.start[:2] = point
        self.job.state[hmc.DENSITY] = self.block.density.value(self.values)
        self.job.state[hmc.UP_TO_DATE] = hmc.VALUE
        self.job.state[hmc.PROPOSAL_DENSITY] = np.nan


def independence_proposals(case):
    case.job.state[hmc.INDEPENDENCE_SHARE] = 1
    return lambda: case.update(case.values)


def hops(case):
    """Between two made-up modes, which fit the posterior badly and overlap."""
    landscape = Landscape(case.plan)
    noise = np.random.default_rng(4).normal(size=(50, 2))
    draws = [[0.5, 1] + noise @ [[0.3, 0.1], [0, 0.2]], [-0.5, 0.3] + noise @ [[1, 0], [-0.5, 0.8]]]
    modes = [landscape.mode_of(case.values, each, np.zeros(1)) for each in draws]
    hopper = Hopper(landscape, modes, case.values)
    case.chain.move_to(hopper.target)
    case.values = case.chain.values
    case.job = unpack(Hamiltonian, case.values, case.update.job.array)
    return lambda: hopper.task(case.values)


def least_p_value(move_of, z):
    case = Case(z)
    move = move_of(case)
    rng = np.random.default_rng(3)
    a, b = (posterior.rvs(REPLICATES, random_state=rng) for posterior in POSTERIORS)
    before = np.column_stack([np.log(a), b])
    after = np.empty_like(before)
    for row, point in enumerate(before):
        case.move_to(point)
        for _ in range(8):
            move()
        after[row] = case.job.position[:2]
    assert np.mean(after != before) > 0.3  # doing nothing would keep the distribution too
    first = POSTERIORS[0].cdf(np.exp(after[:, 0]))
    second = POSTERIORS[1].cdf(after[:, 1])
    joint = (first + second) % 1  # uniform too, as they are independent
    return min(stats.kstest(each, "uniform").pvalue for each in (first, second, joint))


@pytest.mark.parametrize("move_of", [independence_proposals, hops])
def test_the_move_keeps_the_posterior_and_a_planted_error_is_caught(move_of):
    assert least_p_value(move_of, z=1) > FALSE_ALARM
    assert least_p_value(move_of, z=1.4) < FALSE_ALARM


def test_a_sampler_runs_as_plain_python():
    native = Case(z=1)
    plain = Case(z=1)
    for case in (native, plain):
        case.job.state[hmc.INDEPENDENCE_SHARE] = 0.5
    for step in range(1, 20):
        native.update(native.values, step)
        hamiltonian(plain.values, plain.update.job.array, step)
    assert plain.job.state[hmc.ACCEPTANCES] > 0
    assert plain.job.state[hmc.TRAJECTORIES] > 0
    np.testing.assert_allclose(plain.job.position[:2], native.job.position[:2], rtol=1e-6)
