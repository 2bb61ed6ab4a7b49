"""LLVM's assembly text to machine code in this process."""

import ctypes
import re
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numpy as np

NUMPY_PREFIX = "bmodel.numpy."
SCIPY_PREFIX = "bmodel.scipy."


@cache
def host() -> tuple[str, str]:
    """Return this processor's name and features."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def vector_width() -> int:
    return 8 if "+avx512f" in host()[1] else 4


def new_machine() -> Any:
    name, features = host()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu=name, features=features, opt=2, jit=True)


shared_machine = cache(new_machine)


def assemble(text: str) -> bytes:
    """Compile a module to an object file."""
    machine = shared_machine()
    # A context of its own lets LLVM free the module's constants and types.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        return bytes(machine.emit_object(module))


class MachineCode:
    """A loaded object file. Its functions live as long as it does."""

    def __init__(self, code: bytes) -> None:
        for symbol in set(re.findall(rb"bmodel\.(?:numpy|scipy)\.\w+", code)):
            link(symbol.decode())
        machine = new_machine()
        context = llvm.create_context()
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly("", context), machine)
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))


@cache
def link(symbol: str) -> None:
    """Tell LLVM where one of NumPy's samplers or SciPy's special functions is."""
    if symbol.startswith(NUMPY_PREFIX):
        library = ctypes.CDLL(np.random._generator.__file__)
        address = ctypes.cast(library[symbol.removeprefix(NUMPY_PREFIX)], ctypes.c_void_p).value
    else:
        address = special_function(symbol.removeprefix(SCIPY_PREFIX))
    llvm.add_symbol(symbol, address)


def special_function(name: str) -> int:
    """Find the all-double version among a Cython function's fused variants."""
    from scipy.special import cython_special

    signature_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    for exported, capsule in cython_special.__pyx_capi__.items():
        if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", exported):
            signature = signature_of(capsule)
            if re.fullmatch(rb"double \((double, )+int \w+\)", signature):
                return int(pointer_of(capsule, signature))
    raise LookupError(f"SciPy exports no function {name} of doubles")
