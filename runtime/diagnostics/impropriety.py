"""Signs of an improper posterior that R-hat cannot show, since closed-form draws never drift."""

import numpy as np

from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Node
from bmodel.dsl.ir.rows import Floats, Ints, Mask, concat_indices, evenly
from bmodel.dsl.ir.values import edges_into
from bmodel.dsl.quantities.monitors import names_of
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.target import Target

PROBED_CELLS = 6  # of each plate
DRAWS = 8  # of each chain, which give a cell's spread
CONFIRMING_DRAWS = 128  # of each chain, at which a ridge must show too
# A nudge of this share of the spread must not cost more log density than the drop.
NUDGE = 1e-5
LARGEST_DROP = 100
# Two distances from an end of a support, by that end. From the first to the second, a density
# with a finite integral falls on the log scale.
FAR_OUT = {0: (2.0**-100, 2.0**-200), 1: (2.0**-30, 2.0**-50), np.inf: (2.0**100, 2.0**200)}
LEAST_FALL = 1e-6
COLLAPSE = 1e6  # the fall in the log density of effects whose spread vanishes


def improper_unknowns(posterior: Posterior) -> list[str]:
    """The unknowns under improper priors that are infinite, or that the data do not hold.

    Such a one is on a ridge that only rounding ends, or has infinite mass at an end of its support.
    """
    graph = posterior.reductions.plain
    flat = [each for each in graph.unknowns if each.node.distribution.improper]
    free = [each for each in flat if each.geometry == "free"]
    cells = concat_indices(evenly(each.cells, PROBED_CELLS) for each in free)
    if not len(cells) or posterior.draws.count < DRAWS:
        return []
    unknowns = np.intersect1d(graph.state, posterior.bound.graph.state)

    def some_draws(most: int) -> Floats:
        return posterior.derive(unknowns, most=most).reshape(len(unknowns), -1)

    draws = some_draws(DRAWS)
    places = np.searchsorted(unknowns, cells)
    finite = np.isfinite(draws[places]).all(axis=1)
    if not finite.all():
        return names_of(graph.memory, cells[~finite])

    smooth_terms = [term for term in graph.terms if not term.hard]
    probe = Target(graph).density_probe(smooth_terms, inputs=unknowns)

    def drops(draw: Floats, nudged_places: Ints) -> Floats:
        at_draw = probe.log_density(draw)
        found = []
        for place in nudged_places:
            nudged = draw.copy()
            nudged[place] += NUDGE * np.ptp(draws[place])
            found.append(at_draw - probe.log_density(nudged))
        return np.array(found)

    is_improper = drops(draws[:, 0], places) > LARGEST_DROP
    if is_improper.any():
        # The neck of a funnel is as narrow as a ridge, but only at some of the draws.
        for draw in some_draws(CONFIRMING_DRAWS).T:
            suspects = np.flatnonzero(is_improper)
            is_improper[suspects[drops(draw, places[suspects]) <= LARGEST_DROP]] = False
            if not is_improper.any():
                break
    for unknown in free:
        law = unknown.node.distribution
        if law.scalar and law.support.lower == 0 and not law.is_flat:
            for at in np.flatnonzero(np.isin(cells, unknown.cells)):
                is_improper[at] |= _escapes(graph, unknown.node, unknowns, draws[:, 0], places[at])
    return names_of(graph.memory, cells[is_improper])


def _escapes(graph: Graph, node: Node, unknowns: Ints, draw: Floats, place: int) -> bool:
    """Whether one cell of a node such as `dbeta(0, 0)` has infinite mass at an end.

    A spread of latent effects has, wherever its prior has and the effects vanish: the data are
    still possible there, although at any one value of the effects the density seems to fall.
    """
    moved = Flow(graph.steps, graph.memory.size).below(graph.mask(unknowns[[place]]))
    terms = [part for term in graph.terms for part in term.where(term.reads(moved))]
    own = [term for term in terms if term.node.relation is node.relation]
    others = [term for term in terms if term.node.relation is not node.relation]
    is_spread = all(_only_scales(moved, term.node) for term in others)
    prior, rest = (Target(graph).density_probe(part, inputs=unknowns) for part in (own, others))
    for end in FAR_OUT.keys() & {0, node.distribution.support.upper}:
        near, far = (draw.copy() for _ in range(2))
        distances = np.array(FAR_OUT[end])
        near[place], far[place] = 1 - distances if end == 1 else distances
        stretch = np.log(distances[1] / distances[0])
        prior_fall = prior.log_density(near) - prior.log_density(far) - stretch
        fall = rest.log_density(near) - rest.log_density(far)
        if prior_fall + fall < LEAST_FALL:
            return True
        if is_spread and prior_fall < LEAST_FALL and COLLAPSE < fall < np.inf:
            return True
    return False


def _only_scales(moved: Mask, node: Node) -> bool:
    """Whether the node is latent, with a location that the marked cells leave alone."""
    location = node.arguments.get(node.distribution.location)
    if node.observed or location is None:
        return False
    return not any(moved[sources].any() for sources, _ in edges_into(location, node.first))
