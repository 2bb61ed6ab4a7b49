"""Giving each chain a state of positive density."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bmodel.dsl.binding.build import Bound
from bmodel.dsl.ir.evaluator import run, term_values
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.grammar.errors import ModelError, raise_all
from bmodel.runtime.chains import Chain
from bmodel.runtime.codegen.compiler import joint_density, kernel_of
from bmodel.runtime.planning.candidates import Planner
from bmodel.runtime.planning.plans import Plan
from bmodel.runtime.starting.guesses import Guesser
from bmodel.runtime.starting.inits import blamed, check_inits
from bmodel.runtime.starting.search import Search, meet_equations

DARING = (0, 0, 1, 0, 0.5, 0, 0.5, 1)
ENOUGH_GUESSES = 3
SEARCHES, SWEEPS = 6, 70
SEARCH_WORK = 2e10


class Starter:
    """`inits` has the given cells and their values, for each chain."""

    def __init__(self, bound: Bound, planner: Planner, inits: Sequence[tuple[Ints, Floats]]) -> None:
        self.bound, self.planner, self.inits = bound, planner, inits
        for cells, numbers in {id(each[0]): each for each in inits if len(each[0])}.values():
            check_inits(bound, cells, numbers)

    @cached_property
    def guesser(self) -> Guesser:
        return Guesser(self.planner.plain, self.planner.tidy)

    def enter(self, graph: Graph, values: Floats) -> None:
        for recovery in graph.recoveries:
            run(recovery.entry, values)

    def __call__(self, plan: Plan, chains: list[Chain], fresh: bool) -> None:
        base, memory = plan.base, plan.base.memory
        density, guesser = plan.log_density, self.guesser
        to_coordinates = plan.block.to_coordinates if plan.block else None
        searches: dict[bytes, Search] = {}

        def height(values: Floats) -> float:
            if to_coordinates:
                to_coordinates(values)
            found = density(values)
            return found if np.isfinite(found) and not np.isnan(values[plan.graph.state]).any() else -np.inf

        for chain, (cells, numbers) in zip(chains, self.inits, strict=True):
            values, given = chain.catch_up(memory), base.mask(cells)

            def guess(daring: float, chain: Chain = chain, cells: Ints = cells, numbers: Floats = numbers, given: np.ndarray = given) -> float:  # type: ignore[type-arg]
                chain.values[cells] = numbers
                guesser.guess(chain.values, given, chain.rng, daring)
                self.enter(base, chain.values)
                meet_equations(base, chain.values)
                return height(chain.values)

            if not fresh:
                self.enter(base, values)
                if height(values) > -np.inf:
                    continue
            best, kept, valid = -np.inf, None, 0
            for daring in DARING:
                valid += (found := guess(daring)) > -np.inf
                best, kept = (found, values[base.state]) if found > best else (best, kept)
                if valid >= (1 if given[base.state].all() else ENOUGH_GUESSES):
                    break
            if kept is not None:
                values[base.state] = kept
                height(values)
                continue
            if (search := searches.get(cells.tobytes())) is None:
                search = searches[cells.tobytes()] = Search(base, cells)
            values, search.work = chain.catch_up(memory), 0
            for sweep in range(SEARCHES * SWEEPS):
                if sweep % SWEEPS == 0:
                    guess(DARING[sweep // SWEEPS])
                search.sweep(values, sweep % SWEEPS)
                if height(values) > -np.inf:
                    break
                if search.work > SEARCH_WORK or sweep == SEARCHES * SWEEPS - 1:
                    self.refuse(values, len(cells) > 0)

    def refuse(self, values: Floats, had_inits: bool) -> None:
        plain = self.planner.plain
        run(plain.steps, values)
        errors = []
        for term in plain.terms:
            if not (failing := term_values(term, values) == -np.inf).any():
                continue
            error, listed = blamed(self.bound, term, int(term.cells[np.argmax(failing)]), values, plain.mask(self.bound.graph.state))
            error.message = f"no valid starting values were found: {error.message}"
            nearest = f"The search came closest with {listed}. " if listed else ""
            advice = "Try fewer initial values." if had_inits else "Do the priors rule out what the data need?"
            error.hint = f"{error.hint}\n{nearest}{advice}".strip()
            errors.append(error)
        raise_all(list({error.line: error for error in reversed(errors)}.values())[::-1][:3])
        raise ModelError("no valid starting values were found: the density is zero or infinite wherever the search went")
