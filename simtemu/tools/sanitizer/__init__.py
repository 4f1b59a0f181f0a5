"""The sanitizer: what a kernel did that is legal or undefined on the device, and probably a bug.

`plan` decides what to check at each node, and `instrumentation` emits the checks. Finding races takes more
code than is worth emitting into each kernel, so kernels call routines that `native` compiles once:
`fast_paths`, `lines` and `history` for accesses, `ordering` and `clocks` for fences, flags and barriers, and
`notes` for what they find. All share the records of `layout`, for which `workspace` finds memory. `messages`
turns the notes into the findings of `report`. `undefined` follows undefined values, and `pipes` checks pipes
and caches.
"""

from simtemu.tools.sanitizer.tool import sanitize

__all__ = ["sanitize"]
