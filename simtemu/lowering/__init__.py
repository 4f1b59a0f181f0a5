"""IR to warp-wide LLVM, after the passes have made their decisions.

`statements` walks the tree and emits into the `function`. `values`, `variables` and `masks` hold a warp's
state, `memory` emits accesses, and `scheduling` runs the warps of a block and the blocks of a launch.
Tools emit their own code at `events`.
"""
