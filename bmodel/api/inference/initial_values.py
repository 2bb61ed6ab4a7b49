"""Initial values, from the forms in which a user gives them to a set of cells for each chain."""

from collections.abc import Callable
from inspect import signature

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.data import Dataset
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.files import read_data, read_inits
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.mcmc.initialisation.inits import given_cells

# A data source for all chains, a list with one for each, or a function that returns one.
Inits = object


def read_init_sets(bound: BoundModel, inits: Inits) -> list[Dataset] | Callable[..., object]:
    """The sets of initial values in a list, for one file may hold several. A function stays."""
    if callable(inits):
        return inits
    sources = list(inits) if isinstance(inits, list | tuple) else [inits]
    shapes = {name: each.shape for name, each in bound.graph.memory.variables.items()}
    return [each for source in sources or [None] for each in read_inits(source, shapes)]


def initial_values(bound: BoundModel, inits: Inits, chains: int) -> list[tuple[Ints, Floats]]:
    """For each chain, the cells that are given a value, and those values."""
    sets = read_init_sets(bound, inits)
    if callable(sets):
        sets = [_call_for_chain(sets, chain) for chain in range(1, chains + 1)]
    if len(sets) not in (1, chains):
        raise ModelError(
            f"there are {len(sets)} sets of initial values for {chains} chains",
            hint="Give one for all, or one for each.",
            code=Code.OPTION,
        )
    given = [given_cells(bound, each.variables) for each in sets]
    return given * (chains // len(given))


def _call_for_chain(function: Callable[..., object], chain: int) -> Dataset:
    """One set from the user's function, which may or may not take the chain's number."""
    takes_chain = bool(signature(function).parameters)
    return read_data(function(chain) if takes_chain else function())
