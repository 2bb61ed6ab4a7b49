"""Derivations laid out as text, or as a LaTeX document."""

from collections.abc import Iterator, Sequence

from bmodel.dsl.explain.conditionals import Code, Derivation, Line
from bmodel.dsl.explain.notation import SUM
from bmodel.dsl.explain.printing import LATEX, PLAIN, escaped

TITLE = "Full conditionals"
PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{amsmath}
\setlength{\parindent}{0pt}
\raggedright
\begin{document}"""


def legend(derivation: Derivation) -> Iterator[Line]:
    sums = [each for formula in derivation.formulas() for each in formula.atoms(SUM)]
    used = set().union(*(each.free_symbols for each in sums))
    for counter, over in reversed(derivation.sums.items()):
        used |= over.free_symbols if counter in used else set()
    line: Line = []
    for counter, over in derivation.sums.items():
        line += [" and " if line else "Sums run over ", counter, " in ", over] * (counter in used)
    if line:
        yield [*line, "."]


def plain_line(line: Line) -> str:
    return "".join(
        e if isinstance(e, str) else e.text if isinstance(e, Code) else PLAIN(e) for e in line
    )


def as_text(derivations: Sequence[Derivation], after: str) -> str:
    blocks = [TITLE] * bool(derivations)
    for each in derivations:
        lines = [plain_line(each.heading)]
        for sentence, shown in each.steps:
            lines += [f"  {plain_line(sentence)}", *(f"    {plain_line(line)}" for line in shown)]
        blocks.append("\n".join([*lines, *(f"  {plain_line(line)}" for line in legend(each))]))
    return "\n\n".join([*blocks, after])


def latex_line(line: Line, style: str = "") -> str:
    def one(part: object) -> str:
        if isinstance(part, Code):
            return rf"\texttt{{{escaped(part.text)}}}"
        return escaped(part) if isinstance(part, str) else f"${style}{LATEX(part)}$"

    return "".join(map(one, line))


def as_latex(derivations: Sequence[Derivation], after: str) -> str:
    lines = [PREAMBLE, *[rf"\section*{{{TITLE}}}"] * bool(derivations)]
    for each in derivations:
        lines.append(rf"\subsection*{{{latex_line(each.heading)}}}")
        for sentence, shown in each.steps:
            lines.append(latex_line(sentence))
            if shown:
                formulas = "\n\n".join(latex_line(line, r"\displaystyle ") for line in shown)
                lines.append(f"\\begin{{quote}}\\raggedright\n{formulas}\n\\end{{quote}}")
        lines += [f"\n{latex_line(line)}" for line in legend(each)]
    # Spaces keep the columns in line, and a long line may still break at one.
    rows = (escaped(row).replace(" ", r"\ ") for row in after.split("\n"))
    body = "\n".join(rf"\mbox{{}}{row}\par" for row in rows)
    return "\n".join(
        [*lines, r"\section*{How it is sampled}", rf"{{\small\ttfamily {body}}}", r"\end{document}"]
    )
