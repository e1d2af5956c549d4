"""Running work that releases the GIL (decoding, XLA) on threads, in bounded memory."""

import collections
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")


def cores() -> int:
    """Returns how many cores this process may use, up to the 16 that one interpreter keeps busy."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, 16)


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
