"""A model's text as it was typed or loaded, in parts that can be replaced or removed."""

import os
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from bmodel.dsl.binding.relations import Nested, flatten
from bmodel.grammar import tree
from bmodel.grammar.parser import parse_statements
from bmodel.grammar.source import Span

Section = Literal["data", "model"]
_SECTIONS: tuple[Section, ...] = ("data", "model")
# A file's first lines of comment, unless they describe a definition.
_HEADING = re.compile(r"(?:[ \t]*#.*\n)*+(?!(?:function|distribution)\s)")
_COMMENT_BESIDE = re.compile(r"[ \t;]*(#.*)")


@dataclass(frozen=True, eq=False)
class Passage:
    """One outermost statement, with its comments."""

    text: str
    section: Section = "model"

    @cached_property
    def statements(self) -> tuple[tree.Statement, ...]:
        return parse_statements(self.text).model

    @cached_property
    def relations(self) -> list[Nested]:
        return list(flatten(self.statements))

    def keeping(self, wanted: Callable[[Nested], bool]) -> "Passage | None":
        """The passage with only the wanted relations, if any. A loop goes with its last one."""
        unwanted = {nested.relation.span for nested in self.relations if not wanted(nested)}
        if not unwanted:
            return self
        text = self.text
        for span in reversed(list(_spans_to_cut(self.statements, unwanted))):
            text = _cut_out(text, span)
        rest = Passage(text, self.section)
        return rest if rest.relations else None


def _spans_to_cut(statements: Iterable[tree.Statement], unwanted: set[Span]) -> Iterator[Span]:
    """The outermost statements that have only unwanted relations, in the order of the text."""
    for statement in statements:
        if all(nested.relation.span in unwanted for nested in flatten([statement])):
            yield statement.span
        elif isinstance(statement, tree.Loop):
            yield from _spans_to_cut(statement.body, unwanted)
        elif isinstance(statement, tree.Branch):
            yield from _spans_to_cut((*statement.then, *statement.otherwise), unwanted)


def _is_beside_else(span: Span) -> bool:
    """Whether a statement is a whole arm of an if-else, with no braces."""
    before = span.source.text[: span.start]
    after = span.source.text[span.end :]
    return bool(re.search(r"\belse\s*\Z", before) or re.match(r"\s*else\b", after))


def _cut_out(text: str, span: Span) -> str:
    """The text without a statement, its semicolon, the comment beside it, or a line left empty."""
    before = text[: span.start]
    after = re.sub(r"^[ \t]*;?[ \t]*(#.*)?", "", text[span.end :])
    if _is_beside_else(span):
        return before + "{ }" + after
    if after[:1] in ("\n", ""):
        before = re.sub(r"\n?[ \t]*\Z", "", before)
    return before + after


def _comments_above(text: str, line_start: int, heading_end: int) -> str:
    """The comments and blank lines above a line, unindented. The file's heading is not one."""
    above = ""
    while line_start > heading_end:
        previous_start = text.rfind("\n", 0, line_start - 1) + 1
        line = text[previous_start:line_start]
        if line.lstrip()[:1] not in ("", "#"):
            break
        above = line.lstrip(" \t") + above
        line_start = previous_start
    return above.lstrip("\n")


def _with_comments(span: Span, heading_end: int) -> str:
    """The span's text with the comments above it and beside it, moved to the left margin."""
    text = span.source.text
    line_start = text.rfind("\n", 0, span.start) + 1
    margin = text[line_start : span.start]
    indent = len(margin) - len(margin.lstrip())
    first, *rest = text[span.start : span.end].split("\n")
    lines = [first, *(re.sub(rf"^[ \t]{{0,{indent}}}", "", line.rstrip()) for line in rest)]
    if beside := _COMMENT_BESIDE.match(text, span.end):
        lines[-1] += f"  {beside[1]}"
    above = "" if margin.strip() else _comments_above(text, line_start, heading_end)
    return above + "\n".join(lines)


def _import_line(path: Path, folder: Path | None) -> str:
    relative = Path(os.path.relpath(path, folder)).as_posix()
    quote = "'" if '"' in relative else '"'
    return f"import {quote}{relative}{quote}"


@dataclass(frozen=True)
class Draft:
    """The parts of a model's text."""

    heading: str = ""  # the comment that opens its file
    imports: tuple[Path, ...] = ()  # absolute
    definitions: tuple[tuple[str, str], ...] = ()  # each name, with its text
    declarations: tuple[tuple[str, str], ...] = ()  # each name after `var`, with its text
    passages: tuple[Passage, ...] = ()

    def text(self, folder: Path | None = None) -> str:
        """The model as a file in this folder would have it: by default, the current one."""
        parts = [
            self.heading,
            "\n".join(_import_line(path, folder) for path in self.imports),
            *(text for _, text in self.definitions),
            "\n".join(f"var {text};" for _, text in self.declarations),
        ]
        for section in _SECTIONS:
            body = "".join(f"{each.text}\n" for each in self.passages if each.section == section)
            if body or section == "model":
                parts.append(f"{section} {{\n{textwrap.indent(body, '  ')}}}")
        return "\n\n".join(part for part in parts if part) + "\n"

    @cached_property
    def relations(self) -> list[Nested]:
        return [nested for passage in self.passages for nested in passage.relations]

    def keeping(self, wanted: Callable[[Nested], bool]) -> "Draft":
        """The draft with only the wanted relations."""
        kept = (passage.keeping(wanted) for passage in self.passages)
        return replace(self, passages=tuple(passage for passage in kept if passage))

    def followed_by(self, more: "Draft") -> "Draft":
        """Both drafts. A later definition or declaration takes the place of its namesake."""
        return Draft(
            self.heading,
            tuple(dict.fromkeys((*self.imports, *more.imports))),
            tuple(dict((*self.definitions, *more.definitions)).items()),
            tuple(dict((*self.declarations, *more.declarations)).items()),
            (*self.passages, *more.passages),
        )


def draft_of(program: tree.Program, folder: Path, has_heading: bool = False) -> Draft:
    """The draft of a program whose imports start from `folder`. Only a file has a heading."""
    found = _HEADING.match(program.source.text)
    heading = found[0] if found and has_heading else ""
    imports = (folder / os.path.expanduser(each.path) for each in program.imports)
    return Draft(
        heading=heading.rstrip(),
        imports=tuple(Path(os.path.abspath(path)) for path in imports),
        definitions=tuple(
            (each.name, _with_comments(each.span, len(heading))) for each in program.definitions
        ),
        declarations=tuple((each.name, each.span.text) for each in program.declarations),
        passages=tuple(
            Passage(_with_comments(statement.span, len(heading)), section)
            for section in _SECTIONS
            for statement in getattr(program, section)
        ),
    )
