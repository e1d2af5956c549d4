"""Looking up a backbone, head or builder by the name that a config gives."""

from collections.abc import Mapping
from typing import TypeVar

from vidjax.errors import UserError

T = TypeVar("T")


def look_up(registry: Mapping[str, T], name: str, kind: str) -> T:
    if name not in registry:
        raise UserError(f"There is no {kind} named {name!r}. Choose from: {', '.join(registry)}.")
    return registry[name]
