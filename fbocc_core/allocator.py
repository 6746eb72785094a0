"""Telling glibc what to do with freed memory."""

import ctypes
import platform

_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = 1, -1, -3, -8


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, and faulting them in again each frame is slow."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        mallopt(_M_MMAP_THRESHOLD, 1 << 25)  # the most that glibc accepts
        mallopt(_M_ARENA_MAX, 1)  # other threads' heaps would be handed back all the same
        mallopt(_M_MXFAST, 0)  # or the scraps of aligned blocks would keep large holes from merging


def return_freed_memory() -> None:
    """A large network leaves hundreds of megabytes of holes in the heap."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
