"""Small pieces of English that messages share."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from math import isnan

LISTED = 6  # names, before the rest are only counted


def listed(names: Sequence[str]) -> str:
    """The first few names, with commas between them, and how many more there are."""
    shown = ", ".join(names[:LISTED])
    return f"{shown} and {len(names) - LISTED:,} more" if len(names) > LISTED else shown


def plural(count: int, noun: str) -> str:
    """A count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number_text(value: float) -> str:
    """A number as a data file would spell it."""
    return "NA" if isnan(value) else f"{value:.10g}".replace("inf", "Inf")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that suggests the closest known name, or ""."""
    spellings = {other.lower(): other for other in sorted(known) if other != name}
    close = get_close_matches(name.lower(), spellings, n=1, cutoff=0.7)
    return f" Did you mean {spellings[close[0]]}?" if close else ""
