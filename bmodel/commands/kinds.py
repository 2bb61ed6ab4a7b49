"""The kinds of value that an option can take."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

_GIGABYTE = 1e9
_LARGEST_COUNT = 1e18  # it fits a 64-bit integer


@dataclass(frozen=True, eq=False)
class Kind:
    """How a value is read from text, and written back."""

    metavar: str  # what stands for a value in help
    expected: str = ""  # a good value, in words, for the error about a bad one
    read: Callable[[str], Any] = str  # raises ValueError
    write: Callable[[Any], str] = str
    choices: Sequence[str] = ()  # every value, if there are only a few


def whole_number(least: int) -> Kind:
    """Integers from `least` up, which may be written as 1e4."""

    def read(text: str) -> int:
        value = float(text)
        if not least <= value < _LARGEST_COUNT or not value.is_integer():
            raise ValueError(text)
        return int(text) if text.isdecimal() else int(value)  # a float rounds a long seed

    return Kind("N", f"a whole number, {least} or more", read)


def one_of(choices: Sequence[str]) -> Kind:
    """One of a few words."""

    def read(text: str) -> str:
        if text not in choices:
            raise ValueError(text)
        return text

    return Kind("|".join(choices), f"one of {', '.join(choices)}", read, choices=choices)


def _amount(metavar: str, unit: float) -> Kind:
    """Positive numbers that are typed in multiples of `unit`."""

    def read(text: str) -> float:
        if not float(text) > 0:
            raise ValueError(text)
        return float(text) * unit

    return Kind(metavar, "a number above 0", read, lambda value: f"{value / unit:g}")


def _read_size(text: str) -> tuple[float, float]:
    width, height = map(float, re.split("[x,]", text.lower()))
    return width, height


def _read_assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(text)
    return name.strip(), value.strip()


def _read_levels(text: str) -> list[float]:
    levels = [float(part) for part in text.split(",")]
    if not all(0 < level < 1 for level in levels):
        raise ValueError(text)
    return levels


LEVELS = Kind("P", "between 0 and 1, such as 0.9", _read_levels)
SECONDS = _amount("SECONDS", 1)
GIGABYTES = _amount("GB", _GIGABYTE)  # read as bytes
ASSIGNMENT = Kind("NAME=VALUE", "NAME=VALUE", _read_assignment, "=".join)  # read as a pair
NUMBER = Kind("NUMBER", "a number", float)
INCHES = Kind("WxH", "a width and a height in inches, such as 6x4", _read_size)
PHRASE = Kind("TEXT")
TEXT = Kind("NAME")
EXPRESSION = Kind("EXPR")
INPUT_FILE = Kind("FILE")  # no output may overwrite one
OUTPUT_FILE = Kind("FILE")
SWITCH = Kind("")  # takes no value: it is given, or not
