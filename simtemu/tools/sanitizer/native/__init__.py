"""The race detector and the log of findings: Numba routines, compiled once, that sanitized kernels call."""
