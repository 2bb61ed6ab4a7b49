"""A plan: a target, and the claims that cover its unknowns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import concat_indices
from bmodel.dsl.reductions.count_ranges import CountRanges
from bmodel.dsl.reductions.declined import Declined
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.codegen.compiler import joint_density, kernel_of
from bmodel.runtime.codegen.kernels import EACH_DRAW, Kernel
from bmodel.runtime.mcmc.chains import Chain, Schedule, Update
from bmodel.runtime.mcmc.rules import closed_form, constrained, lines, staircases
from bmodel.runtime.mcmc.rules.claims import Claim, Move, UpdateRule
from bmodel.runtime.mcmc.rules.hamiltonian_block import HamiltonianBlock
from bmodel.runtime.mcmc.rules.tied_counts import TITLE as TIED_COUNTS
from bmodel.runtime.mcmc.rules.tied_counts import tied_counts
from bmodel.runtime.mcmc.samplers import sweep
from bmodel.runtime.target import Target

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
    """The rules in their order of priority: exact updates first, and the last two take anything."""
    return (
        tied_counts,
        lines.enumerations,
        closed_form.conjugate_arrays,
        partial(closed_form.gaussian_plates, together=joint_normals),
        closed_form.conjugate_numbers,
        staircases.staircases,
        lines.metropolis_plates,
        lines.slices,
    )


class Plan:
    """One way to sample a reduced graph. Nothing is compiled until it gets a chain."""

    def __init__(self, title: str, source: Graph) -> None:
        self.title = title
        self.source = source
        self.target = Target(source)
        self.base = self.target.graph  # the source, in the plan's own memory
        self.block: HamiltonianBlock | None = None
        self.claims: list[Claim] = []
        self.declined: list[Declined] = []
        self.repeats = [1]  # sweeps for a draw, at each level below the cuts
        self.unsettled: list[str] = []  # the nodes for which those may be too few
        self.count_ranges: list[CountRanges] = []
        self.has_pole = False  # its density has a barrier at zero, which the model's has not

    @property
    def graph(self) -> Graph:
        """The graph whose unknowns are a chain's state."""
        return self.block.graph if self.block else self.base

    @property
    def has_tied_counts(self) -> bool:
        return any(claim.title == TIED_COUNTS for claim in self.claims)

    def claim(self, rules: Sequence[UpdateRule], unknowns: Sequence[Unknown]) -> list[Unknown]:
        """Offer the unknowns to each rule in turn. Return those that none took."""
        left = list(unknowns)
        for rule in rules:
            if not left:
                break
            outcomes = list(rule(self.base, left))
            claims = [each for each in outcomes if not isinstance(each, Declined)]
            self.declined += [each for each in outcomes if isinstance(each, Declined)]
            self.claims += claims
            if claims:
                left = self.without(left, [each for claim in claims for each in claim.unknowns])
        return left

    def without(self, unknowns: Sequence[Unknown], taken: Sequence[Unknown]) -> list[Unknown]:
        """The rows of the unknowns that are not taken."""
        cells = concat_indices(each.cells for each in taken)
        return list(replace(self.base, unknowns=tuple(unknowns)).unknowns_but(cells))

    def claim_fixed(self, pins: Mapping[str, str], unknowns: Sequence[Unknown]) -> list[Unknown]:
        """Claim what leaves no choice: sums to keep, and the user's pins. Return the rest."""
        left = self.claim([constrained.kept_sums], unknowns)
        for name, sampler in pins.items():
            own = [each for each in left if each.node.name == name and sampler != "hmc"]
            for refused in self.claim(PINNABLE.get(sampler, ()), own):
                message = f"the sampler {sampler} cannot update {name}"
                if reasons := [d.obstacle for d in self.declined if d.unknown.node is refused.node]:
                    message += f": {reasons[-1]}"
                raise ModelError(message, refused.node.span, code=Code.OPTION)
            left = [each for each in left if each not in own]
        return left

    @cached_property
    def control(self) -> int:
        """The first of the cells in which a chain counts its sweeps and its work."""
        cells = np.zeros(sweep.CONTROLS)
        cells[sweep.LAST_UPDATE] = -1
        return self.base.memory.preset(cells)

    @cached_property
    def moves(self) -> list[tuple[Claim, Move]]:
        """The claims, compiled."""
        return [(claim, move) for claim in self.claims for move in claim.build()]

    def updates_at(self, level: int) -> list[Update]:
        """One sweep of the claims at a level."""
        own = ((claim, move) for claim, move in self.moves if claim.level == level)
        return [Update(move.task, claim.period, move.cost) for claim, move in own]

    def _block_update(self, block: HamiltonianBlock, jumping: bool) -> Update:
        cost = 0.0
        if not block.alone:
            period = min((claim.period for claim, _ in self.moves), default=1)
            entering = block.enter.cost + block.density.gradient.cost
            cost = block.to_unknowns.cost + entering / period
        return Update(block.task(self.control, jumping), 1, cost)

    def updates(self, jumping: bool = False, levels: int | None = None) -> list[Update]:
        """All that makes one draw, or its first few levels."""
        found = [self._block_update(self.block, jumping)] if self.block else []
        for level, repeats in enumerate(self.repeats[:levels]):
            found += self.updates_at(level) * repeats
        return found

    def schedule(self, jumping: bool = False) -> Schedule:
        """A sweep. With `jumping`, the block may also make independence proposals."""
        return Schedule(self.updates(jumping), self.control)

    @cached_property
    def log_density(self) -> Kernel:
        """The density of the state, up to a constant."""
        block = self.block
        if block is None or not block.alone:
            return self.target.log_density
        if block.density.still:
            return kernel_of(self.graph, joint_density(self.graph), runs=EACH_DRAW)
        return block.density.value

    def _compile(self) -> None:
        """Compile all that warm-up will run and that needs cells, while the layout is open."""
        self.schedule()
        if self.graph.unknowns or self.graph.terms:
            _ = self.log_density
        if block := self.block:
            _ = block.to_coordinates
            if block.is_retuned:
                _ = block.to_unknowns, block.indirect_slopes

    def new_chain(self, seed: np.random.SeedSequence) -> Chain:
        """A chain for this plan, with no state yet. The first one compiles the plan."""
        if not self.target.memory.is_frozen:
            self._compile()
        return Chain(seed, self.target)
