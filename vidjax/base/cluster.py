"""Joining the processes of a multi-host run, and ending them all when one fails."""

import contextlib
import json
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax._src import distributed  # JAX has no public way to its key-value store; Orbax uses this.

from vidjax.base import devices
from vidjax.base.errors import Interrupted, UserError

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 30  # of silence, after which JAX takes a host for dead and ends the others
_POLL_SECONDS = 0.2
_PARTING_SECONDS = 5  # for each stage of a failed run's end
_FAILURES = "vidjax/failures/"


@contextlib.contextmanager
def joined() -> Iterator[None]:
    """Works with the hosts that $VIDJAX_COORDINATOR names, if it is set.

    It is for the command line: once the block fails on any host, every process is ended.
    """
    address = os.environ.get("VIDJAX_COORDINATOR")
    if not address or jax.distributed.is_initialized():
        yield
        return
    _connect(address)
    state = distributed.global_state
    has_succeeded = threading.Event()
    watcher = threading.Thread(
        target=_end_on_failure, args=(state.client, state.process_id, has_succeeded)
    )
    watcher.start()
    try:
        _choose_cards(state.client, state.process_id, state.num_processes)
        yield
    except BaseException as error:
        _report(state.client, state.process_id, error)
        raise
    has_succeeded.set()
    watcher.join()


def _connect(address: str) -> None:
    if address != "auto" and not address.rpartition(":")[2].isdecimal():
        raise UserError(f"VIDJAX_COORDINATOR must be HOST:PORT or auto, not {address!r}.")
    # That service would take SIGTERM from the handler that saves the run.
    jax.config.update("jax_enable_preemption_service", False)
    # Hosts that tune kernels together wait for ever for one that has the program in its cache.
    os.environ["XLA_FLAGS"] = f"--xla_gpu_shard_autotuning=false {os.environ.get('XLA_FLAGS', '')}"
    given = None if address == "auto" else address
    try:
        jax.distributed.initialize(
            given,
            _number_in("VIDJAX_HOSTS"),
            _number_in("VIDJAX_HOST_INDEX"),
            coordinator_bind_address=given,
            heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
        )
    except ValueError as error:
        raise UserError(
            "VIDJAX_COORDINATOR is set, but the hosts cannot be joined. Outside srun and mpirun, "
            f"give it as HOST:PORT, with VIDJAX_HOSTS and VIDJAX_HOST_INDEX. JAX says: {error}"
        ) from error


def _number_in(variable: str) -> int | None:
    text = os.environ.get(variable, "").strip()
    if text and not text.isdecimal():
        raise UserError(f"{variable} must be a whole number, not {text!r}.")
    return int(text) if text else None


def _choose_cards(client: Any, index: int, count: int) -> None:
    """Divides the cards among the processes that see the same ones.

    JAX itself gives each process of Slurm or MPI one card, by its rank on the machine. That idles
    the others' cards with one process a host, and finds none where each process is shown its own.
    """
    cards = devices.visible_cards()
    own_view = json.dumps([socket.gethostname(), cards])
    client.key_value_set(f"vidjax/cards/{index}", own_view)
    views = [client.blocking_key_value_get(f"vidjax/cards/{n}", 60_000) for n in range(count)]
    if not cards or os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        return
    neighbours = [number for number, view in enumerate(views) if view == own_view]
    if len(neighbours) > len(cards):
        raise UserError(
            f"{len(neighbours)} processes on {socket.gethostname()} share {len(cards)} GPUs. "
            "Start one process on each host, or one for each GPU."
        )
    own_cards = np.array_split(range(len(cards)), len(neighbours))[neighbours.index(index)]
    jax.config.update("jax_cuda_visible_devices", ",".join(map(str, own_cards)))


def _report(client: Any, index: int, error: BaseException) -> None:
    if isinstance(error, KeyboardInterrupt):
        number = error.signal if isinstance(error, Interrupted) else signal.SIGINT
        status, outcome = 128 + number, "was stopped."
    else:
        cause = error if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        status, outcome = 1, f"failed: {cause}"
    message = f"host {index} ({socket.gethostname()}) {outcome}"
    client.key_value_set(f"{_FAILURES}{index}", json.dumps([index, status, message]))


def _end_on_failure(client: Any, index: int, has_succeeded: threading.Event) -> None:
    """Runs on a thread, since the main one may be waiting inside XLA for the host that failed."""
    failures: list[list[Any]] = []
    while not failures:
        if has_succeeded.wait(_POLL_SECONDS):
            return
        failures = [json.loads(report) for _, report in client.key_value_dir_get(_FAILURES)]
    own_failures = [failure for failure in failures if failure[0] == index]
    _, status, message = (own_failures or failures)[0]
    try:
        if own_failures:
            threading.main_thread().join(_PARTING_SECONDS)  # while it prints the error
        else:
            log.error("vidjax: Stopping, since %s", message)
        client.wait_at_barrier("vidjax/parting", 2 * _PARTING_SECONDS * 1000)
        if index == 0:
            time.sleep(1)  # Host 0 runs the coordinator, whose end would make the others abort.
    finally:
        os._exit(status)
