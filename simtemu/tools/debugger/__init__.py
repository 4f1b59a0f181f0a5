"""Tools that follow one thread or one element: `tracer`, `watcher`, `stepping` and `post_mortem`.

`instrumentation` has the code that each compiles into a kernel.
"""
