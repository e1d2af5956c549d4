"""Working together with the other processes of a multi-host run. Alone, all of this is trivial."""

import itertools
import os
from collections.abc import Sequence
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from vidjax.base import cache

T = TypeVar("T")

# Hosts wait for each other while the slowest builds its data.
_PATIENCE_SECONDS = 7 * 24 * 3600
_barriers = itertools.count()  # A barrier's key may be used only once.


def start() -> None:
    """Turns on the compilation cache, and joins the other hosts if $VIDJAX_COORDINATOR is set."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache.root() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    if (address := os.environ.get("VIDJAX_COORDINATOR")) and not jax.distributed.is_initialized():
        count, index = (os.environ.get(f"VIDJAX_{name}") for name in ("HOSTS", "HOST_INDEX"))
        jax.distributed.initialize(
            None if address == "auto" else address,
            int(count) if count else None,
            int(index) if index else None,
            coordinator_bind_address=None if address == "auto" else address,
        )


def is_leader() -> bool:
    return jax.process_index() == 0


def share(items: Sequence[T]) -> Sequence[T]:
    """Returns this host's part of work that every host lists alike."""
    return items[jax.process_index() :: jax.process_count()]


def on_any(flags: Sequence[bool]) -> list[bool]:
    """Returns, for each flag, whether any host has it set. Waits for all hosts."""
    if jax.process_count() == 1:
        return list(flags)
    return list(map(bool, multihost_utils.process_allgather(np.array(flags)).any(axis=0)))


def wait(name: str) -> None:
    """Returns once every host has come to the point with this name."""
    if jax.process_count() > 1:
        from orbax.checkpoint import multihost

        key = f"vidjax-{name}-{next(_barriers)}"
        multihost.get_barrier_sync_fn()(key=key, timeout_ms=_PATIENCE_SECONDS * 1000)
