"""Moving the chains to the modes with the mass, when data and priors point to different ones."""

from collections.abc import Callable

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.runtime.chains import Chain
from bmodel.runtime.planning.stragglers import log_masses
from bmodel.runtime.planning.warmup import Rivalry, WarmUp
from bmodel.runtime.planning.windows import Window, largest_rhat

CLIMBING, WEIGHING = 200, 200  # sweeps
NEGLIGIBLE = np.log(1000)  # a ratio of masses
APART = 2.0  # an R-hat that tells two modes from one


def explore(warming: WarmUp) -> tuple[Window, float]:
    """Let one chain settle by itself. Return some draws of its mode, and the mode's log mass."""
    warming.settle(CLIMBING, Rivalry())
    window = warming.run(WEIGHING, adapting=True)
    return window, float(log_masses(warming.plan.graph, window)[0])


def share_a_mode(first: Floats, second: Floats) -> bool:
    """Each is the draws of one chain, as (cells, 1, draws)."""
    return largest_rhat(np.concatenate([first, second], axis=1)) < APART


def move_to_the_mass(
    chains: list[Chain], scouts: list[Chain], warm_up: Callable[[list[Chain]], WarmUp]
) -> int:
    """Leave no chain in a negligible mode, and no other mode of a scout's without a chain.

    Return how many chains were moved.
    """
    everyone = [*chains, *scouts]
    warmings = [warm_up([each]) for each in everyone]
    windows, masses = zip(*map(explore, warmings), strict=True)
    heaviest = int(np.argmax(masses))
    # The spread of the log density bounds the error of a mass from so short a run.
    least = masses[heaviest] - NEGLIGIBLE - windows[heaviest].density.std()
    sources = [place if masses[place] >= least else heaviest for place in range(len(chains))]

    def holders(explorer: int) -> list[int]:
        draws = windows[explorer].watched
        return [
            place
            for place, source in enumerate(sources)
            if share_a_mode(windows[source].watched, draws)
        ]

    for scout in range(len(chains), len(everyone)):
        if masses[scout] >= least and not holders(scout):
            crowd = max((holders(source) for source in sources), key=len)
            if len(crowd) > 1:
                sources[crowd[-1]] = scout
    memory = warmings[0].plan.graph.memory
    states = [everyone[source].catch_up(memory)[1:].copy() for source in sources]
    for chain, state in zip(chains, states, strict=True):
        chain.catch_up(memory)[1:] = state
    return sum(source != place for place, source in enumerate(sources))
