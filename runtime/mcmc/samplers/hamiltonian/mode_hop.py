"""A Metropolis move of one coordinate to a far value, where a mode may lie that no trajectory
reaches. Only warm-up uses it.
"""

import math

from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.runtime.mcmc.samplers.hamiltonian.job import Hamiltonian, accept_position, precondition
from bmodel.stdlib.native.abi import Reals, exponential, invoke, uniform

SHORTEST_HOP = 0.3  # or a tenth of the coordinate's scale, if that is more
# The log of the longest hop over the shortest. On a log scale, densities lose their precision
# much further out.
LOG_RANGE = 4


def mode_hop(memory: Reals, job: Hamiltonian) -> None:
    """Propose one hop, and accept or reject it. The current density must be up to date."""
    i = int(uniform(memory) * job.size)
    reach = max(SHORTEST_HOP, job.scales[i] / 10) * math.exp(LOG_RANGE * uniform(memory))
    job.position[i] += reach if uniform(memory) < 0.5 else -reach
    density = invoke(job.compute_both, memory, 0)
    if -math.inf < job.state[hmc.DENSITY] - density < exponential(memory):
        precondition(job)
        accept_position(job, density)
    else:
        job.position[i] = job.start[i]
