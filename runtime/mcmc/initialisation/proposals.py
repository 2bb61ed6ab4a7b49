"""The first stage of starting: states that lie far apart, any of which may lead to a mode."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np

from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, ints
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.runtime.mcmc.initialisation.data_fit import DataFit
from bmodel.runtime.mcmc.initialisation.guesses import NOTHING_GIVEN, Given, Guesser, Request
from bmodel.runtime.mcmc.initialisation.prior_values import BOLD, CENTRAL, FROM_PRIORS, MODEST
from bmodel.runtime.mcmc.initialisation.products import Products

WIDE_STYLES = (FROM_PRIORS, BOLD, MODEST) * 2
MOST_SWITCHES = 4  # in a plate: more are the labels of units, and no one of them makes a mode
MOST_SWITCH_VALUES = 6
MOST_SETTINGS = 12  # of all the switches
MOST_FACTORS = 3


class Proposer:
    """Proposes values for the model's own unknowns. They need not have a positive density."""

    def __init__(self, reductions: Reductions) -> None:
        self._plain = reductions.plain
        self._simplified = reductions.simplified
        self.guesser = Guesser(self._plain, self._simplified)

    @cached_property
    def fit(self) -> DataFit:
        return DataFit(self._plain, self._simplified)

    def proposals(self, rng: np.random.Generator) -> Iterator[tuple[Floats, Given]]:
        """Each proposal, the most valuable first, with the values that are the point of it."""
        settings = list(islice(_switch_settings(self._simplified), MOST_SETTINGS))
        products = Products(self._simplified)
        factors = products.factors()[:MOST_FACTORS]
        squared = products.squared()[:MOST_FACTORS]
        central = [Request(CENTRAL), *(Request(CENTRAL, setting) for setting in settings)]
        signed = [Request(MODEST) for _ in factors]
        wide = [Request(style) for style in WIDE_STYLES]
        guesses = self.guesser.guesses([*central, *signed, *wide], rng)

        for request in central:
            guess = next(guesses)
            yield guess, request.given
            fits = list(self.fit.proposals(guess, rng))
            for fitted in fits:
                yield fitted, request.given
            for cells in squared if fits else ():
                reflected = fits[0].copy()
                reflected[cells] *= -1
                yield reflected, request.given
        for factor in factors:
            guess = next(guesses)
            for sign in (1, -1):
                reflected = guess.copy()
                reflected[factor] = sign * np.abs(guess[factor])
                yield reflected, NOTHING_GIVEN
        for request in wide:
            yield next(guesses), request.given


def _switch_settings(graph: Graph) -> Iterator[Given]:
    """Each value of each discrete unknown that has few, in a small plate."""
    for unknown in graph.unknowns:
        if not (unknown.discrete and unknown.scalar and len(unknown) <= MOST_SWITCHES):
            continue
        for cell, least, most in zip(unknown.first, unknown.lower, unknown.upper, strict=True):
            if most - least < MOST_SWITCH_VALUES:
                for value in np.arange(least, most + 1):
                    yield ints([cell]), np.array([value])
