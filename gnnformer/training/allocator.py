"""Keeping freed memory in the process.

glibc returns large blocks to the system as they are freed, and every epoch then faults them back
in. That takes a third of an epoch on a small graph.
"""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from malloc.h
# Kept blocks fragment. With a large graph's, a worker grew to several times the memory it used.
_LARGEST_KEPT = 8 * 2**20


def keep_freed_memory() -> None:
    """Keep small blocks for good. This is for our own processes, not for a caller's."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then asks for huge pages
    if platform.libc_ver()[0] == "glibc":
        for option, value in (
            (_TRIM_THRESHOLD, -1),
            (_MMAP_THRESHOLD, _LARGEST_KEPT),
            (_ARENA_MAX, 1),
        ):
            ctypes.CDLL(None).mallopt(option, value)


def keep_small_blocks() -> None:
    """glibc keeps blocks up to the largest that it has seen freed, to a limit of 32 MiB."""
    bytes(31 * 2**20)
