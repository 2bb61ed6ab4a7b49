"""Cells of text to numbers, or to codes for labels."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.binding.data import Datum
from bmodel.files.values.dates import as_dates, days_by_text
from bmodel.files.values.labels import read_labels
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.lexing import PLAIN_CHARACTERS

MISSING = {"", ".", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NaT", "NULL", "null"}
AS_NAN = dict.fromkeys(MISSING, "nan")
# Among labels these may be labels too.
MISSING_AMONG_NUMBERS = {"na", "Na", "n.a.", "N.A.", "None", "Null", "?", "\\N", "missing"}
NO_DATE = MISSING | MISSING_AMONG_NUMBERS
HOW_TO_DATE = "Write a date as 2024-01-31, and a time of day or a duration as a number."
# Spreadsheets write these in the user's language.
TRUTH_VALUES = dict.fromkeys(["true", "t", "wahr", "vrai", "verdadero", "vero", "waar"], 1.0)
TRUTH_VALUES |= dict.fromkeys(["false", "f", "falsch", "faux", "falso", "onwaar"], 0.0)
BLANKS = " \t\n\r\u00a0\u200b\u202f\u3000\ufeff"
# The mark that sets thousands apart, by the decimal mark.
GROUPING = {".": ",", ",": "."}

# Text that is nearly a number. A column with much of it holds faulty numbers, and no labels.
CURRENCY = "[$€£¥]"
UNIT = rf"\s?(%|{CURRENCY})|\s[^\W\d]{{1,4}}"
DECORATED_NUMBER = rf"[-+(']?{CURRENCY}? ?-?[.,]?\d[\d.,' ]*({UNIT}|[-)*])?"
DATE = r"\d{1,4}([-/.])\w{1,3}\1\d{1,4}([ T].*)?"
DURATION = r"-?\d+ (days?(,| [-+]?\d+:)|\w*seco).*"
DATE_OR_TIME = rf"{DATE}|\d+:\d\d(:\d\d.*)?( [AP]M)?|{DURATION}"
# By decimal mark: a number, perhaps with its thousands set apart.
NUMBER = {
    mark: rf"[-+]?(?:(?:[1-9]\d?\d?(?:[{other}' \u00a0\u202f\u2019]\d\d\d)+|\d+)(?:[{mark}]\d*)?"
    rf"|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    for mark, other in GROUPING.items()
}


class NumberCell(str):
    """A cell that a spreadsheet holds as a number. Its text serves only as a heading or a label."""

    number: float


class FormulaCell(str):
    """A spreadsheet's formula whose value the file does not hold."""


def untyped(cells: Sequence[str]) -> list[str]:
    """The cells that are not a spreadsheet's numbers."""
    return [cell for cell in cells if not isinstance(cell, NumberCell)]


def decimal_marks(cells: str) -> set[str]:
    """Return the marks that some line proves. 1,5 proves a decimal comma, and 1,500 nothing."""
    proven = set()
    for mark, other in GROUPING.items():
        is_possible = mark in cells or re.search(rf"[{other}]\d\d\d[{other}]", cells)
        only_with_mark = rf"(?m)^ *(?!{NUMBER[other]} *$){NUMBER[mark]} *$"
        if is_possible and re.search(only_with_mark, cells):
            proven.add(mark)
    return proven


def _plain_numbers(cells: Sequence[str], mark: str | None) -> NDArray[np.float64] | None:
    """The quick way, for cells that Python's float reads or that are plainly missing."""
    text = "".join(cells)
    if "_" in text or (mark != "." and "." in text):  # float reads 1_2 as twelve
        return None
    if mark == ",":
        cells = [cell.replace(",", ".") for cell in cells]
    with suppress(ValueError):
        return np.fromiter(map(float, map(AS_NAN.get, cells, cells)), np.float64, len(cells))
    return None


def _number_in(cell: str, mark: str | None) -> float | None:
    """The number that a cell spells with this decimal mark, or with either if it is None."""
    cell = cell.translate(PLAIN_CHARACTERS)
    if re.fullmatch(r"(?i)[-+]?inf(inity)?|nan", cell, re.ASCII):
        return float(cell)
    if not all(re.fullmatch(NUMBER[each], cell) for each in mark or GROUPING):
        return None
    if mark is None and re.search("[.,]", cell):
        return None
    return float(re.sub(rf"[^-+\deE{mark or ''}]", "", cell).replace(",", "."))


def read_cells(name: str, cells: Sequence[str], place: Datum, mark: str | None = ".") -> Datum:
    """Fill `place`, which gives the shape and the origin, from cells in row-major order.

    `mark` is the decimal mark, or None where the file leaves that open.
    """
    kinds = set(map(type, cells))
    if FormulaCell in kinds:
        formula = next(cell for cell in cells if isinstance(cell, FormulaCell))
        return replace(place, problem=_not_a_number(name, formula, cells, place, mark))
    if NumberCell not in kinds and (values := _plain_numbers(cells, mark)) is not None:
        return replace(place, values=values.reshape(place.values.shape))
    datum = _read_dates(name, cells, place) or _read_mixed_cells(name, cells, place, mark)
    return replace(datum, cells=tuple(cells)) if datum.problem else datum


def _read_dates(name: str, cells: Sequence[str], place: Datum) -> Datum | None:
    """The cells as days, if they begin with a date and most of them are dates."""
    first = next((text for cell in cells if (text := cell.strip(BLANKS)) not in NO_DATE), "")
    if not re.fullmatch(DATE, first):
        return None
    cells = [cell.strip(BLANKS) for cell in cells]
    texts = [text for text in dict.fromkeys(cells) if text not in NO_DATE]
    days = days_by_text(texts)
    if 2 * len(days) < len(texts):
        return None
    if stray := next((text for text in texts if text not in days), None):
        message = f"{_cell_place(name, stray, cells, place)}, which is no date like the others"
        return replace(place, problem=ModelError(message, hint=HOW_TO_DATE, code=Code.DATA))
    values = np.array([days.get(cell, np.nan) for cell in cells])
    return as_dates(values.reshape(place.values.shape), place)


def _read_mixed_cells(name: str, cells: Sequence[str], place: Datum, mark: str | None) -> Datum:
    """The slow way, for decorated numbers, truth values, labels and a spreadsheet's numbers."""
    typed = {row: cell.number for row, cell in enumerate(cells) if isinstance(cell, NumberCell)}
    written = dict.fromkeys(cell.strip(BLANKS) for cell in untyped(cells))
    distinct = [cell for cell in written if cell not in MISSING]
    cells = [cell.strip(BLANKS) for cell in cells]
    meanings = {cell: number for cell in distinct if (number := _number_in(cell, mark)) is not None}
    texts = [cell for cell in distinct if cell not in meanings]
    is_lone_f = texts in (["F"], ["f"])  # more likely a label, such as that for female
    if {text.lower() for text in texts} <= TRUTH_VALUES.keys() and not is_lone_f:
        meanings |= {text: TRUTH_VALUES[text.lower()] for text in texts}
    elif strays := [text for text in texts if text not in MISSING_AMONG_NUMBERS]:
        if not _is_mostly_numeric(len({*meanings.values(), *typed.values()}), strays):
            return read_labels(name, cells, set(cells) - MISSING, place)
        return replace(place, problem=_not_a_number(name, strays[0], cells, place, mark))
    values = np.array([meanings.get(cell, np.nan) for cell in cells])
    values[list(typed)] = list(typed.values())
    return replace(place, values=values.reshape(place.values.shape))


def _is_mostly_numeric(numbers: int, texts: Sequence[str]) -> bool:
    """Whether a column with this many distinct numbers, and these texts, was meant as numbers."""
    nearly = [text for text in texts if re.fullmatch(f"{DATE_OR_TIME}|{DECORATED_NUMBER}", text)]
    return numbers + len(nearly) >= len(texts) - len(nearly)


def _cell_place(name: str, text: str, cells: Sequence[str], place: Datum) -> str:
    """Words on the first cell that holds this text."""
    index = np.unravel_index(cells.index(text), place.values.shape)
    element = f"{name}[{','.join(str(i + 1) for i in index)}]" if index else name
    line = "" if place.lines is None else f", line {place.lines[index[0]]}"
    return f"{element} is {text!r} ({place.origin}{line})"


def _not_a_number(
    name: str, text: str, cells: Sequence[str], place: Datum, mark: str | None
) -> ModelError:
    """The error for the first cell that holds this text."""
    if isinstance(text, FormulaCell):
        cause = "a formula with no stored value"
        hint = "Open the file in a spreadsheet program, recalculate it and save it."
    elif re.fullmatch(DATE_OR_TIME, text):
        cause = "a date or a time that could be read in more than one way"
        hint = HOW_TO_DATE
    elif any(_number_in(text, other) is not None for other in GROUPING if other != mark):
        cause = "ambiguous: its . or , may mark decimals or thousands"
        hint = "Save the file with commas between cells, decimal points and no thousands marks."
    else:
        cause = "not a number"
        hint = "Write a plain number, or NA where the value is missing."
    message = f"{_cell_place(name, text, cells, place)}, which is {cause}"
    return ModelError(message, hint=hint, code=Code.DATA)


def unfilled(shape: Sequence[int], origin: str, lines: NDArray[np.int64] | None = None) -> Datum:
    """A datum that is all NA, for its values to be filled in."""
    return Datum(np.full(shape, np.nan), origin, lines=lines)


def unusable(name: str, origin: str, reason: str) -> Datum:
    """A datum that raises an error if the model uses it."""
    return Datum(
        np.array(np.nan), origin, problem=ModelError(f"{name} in {origin} {reason}", code=Code.DATA)
    )
