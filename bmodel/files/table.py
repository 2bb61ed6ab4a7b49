"""Rows of cells to variables: find the header, leave out what is not data, read the columns."""

import re
from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from bmodel.files.cells import MISSING, decimal_marks, read_cells, unfilled
from bmodel.files.columns import variable_name
from bmodel.files.merging import Variables, merged
from bmodel.grammar.errors import ModelError

Row = Sequence[str]

TOP_ROWS = 50
SUMMARY_ROW = r"(?i)(grand |sub)?(totals?|sum|mean|average):?"


def filled(row: Row) -> list[str]:
    return [text for cell in row if (text := cell.strip())]


def is_comment(row: Row) -> bool:
    return bool(row) and row[0].startswith("#") and (len(filled(row)) == 1 or row[0][:2] == "# ")


def likeness_to_header(row: Row) -> tuple[int, bool]:
    """Count the cells that could be names. In a table of one column, a title has spaces."""
    names = [text for text in filled(row) if text[0].isalpha() and text not in MISSING]
    if not names or (is_comment(row) and len(filled(row)) == 1):
        return 0, False
    corner = not row[0].strip()  # above the row names
    return len(names) + corner, len(names) > 1 or " " not in names[0]


def find_header(rows: Sequence[Row]) -> int | None:
    likeness = [likeness_to_header(row) for row in rows[:TOP_ROWS]]
    return likeness.index(max(likeness)) if any(count for count, _ in likeness) else None


def read_table(
    rows: Sequence[Row], lines: Sequence[int], origin: str, semicolons: bool = False
) -> Variables:
    if (top := find_header(rows)) is None:
        hint = "The first row must name the columns, with names that start with a letter."
        raise ModelError(f"{origin} has no header", hint=hint)
    header = rows[top]
    kept = data_rows(rows, top)
    if len(header) == 1 and kept and kept[-1] - kept[0] >= len(kept):
        gap = min(set(range(kept[0], kept[-1])).difference(kept))
        message = f"{origin}, line {lines[gap]}, is empty: is that a missing value?"
        raise ModelError(message, hint="Write NA there, or delete the line.")
    label = filled(rows[kept[-1]])[0] if kept else ""
    if re.fullmatch(SUMMARY_ROW, label) and sum(label in rows[place] for place in kept) <= 1:
        message = f"{origin}, line {lines[kept[-1]]}, looks like a summary ({label}), not data"
        raise ModelError(message, hint="Delete that row, or give it another label.")
    body, numbers = [rows[place] for place in kept], [lines[place] for place in kept]
    return read_columns(header, body, numbers, origin, semicolons)


def data_rows(rows: Sequence[Row], top: int) -> list[int]:
    """List the rows below the header, but for empty ones, comments and notes under the table."""
    kept = [
        place
        for place in range(top + 1, len(rows))
        if (text := "".join(rows[place]).strip())
        and not (text[0] == "#" and is_comment(rows[place]))
    ]
    end = len(kept)
    if len(filled(rows[top])) > 1:
        for place in reversed(range(1, len(kept))):
            texts = filled(rows[kept[place]])
            if len(texts) > 1 or not texts[0].lstrip("*(")[:1].isalpha() or texts[0] in MISSING:
                break
            if kept[place] > kept[place - 1] + 1:
                end = place
    return kept[:end]


def read_columns(
    header: Row, rows: Sequence[Row], lines: Sequence[int], origin: str, semicolons: bool = False
) -> Variables:
    width = max(place for place, heading in enumerate(header, 1) if heading.strip())
    if set(map(len, rows)) - {len(header)}:
        for row, line in zip(rows, lines, strict=True):
            if len(row) < width or filled(row[len(header) :]):
                raise wrong_width(origin, line, len(row), width)
    names = {place: variable_name(header[place]) for place in range(width) if header[place].strip()}
    columns = [list(map(itemgetter(place), rows)) for place in names]
    place = unfilled((len(rows),), origin, np.array(lines, dtype=np.int64))
    variables = [
        (name, read_cells(name, cells, place, mark))
        for name, cells, mark in zip(
            names.values(), columns, marks_of(columns, semicolons), strict=True
        )
    ]
    return list(merged(variables, deferring=True).items())


def wrong_width(origin: str, line: int, found: int, expected: int) -> ModelError:
    hint = "Write NA for a missing value, and put quotes around a cell that holds the separator."
    return ModelError(f"{origin}, line {line}, has {found} cells under {expected} names", hint=hint)


def marks_of(columns: Sequence[Row], semicolons: bool) -> list[str | None]:
    """Find each column's decimal mark, from its own cells or else from the other columns."""
    texts = ["\n".join(cells) for cells in columns]
    if not semicolons and not any("," in text for text in texts):
        return ["."] * len(columns)
    proven = list(map(decimal_marks, texts))
    elsewhere = set().union(*proven)
    usual = [set() if semicolons or "," in text else {"."} for text in texts]
    candidates = (own or elsewhere | default for own, default in zip(proven, usual, strict=True))
    return [min(marks) if len(marks) == 1 else None for marks in candidates]
