"""A Numba pipeline that stops at unoptimised LLVM.

Left alone, Numba optimises and loads each helper with all that it inlines, and does so again for
each caller. That is two thirds of its time, and only the outermost function's code is ever run.
Functions that the host compiles with Numba do not pass through here.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _UnoptimisedLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A function's LLVM module, linked with those of its helpers but never loaded."""

    @property
    def codegen(self) -> Any:
        """What Numba tells of a loaded function's Python objects, of which ours have none."""
        return SimpleNamespace(set_env=lambda name, environment: None)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class UnoptimisedCompiler(Compiler):  # type: ignore[misc]
    """Numba's own passes, which write into a library that is left as it is."""

    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = _UnoptimisedLibrary(codegen, function.__name__)
        return super().compile_extra(function)
