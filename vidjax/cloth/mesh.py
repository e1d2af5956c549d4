"""A square cloth: its particles, triangles and distance constraints."""

import dataclasses
import functools

import numpy as np
from jaxtyping import Float, Int

# The (rows, columns) from a particle to the one that each kind of constraint ties it to.
STRETCH = ((0, 1), (1, 0))
SHEAR = ((1, 1), (1, -1))
BENDING = ((0, 2), (2, 0))


@dataclasses.dataclass(frozen=True, eq=False)
class Mesh:
    """A grid of particles one metre apart, in row order.

    The constraints come in rounds in which no particle has two partners, so that a round is solved
    all at once and still as Gauss-Seidel would. A particle with no partner is its own.
    """

    side: int
    uv: Float[np.ndarray, "particles 2"]  # across and down the cloth, from 0 to 1
    triangles: Int[np.ndarray, "triangles 3"]
    partners: Int[np.ndarray, "rounds particles"]
    rest: Float[np.ndarray, " rounds"]

    @property
    def length(self) -> float:
        return self.side - 1.0

    @functools.cached_property
    def faces_around(self) -> Int[np.ndarray, "6 particles"]:
        """Returns each particle's triangles in order, padded with the number after the last."""
        around = np.full((6, len(self.uv)), len(self.triangles), np.int32)
        found = np.zeros(len(self.uv), int)
        for number, corners in enumerate(self.triangles):
            around[found[corners], corners] = number
            found[corners] += 1
        return around


@functools.cache
def square(side: int) -> Mesh:
    grid = np.arange(side * side, dtype=np.int32).reshape(side, side)
    row, column = np.divmod(grid.ravel(), side)
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, :-1], grid[1:, 1:]
    triangles = np.stack([a, c, b, b, c, d], axis=-1).reshape(-1, 3)

    partners, rest = [], []
    for down, across in BENDING + SHEAR + STRETCH:
        for parity in (0, 1):
            along = row // down if down else column // across
            sign = np.where(along % 2 == parity, 1, -1)
            to_row, to_column = row + sign * down, column + sign * across
            inside = (to_row >= 0) & (to_row < side) & (to_column >= 0) & (to_column < side)
            partners.append(np.where(inside, to_row * side + to_column, grid.ravel()))
            rest.append(np.hypot(down, across))

    uv = np.stack([column, row], axis=-1) / (side - 1)
    return Mesh(side, uv, triangles, np.array(partners, np.int32), np.array(rest, np.float32))
