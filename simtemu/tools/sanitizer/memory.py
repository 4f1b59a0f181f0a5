"""Address space for shadow memory, and the ranges of GM that need it."""

from __future__ import annotations

import contextlib
import mmap
from collections.abc import Iterator

from simtemu.errors import describe
from simtemu.ir.program import Program
from simtemu.runtime.tooling import Memory

HUGE_PAGE = 2 << 20


def reserve(size: int, program: Program, taken: int = 0) -> mmap.mmap:
    """Zeroed bytes. The allocator might clear them all, where fresh pages need no work."""
    try:
        return mmap.mmap(-1, max(size, 1), access=mmap.ACCESS_COPY)
    except OSError as error:
        message = (
            f"the sanitizer needs at least {size + taken >> 20:,} MiB of address space to check "
            f"`{program.name}`, and the system refused it: {error.strerror}"
        )
        hint = "sanitize a launch on smaller tensors, or raise the limit that `ulimit -v` shows"
        raise MemoryError(describe(message, program.at, hint)) from None


def prefer_huge_pages(pages: mmap.mmap, start: int = 0) -> None:
    """For bytes that will be used densely, huge pages spare most of the faults. Only Linux has them."""
    with contextlib.suppress(AttributeError, OSError):
        pages.madvise(mmap.MADV_HUGEPAGE, start)


def overlapping(memories: list[Memory]) -> Iterator[list[Memory]]:
    """Groups of arguments that share bytes, each in order of address."""
    group: list[Memory] = []
    for memory in sorted(memories, key=lambda memory: memory.address):
        if group and memory.address >= max(each.address + each.size for each in group):
            yield group
            group = []
        group.append(memory)
    if group:
        yield group
