"""How the REPL spells an option."""

from bmodel.grammar.errors import Remedy


def as_setting(remedy: Remedy) -> str:
    """A remedy as it is typed at the prompt, such as `set dialect=openbugs`."""
    value = "VALUE" if remedy.value is None else remedy.value
    return f"set {remedy.option}={value}"
