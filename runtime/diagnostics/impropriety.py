"""Signs of an improper posterior that R-hat cannot show, since closed-form draws never drift."""

import numpy as np

from bmodel.dsl.ir.rows import concat_indices, evenly
from bmodel.dsl.quantities.monitors import names_of
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.target import Target

PROBED_CELLS = 6  # of each plate
DRAWS = 8  # of each chain, which give a cell's spread
# A nudge of this share of the spread must not cost more log density than the drop.
NUDGE = 1e-5
LARGEST_DROP = 100


def improper_unknowns(posterior: Posterior) -> list[str]:
    """The unknowns under flat priors that are infinite, or on a ridge that only rounding ends."""
    graph = posterior.reductions.plain
    flat = [each for each in graph.unknowns if each.node.distribution.improper]
    free = [each for each in flat if each.geometry == "free"]
    cells = concat_indices(evenly(each.cells, PROBED_CELLS) for each in free)
    if not len(cells) or posterior.draws.count < DRAWS:
        return []
    unknowns = np.intersect1d(graph.state, posterior.bound.graph.state)
    draws = posterior.derive(unknowns, most=DRAWS).reshape(len(unknowns), -1)
    places = np.searchsorted(unknowns, cells)
    finite = np.isfinite(draws[places]).all(axis=1)
    if not finite.all():
        return names_of(graph.memory, cells[~finite])

    smooth_terms = [term for term in graph.terms if not term.hard]
    probe = Target(graph).density_probe(smooth_terms, inputs=unknowns)
    at_draw = probe.log_density(draws[:, 0])

    def is_on_ridge(place: int) -> bool:
        nudged = draws[:, 0].copy()
        nudged[place] += NUDGE * np.ptp(draws[place])
        return at_draw - probe.log_density(nudged) > LARGEST_DROP

    return names_of(graph.memory, cells[[is_on_ridge(place) for place in places]])
