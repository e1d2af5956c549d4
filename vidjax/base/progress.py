"""Progress bars on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def bar(items: Iterable[Any] | None, what: str, unit: str, **options: Any) -> tqdm:
    """Returns a bar with the time left. It stays out of quick work and updates rarely in logs."""
    interval = 0.2 if sys.stderr.isatty() else 15
    return tqdm(items, what, unit=unit, mininterval=interval, delay=1, smoothing=0.05, **options)
