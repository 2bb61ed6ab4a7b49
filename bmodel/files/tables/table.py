"""Rows of cells to variables: find the header, leave out what is not data, read the columns."""

import re
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from bmodel.dsl.binding.data import Labels
from bmodel.files.values.cells import MISSING, decimal_marks, read_cells, unfilled, untyped
from bmodel.files.values.columns import variable_name
from bmodel.files.values.merging import Variables, merge_variables
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import plural

Row = Sequence[str]

TOP_ROWS = 50  # the rows among which the header is looked for
SUMMARY_ROW = r"(?i)(grand |sub)?(totals?|sum|mean|average):?"


def _filled(row: Row) -> list[str]:
    """The texts of the cells that are not empty."""
    return [text for cell in row if (text := cell.strip())]


def _numbers_in(row: Row) -> list[bool]:
    """Whether each cell that is not empty looks like a number."""
    return [bool(re.fullmatch(r"[-+]?[.,]?\d[\d.,eE+-]*", text)) for text in _filled(row)]


def has_number(row: Row) -> bool:
    return any(_numbers_in(row))


def _is_plainly_data(row: Row) -> bool:
    """Whether a row has too many numbers for a title, which may hold one, as in `Year, 2020`."""
    numbers = _numbers_in(row)
    return len(numbers) > 1 and (numbers[0] or numbers.count(True) > 1)


def _count_names(row: Row) -> int:
    """How many of a row's cells could be headings."""
    if row and row[0].startswith("# "):
        return 0
    names = [text for text in _filled(row) if text[0].isalpha() and text not in MISSING]
    if names and not row[0].strip():  # the cell above row names is empty
        return len(names) + 1
    return len(names)


def find_header(rows: Sequence[Row]) -> int | None:
    """The place of the row with most names: of equals, one that numbers follow, or the first."""
    places = [place for place, row in enumerate(rows[:TOP_ROWS]) if _filled(row)]

    def likeness(place: int) -> tuple[int, bool]:
        names = _count_names(rows[place])
        below = next((rows[other] for other in places if other > place), ())
        # A row of units has numbers below it too, but no gap above.
        return names, has_number(below) and (names == 1 or place - 1 not in places)

    last = next((place for place in places[1:] if _is_plainly_data(rows[place])), TOP_ROWS)
    best = max((place for place in places if place <= last), key=likeness, default=None)
    return best if best is not None and _count_names(rows[best]) else None


def read_table(
    rows: Sequence[Row], lines: Sequence[int], origin: str, semicolons: bool = False
) -> Variables:
    """The variables of a table. `lines` numbers its rows, and `semicolons` separate its cells."""
    if (top := find_header(rows)) is None:
        hint = "The first row must name the columns, with names that start with a letter."
        raise ModelError(f"{origin} has no header", hint=hint, code=Code.DATA)
    kept = _data_rows(rows[: end_row(rows)], top)
    body = [rows[place] for place in kept]
    body_lines = [lines[place] for place in kept]
    variables = read_columns(rows[top], body, body_lines, origin, semicolons)
    if doubt := _doubtful_row(rows, top, kept):
        problem = ModelError(
            f"{origin}, line {lines[doubt.place]}, {doubt.text}", hint=doubt.hint, code=Code.DATA
        )
        return [(name, replace(datum, problem=problem)) for name, datum in variables]
    return variables


def end_row(rows: Sequence[Row]) -> int | None:
    """The place of the END that closes a table whose headings are in the style of BUGS."""
    top = find_header(rows)
    if top is None or not any(heading.endswith("]") for heading in _filled(rows[top])):
        return None
    for place in reversed(range(top, len(rows))):
        cells = _filled(rows[place])
        if cells and not cells[0].startswith("#"):
            return place if cells == ["END"] else None
    return None


class _Doubt(NamedTuple):
    """A row that may or may not be data."""

    place: int
    text: str
    hint: str


def _doubtful_row(rows: Sequence[Row], top: int, kept: list[int]) -> _Doubt | None:
    """An empty line inside a single column, or a last row that looks like a total."""
    if not kept:
        return None
    if len(_filled(rows[top])) == 1 and kept[-1] - kept[0] >= len(kept):
        gap = min(set(range(kept[0], kept[-1])).difference(kept))
        return _Doubt(
            gap, "is empty: is that a missing value?", "Write NA there, or delete the line."
        )
    label = _filled(rows[kept[-1]])[0]
    if re.fullmatch(SUMMARY_ROW, label):
        if len([place for place in kept if label in rows[place]]) <= 1:
            hint = "Delete it, or give it another label."
            return _Doubt(kept[-1], f"looks like a summary ({label})", hint)
    return None


def _data_rows(rows: Sequence[Row], top: int) -> list[int]:
    """List the rows below the header, but for empty ones, comments and notes under the table."""
    width = len(rows[top])
    texts = map(str.strip, map("".join, rows[top + 1 :]))
    kept = [
        place
        for place, text in enumerate(texts, top + 1)
        if text and not (text[0] == "#" and _is_comment(rows[place], width))
    ]
    return _without_notes(rows, kept) if len(_filled(rows[top])) > 1 else kept


def _without_notes(rows: Sequence[Row], kept: list[int]) -> list[int]:
    """The rows, less any lone texts at the end that follow a gap or start as "Source:" does."""
    end = len(kept)
    for last in reversed(range(1, len(kept))):
        note, *others = _filled(rows[kept[last]])
        if others or not note.lstrip("*(")[:1].isalpha() or note in MISSING:
            break
        if kept[last] > kept[last - 1] + 1 or re.match(r"(?i)(source|note)s?:", note):
            end = last
    return kept[:end]


def _is_comment(row: Row, width: int) -> bool:
    """Tell a comment from a row of data that starts with #N/A, or with a label such as #2."""
    if row[0].startswith("# "):
        return len(row) != width or len(_filled(row)) == 1
    return len(row) == 1 and width > 1


def read_columns(
    header: Row, rows: Sequence[Row], lines: Sequence[int], origin: str, semicolons: bool = False
) -> Variables:
    """A variable for each heading, from rows that are all data."""
    width = max(place for place, heading in enumerate(header, 1) if heading.strip())
    if set(map(len, rows)) - {len(header)}:
        for row, line in zip(rows, lines, strict=True):
            if len(row) < width or _filled(row[len(header) :]):
                raise wrong_width(origin, line, len(row), width)
    names = {place: variable_name(header[place]) for place in range(width) if header[place].strip()}
    columns = [list(map(itemgetter(place), rows)) for place in names]
    blank = unfilled((len(rows),), origin, np.array(lines, dtype=np.int64))
    blank = replace(blank, in_table=True, names=_row_names(header, rows))
    marks = _decimal_marks_of(columns, semicolons)
    variables = [
        (name, read_cells(name, cells, blank, mark))
        for name, cells, mark in zip(names.values(), columns, marks, strict=True)
    ]
    return list(merge_variables(variables, deferring=True).items())


def _row_names(header: Row, rows: Sequence[Row]) -> tuple[Labels, ...]:
    """The text in a first column with no heading, where R and pandas write the rows' names."""
    if header[0].strip() or all(has_number(row[:1]) or not _filled(row[:1]) for row in rows):
        return ()
    return (tuple(row[0].strip() for row in rows),)


def wrong_width(origin: str, line: int, found: int, expected: int) -> ModelError:
    """The error for a row with too few cells or too many."""
    hint = "Write NA for a missing value, and put quotes around a cell that holds the separator."
    cells = plural(found, "cell")
    return ModelError(
        f"{origin}, line {line}, has {cells}, not {expected}", hint=hint, code=Code.DATA
    )


def _decimal_marks_of(columns: Sequence[Row], semicolons: bool) -> list[str | None]:
    """Find each column's decimal mark, from its own cells or else from the other columns."""
    if not semicolons and not any("," in "".join(cells) for cells in columns):
        return ["."] * len(columns)
    texts = ["\n".join(untyped(cells)) for cells in columns]
    proven = list(map(decimal_marks, texts))
    elsewhere = set().union(*proven)
    usual = [set() if semicolons or "," in text else {"."} for text in texts]
    candidates = (own or elsewhere | default for own, default in zip(proven, usual, strict=True))
    return [min(marks) if len(marks) == 1 else None for marks in candidates]
