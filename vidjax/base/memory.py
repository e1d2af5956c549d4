"""How much memory this job may use, and the C library's allocator for XLA on a CPU."""

import contextlib
import ctypes
import os
import platform
from collections.abc import Iterator
from pathlib import Path

from vidjax.base import parallel

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
_FEW_CORES = 4

_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

_is_keeping = False  # Only the command line asks for that.


def limit() -> int:
    """Returns the bytes that this job may use: the machine's, or less under a cgroup or Slurm."""
    import psutil  # The command line imports this module, and --help should not wait.

    physical = psutil.virtual_memory().total
    return min([physical, *_cgroup_limits(), *_slurm_limits()])


def _cgroup_limits() -> Iterator[int]:
    """Yields the limits of this process's group and of those above it, in cgroups v2 and v1."""
    lines = _OWN_CGROUPS.read_text("utf-8").splitlines() if _OWN_CGROUPS.exists() else []
    for line in lines:
        _, controller, group = line.split(":", 2)
        name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
        if name is None:
            continue
        own = Path(group.lstrip("/"))
        for level in [own, *own.parents]:
            with contextlib.suppress(OSError, ValueError):  # Without a limit it may say "max".
                yield int((_CGROUPS / controller / level / name).read_bytes())


def _slurm_limits() -> list[int]:
    """Some clusters set no cgroup, and kill a job that they find above what it asked for."""
    a_node, a_cpu, cpus = (
        int(os.environ.get(f"SLURM_{name}") or 0)
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return [megabytes << 20 for megabytes in (a_node, a_cpu * cpus) if megabytes]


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
