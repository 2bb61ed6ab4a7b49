"""The plans that a model might get, as a tree that is unfolded only where the trial looks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bmodel.dsl.conjugacy.factorials import counts_among
from bmodel.dsl.conjugacy.gaussian import may_be_gaussian
from bmodel.dsl.conjugacy.staircases import staircase_cells
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.reductions.count_ranges import first_ranges, table_entries
from bmodel.dsl.reductions.fields import may_have_field
from bmodel.dsl.reductions.pipeline import is_plate_of_effects
from bmodel.dsl.reductions.summation import summable
from bmodel.runtime.mcmc.adaptation.outcome import Outcome
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.selection.candidates import IN_RANGES, Candidates, has_finite_total
from bmodel.runtime.mcmc.selection.costs import (
    Wait,
    block_wait,
    conjugate_wait,
    rewrite_wait,
    shape_of,
    summing_wait,
    wait_of,
    whitened_wait,
)

if TYPE_CHECKING:
    from bmodel.dsl.exact.solution import Solution  # slow to load, and seldom needed

COSTLY_SUM = 10  # times the work of the plain density, at which that is worth a block too
BLIND_BLOCK = 300  # times the usual cost of a block, if a likelihood has jumps and no slope
DENSE_HEAD_START = 10  # times the wait by covariances, before other plans are considered
BY_STATES = "states in place of their innovations, "
SLOW_RECURSION = 100  # times the cost of conjugate sweeps, where each slice step reruns a recursion
SECOND_FORM = 2.5  # times the wait for a block, for the form of a recursion that is less likely
SWEEPS_IF_ROUNDED = 2  # times those of a block that has no counts
SLOW_COUNTS = 300  # times the cost of conjugate sweeps, for sweeps over counts and their rates


@dataclass(frozen=True, eq=False)
class Prospect:
    """A plan, or a way to some, with the wait to expect of it.

    Its title begins the titles of all that it leads to.
    """

    title: str
    wait: Wait
    plan: Plan | None = None
    unfold: Callable[[], Iterable["Prospect"]] = tuple  # if it is no plan yet


def made(plan: Plan | None) -> Iterator[Prospect]:
    """The prospect of a plan that is ready to compile, if there is one."""
    if plan:
        yield Prospect(plan.title, wait_of(plan), plan)


def to_make(title: str, wait: Wait, make: Callable[[], Plan | None]) -> Prospect:
    return Prospect(title, wait, unfold=lambda: made(make()))


def first_prospects(candidates: Candidates, solution: "Solution | None") -> Iterator[Prospect]:
    """What the model's structure suggests, before any rewrite is done."""
    reductions = candidates.reductions
    if not reductions.enabled:
        yield from made(candidates.gibbs(reductions.simplified, "Gibbs sampling, with no rewrites"))
        return
    if solution and (exact := candidates.exact(solution)):
        yield from made(exact)
        return
    loses_counts = reductions.without_counts is not reductions.simplified
    is_summable = reductions.removable(summable(reductions.simplified)) or reductions.with_histories
    if loses_counts or is_summable:
        # Sums cure the slowest and the least safe of sweeps, so they come first whatever they cost.
        yield Prospect("", Wait(0, 0), unfold=partial(_after_summing, candidates, loses_counts))
        yield _gibbs(candidates, SLOW_COUNTS if loses_counts else 1)
    else:
        yield from _dense_first(
            candidates, reductions.compressed, "", partial(unsummed_prospects, candidates)
        )
    yield from _in_count_ranges(candidates)


def _dense_first(
    candidates: Candidates, graph: Graph, done: str, others: Callable[[], Iterator[Prospect]]
) -> Iterator[Prospect]:
    """The ways to sample a graph by its dense covariances, if it has any. The others then wait.

    Their guesses know nothing of funnels, which these models nearly always have.
    """
    dense = candidates.reductions.use_covariances(graph)
    candidates.declined += dense.declined
    if not dense.changed:
        yield from others()
        return
    yield from _on_graph(candidates, dense.graph, done + "dense normals by their covariances, ")
    wait = block_wait(shape_of(dense.graph))
    yield Prospect(
        done, Wait(DENSE_HEAD_START * wait.setup, DENSE_HEAD_START * wait.cost), unfold=others
    )


def unsummed_prospects(candidates: Candidates) -> Iterator[Prospect]:
    graph = candidates.reductions.compressed
    yield from _on_graph(candidates, graph, "")
    has_recursion = any(group.links for group in Flow(graph.steps, graph.memory.size).groups)
    yield _gibbs(candidates, SLOW_RECURSION if has_recursion else 1)


def _gibbs(candidates: Candidates, slowness: float = 1) -> Prospect:
    graph = candidates.reductions.compressed
    wait = conjugate_wait(shape_of(graph), len(graph.unknowns))
    make = partial(candidates.gibbs, graph, "Gibbs sampling")
    return to_make("Gibbs sampling", wait._replace(cost=slowness * wait.cost), make)


def _in_count_ranges(candidates: Candidates) -> Iterator[Prospect]:
    graph = candidates.reductions.without_counts
    if ranges := first_ranges(graph, candidates.reductions.removable(graph.unknowns)):
        wait = summing_wait(graph, table_entries(graph, ranges))

        def unfold() -> Iterator[Prospect]:
            # Most of its density changes only when a count leaves its range, and costs nothing.
            if plan := candidates.in_count_ranges(ranges):
                yield Prospect(plan.title, wait, plan)

        yield Prospect(IN_RANGES, wait, unfold=unfold)


def with_large_counts(candidates: Candidates, plain: Outcome) -> Iterator[Prospect]:
    """The plan with its large counts in its block, once its chains can tell which those are."""
    plan = plain.plan
    unknowns = [each for claim in plan.claims for each in claim.unknowns]
    if plan.count_ranges or not counts_among(plan.source, unknowns):
        return
    title = plan.title.partition(" with ")[0] + " with the large counts"
    setup, cost = block_wait(shape_of(plan.source), has_effects=True)
    wait = Wait(setup + wait_of(plan).setup, SWEEPS_IF_ROUNDED * cost)

    def unfold() -> Iterator[Prospect]:
        typical = np.mean([chain.values for chain in plain.chains], axis=0)
        if rounded := candidates.with_large_counts(plan, title, typical):
            yield Prospect(title, wait, rounded)

    yield Prospect(title, wait, unfold=unfold)


def _after_summing(candidates: Candidates, loses_counts: bool) -> Iterator[Prospect]:
    unreduced = candidates.reductions.compressed
    summed = candidates.reductions.sum_out_discrete()
    candidates.declined += summed.declined
    if summed.changed:
        done = "discrete nodes summed out, "
        others = partial(_on_graph, candidates, summed.graph, done)
        yield from _dense_first(candidates, summed.graph, done, others)
    if not summed.changed:
        yield from _on_graph(candidates, unreduced, "")
    elif shape_of(summed.graph).work > COSTLY_SUM * shape_of(unreduced).work and not loses_counts:
        yield from _samplers_of(candidates, unreduced, "")


def _on_graph(candidates: Candidates, graph: Graph, done: str) -> Iterator[Prospect]:
    """The ways to sample a graph, also by the states of its recursions."""
    by_states = candidates.reductions.by_states(graph)
    if not by_states:
        yield from _on_unknowns(candidates, graph, done)
        return
    forms = [(graph, done), (by_states.graph, done + BY_STATES)]
    title = done + BY_STATES + "a Hamiltonian block with a whitened field"
    if by_states.has_data and (plan := candidates.whitened(by_states.with_free_firsts, title)):
        plan.has_pole = by_states.has_pole
        yield from made(plan)
        wait = wait_of(plan)
        second = forms[0]
    else:
        first, second = forms[::-1] if by_states.has_data and not by_states.has_pole else forms
        yield from _on_unknowns(candidates, *first)
        wait = block_wait(shape_of(first[0]), has_effects=True)
    later = Wait(SECOND_FORM * wait.setup, SECOND_FORM * wait.cost)
    yield Prospect(second[1], later, unfold=partial(_on_unknowns, candidates, *second))


def _on_unknowns(candidates: Candidates, graph: Graph, done: str) -> Iterator[Prospect]:
    """The ways to sample a graph as it is, and with its effects integrated out."""
    yield from _samplers_of(candidates, graph, done)
    unknowns = candidates.reductions.removable(graph.unknowns)
    if any(may_be_gaussian(each) or is_plate_of_effects(each) for each in unknowns):
        title = done + "conjugate effects integrated out, "
        unfold = partial(_after_integrating, candidates, graph, title)
        yield Prospect(title, rewrite_wait(shape_of(graph)), unfold=unfold)


def _after_integrating(candidates: Candidates, graph: Graph, done: str) -> Iterator[Prospect]:
    integrated = candidates.reductions.integrate_effects(graph)
    candidates.declined[:0] = integrated.declined
    if integrated.changed:
        yield from _samplers_of(candidates, integrated.graph, done)


def _samplers_of(candidates: Candidates, graph: Graph, done: str) -> Iterator[Prospect]:
    if not graph.unknowns:
        # If the total is zero or infinite, a sampler will find out where the fault lies.
        if has_finite_total(graph):
            yield from made(Plan(done + "independent draws", graph))
    elif not all(each.discrete for each in graph.unknowns):
        title = done + "a Hamiltonian block"
        unfold = partial(_blocks, candidates, graph, title)
        yield Prospect(title, block_wait(shape_of(graph)), unfold=unfold)
        if may_have_field(graph.unknowns):
            title += " with a whitened field"
            make = partial(candidates.whitened, graph, title)
            yield to_make(title, whitened_wait(shape_of(graph)), make)
    elif graph is not candidates.reductions.compressed:
        yield from made(candidates.gibbs(graph, done + "Gibbs sampling"))


def _blocks(candidates: Candidates, graph: Graph, title: str) -> Iterator[Prospect]:
    scaled = candidates.on_log_scales(graph, for_gibbs=False)
    part = f"{title} for what is smooth"
    make_part = partial(candidates.hamiltonian, scaled, part, smooth_only=True)
    make_whole = partial(candidates.hamiltonian, scaled, title)
    if staircase_cells(scaled).any():
        yield from made(make_part())
        wait = block_wait(shape_of(scaled))
        yield to_make(title, wait._replace(cost=BLIND_BLOCK * wait.cost), make_whole)
        return
    for whole in made(make_whole()):
        yield whole
        yield to_make(part, whole.wait._replace(cost=2 * whole.wait.cost), make_part)
