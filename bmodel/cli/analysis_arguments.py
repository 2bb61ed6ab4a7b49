"""The grammar of the commands that check and compare models."""

from argparse import ArgumentParser
from collections.abc import Callable


def add_analyses(command: Callable[..., ArgumentParser]) -> None:
    pass
