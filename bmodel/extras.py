"""Libraries that are installed only on request."""

from importlib import import_module
from typing import Any

from bmodel.grammar.errors import Code, ModelError


def extra(module: str, name: str) -> Any:
    """Import a module that comes with the extra of this name."""
    try:
        return import_module(module)
    except ImportError as error:
        message = f"this needs {error.name or module}, which is not installed"
        hint = f'In the source folder of bmodel, run: pip install ".[{name}]"'
        raise ModelError(message, hint=hint, code=Code.ENVIRONMENT) from None
