"""Saying that there is no exact answer."""

from bmodel.grammar.errors import ModelError


class NoExactAnswer(ModelError):
    """The posterior has no closed form, or a figure cannot be found from it to full precision."""


def require(holds: object, reason: str) -> None:
    if not holds:
        raise NoExactAnswer(reason)
