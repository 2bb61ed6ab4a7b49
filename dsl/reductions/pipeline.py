"""A model's reductions, in the order in which they are made."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bmodel.clock import Stage, stage
from bmodel.dsl.conjugacy.conditionals import Conjugate, NotConjugate, full_conditional
from bmodel.dsl.conjugacy.factorials import counts_among
from bmodel.dsl.conjugacy.factorisation import System
from bmodel.dsl.conjugacy.gaussian import Quadratic, may_be_gaussian
from bmodel.dsl.conjugacy.statistics import Obstacle
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.reductions.censoring import integrate_censoring
from bmodel.dsl.reductions.count_ranges import CountRanges
from bmodel.dsl.reductions.counts.removal import remove_counts
from bmodel.dsl.reductions.declined import Declined
from bmodel.dsl.reductions.dense.rewrite import by_covariances
from bmodel.dsl.reductions.fields import LONG_COUPLING, longest_coupling
from bmodel.dsl.reductions.forward import draw_forward
from bmodel.dsl.reductions.hazards import Hazards, hazards_of, prediction_hazards_of
from bmodel.dsl.reductions.histories import add_histories
from bmodel.dsl.reductions.integration import integrate_conjugate, integrate_gaussian, is_integrable
from bmodel.dsl.reductions.normal_blocks import gaussian_block
from bmodel.dsl.reductions.states import ByStates, as_states
from bmodel.dsl.reductions.summation import limit_to_ranges, sum_out, summable, without_tied
from bmodel.dsl.reductions.transforms import as_differences
from bmodel.dsl.reductions.vanishing_scales import with_least_noise, with_vanishing_scales
from bmodel.dsl.simplify.compression import compress_data
from bmodel.dsl.simplify.normal_form import simplify, simplify_once
from bmodel.dsl.simplify.rolling import roll
from bmodel.grammar.errors import Code, ModelError

UNROLLED = 8  # the most rows of a sum that are written out in full
UNROLLED_IN_SOLVES = 32  # likewise, in the steps that solve a normal system
FEWEST_EFFECTS = 3  # in a plate, for a reduction of it to pay
MOST_LEFT_UNSUMMED = 2  # plates of discrete unknowns, where summing all is too much
# A plate joins a sparse normal block only if the factorisation's work grows by less than this.
WORK_FACTOR = 3
WORK_ALLOWANCE = 200
TIES_EFFECTS = Obstacle("it would tie together effects that stay, which could not be non-centred")
VANISHING = Obstacle("its prior lets its scale fall below the rounding of its mean")


@dataclass(frozen=True)
class Reduced:
    """The result of a reduction."""

    graph: Graph  # the one that it was given, if it removed nothing
    changed: bool
    declined: tuple[Declined, ...]  # the unknowns that it might have removed, and why it did not


class Reductions:
    """Graphs that have a model's posterior and fewer unknowns.

    They share one copy of the model's memory, so a cell of the model is the same cell in each.
    """

    @stage(Stage.SIMPLIFYING)
    def __init__(self, model: Graph, enabled: bool = True, kept: Collection[str] = ()) -> None:
        """Unless `enabled`, only drawing forward is done. Nodes named in `kept` always stay."""
        self.model = model
        self.kept = kept
        self.has_cut = model.has_cut
        self.enabled = enabled and not self.has_cut
        # The model's own nodes and terms, less those with no observed descendant.
        self.plain = draw_forward(roll(replace(model, memory=model.memory.copy()), kept))
        # That in normal form, and with censored values integrated out.
        self._uncensored = integrate_censoring(self.plain) if self.enabled else self.plain
        self.simplified = simplify(self._uncensored, UNROLLED if self.enabled else 0)
        if self.enabled and (limited := with_least_noise(self._uncensored, self.simplified)):
            self._uncensored = limited
            self.simplified = simplify(limited, UNROLLED)
        _refuse_uninformed(self.simplified)

    @cached_property
    @stage(Stage.SIMPLIFYING)
    def compressed(self) -> Graph:
        """The simplified graph, with its data as weights and sufficient statistics."""
        return compress_data(self.simplified)

    @cached_property
    @stage(Stage.SIMPLIFYING)
    def without_counts(self) -> Graph:
        """The simplified graph, less the latent counts that can go exactly. It may be the same."""
        removable = self.removable(self.simplified.unknowns)
        graph = remove_counts(self.plain, self.simplified, removable)
        # Tighter bounds could fix a cell, in the memory of graphs where it is still an unknown.
        return simplify_once(graph, UNROLLED)[0] if graph else self.simplified

    @cached_property
    def only_non_centred(self) -> set[str]:
        """The names of the effects that no other form can hold accurately."""
        return {node.name for node in with_vanishing_scales(self.simplified) if not node.observed}

    @cached_property
    def hazards(self) -> Hazards | None:
        return hazards_of(self.model)

    @cached_property
    def prediction_hazards(self) -> Hazards | None:
        return prediction_hazards_of(self.model)

    @cached_property
    @stage(Stage.SIMPLIFYING)
    def with_histories(self) -> Graph | None:
        """The simplified graph, with an unknown for each indicator of a process's past, if any."""
        if self.kept or self.without_counts is not self.simplified:
            return None
        graph = add_histories(replace(self._uncensored, unknowns=self.simplified.unknowns))
        return graph and simplify_once(graph, UNROLLED)[0]

    def removable(self, unknowns: Iterable[Unknown]) -> list[Unknown]:
        return [each for each in unknowns if each.node.name not in self.kept]

    @stage(Stage.SIMPLIFYING)
    def sum_out_discrete(self, ranges: Collection[CountRanges] = ()) -> Reduced:
        """Sum out the finite discrete unknowns, and any counts over their ranges.

        If all together are too much, the smallest plates stay: they tie the others together.
        Failing that, all counts stay, as those of a population do beside its marked individuals.
        So do counts that are tied to one that stays.
        """
        if not ranges and (graph := self.with_histories) and (plates := summable(graph)):
            if isinstance(summed := sum_out(graph, plates), Graph):
                return Reduced(compress_data(simplify(summed, UNROLLED)), True, ())
        graph = self.without_counts
        for each in ranges:
            graph = limit_to_ranges(graph, each.counts, each.widths)
        if graph is not self.without_counts:
            graph = simplify(graph, UNROLLED)
        plates = sorted(self.removable(summable(graph)), key=len)
        declined: list[Declined] = []
        firsts = range(min(len(plates), MOST_LEFT_UNSUMMED + 1))
        choices = [plates[left:] for left in firsts]
        counts = counts_among(graph, graph.unknowns)
        if not ranges:
            choices = [without_tied(graph, chosen, counts) for chosen in choices]
        is_count = graph.mask(*(each.cells for each in counts))
        choices.append([each for each in plates if not is_count[each.cells].any()])
        for chosen in dict.fromkeys(tuple(each) for each in choices if each):
            summed = sum_out(graph, chosen)
            if isinstance(summed, Graph):
                return Reduced(compress_data(simplify(summed, UNROLLED)), True, tuple(declined))
            declined += [Declined(each, "summing out", summed) for each in chosen]
        if self.without_counts is self.simplified:
            return Reduced(self.compressed, False, tuple(declined))
        return Reduced(compress_data(self.without_counts), True, tuple(declined))

    @stage(Stage.SIMPLIFYING)
    def use_covariances(self, original: Graph) -> Reduced:
        """Write Gaussian processes and wide regressions by their dense covariance matrices."""
        declined: list[Declined] = []
        free = self.removable(original.unknowns)
        if graph := by_covariances(original, self.plain.steps, free, declined):
            return Reduced(simplify(graph, UNROLLED), True, tuple(declined))
        return Reduced(original, False, tuple(declined))

    @stage(Stage.SIMPLIFYING)
    def by_states(self, graph: Graph) -> ByStates | None:
        """The graph with the states of running sums and products as unknowns, if it has any."""
        found = as_states(graph, self.removable(graph.unknowns))
        return found and replace(found, graph=compress_data(simplify(found.graph, UNROLLED)))

    @stage(Stage.SIMPLIFYING)
    def integrate_effects(self, original: Graph) -> Reduced:
        """Integrate out one normal block, and then each plate of beta or gamma effects."""
        graph = remove_zero_sums(original)
        start = graph
        declined: list[Declined] = []
        members, block = self._largest_normal_block(graph, declined)
        if block:
            integrated = integrate_gaussian(graph, members, *block)
            graph = compress_data(simplify(integrated, UNROLLED_IN_SOLVES))
        for plate in filter(is_plate_of_effects, self.removable(graph.unknowns)):
            found = _conjugate_of(graph, plate)
            if isinstance(found, Obstacle):
                declined.append(Declined(plate, "integrating out", found))
            else:
                graph = compress_data(simplify(integrate_conjugate(graph, found), UNROLLED))
        changed = graph is not start
        return Reduced(graph if changed else original, changed, tuple(declined))

    def _largest_normal_block(
        self, graph: Graph, declined: list[Declined]
    ) -> tuple[list[Unknown], tuple[Quadratic, System] | None]:
        """Add plates to a block, the largest first, while it stays normal and cheap to solve."""
        plates = filter(may_be_gaussian, self.removable(graph.unknowns))
        members: list[Unknown] = []
        staying: list[Unknown] = []
        block = None
        for plate in sorted(plates, key=lambda each: -each.table.size):
            if self._is_parent_of(plate, staying):
                found: tuple[Quadratic, System] | Obstacle = TIES_EFFECTS
            elif plate.node.name in self.only_non_centred:
                found = VANISHING
            else:
                found = gaussian_block(graph, [*members, plate])
            if not isinstance(found, Obstacle) and block and _costs_too_much(block[1], found[1]):
                if longest_coupling(graph, [plate]) < LONG_COUPLING:
                    found = Obstacle("it would make the normal block costly to solve")
            if isinstance(found, Obstacle):
                declined.append(Declined(plate, "integrating out", found))
                staying.append(plate)
            else:
                members.append(plate)
                block = found
        return members, block

    def _is_parent_of(self, parent: Unknown, plates: list[Unknown]) -> bool:
        """Whether the prior of any of these plates of effects depends on it."""
        nodes = [each.node for each in plates if len(each) >= FEWEST_EFFECTS]
        if not nodes:
            return False
        size = self.plain.memory.size
        read = Flow(self.plain.steps, size).above(read_by(size, nodes))
        return bool(read[parent.cells].any())


def remove_zero_sums(graph: Graph) -> Graph:
    """Write each vector that sums to zero as the differences of a free one."""
    constrained = [
        each for each in graph.unknowns if each.geometry == "sum_zero" and not each.scalar
    ]
    for unknown in constrained:
        graph = as_differences(graph, unknown)
    return simplify(graph) if constrained else graph


def _costs_too_much(before: System, after: System) -> bool:
    """Small blocks are solved many at a time, which a parent that they share would end."""
    if after.blocks:
        return False
    return bool(before.blocks) or after.work >= WORK_FACTOR * before.work + WORK_ALLOWANCE


def is_plate_of_effects(unknown: Unknown) -> bool:
    """Whether it is several continuous numbers that no normal block would take."""
    is_continuous = unknown.scalar and not unknown.discrete
    return is_continuous and len(unknown) >= FEWEST_EFFECTS and not may_be_gaussian(unknown)


def _conjugate_of(graph: Graph, plate: Unknown) -> Conjugate | Obstacle:
    """The plate's full conditional in this graph, if it can be integrated out."""
    current = [each for each in graph.unknowns if np.array_equal(each.table, plate.table)]
    if not current:
        return Obstacle("its elements have different bounds")
    found = next(full_conditional(graph, current[0]))
    if isinstance(found, NotConjugate):
        return found.obstacle
    assert isinstance(found, Conjugate), "its elements are numbers"
    return found if is_integrable(found) else Obstacle("it is bounded, or its elements interact")


def _refuse_uninformed(graph: Graph) -> None:
    informed = read_by(graph.memory.size, (*graph.terms, *graph.steps))
    for unknown in graph.unknowns:
        unbounded = np.isinf(unknown.upper - unknown.lower)
        if (lost := unbounded & ~informed[unknown.first]).any():
            cell = unknown.first[np.argmax(lost)]
            message = f"{graph.memory.name(cell)} has an improper prior, and no data bear on it"
            raise ModelError(message, unknown.node.as_written(cell).span, code=Code.IMPROPER)
