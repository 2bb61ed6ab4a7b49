"""Spreadsheets: Excel's formats and OpenDocument."""

from io import BytesIO

from bmodel.files.merging import Contents, merged
from bmodel.files.objects import text_of
from bmodel.files.table import find_header, read_table
from bmodel.files.text import read_bytes, refusing_damaged
from bmodel.grammar.errors import ModelError


def read_workbook(path: str) -> Contents:
    """Read the table on each visible sheet."""
    from python_calamine import CalamineWorkbook, CellError, SheetVisibleEnum

    sheets = {}
    with refusing_damaged(path, "a spreadsheet"):
        book = CalamineWorkbook.from_filelike(BytesIO(read_bytes(path)))
        for sheet in book.sheets_metadata:
            if sheet.visible == SheetVisibleEnum.Visible:
                cells = book.get_sheet_by_name(sheet.name).to_python(False, preserve_errors=True)
                sheets[sheet.name] = [
                    [cell.value if isinstance(cell, CellError) else text_of(cell) for cell in row]
                    for row in cells
                ]
    tables = {name: rows for name, rows in sheets.items() if find_header(rows) is not None}
    if not tables:
        raise ModelError(f"no sheet of {path} has a header that names its columns")
    variables = []
    for name, rows in tables.items():
        origin = path if len(tables) == 1 else f"{path} (sheet {name})"
        variables += read_table(rows, range(1, len(rows) + 1), origin)
    return Contents(list(merged(variables, deferring=True).items()))
