"""Whether two relations define the same cells, judged by their text, since data may be missing."""

import re
from typing import Literal

from bmodel.dsl.binding.relations import Nested
from bmodel.grammar import tree

_End = Literal[0, 1]  # of a range: the place of its first value, or of its last
_ENDS: tuple[_End, ...] = (0, 1)
_Corner = list[str | None]
"""The indices of a cell, as text. None stands for an empty index, which takes them all."""


def _conditions(nested: Nested) -> set[tuple[str, bool]]:
    """The text of each `if` around a relation, and whether the relation is where it holds."""
    return {
        (part.condition.span.text, holds)
        for part, holds in nested.path
        if isinstance(part, tree.Branch)
    }


def _text_at(index: tree.Expression, end: _End, counters: dict[str, str]) -> str:
    """An index, or one end of a range, with the value of each loop's counter put in."""
    if isinstance(index, tree.Call) and index.name == ":":
        index = index.args[end]
    text = re.sub(r"[\w.]+", lambda word: counters.get(word[0], word[0]), index.span.text)
    return text.replace(" ", "")


def _corner(nested: Nested, end: _End) -> _Corner:
    """The first or the last cell that a relation defines."""
    counters: dict[str, str] = {}
    for part, _ in nested.path:
        if isinstance(part, tree.Loop):
            counters[part.counter.name] = _text_at(part.over, end, counters)
    slots = nested.target.slots or ()
    return [None if slot is None else _text_at(slot, end, counters) for slot in slots]


def _coincide(first: _Corner, second: _Corner) -> bool:
    if len(first) != len(second):  # such as b and b[1]
        return True
    return all(a is None or b is None or a == b for a, b in zip(first, second, strict=True))


def overlap(first: Nested, second: Nested) -> bool:
    """Whether two relations are for one variable, and share their first or their last cell."""
    if first.target.name != second.target.name:
        return False
    if first.is_own_variable and second.is_own_variable:  # as all equations share their time
        return False
    if _conditions(first) and _conditions(second) and _conditions(first) != _conditions(second):
        return False
    return any(_coincide(_corner(first, end), _corner(second, end)) for end in _ENDS)
