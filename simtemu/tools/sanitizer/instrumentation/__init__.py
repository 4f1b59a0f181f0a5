"""The checks that the sanitizer emits into a kernel while the kernel is lowered."""
