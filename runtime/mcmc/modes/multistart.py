"""Which starts to climb from, and when to stop: once several have come to the best mode."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from bmodel.runtime.mcmc.chains import Chain
from bmodel.runtime.mcmc.initialisation.starter import Starter
from bmodel.runtime.mcmc.modes.climbing import Climber
from bmodel.runtime.mcmc.modes.leads import leads_from
from bmodel.runtime.mcmc.modes.weighing import Mode

PROPOSALS = 6  # of the starter's in the first round, beside the chains' own starts
ARRIVALS = 4  # at the best mode or its mirror images, after which no better one is expected
SAME_HEIGHT = 0.5  # in log mass, of two ascents
DENSITIES_PER_ROUND = 5000  # roughly
SEARCH_WORK = 1e9  # instructions, which buy rounds within these limits
ROUND_LIMITS = 2, 8


def climb_widely(climber: Climber, chains: Sequence[Chain], starter: Starter) -> list[Mode]:
    """Where the chains climb to, followed by the ends of the other climbs."""
    landscape = climber.landscape
    proposals = _proposals(climber, starter)
    climbed = climber.climb([*chains, *islice(proposals, PROPOSALS)])
    affordable = SEARCH_WORK / (DENSITIES_PER_ROUND * (1 + climber.plan.log_density.cost))
    followed = None  # the last mode whose leads were taken
    for number in range(int(np.clip(affordable, *ROUND_LIMITS))):
        best = max(climbed, key=lambda mode: mode.least_log_mass)
        if best.log_mass == -np.inf:
            break
        starts: list[Chain] = []
        if followed is None or not _are_level(climber, followed, best):
            followed = best
            starts += map(climber.chain_at, leads_from(landscape, best))
        is_doubtful = not number or sum(_are_level(climber, m, best) for m in climbed) < ARRIVALS
        if is_doubtful and not all(m.is_rising or landscape.is_same(m, best) for m in climbed):
            starts += _proposals(climber, starter) if number else proposals
        if starts:
            climbed += climber.climb(starts, best)
        elif number:
            break
    return climbed


def _are_level(climber: Climber, mode: Mode, best: Mode) -> bool:
    tolerance = SAME_HEIGHT if climber.only_ascends else best.error
    return mode.log_mass > best.log_mass - tolerance


def _proposals(climber: Climber, starter: Starter) -> Iterator[Chain]:
    return map(climber.chain_at, starter.proposals(climber.plan, *climber.seed.spawn(1)))
