"""Rows of cells to variables: find the header, leave out what is not data, read the columns."""

import re
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np

from bmodel.dsl.binding.data import Labels
from bmodel.files.cells import MISSING, decimal_marks, read_cells, unfilled, untyped
from bmodel.files.columns import variable_name
from bmodel.files.merging import Variables, merged
from bmodel.grammar.errors import ModelError

Row = Sequence[str]

TOP_ROWS = 50
SUMMARY_ROW = r"(?i)(grand |sub)?(totals?|sum|mean|average):?"


def filled(row: Row) -> list[str]:
    return [text for cell in row if (text := cell.strip())]


def numbers_in(row: Row) -> list[bool]:
    return [bool(re.fullmatch(r"[-+]?[.,]?\d[\d.,eE+-]*", text)) for text in filled(row)]


def has_number(row: Row) -> bool:
    return any(numbers_in(row))


def is_plainly_data(row: Row) -> bool:
    """A line above the header may hold a number too, as in `Year, 2020`."""
    numbers = numbers_in(row)
    return len(numbers) > 1 and (numbers[0] or sum(numbers) > 1)


def count_names(row: Row) -> int:
    if row and row[0].startswith("# "):
        return 0
    names = sum(text[0].isalpha() and text not in MISSING for text in filled(row))
    return names + (names > 0 and not row[0].strip())  # the cell above row names is empty


def find_header(rows: Sequence[Row]) -> int | None:
    """Take the row with most names. Of equals, take one that numbers follow, or else the first."""
    places = [place for place, row in enumerate(rows[:TOP_ROWS]) if filled(row)]

    def likeness(place: int) -> tuple[int, bool]:
        names = count_names(rows[place])
        below = next((rows[other] for other in places if other > place), ())
        # A row of units has numbers below it too, but no gap above.
        return names, has_number(below) and (names == 1 or place - 1 not in places)

    last = next((place for place in places[1:] if is_plainly_data(rows[place])), TOP_ROWS)
    best = max((place for place in places if place <= last), key=likeness, default=None)
    return best if best is not None and count_names(rows[best]) else None


def read_table(
    rows: Sequence[Row], lines: Sequence[int], origin: str, semicolons: bool = False
) -> Variables:
    if (top := find_header(rows)) is None:
        hint = "The first row must name the columns, with names that start with a letter."
        raise ModelError(f"{origin} has no header", hint=hint)
    kept = data_rows(rows[: end_row(rows)], top)
    body, numbers = [rows[place] for place in kept], [lines[place] for place in kept]
    variables = read_columns(rows[top], body, numbers, origin, semicolons)
    if doubt := doubtful_row(rows, top, kept):
        place, what, hint = doubt
        problem = ModelError(f"{origin}, line {lines[place]}, {what}", hint=hint)
        return [(name, replace(datum, problem=problem)) for name, datum in variables]
    return variables


def end_row(rows: Sequence[Row]) -> int | None:
    """The place of the END that closes a table whose headings are in the style of BUGS."""
    top = find_header(rows)
    if top is None or not any(heading.endswith("]") for heading in filled(rows[top])):
        return None
    for place in reversed(range(top, len(rows))):
        cells = filled(rows[place])
        if cells and not cells[0].startswith("#"):
            return place if cells == ["END"] else None
    return None


def doubtful_row(rows: Sequence[Row], top: int, kept: list[int]) -> tuple[int, str, str] | None:
    """Find a row that may or may not be data. Return it with a description and a hint."""
    if not kept:
        return None
    if len(filled(rows[top])) == 1 and kept[-1] - kept[0] >= len(kept):
        gap = min(set(range(kept[0], kept[-1])).difference(kept))
        return gap, "is empty: is that a missing value?", "Write NA there, or delete the line."
    label = filled(rows[kept[-1]])[0]
    if re.fullmatch(SUMMARY_ROW, label) and sum(label in rows[place] for place in kept) <= 1:
        return kept[-1], f"looks like a summary ({label})", "Delete it, or give it another label."
    return None


def data_rows(rows: Sequence[Row], top: int) -> list[int]:
    """List the rows below the header, but for empty ones, comments and notes under the table."""
    width = len(rows[top])
    texts = map(str.strip, map("".join, rows[top + 1 :]))
    kept = [
        place
        for place, text in enumerate(texts, top + 1)
        if text and not (text[0] == "#" and is_comment(rows[place], width))
    ]
    end = len(kept)
    for last in reversed(range(1, len(kept)) if len(filled(rows[top])) > 1 else ()):
        note, *others = filled(rows[kept[last]])
        if others or not note.lstrip("*(")[:1].isalpha() or note in MISSING:
            break
        if kept[last] > kept[last - 1] + 1 or re.match(r"(?i)(source|note)s?:", note):
            end = last
    return kept[:end]


def is_comment(row: Row, width: int) -> bool:
    """Tell a comment from a row of data that starts with #N/A, or with a label such as #2."""
    if row[0].startswith("# "):
        return len(row) != width or len(filled(row)) == 1
    return len(row) == 1 < width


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
    place = replace(place, in_table=True, names=row_names(header, rows))
    variables = [
        (name, read_cells(name, cells, place, mark))
        for name, cells, mark in zip(
            names.values(), columns, marks_of(columns, semicolons), strict=True
        )
    ]
    return list(merged(variables, deferring=True).items())


def row_names(header: Row, rows: Sequence[Row]) -> tuple[Labels, ...]:
    """The text in a first column with no heading, where R and pandas write the rows' names."""
    if header[0].strip() or all(has_number(row[:1]) or not filled(row[:1]) for row in rows):
        return ()
    return (tuple(row[0].strip() for row in rows),)


def wrong_width(origin: str, line: int, found: int, expected: int) -> ModelError:
    hint = "Write NA for a missing value, and put quotes around a cell that holds the separator."
    cells = "1 cell" if found == 1 else f"{found} cells"
    return ModelError(f"{origin}, line {line}, has {cells}, not {expected}", hint=hint)


def marks_of(columns: Sequence[Row], semicolons: bool) -> list[str | None]:
    """Find each column's decimal mark, from its own cells or else from the other columns."""
    if not semicolons and not any("," in "".join(cells) for cells in columns):
        return ["."] * len(columns)
    texts = ["\n".join(untyped(cells)) for cells in columns]
    proven = list(map(decimal_marks, texts))
    elsewhere = set().union(*proven)
    usual = [set() if semicolons or "," in text else {"."} for text in texts]
    candidates = (own or elsewhere | default for own, default in zip(proven, usual, strict=True))
    return [min(marks) if len(marks) == 1 else None for marks in candidates]
