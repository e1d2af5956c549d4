"""Running work that releases the GIL (decoding, XLA) on threads, in bounded memory."""

import collections
import contextlib
import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")

_FEW_CORES = 16

_claims = threading.Lock()
_claimed_cores = 0


def cores() -> int:
    """Returns how many cores this process may use."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if usable and usable > _FEW_CORES:
        # A container sees all of a large host's cores, but may have a quota of a few.
        import joblib  # Late, since it takes a tenth of a second.

        return int(joblib.cpu_count())
    return usable or 1


@contextlib.contextmanager
def idle_cores(most: int) -> Iterator[int]:
    """Claims the caller's own core, and up to `most` in all of those that no other has claimed."""
    global _claimed_cores
    with _claims:
        count = max(min(most, cores() - _claimed_cores), 1) if most > 1 else 1
        _claimed_cores += count
    try:
        yield count
    finally:
        with _claims:
            _claimed_cores -= count


def chunks(items: Iterable[A], size: int) -> Iterator[list[A]]:
    """Yields lists of `size` items, and what is left. It is Python 3.12's `itertools.batched`."""
    stream = iter(items)
    while chunk := list(itertools.islice(stream, size)):
        yield chunk


def thread_map(
    function: Callable[[A], B], items: Iterable[A], threads: int | None = None
) -> Iterator[B]:
    """Yields results in order, working only a few items ahead of the consumer."""
    threads = threads or cores()
    pool = ThreadPoolExecutor(threads)
    pending: collections.deque[Future[B]] = collections.deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
