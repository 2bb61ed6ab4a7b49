"""A derivation's steps, and their layout as text or as a LaTeX document."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import NamedTuple

from bmodel.dsl.explain.instances import Loops
from bmodel.dsl.explain.latex import LATEX, escaped
from bmodel.dsl.explain.notation import SUM
from bmodel.dsl.explain.printing import PLAIN
from bmodel.stdlib.symbolic import Symbolic

_TITLE = "Full conditionals"
_NEEDS_VALUES = (
    "The rest depends on the values of the letters, as a bound does. Give them to go on."
)
_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{amsmath}
\setlength{\parindent}{0pt}
\raggedright
\begin{document}"""


@dataclass(frozen=True)
class Verbatim:
    """The user's own text."""

    text: str


Line = list[str | Verbatim | Symbolic]
"""Words and formulas, which are printed with nothing between them."""


class DerivationStep(NamedTuple):
    sentence: Line
    displayed: list[Line]  # the lines that the sentence leads to


@dataclass
class Derivation:
    """The working for one node's full conditional."""

    heading: Line
    steps: list[DerivationStep] = field(default_factory=list)
    sums: Loops = field(default_factory=dict)  # the counters over which its sums may run
    posterior: Line = field(default_factory=list)  # its law, were nothing else unknown

    def formulas(self) -> Iterator[Symbolic]:
        lines = [self.heading, *(line for step in self.steps for line in step.displayed)]
        return (part for line in lines for part in line if not isinstance(part, str | Verbatim))


def in_common(first: Sequence[Derivation], second: Sequence[Derivation]) -> list[Derivation]:
    """What two workings of one model agree on. They differ where the data's values show."""
    others = {_plain_line(each.heading): each for each in second}
    found = []
    for own in first:
        if (other := others.get(_plain_line(own.heading))) is None:
            continue
        pairs = zip(own.steps, other.steps, strict=False)
        shared = [step for step, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
        if len(shared) < len(own.steps):
            own = Derivation(own.heading, [*shared, DerivationStep([_NEEDS_VALUES], [])], own.sums)
        found.append(own)
    return found


def with_posterior(derivation: Derivation) -> Derivation:
    """The working for a model's only unknown, whose full conditional is its posterior."""
    if not derivation.posterior:
        return derivation
    last = DerivationStep(["Nothing else is unknown, so its posterior is:"], [derivation.posterior])
    return replace(derivation, steps=[*derivation.steps, last])


def as_text(derivations: Sequence[Derivation], after: str) -> str:
    """The derivations as plain text, followed by the text `after`."""
    blocks = [_TITLE] if derivations else []
    for derivation in derivations:
        lines = [_plain_line(derivation.heading)]
        for sentence, displayed in derivation.steps:
            lines.append(f"  {_plain_line(sentence)}")
            lines += [f"    {_plain_line(line)}" for line in displayed]
        if legend := _legend(derivation):
            lines.append(f"  {_plain_line(legend)}")
        blocks.append("\n".join(lines))
    return "\n\n".join([*blocks, after] if after else blocks)


def as_latex(derivations: Sequence[Derivation], after: str) -> str:
    """The derivations as a whole document, with the text `after` in a last section."""
    lines = [_PREAMBLE]
    if derivations:
        lines.append(rf"\section*{{{_TITLE}}}")
    for derivation in derivations:
        lines.append(rf"\subsection*{{{_latex_line(derivation.heading)}}}")
        for sentence, displayed in derivation.steps:
            lines.append(_latex_line(sentence))
            if displayed:
                formulas = "\n\n".join(_latex_line(line, r"\displaystyle ") for line in displayed)
                lines.append(f"\\begin{{quote}}\\raggedright\n{formulas}\n\\end{{quote}}")
        if legend := _legend(derivation):
            lines.append(f"\n{_latex_line(legend)}")
    # Spaces keep the columns in line, and a long line may still break at one.
    rows = (escaped(row).replace(" ", r"\ ") for row in after.split("\n"))
    body = "\n".join(rf"\mbox{{}}{row}\par" for row in rows)
    if after:
        lines += [r"\section*{How it is sampled}", rf"{{\small\ttfamily {body}}}"]
    return "\n".join([*lines, r"\end{document}"])


def _legend(derivation: Derivation) -> Line:
    """The sentence that gives the ranges of the sums. It is empty if there are none."""
    sums = [each for formula in derivation.formulas() for each in formula.atoms(SUM)]
    used = {symbol for each in sums for symbol in each.free_symbols}
    for counter, over in reversed(derivation.sums.items()):
        if counter in used:
            used |= over.free_symbols  # a ragged range brings in an outer counter
    line: Line = []
    for counter, over in derivation.sums.items():
        if counter in used:
            line += [" and " if line else "Sums run over ", counter, " in ", over]
    return [*line, "."] if line else []


def _plain_line(line: Line) -> str:
    def text_of(part: object) -> str:
        if isinstance(part, Verbatim):
            return part.text
        return part if isinstance(part, str) else PLAIN(part)

    return "".join(map(text_of, line))


def _latex_line(line: Line, style: str = "") -> str:
    def text_of(part: object) -> str:
        if isinstance(part, Verbatim):
            return rf"\texttt{{{escaped(part.text)}}}"
        return escaped(part) if isinstance(part, str) else f"${style}{LATEX(part)}$"

    return "".join(map(text_of, line))
