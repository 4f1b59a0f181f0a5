"""Follows undefined values from their first read to a use that matters, as MemorySanitizer does.

`origins` defines the shadow, and `analysis` finds the values that need one. `tracker` hands each node to the
rules for `scalars`, `registers`, `accesses` and `tiles`. `host` owns the tables, and words findings.
"""
