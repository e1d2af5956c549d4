"""Setting up the C library's allocator for XLA on a CPU."""

import ctypes
import platform

from vidjax.base import parallel

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
_FEW_CORES = 4

_is_keeping = False  # Only the command line asks for that.


def keep_freed() -> None:
    """Makes glibc reuse large blocks. It must run before JAX starts its threads.

    XLA allocates its scratch space anew in each call, and fresh pages cost a quarter of a training
    step. Reuse needs all threads to share one heap, for which many cores would queue.
    """
    global _is_keeping
    _is_keeping = platform.libc_ver()[0] == "glibc" and parallel.cores() <= _FEW_CORES
    if _is_keeping:
        for option, value in [(_ARENA_MAX, 1), (_MMAP_MAX, 0), (_TRIM_THRESHOLD, 1 << 30)]:
            ctypes.CDLL(None).mallopt(option, value)


def release_freed() -> None:
    """Hands freed pages back, since the holes in a heap that is never trimmed keep growing."""
    if _is_keeping:
        ctypes.CDLL(None).malloc_trim(0)
