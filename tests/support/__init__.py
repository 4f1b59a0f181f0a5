"""Every helper that test files share. The general ones, from `kernels`, can be imported from here.

| Module          | Helps to                                                        |
|-----------------|-----------------------------------------------------------------|
| `kernels`       | build and launch a kernel from a few lines of source            |
| `snippets`      | check the type, value or refusal of SIMT expressions            |
| `outer`         | do the same for outer code that works on tiles                  |
| `tiles`         | run tile operations, and compare every byte of UB afterwards    |
| `cube`          | run kernels that use the cube, and make their operands          |
| `registers`     | run vector functions, and work out what their lanes must hold   |
| `numerics`      | call `pl.simt` functions and casts on arrays of sample operands |
| `schedules`     | repeat a launch with blocks and warps in other orders           |
| `optimizations` | see which optimisations a launch used, and compare faults       |
| `twins`         | pair a faulty kernel with its correct twin, for the sanitizer   |
| `pipes`         | do the same for the pipe checker                                |
| `profiling`     | find a labelled line in a profile or a trace                    |
| `stepping`      | drive pdb or a trace function through a kernel's frames         |
| `processes`     | run Python in a fresh process                                   |
| `scripts`       | run a script around one small kernel in a fresh process         |
| `startup`       | make every fresh process start and end sooner                   |
"""

from tests.support.kernels import *  # noqa: F403
