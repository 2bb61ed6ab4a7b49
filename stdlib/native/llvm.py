"""LLVM's assembly text to machine code in this process."""

import re
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from bmodel.stdlib.native.foreign import broken_assumption, symbol_address


class Processor(NamedTuple):
    """What machine code is made for, in LLVM's terms."""

    triple: str  # the architecture and the operating system
    name: str
    features: str  # such as "+avx2,-avx512f"

    @property
    def vector_width(self) -> int:
        """The doubles in one vector register."""
        features = self.features.split(",")
        if "+avx512f" in features:
            return 8
        if "+avx" in features:
            return 4
        return 2  # NEON, SSE2 and the other 128-bit units

    def new_machine(self) -> Any:
        """LLVM's code generator for it."""
        target = llvm.Target.from_triple(self.triple)
        return target.create_target_machine(self.name, self.features, opt=2, jit=True)


@cache
def host() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # on some systems LLVM knows only those that the processor's name implies
        features = ""
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def vector_width() -> int:
    """The doubles in one of this processor's vector registers."""
    return host().vector_width


_shared_machine = cache(Processor.new_machine)


def optimised(text: str, entry: str) -> str:
    """A module with its helpers inlined and its loops vectorised, less all that `entry` skips."""
    machine = _shared_machine(host())
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        for value in (*module.functions, *module.global_variables):
            if not value.is_declaration and value.name != entry:
                value.linkage = "internal"
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization = True
        tuning.slp_vectorization = False
        builder = llvm.create_pass_builder(machine, tuning)
        builder.getModulePassManager().run(module, builder)
        return str(module)


def assemble(*texts: str, processor: Processor | None = None) -> bytes:
    """Compile some modules to one object file, by default for this processor."""
    machine = _shared_machine(processor or host())
    # A context of its own lets LLVM free the module's constants and types.
    with llvm.create_context() as context, llvm.parse_assembly(texts[0], context) as module:
        for text in texts[1:]:
            module.link_in(llvm.parse_assembly(text, context))
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        return bytes(machine.emit_object(module))


class MachineCode:
    """A loaded object file. Its functions live as long as it does."""

    def __init__(self, code: bytes) -> None:
        for symbol in set(re.findall(rb"bmodel\.(?:numpy|scipy|lapack)\.\w+", code)):
            link(symbol.decode())
        machine = host().new_machine()  # the engine takes it over
        empty = llvm.parse_assembly("", llvm.create_context())
        self._engine = llvm.create_mcjit_compiler(empty, machine)
        self._engine.remove_module(empty)  # or the engine would spend a millisecond compiling it
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        address = int(self._engine.get_function_address(name))
        if not address:
            raise broken_assumption("llvmlite", f"it cannot find {name} in the code that it made")
        return address


@cache
def link(symbol: str) -> None:
    """Tell LLVM where one of the C functions of NumPy or SciPy is."""
    llvm.add_symbol(symbol, symbol_address(symbol))
