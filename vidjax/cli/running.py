"""What the commands have in common."""

import dataclasses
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
    from vidjax.base import hosts

    hosts.start()
