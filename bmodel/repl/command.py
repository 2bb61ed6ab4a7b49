"""What the table says of one command."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Literal


@dataclass(frozen=True)
class Command:
    """`handler` is "module:function" in this package. `takes` says what Tab completes after it."""

    usage: str
    summary: str
    handler: str
    takes: Literal["names", "files", "topics", "options"] = "names"

    @property
    def name(self) -> str:
        return self.usage.split()[0]

    def load(self) -> Callable[..., object]:
        module, function = self.handler.split(":")
        handler: Callable[..., object] = getattr(import_module(f"bmodel.repl.{module}"), function)
        return handler
