"""The sanitizer: what a kernel did that is legal or undefined on the device, and probably a bug.

`plan` decides what to check at each node, and `observer` emits the checks, with the help of `accesses`,
`written` and `values`. Races need more than is worth emitting into each kernel, so kernels call `history`,
`ordering`, `clocks` and `notes`, which `native` compiles once. They share the records of `layout`, for which
`workspace` finds memory. `messages` turns the notes into the findings of `report`.
"""

from simtemu.tools.sanitizer.tool import sanitize

__all__ = ["sanitize"]
