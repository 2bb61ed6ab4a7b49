"""The commands that check and compare models."""

from bmodel.repl.command import Command

ANALYSES: tuple[Command, ...] = ()
