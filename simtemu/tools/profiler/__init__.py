"""The profiler: what each thread did, and what each line cost.

`plan` decides what to count at each node. `observer` emits the counting, with the help of `accesses`,
`losses` and `threads`. `counts` reads the result, and `text`, `page` and `document` report it.
"""

from simtemu.tools.profiler.results import profile

__all__ = ["profile"]
