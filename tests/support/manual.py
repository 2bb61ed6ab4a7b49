"""The manual's pages, as fenced blocks, links and headings."""

import re
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]
FENCE = re.compile(r"^( *)```([^\n`]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    """A fence that opens with `sh status=1` has the language "sh" and the marks {"status": "1"}."""

    language: str
    marks: dict[str, str]
    text: str
    line: int


def blocks_of(page):
    for fence in FENCE.finditer(page):
        language, *words = fence[2].split() or [""]
        marks = dict(word.partition("=")[::2] for word in words)
        yield Block(language, marks, dedent(fence[3]), page.count("\n", 0, fence.start()) + 1)


def links_of(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", page))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}
