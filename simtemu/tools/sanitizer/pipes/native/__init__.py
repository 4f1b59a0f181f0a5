"""The routines that checked kernels call. Numba compiles them once, and caches them."""
