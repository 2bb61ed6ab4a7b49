"""The levels of central intervals, and the quantiles at which those end."""

from collections.abc import Sequence
from numbers import Real

import numpy as np

from bmodel.grammar.errors import Code, ModelError

Level = float | Sequence[float] | None
Quantiles = dict[str, float]  # each probability, by its key in a table, such as "q2.5"


def quantiles_for(level: Level, default: Sequence[float] = (0.95,)) -> Quantiles:
    """The median, and the ends of the interval at each level."""
    levels = default if level is None else np.atleast_1d(np.asarray(level, dtype=object)).tolist()
    if not levels or not all(isinstance(each, Real) and 0 < float(each) < 1 for each in levels):
        message = f"level must be between 0 and 1, such as 0.9, not {level!r}"
        raise ModelError(message, code=Code.OPTION)
    ends = {0.5, *(round((1 + sign * each) / 2, 12) for each in levels for sign in (-1, 1))}
    return {f"q{100 * end:.10g}": end for end in sorted(ends)}


def is_quantile(key: str) -> bool:
    return key[:1] == "q" and key[1:2].isdecimal()


def heading_of(key: str) -> str:
    """A figure's key as a summary shows it: q2.5 is 2.5%."""
    return f"{key[1:]}%" if is_quantile(key) else key
