"""A table's texts as Markdown and as LaTeX. The first row has the headings."""

import re
from collections.abc import Sequence

Cells = Sequence[Sequence[str]]

NUMBER = re.compile(r"-?(\d[\d.]*(e[-+]\d+)?|inf)?")  # or the dash for none
MARKDOWN_MARKS = re.compile(r"[\\`*_|~$@]|!(?=\[)")
# A backslash would make mathematics of a bracket, so these are written by their codes.
MARKDOWN_ENTITIES = re.compile(r"[<&]|(?<=\])[(\[{]")
NARROWEST_RULE = 3


def _numeric_columns(cells: Cells) -> list[bool]:
    return [all(map(NUMBER.fullmatch, column[1:])) for column in zip(*cells, strict=True)]


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _padded(cells: Cells, numeric: Sequence[bool], least: int = 0) -> list[list[str]]:
    """The texts of each column at one width, with numbers to the right."""
    widths = [max(least, *map(len, column)) for column in zip(*cells, strict=True)]
    return [
        [
            text.rjust(width) if is_numeric else text.ljust(width)
            for text, width, is_numeric in zip(row, widths, numeric, strict=True)
        ]
        for row in cells
    ]


def _markdown_text(text: str) -> str:
    text = MARKDOWN_ENTITIES.sub(lambda found: f"&#{ord(found[0])};", _one_line(text))
    return MARKDOWN_MARKS.sub(r"\\\g<0>", text)


def markdown_table(cells: Cells) -> str:
    """A table with pipes, as GitHub and Pandoc read it."""
    numeric = _numeric_columns(cells)
    texts = [list(map(_markdown_text, row)) for row in cells]
    headings, *rows = _padded(texts, numeric, NARROWEST_RULE)
    rules = [
        ":".rjust(len(heading), "-") if is_numeric else ":".ljust(len(heading), "-")
        for heading, is_numeric in zip(headings, numeric, strict=True)
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, rules, *rows])


def _latex_text(text: str) -> str:
    from bmodel.dsl.explain.latex import escaped

    text = "".join(letter if _is_latin(letter) else escaped(letter) for letter in _one_line(text))
    text = text.replace("--", "-{}-")
    # After the \\ of the row above, either of these would be read as a part of that command.
    return f"{{}}{text}" if text.startswith(("[", "*")) else text


def _is_latin(letter: str) -> bool:
    """Whether it is a letter such as é, which LaTeX reads as it stands."""
    return "\u00c0" <= letter <= "\u017e" and letter.isalpha()


def _latex_number(text: str) -> str:
    if text == "-":
        return "--"
    text = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", text).replace("inf", r"\infty")
    return f"${text}$" if text.startswith("-") or "\\" in text else text


def latex_table(cells: Cells) -> str:
    """A tabular environment, which needs no package."""
    numeric = _numeric_columns(cells)
    writers = [_latex_number if is_numeric else _latex_text for is_numeric in numeric]
    texts = [
        list(map(_latex_text, cells[0])),
        *([write(text) for write, text in zip(writers, row, strict=True)] for row in cells[1:]),
    ]
    headings, *rows = (rf"{' & '.join(row)} \\" for row in _padded(texts, numeric))
    alignment = "".join("r" if is_numeric else "l" for is_numeric in numeric)
    rule = r"\hline"
    return "\n".join(
        [rf"\begin{{tabular}}{{{alignment}}}", rule, headings, rule, *rows, rule, r"\end{tabular}"]
    )
