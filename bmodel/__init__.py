"""bmodel: a BUGS-like language for Bayesian models."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from bmodel.version import VERSION as __version__

# In a checkout the four lower layers sit beside this folder, not inside it.
if not (Path(__file__).parent / "dsl").exists():
    __path__.append(str(Path(__file__).parent.parent))

if TYPE_CHECKING:
    from bmodel.api.calculator import evaluate
    from bmodel.api.functions import compare, explain, load, load_fit
    from bmodel.api.inference.sampling import ConvergenceWarning
    from bmodel.api.libraries import register_distribution, register_function
    from bmodel.api.model_and_fit import Fit, Model
    from bmodel.dsl.exact.refusal import NoExactAnswer
    from bmodel.grammar.errors import ModelError
    from bmodel.grammar.parser import parse
    from bmodel.repl.magic import load_ipython_extension
    from bmodel.runtime.progress import SamplingNotice

__all__ = [
    "ConvergenceWarning",
    "Fit",
    "Model",
    "ModelError",
    "NoExactAnswer",
    "SamplingNotice",
    "__version__",
    "compare",
    "evaluate",
    "explain",
    "load",
    "load_fit",
    "load_ipython_extension",
    "parse",
    "register_distribution",
    "register_function",
]

# The module that defines each name.
_HOMES = {
    "ConvergenceWarning": "api.inference.sampling",
    "Fit": "api.model_and_fit",
    "Model": "api.model_and_fit",
    "ModelError": "grammar.errors",
    "NoExactAnswer": "dsl.exact.refusal",
    "SamplingNotice": "runtime.progress",
    "compare": "api.functions",
    "evaluate": "api.calculator",
    "explain": "api.functions",
    "load": "api.functions",
    "load_fit": "api.functions",
    "load_ipython_extension": "repl.magic",
    "parse": "grammar.parser",
    "register_distribution": "api.libraries",
    "register_function": "api.libraries",
}


def __getattr__(name: str) -> object:
    """Load on first use, so that `bmodel --help` and `bmodel.parse` start quickly."""
    if name in _HOMES:
        return getattr(import_module(f"bmodel.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'bmodel' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
