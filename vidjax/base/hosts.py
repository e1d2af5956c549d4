"""Working together with the other processes of a multi-host run. Alone, all of this is trivial."""

import collections
import itertools
import logging
from collections.abc import Sequence
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from vidjax.base import cache, devices
from vidjax.base.errors import UserError

log = logging.getLogger(__name__)

T = TypeVar("T")

# Hosts wait for each other while the slowest builds its data. A failure ends the wait sooner:
# see `cluster`.
_PATIENCE_SECONDS = 7 * 24 * 3600
_barriers = itertools.count()  # A barrier's key may be used only once.


def start() -> None:
    """Turns on the compilation cache."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache.root() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def announce_devices() -> None:
    """Logs the devices, and what to install if a card is not among them."""
    kinds = collections.Counter(device.device_kind for device in jax.devices())
    listed = ", ".join(f"{count} x {kind}" for kind, count in kinds.items())
    if jax.process_count() > 1:
        listed += f" in {jax.process_count()} processes, of which this is {jax.process_index()}"
    log.info("Devices: %s.", listed)
    if jax.default_backend() == "cpu":
        try:
            devices.check_gpu_support()
        except UserError as error:
            log.warning("%s", error)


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
