"""What a native function's machine code depends on, as a key for the cache.

Numba freezes into the code every global that a function reads: other functions, numbers, tables
and the layouts of jobs. They are taken by value, so it does not matter which module defines them.
"""

import hashlib
import os
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numpy as np

from bmodel.stdlib.native import abi
from bmodel.stdlib.native.llvm import host
from bmodel.version import VERSION

KEY_DIGITS = 24  # hexadecimal ones, in the name of a cached file
# The modules here that shape machine code, or that vouch for it.
_TOOLS = ("abi", "foreign", "intrinsics", "lapack", "llvm", "self_test", "unoptimised")


def _is_helper(value: object) -> bool:
    """Whether it is a function of ours whose body Numba compiles. Those of `abi` are intrinsics."""
    if not isinstance(value, FunctionType):
        return False
    return value.__module__.startswith("bmodel.") and value.__module__ != abi.__name__


def _names_in(code: CodeType) -> list[str]:
    """The globals and attributes that the code names, in its inner functions too."""
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]


def values_read(function: Any) -> Iterator[object]:
    """All that a function takes from outside its body, other than its arguments."""
    names = _names_in(function.__code__)
    for value in (function.__globals__[name] for name in names if name in function.__globals__):
        yield value
        if isinstance(value, ModuleType) and value.__name__.startswith("bmodel."):
            yield from (getattr(value, name) for name in names if hasattr(value, name))
    yield from function.__defaults__ or ()
    yield from (cell.cell_contents for cell in function.__closure__ or ())


def helpers_of(function: Any) -> list[Any]:
    """List the function and every helper that it can reach."""
    found = [function]
    for caller in found:
        for value in values_read(caller):
            if _is_helper(value) and value not in found:
                found.append(value)
    return found


def description(value: object) -> object:
    """A value whose repr is complete, and is the same in every process."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_varnames, description(value.co_consts)
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, tuple):
        return [description(each) for each in value]
    if isinstance(value, type):
        return value.__name__, getattr(value, "__annotations__", None), _constants_of(value)
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, FunctionType):
        return value.__module__, value.__qualname__
    return value


def _constants_of(kind: type) -> dict[str, object]:
    """The numbers that a class defines, such as the members of an IntEnum."""
    public = {name: value for name, value in vars(kind).items() if not name.startswith("_")}
    return {name: value for name, value in public.items() if isinstance(value, int | float)}


@cache
def toolchain() -> bytes:
    """A digest of all that turns Python into machine code here."""
    versions = [VERSION, sys.version, np.__version__, llvmlite.__version__]
    options = sorted(each for each in os.environ.items() if each[0].startswith("NUMBA_"))
    digest = hashlib.sha256(repr((host(), versions, options)).encode())
    # Numba's version is read from its file, since importing it takes half a second.
    numba = find_spec("numba")
    assert numba is not None
    assert numba.origin is not None
    digest.update(Path(numba.origin).with_name("_version.py").read_bytes())
    for name in _TOOLS:
        digest.update(Path(__file__).with_name(f"{name}.py").read_bytes())
    return digest.digest()


def fingerprint(function: Any) -> str:
    """The function's key in the cache."""
    digest = hashlib.sha256(toolchain())
    for helper in helpers_of(function):
        facts = helper.__code__, vars(helper), *values_read(helper)
        digest.update(repr(description(facts)).encode())
    return digest.hexdigest()[:KEY_DIGITS]
