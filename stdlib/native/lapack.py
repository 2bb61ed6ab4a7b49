"""The subroutines of BLAS and LAPACK that natively compiled Python may call.

They come from SciPy's Cython tables, so loading a function that names one imports SciPy.
"""

import ctypes
from dataclasses import dataclass
from typing import Any

from bmodel.stdlib.native.foreign import fortran_address

# The options, which Fortran takes as letters.
LOWER = LEFT = ord("L")
UPPER = ord("U")
RIGHT = ord("R")
PLAIN = NOT_UNIT = ord("N")
TRANSPOSED = ord("T")
VECTORS = ord("V")

_BOXES: dict[str, Any] = {"c": ctypes.c_char, "i": ctypes.c_int, "d": ctypes.c_double}


@dataclass(frozen=True)
class Fortran:
    """A subroutine that takes its arguments by value, and returns LAPACK's `info`, or else 0."""

    name: str
    kinds: str  # for each argument: c for an option, i an integer, d a double, p an array
    has_info: bool = False

    @property
    def __name__(self) -> str:
        """Numba finds it in this module by its name."""
        return self.name

    def __call__(self, *args: Any) -> int:
        """What the machine code does, for a debugger."""
        pointers = [
            ctypes.c_void_p(arg.ctypes.data) if kind == "p" else ctypes.byref(_BOXES[kind](arg))
            for kind, arg in zip(self.kinds, args, strict=True)
        ]
        info = ctypes.c_int(0)
        if self.has_info:
            pointers.append(ctypes.byref(info))
        ctypes.CFUNCTYPE(None)(fortran_address(self.name))(*pointers)
        return info.value


dgemm = Fortran("dgemm", "cciiidpipidpi")
dsymm = Fortran("dsymm", "cciidpipidpi")
dsyrk = Fortran("dsyrk", "cciidpidpi")
dtrmm = Fortran("dtrmm", "cccciidpipi")
dtrsm = Fortran("dtrsm", "cccciidpipi")
dgesv = Fortran("dgesv", "iipippi", has_info=True)
dpotrf = Fortran("dpotrf", "cipi", has_info=True)
dpotri = Fortran("dpotri", "cipi", has_info=True)
dgeev = Fortran("dgeev", "ccipipppipipi", has_info=True)
dsyev = Fortran("dsyev", "ccipippi", has_info=True)

SUBROUTINES = (dgemm, dsymm, dsyrk, dtrmm, dtrsm, dgesv, dpotrf, dpotri, dgeev, dsyev)
