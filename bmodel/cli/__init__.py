"""The `bmodel` command."""

from bmodel.cli.main import main

__all__ = ["main"]
