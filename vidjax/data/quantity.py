"""A number behind the classes, which a model estimates beside them."""

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float, Int

if TYPE_CHECKING:
    from vidjax.data.examples import Example

Numbers = Float[np.ndarray, "..."]

# The model scores this many bins within each class, which gives it a whole distribution.
BINS_PER_CLASS = 8


@dataclasses.dataclass(frozen=True)
class Quantity:
    """The classes, in their order, are equal bands of its logarithm from `low` to `high`."""

    name: str  # among the examples' parameters
    unit: str
    low: float
    high: float

    def of(self, examples: Iterable["Example"]) -> Numbers:
        return np.array([example.parameters[self.name] for example in examples])

    def position(self, values: Numbers) -> Numbers:
        """Returns where values lie on the logarithmic scale, from 0 to 1."""
        return np.log(values / self.low) / np.log(self.high / self.low)

    def value(self, positions: Numbers) -> Numbers:
        return self.low * (self.high / self.low) ** positions

    def bin(self, values: Numbers, classes: int) -> Int[np.ndarray, " ..."]:
        bins = classes * BINS_PER_CLASS
        return np.clip(self.position(values) * bins, 0, bins - 1).astype(np.int32)
