"""A draft with its data, and what a new line changes. Nothing here is changed in place."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from bmodel.dsl.binding.data import Dataset
from bmodel.dsl.binding.library import Dialect
from bmodel.dsl.binding.placement import Nested
from bmodel.dsl.binding.static_checks import free_names
from bmodel.grammar import tree
from bmodel.repl.draft import Draft


@dataclass(frozen=True, eq=False)
class State:
    """`suffix` is that of the file that the model came from, which bears on its dialect."""

    draft: Draft = field(default_factory=Draft)
    data: Dataset = field(default_factory=Dataset)
    dialect: Dialect | None = None
    suffix: str = ".bmodel"

    @property
    def path(self) -> str:
        return f"<session>{self.suffix}"

    def variables(self) -> set[str]:
        relations = self.draft.relations
        return {*self.data.variables, *free_names(relations), *(n.target.name for n in relations)}

    def missing(self) -> list[str]:
        return [
            name for name in free_names(self.draft.relations) if name not in self.data.variables
        ]

    def is_complete(self) -> bool:
        return bool(self.draft.pieces) and not self.missing()

    def observed(self) -> list[str]:
        """The variables that have both a `~` and values: in the data, or for all of it by `<-`."""
        relations = self.draft.relations
        whole = (n.target.name for n in relations if is_computed(n) and n.target.slots is None)
        given = {*self.data.variables, *whole}
        drawn = dict.fromkeys(n.target.name for n in relations if not is_computed(n))
        return [name for name in drawn if name in given]

    def sources(self, names: Iterable[str]) -> set[str]:
        """The names, and all that they are computed from by `<-`."""
        found = set(names)
        while (
            more := {
                name.name
                for nested in self.draft.relations
                if nested.target.name in found and is_computed(nested)
                for name in (*nested.placing_names(), *nested.right_names())
            }
            - found
        ):
            found |= more
        return found

    def is_random(self, name: str) -> bool:
        """Whether a `~` draws the variable or some of it. What it is computed from is not asked."""
        own = [nested for nested in self.draft.relations if nested.target.name == name]
        return not all(map(is_computed, own)) and not self.has_all(name)

    def has_all(self, name: str) -> bool:
        datum = self.data.variables.get(name)
        return datum is not None and not np.isnan(datum.values).any()

    def is_fixed(self, name: str) -> bool:
        """Whether the data so far decide the variable."""
        sources = self.sources([name])
        return sources.isdisjoint(self.missing()) and not any(map(self.is_random, sources))

    def with_data(self, more: Dataset) -> "State":
        """Data take the place of a `<-`, and observe a `~`."""
        state = replace(
            self, data=Dataset(self.data.variables | more.variables, self.data.marks | more.marks)
        )
        draft = self.draft.keeping(
            lambda nested: (
                not (
                    is_computed(nested)
                    and nested.target.name in more.variables
                    and state.is_displaced_by(nested)
                )
            )
        )
        return replace(state, draft=draft)

    def is_displaced_by(self, nested: Nested) -> bool:
        """Whether a `<-` and the data claim the same cells. It may fill the gaps that are NA."""
        return nested.target.slots is None or self.has_all(nested.target.name)

    def without_data(self, names: Iterable[str]) -> "State":
        gone = set(names)
        kept = {name: datum for name, datum in self.data.variables.items() if name not in gone}
        return replace(self, data=replace(self.data, variables=kept))

    def with_draft(self, more: Draft) -> "State":
        """New relations take the place of those for the same cells."""
        both = replace(self, draft=self.draft.followed_by(more))

        def replaces(new: Nested, old: Nested) -> bool:
            if new.target.name != old.target.name or not overlap(new, old):
                return False
            computed = [nested for nested in (new, old) if is_computed(nested)]
            # y <- log(z) beside y ~ dnorm(...) is transformed data, if z is known.
            return len(computed) != 1 or not all(
                name.name != new.target.name and both.is_fixed(name.name)
                for name in computed[0].right_names()
            )

        kept = self.draft.keeping(lambda old: not any(replaces(new, old) for new in more.relations))
        displaced = (
            n.target.name for n in more.relations if is_computed(n) and self.is_displaced_by(n)
        )
        return replace(self.without_data(displaced), draft=kept.followed_by(more))


def is_computed(nested: Nested) -> bool:
    return isinstance(nested.relation, tree.Deterministic)


def conditions(nested: Nested) -> set[tuple[str, bool]]:
    return {(p.condition.span.text, side) for p, side in nested.path if isinstance(p, tree.Branch)}


def corner(nested: Nested, end: int) -> list[str | None]:
    """The indices, as text, of the first or the last cell that a relation defines."""

    def at_end(node: tree.Expression) -> str:
        node = node.args[end] if isinstance(node, tree.Call) and node.name == ":" else node
        text = re.sub(r"[\w.]+", lambda word: counters.get(word[0], word[0]), node.span.text)
        return text.replace(" ", "")

    counters: dict[str, str] = {}
    for part, _ in nested.path:
        if isinstance(part, tree.Loop):
            counters[part.counter.name] = at_end(part.over)
    return [None if slot is None else at_end(slot) for slot in nested.target.slots or ()]


def overlap(first: Nested, second: Nested) -> bool:
    """Whether two relations for one variable share a cell, as far as their text shows."""
    if conditions(first) and conditions(second) and conditions(first) != conditions(second):
        return False
    corners = [(corner(first, end), corner(second, end)) for end in (0, 1)]
    return any(
        len(ours) != len(theirs)
        or all(a is None or b is None or a == b for a, b in zip(ours, theirs, strict=True))
        for ours, theirs in corners
    )
