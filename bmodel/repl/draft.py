"""A model's text as it was typed or loaded, in parts that can be replaced or removed."""

import os
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from bmodel.dsl.binding.placement import Nested, flatten
from bmodel.grammar import tree
from bmodel.grammar.parser import parse_statements
from bmodel.grammar.source import Span

Section = Literal["data", "model"]
BLOCKS: tuple[Section, ...] = ("data", "model")


@dataclass(frozen=True, eq=False)
class Passage:
    """One outermost statement, with its comments."""

    text: str
    block: Section = "model"

    @cached_property
    def statements(self) -> tuple[tree.Statement, ...]:
        return parse_statements(self.text).model

    @cached_property
    def relations(self) -> list[Nested]:
        return list(flatten(self.statements))

    def without(self, unwanted: Callable[[Nested], bool]) -> list["Passage"]:
        """A loop goes when the last of its relations does."""
        gone = {nested.relation.span for nested in self.relations if unwanted(nested)}
        if not gone:
            return [self]
        text = self.text
        for span, stand_in in reversed(list(cuts(self.statements, gone))):
            before, after = (
                text[: span.start],
                re.sub(r"^[ \t]*;?[ \t]*(#.*)?", "", text[span.end :]),
            )
            if not stand_in and after[:1] in ("\n", ""):
                before = re.sub(r"\n?[ \t]*\Z", "", before)
            text = before + stand_in + after
        rest = Passage(text, self.block)
        return [rest] if rest.relations else []


def cuts(statements: Iterable[tree.Statement], gone: set[Span]) -> Iterator[tuple[Span, str]]:
    """What to cut out, in the order of the text, and what must stand in its place."""
    for statement in statements:
        if all(nested.relation.span in gone for nested in flatten([statement])):
            span = statement.span
            unbraced = re.search(r"\belse\s*\Z", span.source.text[: span.start]) or re.match(
                r"\s*else\b", span.source.text[span.end :]
            )
            yield span, "{ }" if unbraced else ""
        elif isinstance(statement, tree.Loop):
            yield from cuts(statement.body, gone)
        elif isinstance(statement, tree.Branch):
            yield from cuts((*statement.then, *statement.otherwise), gone)


def commented(span: Span, unclaimed: int = 0) -> str:
    """The span's text with the comments above it and beside it, moved to the left margin."""
    text = span.source.text
    start = text.rfind("\n", 0, span.start) + 1
    margin, above = text[start : span.start], ""
    while not margin.strip() and start > unclaimed:
        previous = text.rfind("\n", 0, start - 1) + 1
        if text[previous:start].lstrip()[:1] not in ("", "#"):
            break
        above, start = text[previous:start].lstrip(" \t") + above, previous
    first, *rest = text[span.start : span.end].split("\n")
    indent = len(margin) - len(margin.lstrip())
    lines = [first, *(re.sub(rf"^[ \t]{{0,{indent}}}", "", line.rstrip()) for line in rest)]
    beside = re.compile(r"[ \t;]*(#.*)").match(text, span.end)
    return above.lstrip("\n") + "\n".join(lines) + (f"  {beside[1]}" if beside else "")


@dataclass(frozen=True)
class Draft:
    """`imports` are absolute. `definitions` and `declarations` are pairs of a name and a text."""

    heading: str = ""
    imports: tuple[Path, ...] = ()
    definitions: tuple[tuple[str, str], ...] = ()
    declarations: tuple[tuple[str, str], ...] = ()
    pieces: tuple[Passage, ...] = ()

    def text(self, folder: Path | None = None) -> str:
        """The model as a file in this folder would have it: by default, the current one."""
        paths = (Path(os.path.relpath(path, folder)).as_posix() for path in self.imports)
        parts = [
            self.heading,
            "\n".join(f"import '{path}'" if '"' in path else f'import "{path}"' for path in paths),
            *(text for _, text in self.definitions),
            "\n".join(f"var {text};" for _, text in self.declarations),
        ]
        for block in BLOCKS:
            body = "".join(f"{piece.text}\n" for piece in self.pieces if piece.block == block)
            if body or block == "model":
                parts.append(f"{block} {{\n{textwrap.indent(body, '  ')}}}")
        return "\n\n".join(filter(None, parts)) + "\n"

    @cached_property
    def relations(self) -> list[Nested]:
        return [nested for piece in self.pieces for nested in piece.relations]

    def keeping(self, wanted: Callable[[Nested], bool]) -> "Draft":
        kept = (rest for each in self.pieces for rest in each.without(lambda n: not wanted(n)))
        return replace(self, pieces=tuple(kept))

    def followed_by(self, more: "Draft") -> "Draft":
        return Draft(
            self.heading,
            tuple(dict.fromkeys((*self.imports, *more.imports))),
            tuple(dict((*self.definitions, *more.definitions)).items()),
            tuple(dict((*self.declarations, *more.declarations)).items()),
            (*self.pieces, *more.pieces),
        )


def draft_of(program: tree.Program, folder: Path, has_heading: bool = False) -> Draft:
    """A file's heading is its first comment, unless that describes a definition."""
    text = program.source.text
    first = re.match(r"(?:[ \t]*#.*\n)*+(?!(?:function|distribution)\s)", text)
    heading = first[0] if first and has_heading else ""
    return Draft(
        heading.rstrip(),
        tuple(
            Path(os.path.abspath(folder / os.path.expanduser(each.path)))
            for each in program.imports
        ),
        tuple((each.name, commented(each.span, len(heading))) for each in program.definitions),
        tuple((each.name, each.span.text) for each in program.declarations),
        tuple(
            Passage(commented(statement.span, len(heading)), block)
            for block in BLOCKS
            for statement in getattr(program, block)
        ),
    )
