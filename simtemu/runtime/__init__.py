"""Argument binding, options, the compile cache, the launcher and faults."""
