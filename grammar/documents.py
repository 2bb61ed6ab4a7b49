"""Tell a model from the values and the prose that share its file.

runjags puts values in blocks, `data { }` and `inits { }`. A page of WinBUGS has lists and tables
under headings.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bmodel.grammar.lexing import CLOSERS
from bmodel.grammar.source import Source, Span
from bmodel.grammar.tree import Role, ValueBlock

_HAS_VALUES = re.compile(r"\blist\s*\(|\bEND\b|\b(?i:data|inits|monitor)\s*\{")
_QUOTED_OR_COMMENT = re.compile(r'"[^"\n]*"|#.*|/\*[\s\S]*?(?:\*/|\Z)')
_OPENING = re.compile(
    r"""(?<![\w.]) (?: (?P<block> (?i:data|inits|monitor)) \s* \{
                     | (?P<list> (?: [\w.]++ [ \t]* <- \s* )? list ) \s* \( )
      | ^ [ \t]*+ (?P<table> (?: [\w.]++ \ * \[ \ * (?: , [\d, ]* )? \] [ \t]*+ )++ )
                  (?= \s* (?: [-+.\d] | NA\b ) )
      | ^ [ \t]*+ (?P<declarations> var ) \s [^;{]*+ ;
      | \{""",
    re.MULTILINE | re.VERBOSE,
)
_END_OF_TABLE = re.compile(r"\bEND\b|\Z")
# What a data block of runjags may have, and one of JAGS cannot.
_ONLY_IN_VALUES = re.compile(r"""["'`]\s*(?:<-|=(?!=))|\b(?:list|structure)\s*\(|\bNA\b(?!\.)""")
# A line like this is never passed over as prose: a stray } may have ended the model early.
_LIKE_CODE = re.compile(r"<-|~\s*d[\w.]*\(|[{}]|^\s*(?:var\s|import\s*[\"'])")
_HEADING = re.compile(
    r"""^[\W\d]*? (?: (?P<data> data | constants )
                    | (?! (?: initial | starting ) \s+ (?! val | point ) [a-z] )  # but not prose
                      (?: init | starting ) )""",
    re.IGNORECASE | re.VERBOSE,
)


class Document(NamedTuple):
    """The parts of a model's file."""

    # The text with spaces in place of all that is not the program, so that places hold.
    code: str
    values: tuple[ValueBlock, ...] = ()
    # Whether it has the blocks of runjags.
    is_runjags: bool = False


class _Part(NamedTuple):
    """Something outside all brackets."""

    # "code", "list", "table", or the heading of a block of runjags.
    kind: str
    start: int
    end: int


def split_document(source: Source) -> Document:
    """The file's program and its values. A file that has no values is all program."""
    text = source.text
    if not _HAS_VALUES.search(text):
        return Document(text)
    bare = without_comments(text)
    parts = list(_parts_of(bare))
    kinds = {part.kind for part in parts}
    if "code" not in kinds or len(kinds) == 1:
        return Document(text)
    pieces = []
    values: list[ValueBlock] = []
    position = 0
    for kind, start, end in parts:
        pieces.append(_without_prose(bare[position:start], text[position:start]))
        pieces.append(text[start:end] if kind == "code" else _blanked(text[start:end]))
        if kind in ("list", "table"):
            role = _role_by_heading(text[position:start] + bare[start:end].partition("(")[0])
            if kind == "table" and role is None:  # it goes on from the values above it
                role = values[-1].role if values else None
            values.append(ValueBlock(Span(source, start, end), role, is_table=kind == "table"))
        elif kind in ("data", "inits"):
            values.append(_runjags_block(Span(source, bare.index("{", start) + 1, end - 1), kind))
        position = end
    pieces.append(_without_prose(bare[position:], text[position:]))
    return Document("".join(pieces), tuple(values), bool(kinds - {"code", "list", "table"}))


def without_comments(text: str) -> str:
    """The text with spaces in place of its comments and of what stands in double quotes."""
    return _QUOTED_OR_COMMENT.sub(_without_content, text)


def _blanked(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))


def _without_content(found: re.Match[str]) -> str:
    return f'"{_blanked(found[0][1:-1])}"' if found[0][0] == '"' else _blanked(found[0])


def _parts_of(bare: str) -> Iterator[_Part]:
    """The parts of a text that has no comments. After one that is never closed, all is code."""
    position = 0
    while found := _OPENING.search(bare, position):
        kind = (found["block"] or found.lastgroup or "code").lower()
        start = found.start()
        if kind == "table":
            end = next(_END_OF_TABLE.finditer(bare, start)).end()
        elif kind == "declarations":
            kind = "code"
            end = found.end()
        elif (closed := _after_closer(bare, found.end() - 1)) is not None:
            end = closed
        else:
            yield _Part("list" if kind == "list" else "code", start, len(bare))
            return
        if kind == "data" and not _ONLY_IN_VALUES.search(bare, start, end):
            kind = "code"
        if found[0] == "{":  # its heading may be on an earlier line, and a ) may follow it
            heading_end = position + len(bare[position:start].rstrip())
            start = max(position, bare.rfind("\n", 0, heading_end) + 1)
            end += bare.startswith(")", end)
        yield _Part(kind, start, end)
        position = end


def _after_closer(bare: str, opening: int) -> int | None:
    """The place after the bracket that closes this one."""
    opener = bare[opening]
    depth = 0
    for bracket in re.compile(f"[{opener}{CLOSERS[opener]}]").finditer(bare, opening):
        depth += 1 if bracket[0] == opener else -1
        if not depth:
            return bracket.end()
    return None


def _without_prose(bare: str, text: str) -> str:
    """The text between two parts, with only its lines of code."""
    lines = zip(bare.split("\n"), text.split("\n"), strict=True)
    return "\n".join(
        line[: len(plain.rstrip())].ljust(len(line)) if _LIKE_CODE.search(plain) else _blanked(line)
        for plain, line in lines
    )


def _role_by_heading(before: str) -> Role | None:
    """What the lines that begin like headings say of the values below them, if they agree."""
    headings = filter(None, map(_HEADING.match, before.split("\n")))
    roles: set[Role] = {"data" if heading["data"] else "inits" for heading in headings}
    return roles.pop() if len(roles) == 1 else None


def _runjags_block(span: Span, heading: str) -> ValueBlock:
    """Its arrays are filled by rows if they stand in a list(...), unless a comment says."""
    text = span.source.text[span.start : span.end]
    is_list = re.match(r"(?:\s++|#.*+)*+list\s*\(", text) is not None
    by_rows = "#BUGSdata#" in text or (is_list and "#Rdata#" not in text)
    return ValueBlock(span, "data" if heading == "data" else "inits", by_rows)
