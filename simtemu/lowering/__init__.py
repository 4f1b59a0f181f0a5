"""Typed IR to warp-wide machine code."""
