"""Typed IR to warp-wide machine code.

First comes analysis: `spans` and `facts` find what is known of each value, `structure` indexes the tree,
`waiting` finds where code must give way, `stride_loops` and `lane_loops` pick loops to run in another order,
and `plan` gathers it all. Then `block` walks the statements, with `values`, `masks`, `memory`, `frames` and
`warps` beside it, and `worker` wraps the block function in the loop that one CPU thread runs.
"""
