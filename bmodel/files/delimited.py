"""Tables as text: CSV, TSV and their kin."""

import csv
import re
from collections.abc import Sequence
from io import StringIO

from bmodel.files.merging import Contents
from bmodel.files.table import TOP_ROWS, Row, filled, find_header, read_table
from bmodel.grammar.errors import ModelError
from bmodel.grammar.source import Source

SEPARATORS = "\t;,| "
BARE_ARRAY_COLUMN = r"(?<![\w.\"])[\w.]+\[ *,[\d, ]*\]"


def read_delimited(source: Source) -> Contents:
    # The comma in a heading such as y[,1] separates nothing.
    *top_lines, rest = f"{source.text}\n".split("\n", TOP_ROWS)
    top = re.sub(BARE_ARRAY_COLUMN, r'"\g<0>"', "\n".join(top_lines))
    separator = max(SEPARATORS, key=lambda separator: fit(top, separator))
    try:
        rows, lines = split(f"{top}\n{rest}", separator, strict=True)
    except csv.Error as error:
        hint = 'Look for a " that is never closed. A " inside quotes is written "".'
        raise ModelError(f"cannot read {source.name} as a table: {error}", hint=hint) from None
    if separator in "\t " and top.startswith('"') and len(rows[1]) == len(rows[0]) + 1:
        rows[0].insert(0, "")  # R's write.table puts no heading over the row names
    return Contents(read_table(rows, lines, source.name, semicolons=separator == ";"))


def split(text: str, separator: str, strict: bool = False) -> tuple[list[list[str]], Sequence[int]]:
    """Return the rows, and the line on which each ends."""
    if separator == " ":
        text = "\n".join(line.strip() for line in text.replace("\t", " ").split("\n"))
    # pandas writes "" for NA in a table of one column, where an empty line would be skipped.
    text = re.sub(r'\n""(?=\n)', "\nNA", text)
    reader = csv.reader(StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    rows, lines = [], []
    for row in reader:
        rows.append(row)
        lines.append(reader.line_num)
    return rows, lines


def fit(top: str, separator: str) -> tuple[bool, int]:
    """Rate a separator by whether the rows under the header are as wide, and by that width."""
    try:
        rows: Sequence[Row] = split(top, separator)[0]
    except csv.Error:
        return False, 0
    if (place := find_header(rows)) is None or (width := len(rows[place])) == 1:
        return False, 1
    body = [row for row in rows[place + 1 :] if filled(row)]
    alike = sum(len(row) > 1 and abs(len(row) - width) <= 1 for row in body)
    if separator == " ":  # only where nothing else fits: titles, headings and labels have spaces
        return False, 2 * (
            2 * alike > len(body) and not re.search("[,;|]", "".join(rows[place]).replace("[,", ""))
        )
    return 2 * alike >= len(body) > 0, width + 1
