"""Settings that a head, a backbone or a task declares, as the fields of a dataclass."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

from vidjax.base.errors import UserError

Settings = TypeVar("Settings")


class Range(NamedTuple):
    low: float
    high: float
    wording: str

    def check(self, key: str, value: float) -> None:
        if not self.low <= value <= self.high:
            raise UserError(f"{key} must be {self.wording}, not {value}.")


AT_LEAST_0 = Range(0, 1e9, "at least 0")
AT_LEAST_1 = Range(1, 1e9, "at least 1")
ABOVE_0 = Range(math.ulp(0), 1e38, "above 0")
BELOW_1 = Range(0, math.nextafter(1, 0), "from 0 to below 1")
FRACTION = Range(ABOVE_0.low, BELOW_1.high, "above 0 and below 1")


def setting(default: Any, allowed: Range) -> Any:
    """Declares a field that a config may set only within a range."""
    return dataclasses.field(default=default, metadata={"allowed": allowed})


def defaults(declaration: Any) -> dict[str, Any]:
    """Returns the fields that a config can set. Those without a default follow from the data."""
    fields = dataclasses.fields(declaration)
    return {f.name: f.default for f in fields if f.default is not dataclasses.MISSING}


def fill(
    declaration: type[Settings], values: Mapping[str, Any], section: str, **given: Any
) -> Settings:
    """Returns a dataclass with those `values` of a config's `section` that it declares."""
    chosen = {name: values[name] for name in defaults(declaration) if values.get(name) is not None}
    for field in dataclasses.fields(declaration):  # type: ignore[arg-type]
        if field.name in chosen and "allowed" in field.metadata:
            field.metadata["allowed"].check(f"{section}.{field.name}", chosen[field.name])
        if isinstance(chosen.get(field.name), list):  # as JSON holds a tuple
            chosen[field.name] = tuple(chosen[field.name])
    return declaration(**chosen, **given)
