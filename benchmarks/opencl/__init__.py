"""The benchmark's kernels in OpenCL, with the same algorithms and on the same arrays.

Each program is the `.cl` file of the kernel's name. Its function `run` takes the case's inputs and then
its outputs. To be fair to the peer:

- sizes are compile-time constants, as `pl.STATIC` makes them for us, and pointers are `restrict`;
- buffers wrap the host's arrays, so that nothing is copied;
- there is a work-group for each row or square, where the device's few cores make us loop;
- for the ten kernels, we tried the usual work-group sizes (32 to 1024 items) on PoCL and kept the
  quickest, or one within noise of it. The reduction and the scan have our block size instead, because
  it sets the depth of their trees and so the work to be done.

Neither side uses fast math. Only our side checks bounds.
"""
