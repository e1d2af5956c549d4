"""A scale on which numbers of any size and skew are spread evenly."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Self

import numpy as np
import scipy
from jaxtyping import Float

Numbers = Float[np.ndarray, " clips"]

_KNOTS = 11


@dataclasses.dataclass(frozen=True)
class Scale:
    """Puts evenly spaced quantiles at positions from 0 to 1, and is linear between and beyond."""

    quantiles: Sequence[float]

    @classmethod
    def of(cls, values: Numbers, trimmed: float = 0) -> Self:
        """`trimmed` is the share of the values, at each end, that lies beyond the scale."""
        return cls(np.quantile(values, np.linspace(trimmed, 1 - trimmed, _KNOTS)).tolist())

    def position(self, values: Numbers) -> Numbers:
        return self._to_positions(values)

    def value(self, positions: Numbers) -> Numbers:
        """Adds up the rise along each segment, since JAX cannot trace SciPy's splines."""
        values, knots = self._knots()
        slopes = np.diff(values) / np.diff(knots)
        starts, ends = [-np.inf, *knots[1:-1]], [*knots[1:-1], np.inf]
        covered = positions[..., None].clip(np.array(starts), np.array(ends)) - knots[:-1]
        return values[0] + (covered * slopes).sum(axis=-1)

    @functools.cached_property
    def _to_positions(self) -> "scipy.interpolate.BSpline":
        """Is kept, since training asks for every example's position by itself."""
        return scipy.interpolate.make_interp_spline(*self._knots(), k=1)

    def _knots(self) -> tuple[Numbers, Numbers]:
        """Equal quantiles, as of a count that is mostly 0, share the mean of their positions."""
        values, ties = np.unique(self.quantiles, return_inverse=True)
        if len(values) == 1:
            return values[0] + np.array([0, abs(values[0]) or 1]), np.array([0.5, 1])
        return values, np.bincount(ties, np.linspace(0, 1, len(ties))) / np.bincount(ties)
