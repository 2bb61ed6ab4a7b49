"""The coordinates and the kernels in which a mode is sought."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.expr import load
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import Mask
from bmodel.dsl.reductions.whitening import Whitener
from bmodel.runtime.approximation.effects import whitener_for
from bmodel.runtime.mcmc.rules.hamiltonian_block import HamiltonianBlock


def _is_diagonal(whitener: Whitener) -> bool:
    stride = len(whitener.cells) + 1
    return not len(whitener.summed) and not any(
        np.any(p.cells % stride) for p in whitener.precision
    )


class Block(HamiltonianBlock):
    """A block of all unknowns, with a cell that switches the Jacobian of its parameters off."""

    def __init__(self, graph: Graph, effects: Sequence[Unknown]) -> None:
        whitener, self.is_normal = whitener_for(graph, effects)
        # Given the parameters, as with one intercept for each group.
        self.are_effects_independent = whitener is not None and _is_diagonal(whitener)
        super().__init__(graph, graph.unknowns, non_centred=False, whitener=whitener)
        self.jacobian_switch = graph.memory.preset(np.ones(1))
        nodes = {each.node for each in effects}
        own = set(graph.terms)
        moved = self.moved.graph
        terms = (
            term
            if term in own or term.node in nodes
            else term.to(load(self.jacobian_switch) * term.value)
            for term in moved.terms
        )
        self.moved.graph = replace(moved, terms=tuple(terms))
        self.is_effect = self._coordinates_of([p for p in self.moved.plates if p.node in nodes])
        stretched = {t.node for t in moved.terms if t not in own and not t.value.known}
        self.is_bounded = self._coordinates_of(
            [p for p in self.moved.plates if p.node in stretched]
        )

    def _coordinates_of(self, plates: Sequence[Unknown]) -> Mask:
        return self.outer.mask(*(each.cells for each in plates))[self.position]
