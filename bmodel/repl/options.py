"""OPTION=VALUE, for one sampling or for the rest of the session."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bmodel.dsl.binding.dialects import DIALECTS
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import did_you_mean
from bmodel.repl.arguments import expressions, words
from bmodel.repl.session import Session
from bmodel.runtime.settings import Settings


def count(text: str) -> int:
    if text.isdecimal():
        return int(text)
    if not float(text).is_integer():
        raise ValueError
    return int(float(text))


def dialect(text: str) -> str:
    if text not in DIALECTS:
        raise ModelError(f"dialect must be one of {', '.join(DIALECTS)}, not {text}")
    return text


SAMPLING: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("draws", "ess", "warmup", "chains", "thin", "cores", "seed"), count),
    "plan": str,
    "max_time": float,
    "monitor": expressions,
    "inits": lambda text: text.split(","),
}
KEPT = SAMPLING | {"dialect": dialect}


def options_in(argument: str, readers: dict[str, Callable[[str], Any]]) -> dict[str, Any]:
    """A bare number is the draws. An empty value, as in `seed=`, gives None."""
    options = {}
    for word in words(re.sub(r"\s*,\s*", ",", re.sub(r"\s+=\s*", "=", argument))):
        name, _, text = (f"draws={word}" if re.match(r"-?\d", word) else word).partition("=")
        if name not in readers:
            message = f"there is no option {name}.{did_you_mean(name, readers)}"
            raise ModelError(message, hint=f"Write OPTION=VALUE, for {', '.join(readers)}.")
        if word == name:
            raise ModelError(f"{name} needs a value: {name}=VALUE")
        options[name] = value_of(name, text, readers[name]) if text else None
    return options


def value_of(name: str, text: str, reader: Callable[[str], Any]) -> Any:
    try:
        value = reader(text)
    except ValueError:
        raise ModelError(
            f"{name} must be a {'whole ' * (reader is count)}number, not {text}"
        ) from None
    if name in Settings.__dataclass_fields__:
        Settings(**{name: value})  # so that a bad value is refused now
    return value


def without_unset(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def set_options(session: Session, argument: str) -> str | None:
    if not argument:
        chosen = without_unset(session.options | {"dialect": session.state.dialect})
        shown = (f"{n}={','.join(v) if isinstance(v, list) else v}" for n, v in chosen.items())
        return " ".join(shown) or f"Nothing is set. The options are {', '.join(KEPT)}."
    options = options_in(argument, KEPT)
    if "dialect" in options:
        session.change(session.staged(replace(session.state, dialect=options.pop("dialect"))))
    session.options = without_unset(session.options | options)
    return None
