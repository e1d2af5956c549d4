"""What the commands have in common."""

import atexit
import dataclasses
import gc
from collections.abc import Generator, Sequence
from typing import Any

from vidjax.base import memory


@dataclasses.dataclass(frozen=True)
class Result:
    document: Any
    text: str
    failures: Sequence[object] = ()  # reported after the result, with a non-zero exit
    lines: Generator[str, None, None] | None = None  # printed as they come, in place of the rest


def start_jax() -> None:
    memory.keep_freed()
    _collect_seldom()
    from vidjax.base import hosts

    hosts.start()


def _collect_seldom() -> None:
    """Searching all that the imports have made for garbage takes a fifth of a short command."""
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 200)
    atexit.register(gc.freeze)
