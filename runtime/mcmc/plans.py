"""A plan: a rewritten graph, and the claims that cover its unknowns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import concat_indices
from bmodel.grammar.errors import ModelError
from bmodel.runtime.codegen.compiler import joint_density, kernel_of
from bmodel.runtime.codegen.kernels import Kernel
from bmodel.runtime.mcmc.chains import Schedule
from bmodel.runtime.mcmc.count_ranges import CountRanges
from bmodel.runtime.mcmc.rules import closed_form, constrained, lines
from bmodel.runtime.mcmc.rules.claims import Claim, Declined, Move, UpdateRule
from bmodel.runtime.mcmc.rules.hamiltonian_block import HamiltonianBlock
from bmodel.runtime.mcmc.samplers import sweep
from bmodel.stdlib.native.tasks import Task

Update = tuple[Task, int, float]  # with its period in sweeps, and its fixed cost

CONJUGATE: tuple[UpdateRule, ...] = (
    closed_form.conjugate_arrays,
    partial(closed_form.gaussian_plates, together=False),
    closed_form.conjugate_numbers,
)
# What a user can pin to a node, besides "hmc".
PINNABLE: dict[str, tuple[UpdateRule, ...]] = {
    "conjugate": CONJUGATE,
    "enumeration": (partial(lines.enumerations, most=lines.MOST_CATEGORIES),),
    "slice": (lines.slices,),
    "metropolis": (lines.metropolis_block,),
}


def gibbs_rules(joint_normals: bool) -> tuple[UpdateRule, ...]:
    """Exact updates claim first. The last two take anything."""
    return (
        lines.enumerations,
        closed_form.conjugate_arrays,
        partial(closed_form.gaussian_plates, together=joint_normals),
        closed_form.conjugate_numbers,
        lines.metropolis_plates,
        lines.slices,
    )


@dataclass(eq=False)
class Plan:
    title: str
    base: Graph
    block: HamiltonianBlock | None = None
    claims: list[Claim] = field(default_factory=list)
    declined: list[Declined] = field(default_factory=list)
    repeats: list[int] = field(default_factory=lambda: [1])  # sweeps for a draw, at each level
    unsettled: list[str] = field(default_factory=list)  # nodes for which those may be too few
    windows: list[CountRanges] = field(default_factory=list)
    smooth_only: bool = False  # its block leaves out the unknowns in which the density may jump

    @property
    def graph(self) -> Graph:
        """The graph whose unknowns are a chain's state."""
        return self.block.graph if self.block else self.base

    def claim(self, rules: Sequence[UpdateRule], unknowns: Sequence[Unknown]) -> list[Unknown]:
        """Offer the unknowns to each rule in turn. Return those that none took."""
        left = list(unknowns)
        for rule in rules:
            for outcome in list(rule(self.base, left)) if left else ():
                if isinstance(outcome, Declined):
                    self.declined.append(outcome)
                else:
                    self.claims.append(outcome)
                    left = self.without(left, outcome.unknowns)
        return left

    def without(self, unknowns: Sequence[Unknown], taken: Sequence[Unknown]) -> list[Unknown]:
        return list(
            replace(self.base, unknowns=tuple(unknowns)).unknowns_but(
                concat_indices(each.cells for each in taken)
            )
        )

    def claim_fixed(self, pins: Mapping[str, str], unknowns: Sequence[Unknown]) -> list[Unknown]:
        """Claim what leaves no choice: sums to keep, and the user's pins. Return the rest."""
        left = self.claim([constrained.kept_sums], unknowns)
        for name, sampler in pins.items():
            own = [each for each in left if each.node.name == name and sampler != "hmc"]
            for refused in self.claim(PINNABLE.get(sampler, ()), own):
                reasons = [
                    str(each.obstacle)
                    for each in self.declined
                    if each.unknown.node is refused.node
                ]
                raise ModelError(
                    f"the sampler {sampler} cannot update {name}"
                    + "".join(f": {reason}" for reason in reasons[-1:]),
                    refused.node.span,
                )
            left = [each for each in left if each not in own]
        return left

    @cached_property
    def control(self) -> int:
        cells = np.zeros(sweep.CONTROLS)
        cells[sweep.LAST_UPDATE] = -1
        return self.base.memory.preset(cells)

    @cached_property
    def built(self) -> list[tuple[Claim, Move]]:
        return [(claim, move) for claim in self.claims for move in claim.build()]

    @property
    def moves(self) -> list[Update]:
        return self.updates_at(0)

    def updates_at(self, level: int) -> list[Update]:
        """One sweep of the claims at a level."""
        own = ((claim, move) for claim, move in self.built if claim.level == level)
        return [(move.task, claim.period, move.cost) for claim, move in own]

    def block_update(self, block: HamiltonianBlock, jumping: bool) -> Update:
        cost = 0.0
        if not block.alone:
            period = min((claim.period for claim, _ in self.built), default=1)
            entering = block.enter.cost + block.density.gradient.cost
            cost = block.to_unknowns.cost + entering / period
        return block.task(self.control, jumping), 1, cost

    def updates(self, jumping: bool = False, levels: int | None = None) -> list[Update]:
        """All that makes one draw, or its first few levels."""
        found = [self.block_update(self.block, jumping)] if self.block else []
        for level, repeats in enumerate(self.repeats[:levels]):
            found += self.updates_at(level) * repeats
        return found

    def schedule(self, jumping: bool = False) -> Schedule:
        return Schedule(self.updates(jumping), self.control)

    @cached_property
    def log_density(self) -> Kernel:
        """The density of the state, up to a constant."""
        if self.block and self.block.alone and not self.block.density.still:
            return self.block.density.value_and_gradient
        return kernel_of(self.graph, joint_density(self.graph))
