"""BUGS's rectangular files, in which a long row may go on over several lines."""

from bmodel.files.tables.table import read_columns, wrong_width
from bmodel.files.values.merging import Contents, Variables
from bmodel.grammar.rectangular import Rectangle, parse_rectangular
from bmodel.grammar.source import Source


def read_rectangular(source: Source) -> Contents:
    tables = parse_rectangular(source)
    variables = [variable for table in tables for variable in _variables_of(table, source.name)]
    return Contents(variables, end_marks(source.name))


def end_marks(origin: str) -> tuple[tuple[str, str], ...]:
    """What a closing END says of the dialect."""
    return (("openbugs", f"{origin} ends in END"),)


def _variables_of(table: Rectangle, origin: str) -> Variables:
    """A table's columns. Lines are joined until they make a row as wide as the headings."""
    width = len(table.headings)
    rows: list[list[str]] = []
    lines: list[int] = []
    for line, cells in table.lines:
        if rows and len(rows[-1]) < width:
            if len(rows[-1]) + len(cells) > width:
                raise wrong_width(origin, lines[-1], len(rows[-1]), width)
            rows[-1] += cells
        elif cells:
            rows.append(cells)
            lines.append(line)
    return read_columns(table.headings, rows, lines, origin)
