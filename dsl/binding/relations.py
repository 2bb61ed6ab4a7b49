"""A model's text as a flat list of relations, and the names that they read. No data are needed."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace

from bmodel.dsl.binding import functionals
from bmodel.grammar import tree
from bmodel.stdlib.functions import INVERSE_LINKS

Enclosure = tuple[tree.Loop | tree.Branch, bool]
"""A loop, or a branch and which side of it."""


@dataclass(frozen=True, eq=False)
class Nested:
    """A relation, with the loops and branches around it."""

    relation: tree.Relation
    # From the outside in.
    path: tuple[Enclosure, ...] = ()

    @property
    def target(self) -> tree.Target:
        return self.relation.target

    @property
    def is_stochastic(self) -> bool:
        return isinstance(self.relation, tree.Stochastic)

    @property
    def is_own_variable(self) -> bool:
        """Whether it only says that its left side is a solver's variable."""
        return functionals.is_own_variable(self.relation)

    @property
    def counters(self) -> set[str]:
        return {part.counter.name for part, _ in self.path if isinstance(part, tree.Loop)}

    def placing_names(self) -> Iterator[tree.Name]:
        """The variables that decide which cells the relation defines."""
        counters: set[str] = set()
        for part, _ in self.path:
            yield from names_in([_head_of(part)], counters)
            if isinstance(part, tree.Loop):
                counters.add(part.counter.name)
        yield from names_in([self.target], counters)

    def right_names(self) -> Iterator[tree.Name]:
        """The variables on its right side."""
        return names_in(tree.children(self.relation)[1:], self.counters)

    def read_names(self) -> list[tree.Name]:
        """All the variables that it reads."""
        return [*self.placing_names(), *self.right_names()]

    def expressions(self) -> list[tree.Syntax]:
        """The heads around it, its left side, and its value or its arguments and bounds."""
        found: list[tree.Syntax] = [_head_of(part) for part, _ in self.path]
        found.append(self.target)
        if isinstance(self.relation, tree.Deterministic):
            return [*found, self.relation.value]
        found += tree.children(self.relation.distribution)
        if self.relation.bounds:
            found.append(self.relation.bounds)
        return found


def _head_of(part: tree.Loop | tree.Branch) -> tree.Expression:
    return part.over if isinstance(part, tree.Loop) else part.condition


def names_in(roots: Iterable[tree.Syntax], counters: Container[str]) -> Iterator[tree.Name]:
    """Each mention of a name that is not one of the counters."""
    for node in tree.walk(*roots):
        if isinstance(node, tree.Name) and node.name not in counters:
            yield node
        elif head := functionals.head_of(node):
            yield from names_in([tree.base_of(functionals.function_named_in(head))], ())


def conjuncts(condition: tree.Expression) -> Iterator[tree.Expression]:
    """The conditions that && joins."""
    if isinstance(condition, tree.Call) and condition.name == "&&":
        for part in condition.args:
            yield from conjuncts(part)
    else:
        yield condition


def axes_indexed_by(name: str, relations: Iterable[Nested]) -> Iterator[tuple[str, int]]:
    """Each array that has the variable `name`, or an element of it, as an index, and the axis."""
    for array, slots, _ in tree.subscripts(*(each.relation for each in relations)):
        for axis, slot in enumerate(slots):
            root = slot and tree.base_of(slot)
            if isinstance(root, tree.Name) and root.name == name:
                yield array, axis


def relations_of(program: tree.Program) -> list[Nested]:
    """The relations of the data block, and then those of the model."""
    return list(flatten([*program.data, *program.model]))


def names_used(program: tree.Program) -> set[str]:
    """Every name that a model's text mentions."""
    sizes = [size for declaration in program.declarations for size in declaration.sizes]
    nodes = tree.walk(*program.data, *program.model, *sizes)
    return {node.name for node in nodes if isinstance(node, tree.Name | tree.Target)}


def flatten(block: Iterable[tree.Statement], path: tuple[Enclosure, ...] = ()) -> Iterator[Nested]:
    """Each relation in a block, with no link function left on its left side."""
    for statement in block:
        if isinstance(statement, tree.Loop):
            yield from flatten(statement.body, (*path, (statement, True)))
        elif isinstance(statement, tree.Branch):
            yield from flatten(statement.then, (*path, (statement, True)))
            yield from flatten(statement.otherwise, (*path, (statement, False)))
        elif functionals.defines_function(statement):
            yield from (Nested(each, path) for each in functionals.as_plain_relations(statement))
        else:
            yield from (Nested(relation, path) for relation in without_link(statement))


def without_link(relation: tree.Relation) -> list[tree.Relation]:
    """The relations that stand for one with a link function.

    `logit(p) <- e` is `p <- ilogit(e)`. `logit(p) ~ d` puts the prior on a new `logit_p`.
    """
    link = relation.target.link
    if link is None or link.name not in INVERSE_LINKS:
        return [relation]
    target = replace(relation.target, link=None)
    inverse = INVERSE_LINKS[link.name]
    span = relation.span
    if isinstance(relation, tree.Deterministic):
        return [tree.Deterministic(target, tree.Call(inverse, (relation.value,), span), span)]
    linked = replace(target, name=f"{link.name}_{target.name}")
    value = tree.Call(inverse, (reference_to(linked),), span)
    return [replace(relation, target=linked), tree.Deterministic(target, value, span)]


def reference_to(target: tree.Target) -> tree.Name | tree.Index:
    """A left side as an expression that reads the same cells."""
    name = tree.Name(target.name, replace(target.span, end=target.span.start + len(target.name)))
    return name if target.slots is None else tree.Index(name, target.slots, target.span)
