"""The definitions that come with bmodel and are written in its own language."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from bmodel.dsl.binding.vocabulary.library import Defined, Library
from bmodel.grammar import tree
from bmodel.grammar.parser import parse
from bmodel.stdlib import distribution

_HEAD = re.compile(r"^(?:function|distribution [^~]*~) ([\w.]+)\(", re.MULTILINE)


class _Shipped(Mapping[str, Defined]):
    """Parses a file, and links a definition, only when a model first names it."""

    def __init__(self) -> None:
        paths = sorted(Path(distribution.__file__).parent.glob("*.bmodel"))
        self._files = {name: path for path in paths for name in _HEAD.findall(_text_of(path))}
        self._linked: dict[str, Defined] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, name: str) -> Defined:
        name = name.replace("dNmixtureAD", "dNmixture")  # these differ only in NIMBLE's derivatives
        if name not in self._linked:
            syntax = _definitions_in(self._files[name])[name]
            from bmodel.dsl.definitions.linking import with_definitions  # most models need none

            self._linked[name] = with_definitions(Library(shipped=shipped), [syntax]).own[name]
        return self._linked[name]


@cache
def shipped() -> Mapping[str, Defined]:
    return _Shipped()


def _text_of(path: Path) -> str:
    return path.read_text(encoding="utf-8")


@cache
def _definitions_in(path: Path) -> dict[str, tree.Definition]:
    program = parse(_text_of(path), f"stdlib/{path.name}")
    return {syntax.name: syntax for syntax in program.definitions}
