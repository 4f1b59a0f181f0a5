"""The counting that the profiler emits into a kernel, and the memory that holds the counts."""
