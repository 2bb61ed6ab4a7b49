"""The adapter of the trajectory length: it grows while the slowest quantity barely moves in one.

In a normal posterior, a trajectory turns each direction by an angle that is in proportion to its
length, and the autocorrelation of the draws is that angle's cosine.
"""

from typing import NamedTuple

import numpy as np

from bmodel.runtime.mcmc.adaptation.options import OPTIONS, WarmupOptions

_HIGHEST_AUTOCORRELATION = 0.99  # so that the angle is not 0


class LengthTrial(NamedTuple):
    """What a window showed about the length with which it ran."""

    length: float
    autocorrelation: float  # the largest at lag 1
    draws: int  # of all chains
    work: float  # instructions

    @property
    def efficiency(self) -> float:
        """Effective draws for each instruction, if the draws are an AR(1) series."""
        effective_share = (1 - self.autocorrelation) / (1 + abs(self.autocorrelation))
        return effective_share * self.draws / self.work


def next_length(
    trial: LengthTrial, previous: LengthTrial | None, options: WarmupOptions = OPTIONS
) -> float:
    """The length for the next window, from the last trial and the one before it."""
    if previous and trial.length > previous.length:
        if trial.efficiency < options.least_kept_efficiency * previous.efficiency:
            return previous.length
    noise = options.autocorrelation_errors / np.sqrt(trial.draws)
    if trial.autocorrelation > options.slow_autocorrelation + noise:
        angle = np.arccos(min(trial.autocorrelation, _HIGHEST_AUTOCORRELATION))
        return float(trial.length * min(options.wanted_angle / angle, options.most_length_growth))
    return trial.length


def step_limit(window_draws: int, is_last: bool, options: WarmupOptions = OPTIONS) -> int:
    """The most leapfrog steps after a window. Long trajectories are wasted on an early metric."""
    if is_last:
        return options.most_steps
    allowed = options.first_most_steps + options.most_steps_per_draw * window_draws
    return min(allowed, options.most_steps)
