"""A draft with its data, and what a new line changes. Nothing here is changed in place."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from bmodel.dsl.binding.data import Dataset
from bmodel.dsl.binding.mistakes.static_checks import free_names
from bmodel.dsl.binding.relations import Nested
from bmodel.dsl.binding.vocabulary.dialects import Dialect
from bmodel.files.values.linking import with_newer
from bmodel.grammar import tree
from bmodel.repl.draft import Draft
from bmodel.repl.overlap import overlap


def is_deterministic(nested: Nested) -> bool:
    return isinstance(nested.relation, tree.Deterministic)


@dataclass(frozen=True, eq=False)
class State:
    """All that the user has told a session about the model."""

    draft: Draft = field(default_factory=Draft)
    data: Dataset = field(default_factory=Dataset)
    dialect: Dialect | None = None  # if the user has chosen one
    suffix: str = ".bmodel"  # of the file that the model came from, which bears on its dialect

    @property
    def path(self) -> str:
        """The name of the model in messages."""
        return f"<session>{self.suffix}"

    def variables(self) -> set[str]:
        """Every name that is given, read or defined."""
        relations = self.draft.relations
        defined = (nested.target.name for nested in relations)
        return {*self.data.variables, *free_names(relations), *defined}

    def missing(self) -> list[str]:
        """The names that are read, but neither defined nor given."""
        free = free_names(self.draft.relations)
        return [name for name in free if name not in self.data.variables]

    def is_complete(self) -> bool:
        return bool(self.draft.passages) and not self.missing()

    def observed(self) -> list[str]:
        """The variables that have both a `~` and values: in the data, or for all of it by `<-`."""
        given = set(self.data.variables)
        stochastic = []
        for nested in self.draft.relations:
            if not is_deterministic(nested):
                stochastic.append(nested.target.name)
            elif nested.target.slots is None:
                given.add(nested.target.name)
        return [name for name in dict.fromkeys(stochastic) if name in given]

    def sources(self, names: Iterable[str]) -> set[str]:
        """The names, and all that they are computed from by `<-`."""
        found: set[str] = set()
        frontier = set(names)
        while frontier:
            found |= frontier
            parents = {
                name.name
                for nested in self.draft.relations
                if nested.target.name in frontier and is_deterministic(nested)
                for name in (*nested.placing_names(), *nested.right_names())
            }
            frontier = parents - found
        return found

    def is_random(self, name: str) -> bool:
        """Whether a `~` draws the variable or some of it. What it is computed from is not asked."""
        own = [nested for nested in self.draft.relations if nested.target.name == name]
        return not all(map(is_deterministic, own)) and not self._is_given_whole(name)

    def with_data(self, more: Dataset) -> "State":
        """The state with more data, which take the place of a `<-`, and observe a `~`."""
        data = Dataset(
            with_newer(self.data.variables, more.variables), self.data.marks | more.marks
        )
        state = replace(self, data=data)

        def stays(nested: Nested) -> bool:
            return nested.target.name not in more.variables or not state._rivals_data(nested)

        return replace(state, draft=self.draft.keeping(stays))

    def without_data(self, names: Iterable[str]) -> "State":
        gone = set(names)
        kept = {name: datum for name, datum in self.data.variables.items() if name not in gone}
        return replace(self, data=replace(self.data, variables=kept))

    def with_draft(self, more: Draft) -> "State":
        """The state with more relations, which take the place of what defined the same cells."""
        both = replace(self, draft=self.draft.followed_by(more))

        def stays(old: Nested) -> bool:
            return not any(both._replaces(new, old) for new in more.relations)

        displaced = [new.target.name for new in more.relations if self._rivals_data(new)]
        draft = self.draft.keeping(stays).followed_by(more)
        return replace(self.without_data(displaced), draft=draft)

    def _is_given_whole(self, name: str) -> bool:
        datum = self.data.variables.get(name)
        return datum is not None and not np.isnan(datum.values).any()

    def _is_fixed(self, name: str) -> bool:
        """Whether the data so far decide the variable."""
        sources = self.sources([name])
        return sources.isdisjoint(self.missing()) and not any(map(self.is_random, sources))

    def _rivals_data(self, nested: Nested) -> bool:
        """Whether a `<-` would claim the same cells as data. It may fill the gaps that are NA."""
        if not is_deterministic(nested):
            return False
        return nested.target.slots is None or self._is_given_whole(nested.target.name)

    def _replaces(self, new: Nested, old: Nested) -> bool:
        if not overlap(new, old):
            return False
        if is_deterministic(new) == is_deterministic(old):
            return True
        # y <- log(z) beside y ~ dnorm(...) is transformed data, if z is known.
        transformation = new if is_deterministic(new) else old
        return any(
            name.name == new.target.name or not self._is_fixed(name.name)
            for name in transformation.right_names()
        )
