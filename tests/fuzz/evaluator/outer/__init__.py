"""The evaluator of outer kernels that use tiles and registers.

It runs the kernel's source as ordinary Python, with stand-ins for `pl` and `vf`. So it has no scalar types:
kernels keep their scalar arithmetic to small integers, on which Python and the device agree.
"""
