"""The step size adapter: a Robbins-Monro update of its log after each trajectory of warm-up.

It acts within a window, so it is native code. `adaptation/step_size.py` averages what it tried.
"""

import math

from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.stdlib.native.abi import Reals

# At a window's sweep k, the learning rate is GAIN / (k + DELAY) ** DECAY.
GAIN = 3
DELAY = 2
DECAY = 0.7
LARGEST_STEP_SIZE = 2  # a flat density accepts any, and a standard normal none beyond this
OVERSHOOT = 3.0  # in the energy
WORST_OVERSHOOT = 4.0


def _acceptance(energy_error: float) -> float:
    """Steps that overshoot into a steep slope count below 0, since they foretell divergences."""
    if OVERSHOOT < energy_error < math.inf:
        return -min(math.log(energy_error / OVERSHOOT), WORST_OVERSHOOT)
    if energy_error > 0:
        return math.exp(-energy_error)
    return 1.0 if energy_error > -math.inf else 0.0


def adapt_step_size(state: Reals, energy_error: float, warmup_sweep: int) -> None:
    """Move the step size towards the target acceptance, and add it to the window's average."""
    excess = _acceptance(energy_error) - state[hmc.TARGET_ACCEPTANCE]
    factor = math.exp(excess * GAIN / (warmup_sweep + DELAY) ** DECAY)
    state[hmc.STEP_SIZE] = min(state[hmc.STEP_SIZE] * factor, LARGEST_STEP_SIZE)
    state[hmc.STEP_WEIGHTS] += warmup_sweep
    state[hmc.LOG_STEPS] += warmup_sweep * math.log(state[hmc.STEP_SIZE])
