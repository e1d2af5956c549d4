"""Vector algebra with x, y and z on the first axis, which leaves the long axes for SIMD lanes."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Vectors = Float[Array, "3 ..."]
Scalars = Float[Array, "..."]


def dot(a: Vectors, b: Vectors) -> Scalars:
    # Spelled out because XLA fuses this with its neighbours, and does not fuse a sum.
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def cross(a: Vectors, b: Vectors) -> Vectors:
    return jnp.cross(a, b, axis=0)


def length(a: Vectors) -> Scalars:
    """Returns a length that is never quite zero, and so is safe to divide by."""
    return jnp.sqrt(dot(a, a) + 1e-18)


def inverse_length(a: Vectors) -> Scalars:
    return jax.lax.rsqrt(dot(a, a) + 1e-18)


def unit(a: Vectors) -> Vectors:
    return a * inverse_length(a)
