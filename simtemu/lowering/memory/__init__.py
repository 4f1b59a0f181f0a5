"""Loads, stores, atomics and the regions of tile operations, each with its bounds check."""
