"""Made-up values for the names that a model lacks, so that it can be worked out in letters.

A derivation writes names and never values. But it is checked against a bound graph, and binding
needs sizes and numbers. These suit the places where each name is used, and are nothing special.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod

import numpy as np

from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.mistakes.static_checks import free_names, names_read
from bmodel.dsl.binding.relations import Nested, names_in, relations_of
from bmodel.dsl.binding.vocabulary.arguments import match_arguments
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.dsl.ir.rows import Floats
from bmodel.grammar import tree
from bmodel.stdlib.distribution import ANY_SHAPE, REAL, Distribution, Domain

MOST_VALUES = 10**6  # in one made-up array
GOLDEN = 0.6180339887  # its multiples, less their whole parts, never repeat
OF_ARRAYS = {"length", "mean", "sum", "sd", "inprod", "%*%"}
_ARITHMETIC: dict[str, Callable[[Sequence[int]], int]] = {
    "+": sum,
    "*": prod,
    "-": lambda ends: ends[0],
    ":": max,
    "c": max,
}


def outcome_names(program: tree.Program, given: Mapping[str, Datum]) -> list[str]:
    """If no random node has data, those that stand for the data: they depend on some other one."""
    relations = relations_of(program)
    random = dict.fromkeys(each.target.name for each in relations if each.is_stochastic)
    if random.keys() & given.keys():
        return []
    defined = {each.target.name for each in relations}
    read = {
        name.name
        for each in relations
        if each.is_stochastic or each.target.name in names_read(relations)
        for name in each.right_names()
        if name.name != each.target.name
    }
    children = (each for each in relations if any(n.name in defined for n in each.right_names()))
    return [name for name in random.keys() & {c.target.name for c in children} if name not in read]


def letters_of(program: tree.Program, given: Mapping[str, Datum]) -> list[str]:
    """The names that need values before the model has a posterior."""
    free = free_names(relations_of(program), program.declarations)
    return [name for name in free if name not in given] + sorted(outcome_names(program, given))


def sizes_in(program: tree.Program, given: Mapping[str, Datum]) -> list[int]:
    """The lengths that the text and the data have, one of which an open length may have to be."""
    loops = (each for each in tree.walk(*program.model) if isinstance(each, tree.Loop))
    ends = (node for loop in loops for node in tree.walk(loop.over))
    sizes = [int(each.value) for each in ends if isinstance(each, tree.Number)]
    sizes += [size for datum in given.values() for size in datum.values.shape]
    return [size for size in dict.fromkeys(sizes) if size > 1]


class MadeUp:
    """One choice of values, in which every open length is `size`. Each `variant` has others."""

    def __init__(
        self,
        program: tree.Program,
        given: Mapping[str, Datum],
        library: Library,
        size: int,
        variant: int,
    ) -> None:
        self.given = given
        self.library = library
        self.size = size
        self.variant = variant
        self.relations = relations_of(program)
        self.letters = letters_of(program, given)
        self._indices = {
            name.name
            for nested in self.relations
            for _, slots, _ in tree.subscripts(nested.relation)
            for name in names_in(filter(None, slots), nested.counters)
        }
        self._sizes = {name.name for nested in self.relations for name in nested.placing_names()}
        self._sizes |= {n.name for each in program.declarations for n in names_in(each.sizes, ())}

    def data(self) -> dict[str, Datum]:
        return {name: Datum(self._values(name, place)) for place, name in enumerate(self.letters)}

    def _values(self, name: str, place: int) -> Floats:
        law, domain, is_outcome = next(self._uses(name), (None, REAL, False))
        shape = self._shape(name, domain)
        count = min(prod(shape), MOST_VALUES)
        steps = np.arange(count).reshape(shape if count == prod(shape) else -1)
        if law is None and (name in self._sizes or (name in self._indices and not shape)):
            return np.full(steps.shape, float(self.size))
        if name in self._indices and not is_outcome:
            return np.asarray(1 + steps % self.size, float)
        if domain.whole:
            # Outcomes are small, and a number of trials is the total of a vector of them.
            whole = 1 + steps % 2 if is_outcome else np.full(steps.shape, self.size * 3 // 2)
            return np.asarray(whole % (domain.upper + 1) if domain.upper == 1 else whole, float)
        if len(domain.shape) == 2 and domain.shape[0] == domain.shape[1]:
            return np.broadcast_to(np.eye(shape[-1]) + 0.1 * (1 + self.variant), shape).copy()
        # Later names get larger numbers, as the second argument of dunif needs.
        order = (place + 1) / (len(self.letters) + 1)
        jitter = (steps + place + self.variant + 1) * GOLDEN % 1 / (len(self.letters) + 1)
        values: Floats = 0.3 + jitter / 4 if is_outcome else order + jitter / 2
        if law and is_outcome and law.geometry == "simplex":
            return np.asarray(values / values.sum(axis=-1, keepdims=True))
        if law and not is_outcome and law.geometry == "definite":
            return values + self.size  # degrees of freedom
        return values

    def _uses(self, name: str) -> Iterator[tuple[Distribution, Domain, bool]]:
        """Each distribution that has the name as an argument or as its outcome, with the domain."""
        for nested in self.relations:
            if not isinstance(nested.relation, tree.Stochastic):
                continue
            call = nested.relation.distribution
            if (law := self.library.distribution(call.name, len(call.args))) is None:
                continue
            if nested.target.name == name:
                yield law, law.support, True
            for parameter, argument in match_arguments(law, call)[0].items():
                base = tree.base_of(argument)
                if isinstance(base, tree.Name) and base.name == name:
                    yield law, law.parameters.get(parameter, REAL), False

    def _shape(self, name: str, domain: Domain) -> tuple[int, ...]:
        """Large enough for every subscript. With none, it is what the distribution takes."""
        shapes = [
            [self._largest(slot, nested) for slot in slots]
            for nested in self.relations
            for array, slots, _ in tree.subscripts(*nested.expressions())
            if array == name
        ]
        if shapes:
            return tuple(map(max, zip(*shapes, strict=False)))
        rank = len(domain.shape.replace(ANY_SHAPE, "k"))
        return (self.size,) * (rank or self._is_taken_whole(name))

    def _is_taken_whole(self, name: str) -> bool:
        """Whether a function of arrays, such as length or mean, has it as an argument."""
        nodes = (node for nested in self.relations for node in tree.walk(*nested.expressions()))
        calls = (node for node in nodes if isinstance(node, tree.Call) and node.name in OF_ARRAYS)
        return any(isinstance(a, tree.Name) and a.name == name for c in calls for a in c.args)

    def _largest(self, index: tree.Expression | None, nested: Nested) -> int:
        """The most that an index can be."""
        loops = {
            part.counter.name: part.over for part, _ in nested.path if isinstance(part, tree.Loop)
        }
        match index:
            case tree.Number(value):
                return int(value)
            case tree.Name(name) if name in loops:
                return self._largest(loops[name], nested)
            case tree.Name(name) | tree.Index(tree.Name(name)) if name in self.given:
                return int(np.nanmax(self.given[name].values, initial=1))
            case tree.Call(name, args) if name in _ARITHMETIC:
                return int(_ARITHMETIC[name]([self._largest(each, nested) for each in args]))
        return self.size
