"""The C functions of NumPy and SciPy that native code calls, and where they are in this process."""

import ctypes
import re
from functools import cache
from typing import Any

import numpy as np

from bmodel.grammar.errors import Code, ModelError
from bmodel.stdlib.native.blas import note_linked_blas

# In machine code, such a function's symbol is one of these followed by its name.
NUMPY_PREFIX = "bmodel.numpy."
SCIPY_PREFIX = "bmodel.scipy."
LAPACK_PREFIX = "bmodel.lapack."

BINOMIAL_WORDS = 32
"""The room that is made for NumPy's `binomial_t`, in which its sampler keeps some constants."""

_DOUBLE = ctypes.c_double
_LONG = ctypes.c_int64
_POINTER = ctypes.c_void_p
# The first argument of each is a bit generator.
_SAMPLER_TYPES = {
    "random_standard_uniform": ctypes.CFUNCTYPE(_DOUBLE, _POINTER),
    "random_standard_exponential": ctypes.CFUNCTYPE(_DOUBLE, _POINTER),
    "random_standard_gamma": ctypes.CFUNCTYPE(_DOUBLE, _POINTER, _DOUBLE),
    "random_poisson": ctypes.CFUNCTYPE(_LONG, _POINTER, _DOUBLE),
    "random_binomial": ctypes.CFUNCTYPE(_LONG, _POINTER, _DOUBLE, _LONG, _POINTER),
}
# A SciPy function is tried at the start of each row. Every one is defined on one of them.
_TRIAL_ARGUMENTS = ((0.75, 1.5, 0.25, 0.5), (-0.75, 1.5, 0.25, 0.5))


class NativeLayerError(ModelError):
    """NumPy, SciPy or Numba is not built as the native code assumes."""

    code = Code.ENVIRONMENT


def broken_assumption(package: str, problem: str) -> NativeLayerError:
    """The error for an installed package whose internals are not as expected."""
    from importlib.metadata import version  # slow to import

    return NativeLayerError(
        f"bmodel's native code cannot work with {package} {version(package)}: {problem}",
        hint=f"The model is not at fault. Upgrade bmodel, or install another version of {package}.",
    )


def symbol_address(symbol: str) -> int:
    """Where the function is that machine code calls by this prefixed name."""
    if symbol.startswith(NUMPY_PREFIX):
        sampler = numpy_sampler(symbol.removeprefix(NUMPY_PREFIX))
        return ctypes.cast(sampler, _POINTER).value or 0
    if symbol.startswith(LAPACK_PREFIX):
        return fortran_address(symbol.removeprefix(LAPACK_PREFIX))
    return _special_function_address(symbol.removeprefix(SCIPY_PREFIX))


@cache
def numpy_sampler(name: str) -> Any:
    """One of the C samplers that NumPy exports for extensions, callable from Python."""
    try:
        return _SAMPLER_TYPES[name]((name, ctypes.CDLL(np.random._generator.__file__)))
    except (AttributeError, OSError) as error:
        raise broken_assumption("numpy", f"it does not export the C function {name}") from error


def _opened(capsule: object) -> tuple[bytes, int]:
    """The C signature and the address of a function that a Cython module exports."""
    signature_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    pointer_of = ctypes.PYFUNCTYPE(_POINTER, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    signature = signature_of(capsule)
    return signature, int(pointer_of(capsule, signature))


def fortran_address(name: str) -> int:
    """Where a subroutine of BLAS or LAPACK is."""
    from scipy.linalg import cython_blas, cython_lapack  # slow to import

    for module in (cython_blas, cython_lapack):
        if capsule := getattr(module, "__pyx_capi__", {}).get(name):
            signature, address = _opened(capsule)
            if re.fullmatch(rb"void \(((char|int|\w+_d) \*(, )?)+\)", signature):
                note_linked_blas()
                return address
    raise broken_assumption("scipy", f"it exports no {name} that takes C's integers")


def _special_function_address(name: str) -> int:
    """Where the all-double version of a SciPy function is, among Cython's fused variants."""
    from scipy.special import cython_special  # slow to import

    for exported, capsule in getattr(cython_special, "__pyx_capi__", {}).items():
        if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", exported):
            signature, address = _opened(capsule)
            if re.fullmatch(rb"double \((double, )+int \w+\)", signature):
                _check_special_function(name, address, arity=signature.count(b","))
                return address
    raise broken_assumption("scipy", f"it exports no C function {name} of doubles")


def _check_special_function(name: str, address: int, arity: int) -> None:
    """Raise unless the C function agrees with SciPy's public one of that name."""
    import scipy.special

    # Cython adds a flag, "skip dispatch", to the arguments.
    function = ctypes.CFUNCTYPE(_DOUBLE, *[_DOUBLE] * arity, ctypes.c_int)(address)
    trials = [row[:arity] for row in _TRIAL_ARGUMENTS]
    found = [function(*arguments, 0) for arguments in trials]
    expected = [getattr(scipy.special, name)(*arguments) for arguments in trials]
    if not np.allclose(found, expected, equal_nan=True):
        raise broken_assumption("scipy", f"its C function {name} differs from scipy.special.{name}")
