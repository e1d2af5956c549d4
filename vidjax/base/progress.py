"""Progress bars and logs, on standard error."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tqdm import tqdm

# For so long after the first item, the pace is too unsure to give the time left.
SECONDS_TO_SETTLE = 5.0
_FORMAT = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}<{left}, {rate_fmt}{postfix}]"


class Bar(tqdm):
    """Times the work from the end of the first item on, since that one waits for the compiler."""

    _first: tuple[float, float] | None = None  # its time, and the count then
    _rate: float | None = None  # in items a second
    on_estimate: Callable[[float], None] | None = None

    def __iter__(self) -> Iterator[Any]:
        with self:
            for item in self.iterable:
                yield item
                self.update()

    def update(self, n: float | None = 1) -> bool | None:
        now, count = time.monotonic(), self.n + n
        self._first = self._first or (now, count)
        seconds, items = now - self._first[0], count - self._first[1]
        if items and seconds >= SECONDS_TO_SETTLE:
            self._rate = items / seconds
        if self._rate and self.on_estimate:
            on_estimate, self.on_estimate = self.on_estimate, None
            with self.external_write_mode(sys.stderr):
                on_estimate(1 / self._rate)
        return super().update(n)

    @property
    def format_dict(self) -> dict[str, Any]:
        left = "?"
        if self._rate and self.total:
            left = self.format_interval(max(self.total - self.n, 0) / self._rate)
        return super().format_dict | {"rate": self._rate, "left": left}


def bar(
    items: Iterable[Any] | None,
    what: str,
    unit: str,
    on_estimate: Callable[[float], None] | None = None,
    **options: Any,
) -> Bar:
    """Returns a bar with the time left. It stays out of quick work and updates rarely in logs.

    `on_estimate` is called with the seconds that an item takes, once that is known.
    """
    interval = 0.2 if sys.stderr.isatty() else 15
    shown = Bar(items, what, unit=unit, mininterval=interval, miniters=1, delay=1, **options)
    shown.bar_format = _FORMAT if shown.total else None
    shown.on_estimate = on_estimate
    return shown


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
