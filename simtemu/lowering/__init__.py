"""Typed IR to warp-wide machine code.

First comes analysis: `spans` and `facts` find what is known of each value, `structure` indexes the tree,
`waiting` finds where code must give way, `lane_loops` picks loops to run lane by lane, and `plan` gathers
it all. Then `block` walks the statements, with `values`, `masks`, `memory`, `frames` and `warps` beside it,
and `worker` wraps the block function in the loop that one CPU thread runs.
"""
