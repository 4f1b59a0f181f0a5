"""The benchmark's kernels in OpenCL, with the same algorithms and on the same data.

Each program is the `.cl` file of the kernel's name, anywhere under `programs`. Its function `run` takes the
case's inputs, then its outputs, then any scalars. To be fair to the peers:

- sizes are compile-time constants wherever `pl.STATIC` makes them so for us, and pointers are `restrict`;
- buffers wrap page-aligned host memory, so that no copy is timed;
- there is a work-group for each row or square, where the device's few cores make us loop;
- each peer tries several work-group sizes, unless the size sets the depth of a tree or a network;
- where we use warp functions or float atomics, each peer tries its extension for them, and plain OpenCL too;
- a peer may fuse a multiplication with an addition, which we may not.

Neither side uses fast math. Only our side checks bounds.
"""
