"""The step size to keep after a window. `samplers/hamiltonian/step_size.py` adapts it within."""

import numpy as np

from bmodel.dsl.ir.rows import Floats


def averaged_step_size(log_steps: Floats, weights: Floats) -> float | None:
    """The weighted geometric mean of the step sizes that were tried, if any were.

    For each chain, `log_steps` has a weighted sum of their logs, and `weights` the weights' sum.
    The mean is steadier than the last step size.
    """
    if not weights.any():
        return None
    return float(np.exp(sum(log_steps) / sum(weights)))
