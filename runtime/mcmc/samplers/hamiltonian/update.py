"""One update of a Hamiltonian block: which of its two moves to make."""

from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.runtime.mcmc.samplers.hamiltonian.independence_proposal import independence_proposal
from bmodel.runtime.mcmc.samplers.hamiltonian.job import Hamiltonian
from bmodel.runtime.mcmc.samplers.hamiltonian.trajectory import trajectory
from bmodel.runtime.mcmc.samplers.sweep import LAST_UPDATE
from bmodel.stdlib.native.abi import IntPointer, Reals, invoke, uniform, unpack


def hamiltonian(memory: Reals, packed: IntPointer, warmup_sweep: int) -> float:
    job = unpack(Hamiltonian, memory, packed)
    state = job.state
    if job.control[LAST_UPDATE] != 0:  # this is a sweep's first update, so another has run since
        invoke(job.enter, memory, 0)
        state[hmc.UP_TO_DATE] = hmc.NOTHING
    may_propose = state[hmc.UP_TO_DATE] != hmc.NOTHING and state[hmc.INDEPENDENCE_SHARE] > 0
    cost = job.value_cost
    if may_propose and uniform(memory) < state[hmc.INDEPENDENCE_SHARE]:
        independence_proposal(memory, job)
    else:
        cost += job.gradient_cost * trajectory(memory, job, warmup_sweep)
    invoke(job.leave, memory, 0)
    return float(cost)
