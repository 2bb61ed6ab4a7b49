"""The toolchain that makes and loads machine code. It sits this low because routines need it.

- `abi`: the calling convention, and the few operations that native Python is written with.
- `tasks`: a native function bound to its job, which can be sent to another process.
- `compiled`: Python functions as machine code, cached on disk under the keys of `fingerprint`.
- `intrinsics` and `unoptimised`: how Numba compiles them.
- `assistants`: other processes that share that work, the first time.
- `generated`: a model's kernels as machine code, cached too.
- `store`: the files of the cache.
- `llvm`: assembly text to machine code.
- `foreign`: the C functions of NumPy and SciPy that machine code calls.
- `lapack`: the subroutines for dense matrices. `blas` keeps them on one thread.
- `self_test`: checks of all that is assumed about those libraries' internals.
"""
