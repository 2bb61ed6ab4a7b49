"""What answering one question of a query gives, whether exactly or from draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.quantities.queries import Question
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.statistics.estimates import Estimate


@dataclass(frozen=True)
class Reply:
    """The figures for one question, such as the `E(a)` in `E(a) / sd(a)`."""

    estimate: Estimate  # its influence runs over its values in C order
    exact: bool
    fraction: Fraction | None = None  # the value, where it is known to be rational


def quantile_levels(question: Question) -> Floats:
    """The probabilities of the quantiles that a question asks for."""
    if question.kind == "interval":
        return np.array([1 - question.level, 1 + question.level]) / 2
    return question.level


def stack_elements(parts: Sequence[Floats], shape: tuple[int, ...]) -> Floats:
    """One array from a part for each element. Regions with fewer intervals are padded with NaN."""
    if parts[0].ndim == 2:
        most = max(map(len, parts))
        parts = [np.pad(p, ((0, most - len(p)), (0, 0)), constant_values=np.nan) for p in parts]
    return np.reshape(parts, shape + parts[0].shape)


def impossible_condition(question: Question, message: str) -> ModelError:
    """The error for a question whose condition never holds."""
    assert question.condition is not None
    hint = "To condition on the value of a continuous node, give that value as data."
    return ModelError(message, question.condition.span, hint=hint, code=Code.VALUE)
