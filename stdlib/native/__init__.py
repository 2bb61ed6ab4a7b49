"""Machine code: the calling convention, LLVM, and Python functions compiled by Numba."""
