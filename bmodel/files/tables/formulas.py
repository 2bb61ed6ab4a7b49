"""The formulas of an .xlsx file that were never computed, which calamine shows as empty or 0."""

import posixpath
import re
from collections.abc import Iterator
from io import BytesIO
from string import ascii_uppercase
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile, is_zipfile

WORKBOOK = "xl/workbook.xml"
RELATIONSHIPS = "xl/_rels/workbook.xml.rels"
FORMULA_END = rb"</(\w+:)?f>"


def uncomputed_formulas(content: bytes) -> Iterator[tuple[str, int, int, str]]:
    """Yield the sheet's name, the row and the column from 0, and the text of each."""
    if not is_zipfile(BytesIO(content)):
        return
    with ZipFile(BytesIO(content)) as archive:
        if WORKBOOK not in archive.namelist():
            return
        book = fromstring(archive.read(WORKBOOK))
        relationships = fromstring(archive.read(RELATIONSHIPS))
        parts = {each.get("Id"): each.attrib["Target"] for each in relationships}
        is_stale = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            part = next(parts[value] for key, value in sheet.items() if key.endswith("}id"))
            text = archive.read(posixpath.join("xl", part).lstrip("/"))
            if not re.search(FORMULA_END, text):
                continue
            for cell in fromstring(text).iterfind(".//{*}c[@r]"):
                formula = cell.findtext("{*}f")
                if formula is not None and _lacks_value(cell, is_stale):
                    yield sheet.attrib["name"], *_position(cell.attrib["r"]), f"={formula}"


def _lacks_value(cell: Element, is_stale: bool) -> bool:
    """Whether a formula's cell has no result. XlsxWriter stores 0, and marks the book stale."""
    value = cell.findtext("{*}v")
    if not value:
        return cell.get("t") != "str"  # a formula may well give empty text
    return is_stale and value == "0"


def _position(reference: str) -> tuple[int, int]:
    """The row and the column, from 0, of a reference such as AB12."""
    digits = reference.lstrip(ascii_uppercase)
    column = 0
    for letter in reference.removesuffix(digits):
        column = column * len(ascii_uppercase) + ascii_uppercase.index(letter) + 1
    return int(digits) - 1, column - 1
