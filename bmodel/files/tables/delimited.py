"""Tables as text: CSV, TSV and their kin."""

import csv
import re
from collections.abc import Sequence
from io import StringIO

from bmodel.files.tables.rectangular import end_marks
from bmodel.files.tables.table import TOP_ROWS, Row, end_row, find_header, has_number, read_table
from bmodel.files.values.merging import Contents
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.source import Source

SEPARATORS = "\t;,| "
# Titles, headings and labels have spaces too, so a space beats only a header that no row fits.
SPACE_RATING = 1.5
BARE_ARRAY_COLUMN = r"(?<![\w.\"])[\w.]+\[ *,[\d, ]*\]"


def read_delimited(source: Source) -> Contents:
    """Read a table, whose separator and header are found from its top rows."""
    *top_lines, rest = f"{source.text}\n".split("\n", TOP_ROWS)
    # The comma in a heading such as y[,1] separates nothing.
    top = re.sub(BARE_ARRAY_COLUMN, r'"\g<0>"', "\n".join(top_lines))
    top = re.sub(r"\A# *(?=.*\n[-+.\d])", "", top)  # NumPy writes the header as a comment
    # Other comments on top become empty lines, or their words would look like a header.
    top = re.sub(r"\A(?:(?:# .*|#)?\n)+", lambda lines: "\n" * lines[0].count("\n"), top)
    separator = max(SEPARATORS, key=lambda separator: _rate_separator(top, separator))
    try:
        rows, lines = _split_rows(f"{top}\n{rest}", separator)
    except csv.Error as error:
        hint = 'Look for a " that is never closed. A " inside quotes is written "".'
        raise ModelError(
            f"cannot read {source.name} as a table: {error}", hint=hint, code=Code.DATA
        ) from None
    if _lacks_corner(top, rows, separator):
        rows[0] = ("", *rows[0])
    variables = read_table(rows, lines, source.name, semicolons=separator == ";")
    marks = end_marks(source.name) if end_row(rows) is not None else ()
    return Contents(variables, marks)


def _lacks_corner(top: str, rows: Sequence[Row], separator: str) -> bool:
    """Whether the row names have no heading over them, as R's write.table leaves them."""
    is_quoted = separator in "\t " and top[:1] == '"'
    return is_quoted and len(rows) > 1 and len(rows[1]) == len(rows[0]) + 1


def _split_rows(text: str, separator: str, strict: bool = True) -> tuple[list[Row], Sequence[int]]:
    """Return the rows, and the line on which each ends."""
    if separator == " ":
        text = "\n".join(map(str.strip, text.replace("\t", " ").split("\n")))
    # pandas writes "" for NA in a table of one column, where an empty line would be skipped.
    text = re.sub(r'\n""(?=\n)', "\nNA", text)
    reader = csv.reader(StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    # Tuples, because the garbage collector would go through a million lists again and again.
    if '"' not in text:
        rows: list[Row] = list(map(tuple, reader))
        return rows, range(1, len(rows) + 1)
    rows = []
    lines = []
    for row in reader:
        rows.append(tuple(row))
        lines.append(reader.line_num)
    return rows, lines


def _rate_separator(top: str, separator: str) -> float:
    """Rate a separator by how many rows it makes as wide as their header."""
    try:
        rows, _ = _split_rows(top, separator, strict=False)
    except csv.Error:
        return 0
    if _lacks_corner(top, rows, separator):
        rows[0] = ("", *rows[0])
    header = find_header(rows)
    if header is None or len(rows[header]) == 1:
        return 0
    if separator != " ":
        return len([row for row in rows[header:] if len(row) == len(rows[header])])
    if any(len(row) > 1 and has_number(row) for row in rows[header + 1 : header + 3]):
        return SPACE_RATING
    return 0
