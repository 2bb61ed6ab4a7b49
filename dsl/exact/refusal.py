"""Saying that there is no exact answer."""

from bmodel.grammar.errors import Code, ModelError


class NoExactAnswer(ModelError):
    """The posterior has no closed form, or a figure cannot be found from it to full precision."""

    code = Code.NOT_EXACT


def require(holds: object, reason: str) -> None:
    """Give up on an exact answer, for this reason, unless the condition holds."""
    if not holds:
        raise NoExactAnswer(reason)
