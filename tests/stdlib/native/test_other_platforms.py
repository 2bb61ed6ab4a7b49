"""Code for other processors and systems. It cannot run here, but LLVM must be able to make it."""

import os

import llvmlite.binding
import numpy as np
import pytest

from bmodel.dsl.ir.expr import apply, data, load, pick
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.steps import assign
from bmodel.runtime.codegen import kernels
from bmodel.runtime.codegen.program import forward
from bmodel.stdlib.native.llvm import Processor, assemble

# How an object file begins: its format's mark, and its processor where that comes first.
ELF = b"\x7fELF"
MACH_O_ARM = b"\xcf\xfa\xed\xfe\x0c\x00\x00\x01"
MACH_O_X86 = b"\xcf\xfa\xed\xfe\x07\x00\x00\x01"
COFF_ARM = b"\x64\xaa"
COFF_X86 = b"\x64\x86"
# Each with the doubles in its vectors.
PLATFORMS = {
    "Linux on ARM": (Processor("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"), 2, ELF),
    "macOS on ARM": (Processor("arm64-apple-darwin", "apple-m1", ""), 2, MACH_O_ARM),
    "macOS on Intel": (Processor("x86_64-apple-darwin", "haswell", "+avx,-avx512f"), 4, MACH_O_X86),
    "Windows on ARM": (Processor("aarch64-pc-windows-msvc", "generic", "+neon"), 2, COFF_ARM),
    "Windows": (Processor("x86_64-pc-windows-msvc", "znver4", "+avx,+avx512f"), 8, COFF_X86),
    "an old x86": (Processor("x86_64-unknown-linux-gnu", "x86-64", "+sse2,-avx"), 2, ELF),
}


def sample_kernel():
    """It has inline functions, calls, a gather, a random index, reductions and a recursion."""
    memory = Memory()
    cells = memory.preset(np.ones(50)) + np.arange(50)
    x = load(cells)
    gathered = load(cells[np.arange(50) ** 2 % 50])
    values = [apply(name, x) for name in ("exp", "log", "lgamma", "log_phi", "floor", "sin")]
    values += [apply("gammainc", x, gathered), pick(cells[:1], [x, data(1), data(50)])]
    steps = [assign(memory.allocate(50), value) for value in values]
    for combine in ("add", "mul", "min", "max"):
        steps.append(assign(memory.allocate(3)[np.arange(50) % 3], x * gathered, combine))
    series = memory.allocate(9)
    steps.append(assign(series[1:], 0.5 * load(series[:-1])))
    return kernels.compile_kernel(forward(Flow(steps, memory.size)), ~memory.known)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_kernel_compiles(platform, monkeypatch):
    processor, width, header = PLATFORMS[platform]
    llvmlite.binding.initialize_all_targets()
    llvmlite.binding.initialize_all_asmprinters()
    assert processor.vector_width == width
    monkeypatch.setattr(kernels, "vector_width", lambda: width)
    text = sample_kernel().code.text
    assert f"<{width} x double>" in text
    code = assemble(text, processor=processor)
    assert code.startswith(ELF if os.name == "nt" else header)  # there llvmlite always asks for ELF
    assert b"bmodel.scipy.gammainc" in code
