"""Libraries that are installed only on request."""

from importlib import import_module
from typing import Any

from bmodel.grammar.errors import ModelError


def extra(module: str, name: str) -> Any:
    """Import a module that comes with the extra of this name."""
    try:
        return import_module(module)
    except ImportError as error:
        message = f"this needs {error.name or module}, which is not installed"
        raise ModelError(message, hint=f'Install it with: pip install "bmodel[{name}]"') from None
