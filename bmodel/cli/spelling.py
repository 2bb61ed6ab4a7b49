"""How the command line spells an option."""

from bmodel.commands.options import SAMPLING
from bmodel.commands.records import Option
from bmodel.grammar.errors import Remedy


def _dashed(name: str) -> str:
    return "--" + name.replace("_", "-")


def flag_of(option: Option) -> str:
    return option.flag or _dashed(option.name)


def as_flag(remedy: Remedy) -> str:
    """A remedy as it is typed in a shell, such as `--dialect openbugs`."""
    option = next((each for each in SAMPLING if each.name == remedy.option), None)
    flag = flag_of(option) if option else _dashed(remedy.option)
    if remedy.value is None:
        return flag
    return f"{flag} {option.kind.write(remedy.value) if option else remedy.value}"
