"""A second implementation of the kernel language that shares no code with simtemu.

It rewrites a kernel as a Python generator that is one thread, with every conversion spelled out.
`scalars` and `functions` give the values, `expressions` and `statements` the types, and `machine` runs the
threads. Kernels that use tile operations or registers have an evaluator of their own, in `outer`.
"""
