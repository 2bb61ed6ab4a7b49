"""The adapter of the independence proposal's degrees of freedom."""

from collections.abc import Callable
from typing import NamedTuple

from bmodel.runtime.mcmc.adaptation.options import OPTIONS, WarmupOptions


class Tails(NamedTuple):
    """Degrees of freedom, and the share of proposals that were accepted with them."""

    degrees_of_freedom: int
    acceptance: float


def choose_tails(
    acceptance_with: Callable[[int], float], options: WarmupOptions = OPTIONS
) -> Tails | None:
    """The tails to propose with, or None if too few proposals are accepted with any.

    Lighter tails must earn their place, since a chain sticks where they fall short.
    """
    best = Tails(0, options.hopeless_acceptance)
    for degrees_of_freedom in options.degrees_of_freedom:
        acceptance = acceptance_with(degrees_of_freedom)
        if acceptance < best.acceptance + options.acceptance_margin:
            break
        best = Tails(degrees_of_freedom, acceptance)
    return best if best.acceptance > options.least_acceptance else None
