"""Python source to typed IR, by the device's rules.

Read it in this order. `terms` is what an expression can be at compile time, and `builder` collects the IR.
`scalars` has the typing rules and `merging` the rules for control flow. `expressions`, `statements` and
`calls` walk the syntax, and `kernel` starts the walk. Each `pl.*` function is a rule in `simt/`, `outer/`
or `vector/`.
"""
