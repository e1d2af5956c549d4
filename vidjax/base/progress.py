"""Progress bars and logs, on standard error."""

import contextlib
import logging
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from tqdm import tqdm


def bar(items: Iterable[Any] | None, what: str, unit: str, **options: Any) -> tqdm:
    """Returns a bar with the time left. It stays out of quick work and updates rarely in logs."""
    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(items, what, unit=unit, mininterval=interval, delay=1, smoothing=0.05, **options)


@contextlib.contextmanager
def keeping_root_logger() -> Iterator[None]:
    """Undoes the `logging.basicConfig` that absl runs as Orbax is imported, or first logs."""
    root = logging.getLogger()
    was_unconfigured = not root.handlers
    try:
        yield
    finally:
        if was_unconfigured:
            root.handlers.clear()
