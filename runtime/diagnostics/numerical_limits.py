"""Draws that come near a limit of the computation, which the model itself does not have."""

import numpy as np

from bmodel.dsl.ir.expr import evaluate, postorder
from bmodel.dsl.ir.graph import Graph, Term
from bmodel.dsl.ir.rows import distinct, evenly
from bmodel.dsl.reductions.counts.chains import drawn_totals
from bmodel.runtime.codegen.program import LARGEST_SHAPE, unknown_part
from bmodel.runtime.diagnostics.sampler_report import SamplerReport
from bmodel.runtime.posterior.posterior import Posterior

COUNT_DRAWS = 2000  # of each chain, at which the counts are looked at
MOST_AT_END = 1e-3  # the share of those draws that may have a count near the end of its range
FIRST_TOTAL_DRAWS = 25
# Shares of the largest total that a chain of them can have. Its window ends 6 sds above its mean.
FAR_FROM_CAPACITY = 0.3
NEAR_CAPACITY = 0.7
HUGE_SHAPE = LARGEST_SHAPE / 10
MOST_OPERATIONS = 2000  # of NumPy, in the search for huge shapes
FEWEST_STATES = 2  # in that search, whatever they cost


def counts_at_range_ends(posterior: Posterior, report: SamplerReport) -> list[str]:
    """The names of the counts whose posterior reaches an end of the range it is summed over."""
    names = []
    for ranges in report.count_ranges:
        counts = posterior.derive(ranges.counts.first, most=COUNT_DRAWS).transpose(1, 2, 0)
        if ranges.near_edge(counts).any(axis=2).mean() > MOST_AT_END:
            names.append(ranges.counts.node.name)
    for name, cells, capacity in drawn_totals(posterior.graph):
        # Each draw of the totals costs a whole density, so a few of them come first.
        if (posterior.derive(cells, most=FIRST_TOTAL_DRAWS) > FAR_FROM_CAPACITY * capacity).any():
            is_near = posterior.derive(cells, most=COUNT_DRAWS) > NEAR_CAPACITY * capacity
            if is_near.any(axis=0).mean() > MOST_AT_END:
                names.append(name)
    return names


def huge_shape_lines(posterior: Posterior) -> list[int]:
    """The lines in which the draws bring a log gamma near the largest argument that it may have."""
    shapes = _log_gamma_arguments(posterior.graph)
    states = posterior.draws.states()
    if not shapes or not states.size:
        return []
    probe = posterior.target.probe(shapes)
    # The largest shapes come with the extremes of some unknown.
    pooled = states.reshape(-1, states.shape[2])
    extremes = distinct(np.append(pooled.argmin(axis=0), pooled.argmax(axis=0)))
    tried = evenly(extremes, FEWEST_STATES + int(MOST_OPERATIONS / probe.cost))
    chains = tried // states.shape[1]
    lines = set[int]()
    for chain in distinct(chains):
        probe.workspace = posterior.workspace(chain)
        for state in pooled[tried[chains == chain]]:
            values = probe.move_to(state)
            huge = (each for each in shapes if evaluate(each.value, values).max() > HUGE_SHAPE)
            lines.update(each.node.span.line for each in huge)
    return sorted(lines)


def _log_gamma_arguments(graph: Graph) -> list[Term]:
    """What the unknowns add to the argument of each log gamma, as a term of its node."""
    return [
        term.to(unknown_part(part.args[0]))
        for term in graph.terms
        for part in postorder(term.value)
        if part.op == "lgamma" and not any(each.op == "hole" for each in postorder(part))
    ]
