"""From steps and terms to machine code.

`compiler` and `sites` decide what a kernel computes, and `derivatives` adds its gradient. `fusion`
and `hoisting` put the steps in their running form, and `program` turns them into loops. `kernels`
then writes those out through `writer`: `loops` in the order that `layout` chooses, and their
expressions by `operations` and `vector_math`, all as the LLVM text of `assembly`.
"""
