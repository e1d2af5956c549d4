"""Gravity, the air and friction, in SI units."""

import jax.numpy as jnp

from vidjax.cloth.scenes import FRICTION
from vidjax.cloth.vectors import Vectors, dot, length, unit

GRAVITY = 9.81
AIR_DENSITY = 1.2
DRAG, LIFT = 1.0, 0.8


def face_force(normal_area: Vectors, velocity: Vectors) -> Vectors:
    """Returns drag and lift on a flat face that moves through the air with `velocity`."""
    heading, normal = unit(velocity), unit(normal_area)
    cosine = dot(normal, heading)
    pressure = 0.5 * AIR_DENSITY * dot(velocity, velocity) * length(normal_area)
    drag = -DRAG * jnp.abs(cosine) * heading
    lift = -LIFT * cosine * (normal - cosine * heading)
    return pressure * (drag + lift)


def friction(travel: Vectors, pushed: Vectors, coefficient: float = FRICTION) -> Vectors:
    """Returns Coulomb's correction to a step's `travel`, given how far contacts `pushed` back."""
    sliding = travel - dot(travel, unit(pushed)) * unit(pushed)
    return -sliding * jnp.minimum(coefficient * length(pushed) / length(sliding), 1)
