"""The sampling algorithms, each written once and compiled by Numba.

An update is `f(memory, job, warmup_sweep)`. The last counts the sweeps of a warm-up window from 1,
and is 0 once adaptation has ended. An update returns the instructions that its kernels spent, and
keeps all its state in `memory`.
"""
