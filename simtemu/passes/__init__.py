"""IR to IR. `pipeline` lists the passes in order, and `analyses` has what they know of a program.

The passes in this folder always run. Those in `optimizations` are optional.
"""
