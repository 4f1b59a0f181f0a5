"""The profiler: what each thread did, and what each line cost.

`plan` decides what to count at each node, and `instrumentation` emits the counting. `counts` reads the
result, `findings` judges it, and `reports` presents both. `comparison` works on saved files alone.
"""

from simtemu.tools.profiler.results import profile

__all__ = ["profile"]
