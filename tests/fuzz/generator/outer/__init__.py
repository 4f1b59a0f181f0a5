"""Writes outer kernels: transfers, tile operations and register functions."""
