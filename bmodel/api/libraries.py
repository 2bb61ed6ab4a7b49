"""The functions and distributions that a program can use."""

from os import PathLike

from bmodel.dsl.binding.library import Library
from bmodel.grammar import tree


def library_for(program: tree.Program, path: str | PathLike[str] | None) -> Library:
    return Library()
