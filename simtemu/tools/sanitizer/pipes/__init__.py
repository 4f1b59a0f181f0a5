"""The pipe checker: what a kernel gets away with here because its pipes run in order and it has no caches.

`plan` lists the accesses and sync calls that matter, and `observer` emits a call for each, or the fast path
of `marks`. The routines are in `native`, and share the records of `layout`, for which `tool` finds memory.
`messages` turns their notes into findings.
"""
