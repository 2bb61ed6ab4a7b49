"""Spreadsheets: Excel's formats and OpenDocument."""

from io import BytesIO
from typing import Any

from bmodel.files.tables.formulas import uncomputed_formulas
from bmodel.files.tables.table import find_header, read_table
from bmodel.files.text import read_bytes, refusing_damaged
from bmodel.files.values.cells import FormulaCell, NumberCell
from bmodel.files.values.merging import Contents, merge_variables
from bmodel.files.values.objects import text_of
from bmodel.grammar.errors import Code, ModelError


def read_workbook(path: str) -> Contents:
    """Read the table on each visible sheet."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with refusing_damaged(path, "a spreadsheet"):
        content = read_bytes(path)
        book = CalamineWorkbook.from_filelike(BytesIO(content))
        sheets = {
            sheet.name: _rows_of(book, sheet.name, knows_merges=not path.lower().endswith(".ods"))
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        }
        for name, row, column, formula in uncomputed_formulas(content):
            if name in sheets:
                _put(sheets[name], row, column, FormulaCell(formula))
    tables = {name: rows for name, rows in sheets.items() if find_header(rows) is not None}
    if not tables:
        raise ModelError(f"no sheet of {path} has a header that names its columns", code=Code.DATA)
    variables = []
    for name, rows in tables.items():
        origin = path if len(tables) == 1 else f"{path} (sheet {name})"
        variables += read_table(rows, range(1, len(rows) + 1), origin)
    return Contents(list(merge_variables(variables, deferring=True).items()))


def _rows_of(book: Any, name: str, knows_merges: bool) -> list[list[str]]:
    """A sheet's cells, row by row."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=knows_merges)
    cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [list(map(_cell_of, row)) for row in cells]
    if not knows_merges:
        return rows
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        if left == right:  # cells merged down a column give their value to each of their rows
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _cell_of(value: object) -> str:
    """A cell as text, which also keeps its number if it has one."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        cell = NumberCell(text_of(value))
        cell.number = value
        return cell
    # An error such as #DIV/0! has its text as its value.
    return text_of(getattr(value, "value", value))


def _put(rows: list[list[str]], row: int, column: int, cell: str) -> None:
    """Set a cell, which may lie beyond the last one that has a value."""
    width = len(rows[0]) if rows else 0
    while len(rows) <= row:
        rows.append(["" for _ in range(width)])
    if column >= len(rows[row]):
        for each in rows:
            each += [""] * (column + 1 - len(each))
    rows[row][column] = cell
