"""Writes random kernels. `plan` holds what a kernel's functions share; the other files write the text."""
