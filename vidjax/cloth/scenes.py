"""How a cloth starts, and what holds it or stands in its way. Up is +y."""

import dataclasses
import random

import numpy as np
from jaxtyping import Bool, Float

from vidjax.cloth.mesh import Mesh

FRICTION = 0.8


@dataclasses.dataclass(frozen=True)
class Sphere:
    centre: tuple[float, float, float]
    radius: float


@dataclasses.dataclass(frozen=True, eq=False)
class Scene:
    mesh: Mesh
    start: Float[np.ndarray, "3 particles"]
    pinned: Bool[np.ndarray, " particles"]
    sphere: Sphere | None = None
    floor: float = -np.inf  # its height
    friction: float = FRICTION

    @property
    def ball_radius(self) -> float:
        return 0.0 if self.sphere is None else self.sphere.radius


def creases(mesh: Mesh, dice: random.Random, depth: float) -> Float[np.ndarray, " particles"]:
    """Returns slight waves to lay over the cloth. A perfectly flat sheet never starts to buckle."""
    u, v = mesh.uv.T
    phases = [dice.uniform(-8, 8) * u + dice.uniform(-8, 8) * v + n for n in range(6)]
    return depth * np.sin(phases).sum(axis=0)
