"""Write out each `~` whose distribution is defined by relations of its own, as a submodel.

The definition's text is filled in with the call's, and parsed again at the call's line. So later
stages, and any error, see just what the user could have written by hand.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from bmodel.dsl.binding.relations import Enclosure, Nested, conjuncts, flatten, reference_to
from bmodel.dsl.binding.vocabulary.arguments import match_arguments
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.parser import parse_expression, parse_statements


def with_submodels(relations: list[Nested], library: Library, data: Iterable[str]) -> list[Nested]:
    """The relations, with those of its definition in the place of each call of a submodel."""
    if not any(_definition_for(nested, library) for nested in relations):
        return relations
    taken = set(data)
    for nested in relations:
        taken |= {nested.target.name, *nested.counters, *(n.name for n in nested.read_names())}

    def written_out(nested: Nested) -> Iterator[Nested]:
        syntax = _definition_for(nested, library)
        if syntax is None:
            yield nested
            return
        for inner in _Writer(syntax, nested, library, taken).relations():
            yield from written_out(inner)

    return [each for nested in relations for each in written_out(nested)]


def _definition_for(nested: Nested, library: Library) -> tree.DistributionDefinition | None:
    if not isinstance(nested.relation, tree.Stochastic):
        return None
    defined = library.defined(nested.relation.distribution.name)
    if defined and defined.is_submodel and isinstance(defined.syntax, tree.DistributionDefinition):
        return defined.syntax
    return None


def _text(node: tree.Syntax) -> str:
    """The text as it was typed. `Span.text` would join a comment to the line after it."""
    typed = node.span.source.text[node.span.start : node.span.end]
    return typed if "#" in typed else node.span.text


def _operand(node: tree.Expression) -> str:
    """Its text, in brackets if an operator beside it could bind more tightly."""
    is_operator = isinstance(node, tree.Call) and not _text(node).startswith(f"{node.name}(")
    return f"({_text(node)})" if is_operator else _text(node)


def _range_ends(slot: tree.Expression | None) -> tuple[str, str] | None:
    if isinstance(slot, tree.Call) and slot.name == ":":
        return _operand(slot.args[0]), _operand(slot.args[1])
    return None


@dataclass(frozen=True)
class _Array:
    """An argument, or the left side, of which the definition takes parts."""

    node: tree.Expression
    rank: int

    @property
    def open_slots(self) -> list[int]:
        """The place of each of its axes among its slots, if they are all ranges or empty."""
        slots = self.node.slots if isinstance(self.node, tree.Index) else ()
        places = [place for place, slot in enumerate(slots) if not slot or _range_ends(slot)]
        return places if len(places) == self.rank else []

    def size(self, axis: int) -> str:
        if not (isinstance(self.node, tree.Index) and self.open_slots):
            whole = _text(self.node)
            return f"length({whole})" if self.rank == 1 else f"dim({whole})[{axis + 1}]"
        place = self.open_slots[axis]
        match _range_ends(self.node.slots[place]):
            case "1", last:
                return last
            case first, last:
                return f"({last} - {first} + 1)"
        return f"dim({_text(self.node.base)})[{place + 1}]"

    def part(self, indices: Sequence[str]) -> str:
        """The text of a part: `p[i, 2:T]` at t is `p[i, 2 + t - 1]`. An index may be empty."""
        if not (isinstance(self.node, tree.Index) and len(self.open_slots) == len(indices)):
            return f"{_operand(self.node)}[{', '.join(indices)}]"
        slots = [_text(slot) if slot else "" for slot in self.node.slots]
        for place, index in zip(self.open_slots, indices, strict=True):
            first, _ = _range_ends(self.node.slots[place]) or ("1", "")
            if index:
                slots[place] = index if first == "1" else f"{first} + ({index}) - 1"
        return f"{_operand(self.node.base)}[{', '.join(slots)}]"


class _Writer:
    """Writes out one call. The names that it gives to locals and counters join those `taken`."""

    def __init__(
        self, syntax: tree.DistributionDefinition, nested: Nested, library: Library, taken: set[str]
    ) -> None:
        assert isinstance(nested.relation, tree.Stochastic)
        self._syntax = syntax
        self._nested = nested
        self._call = call = nested.relation.distribution
        self._taken = taken
        if bounds := nested.relation.bounds:
            raise ModelError(f"{call.name} cannot have bounds", bounds.span, code=Code.UNSUPPORTED)
        distribution = library.distribution_for(call)
        by_key, _ = match_arguments(distribution, call)
        keys = zip(syntax.parameters, distribution.parameters, strict=True)
        given = {name: by_key[key] for name, key in keys if key in by_key}
        given = {syntax.outcome: reference_to(nested.target)} | given
        self._arrays = {
            name: _Array(given[name], len(axes)) for name, axes in syntax.axes.items() if axes
        }
        # What stands for each name, but for the locals.
        self._texts = {name: _operand(node) for name, node in given.items()}
        self._texts |= {
            name: f"({self._filled(default)})"
            for name, default in syntax.defaults.items()
            if name not in given
        }
        targets = {each.target.name: each.target for each in flatten(syntax.body)}
        self._locals = {
            name: (self._new_name(f"{nested.target.name}.{name}"), len(target.slots or ()))
            for name, target in targets.items()
            if name not in (syntax.outcome, "valid")
        }

    def relations(self) -> Iterator[Nested]:
        checks = [(check, True) for check in (*self._size_checks(), *self._validity_checks())]
        body = [each for each in self._syntax.body if not _is_validity(each)]
        return self._relations_in(body, (*self._nested.path, *checks))

    def _new_name(self, wanted: str) -> str:
        names = (f"{wanted}{number}" if number > 1 else wanted for number in count(1))
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        return name

    def _size_checks(self) -> Iterator[tree.Branch]:
        """Give each size its text, and yield the check that all that have the size agree."""
        sources: dict[str, _Array] = {}
        for name, array in self._arrays.items():
            for axis, size in enumerate(self._syntax.axes[name]):
                text = array.size(axis)
                source = sources.setdefault(size, array)
                if self._texts.setdefault(size, text) != text:
                    both = " and ".join(dict.fromkeys(_text(each.node) for each in (source, array)))
                    yield self._check(f"{self._texts[size]} == {text}", f"matching sizes in {both}")

    def _validity_checks(self) -> Iterator[tree.Branch]:
        for statement in self._syntax.body:
            if isinstance(statement, tree.Deterministic) and _is_validity(statement):
                for condition in conjuncts(statement.value):
                    filled = self._filled(condition)
                    yield self._check(filled, f"{condition.span.text}, that is {filled}")

    def _check(self, condition: str, needs: str) -> tree.Branch:
        refusal = f"{self._call.name} needs {needs}"
        return tree.Branch(self._expression(condition), (), (), self._call.span, refusal)

    def _relations_in(
        self, block: Sequence[tree.Statement], path: tuple[Enclosure, ...]
    ) -> Iterator[Nested]:
        span = self._call.span
        for statement in block:
            if isinstance(statement, tree.Loop):
                over = self._expression(self._filled(statement.over))
                name = statement.counter.name
                self._texts[name] = self._new_name(name)
                loop = tree.Loop(tree.Name(self._texts[name], span), over, (), span)
                yield from self._relations_in(statement.body, (*path, (loop, True)))
            elif isinstance(statement, tree.Branch):
                condition = self._expression(self._filled(statement.condition))
                branch = tree.Branch(condition, (), (), span)
                yield from self._relations_in(statement.then, (*path, (branch, True)))
                yield from self._relations_in(statement.otherwise, (*path, (branch, False)))
            else:
                text = self._at_the_call(self._relation_text(statement))
                yield from flatten(parse_statements(text, span.source.name).model, path)

    def _at_the_call(self, text: str) -> str:
        """The text on the call's line, and at about its place in the file."""
        span = self._call.span
        return " " * (span.start - span.line + 1) * (span.line > 1) + "\n" * (span.line - 1) + text

    def _expression(self, text: str) -> tree.Expression:
        return parse_expression(self._at_the_call(text), self._call.span.source.name)

    def _relation_text(self, relation: tree.Relation) -> str:
        target = relation.target
        left = self._reference(target.name, target.slots)
        if target.link:
            left = f"{target.link.name}({left})"
        if isinstance(relation, tree.Deterministic):
            return f"{left} <- {self._filled(relation.value)}"
        text = f"{left} ~ {self._filled(relation.distribution)}"
        if bounds := relation.bounds:
            ends = (self._filled(end) if end else "" for end in (bounds.lower, bounds.upper))
            text += f" {bounds.kind}({', '.join(ends)})"
        return text

    def _reference(self, name: str, slots: Sequence[tree.Expression | None] | None) -> str:
        indices = [self._filled(slot) if slot else "" for slot in slots or ()]
        if name in self._locals:
            variable, rank = self._locals[name]
            loops = (part for part, _ in self._nested.path if isinstance(part, tree.Loop))
            counters = dict.fromkeys(loop.counter.name for loop in loops)
            indices = [*counters, *(indices or [""] * rank)]
            return f"{variable}[{', '.join(indices)}]" if indices else variable
        if slots is None:
            return self._texts[name]
        if name in self._arrays:
            return self._arrays[name].part(indices)
        return f"{self._texts[name]}[{', '.join(indices)}]"

    def _filled(self, node: tree.Syntax) -> str:
        """The text of a part of the definition, with the call's in the place of its names."""
        match node:
            case tree.Name(name):
                return self._reference(name, None)
            case tree.Index(tree.Name(name), slots):
                return self._reference(name, slots)
        source = node.span.source.text
        pieces = []
        position = node.span.start
        for child in sorted(tree.children(node), key=lambda child: child.span.start):
            pieces += [source[position : child.span.start], self._filled(child)]
            position = child.span.end
        return "".join([*pieces, source[position : node.span.end]])


def _is_validity(statement: tree.Statement) -> bool:
    return isinstance(statement, tree.Deterministic) and statement.target.name == "valid"
