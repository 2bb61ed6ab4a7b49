"""Numbers and tables as text and as HTML."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from math import floor, isfinite, isnan, log10

# A number is written with an exponent beyond any of these.
MOST_DECIMALS = 6
LARGEST_PLAIN_VALUE = 1e12
LARGEST_PLAIN_SCALE = 1e7
MOST_DIGITS = 15  # that a double holds


def figure(value: float, scale: float = 0, digits: int = 3) -> str:
    """A number with enough places to show `digits` of the scale, or else of the value."""
    if not isfinite(value):
        return "-" if isnan(value) else f"{value}"
    if not (isfinite(scale) and scale > 0):
        scale = abs(value) or 1
    decimals = digits - 1 - floor(log10(scale))
    is_large = abs(value) >= LARGEST_PLAIN_VALUE or (value != 0 and scale >= LARGEST_PLAIN_SCALE)
    if decimals <= MOST_DECIMALS and not is_large:
        return f"{value:.{max(decimals, 0)}f}"
    if value == 0:
        return "0"
    significant = max(digits, decimals + floor(log10(abs(value))) + 1)
    return f"{value:.{min(significant, MOST_DIGITS) - 1}e}"


def sizes_text(sizes: Mapping[str, int]) -> str:
    """Variables with their sizes, such as "a (20), b (1,200)"."""
    return ", ".join(f"{name} ({size:,})" for name, size in sizes.items())


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """A table as text. The first column goes to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in cells)


def html_table(rows: Sequence[Sequence[str]]) -> str:
    """A table whose first row and first column are headings."""
    parts = ["<table>"]
    for line, row in enumerate(rows):
        parts.append("<tr>")
        for column, cell in enumerate(row):
            tag = "th" if line == 0 or column == 0 else "td"
            parts.append(f"<{tag}>{escape(cell)}</{tag}>")
        parts.append("</tr>")
    return "".join([*parts, "</table>"])


def html_paragraphs(texts: Iterable[str]) -> str:
    return "".join(f"<p>{escape(text)}</p>" for text in texts)
