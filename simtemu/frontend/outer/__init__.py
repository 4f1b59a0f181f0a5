"""The rules of the `pl.*` functions of outer kernels: tiles, transfers, tile operations and sync calls."""
