"""Dates as days since the earliest of them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.binding.data import UNIX_EPOCH, Datum

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
WRITTEN_DATE = re.compile(r"(\d{1,4})([-/.])(\w{1,3})\2(\d{1,4})(?:[ T](.*))?")
CLOCK = re.compile(r"(?i)(\d\d?)(:\S*)(?: ([AP])M| UTC)?")
DAY_ZERO = datetime.fromisoformat(UNIX_EPOCH).replace(tzinfo=UTC)
# The days of the years 1 to 9999, which have four digits and so sort as text.
FIRST_DAY = -719_162
LAST_DAY = 2_932_896


def as_dates(days: NDArray[np.float64], place: Datum) -> Datum:
    """Fill `place` from days since 1970. They then count from the day of the earliest."""
    known = days[np.isfinite(days)]
    if not known.size:
        return replace(place, values=days)
    first = int(np.clip(np.floor(known.min()), FIRST_DAY, LAST_DAY))
    epoch = str(np.datetime64(UNIX_EPOCH) + first)
    return replace(place, values=np.asarray(days - first), epoch=epoch)


def _iso_time(text: str) -> str:
    """A time of day such as 9:30 PM, as 21:30."""
    if not (clock := CLOCK.fullmatch(text)):
        return text
    hour, rest, half = clock.groups()
    if half:
        hour = int(hour) % 12 + (12 if half.upper() == "P" else 0)
    return f"{hour:0>2}{rest}"


def _days_in(text: str, day_first: bool) -> float | None:
    """Days since 1970. A year needs four digits, and a time with no zone is taken as it stands."""
    if not (parts := WRITTEN_DATE.fullmatch(text)):
        return None
    first, _, middle, last, time = parts.groups()
    if middle.lower() in MONTHS:
        middle = str(MONTHS.index(middle.lower()) + 1)
        day_first = True
    if len(first) == len("YYYY"):
        year, month, day = first, middle, last
    elif day_first:
        year, month, day = last, middle, first
    else:
        year, month, day = last, first, middle
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{_iso_time(time or '00')}")
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - DAY_ZERO) / timedelta(days=1)
    return None


def days_by_text(texts: Sequence[str]) -> dict[str, float]:
    """Days since 1970, for those texts of a column that are dates beyond doubt.

    01/02/2024 is one only if other texts, such as 13/02/2024, show that the day comes first.
    """

    def read(day_first: bool) -> dict[str, float]:
        return {text: days for text in texts if (days := _days_in(text, day_first)) is not None}

    by_day = read(day_first=True)
    if all(text[:4].isdecimal() for text in by_day) and len(by_day) == len(texts):
        return by_day
    by_month = read(day_first=False)
    if by_month.keys() < by_day.keys():
        return by_day
    if by_day.keys() < by_month.keys():
        return by_month
    return {text: days for text, days in by_day.items() if by_month.get(text) == days}
