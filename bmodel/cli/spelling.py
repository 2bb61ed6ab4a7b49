"""How the command line spells an option."""

from bmodel.grammar.errors import Remedy


def as_flag(remedy: Remedy) -> str:
    """A remedy as it is typed in a shell, such as `--dialect openbugs`."""
    flag = "--" + remedy.option.replace("_", "-")
    return flag if remedy.value is None else f"{flag} {remedy.value}"
