"""Position-Based Dynamics (Müller et al., 2007) for a batch of cloths. Up is +y."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from vidjax.cloth.mesh import Mesh
from vidjax.cloth.scenes import Scene, Sphere
from vidjax.cloth.solvers.forces import GRAVITY, face_force, friction
from vidjax.cloth.vectors import Scalars, Vectors, cross, dot, inverse_length, unit

THICKNESS = 0.1

Particles = Float[Array, "3 particles cloths"]
Wind = Callable[[Vectors, Scalars], Vectors]  # its velocity at some places and a time


class Settings(NamedTuple):
    """The paper's parameters, one value for each cloth."""

    stiffness: Float[Array, " cloths"]
    mass: Float[Array, " cloths"]  # of one particle
    damping: Float[Array, " cloths"]  # the share of velocity lost in a step
    time_step: Float[Array, " cloths"]
    iterations: Int[Array, " cloths"]


def project_distance(a: Vectors, b: Vectors, rest: Scalars, stiffness: Scalars) -> Vectors:
    """Returns the correction that moves `a` toward its rest distance from `b`."""
    return stiffness * (rest * inverse_length(a - b) - 1) * (a - b)


def stiffness_per_iteration(stiffness: Scalars, iterations: Int[Array, "..."]) -> Scalars:
    """Returns the k' that leaves an error of 1 - k after all the iterations."""
    return 1 - (1 - stiffness) ** (1 / iterations)


def air_force(mesh: Mesh, positions: Particles, velocities: Particles) -> Particles:
    """Returns each particle's third of the forces on its faces, for velocities through the air."""
    a, b, c = (positions[:, corner] for corner in mesh.triangles.T)
    velocity = velocities[:, mesh.triangles].mean(axis=2)
    # A face keeps its rest area, or soft cloth catches more wind as it stretches, and bursts.
    force = face_force(0.5 * unit(cross(b - a, c - a)), velocity)
    # Each particle gathers its faces' forces. A GPU would scatter them in another order each time.
    thirds = jnp.pad(force / 3, [(0, 0), (0, 1), (0, 0)])
    return functools.reduce(jnp.add, (thirds[:, faces] for faces in mesh.faces_around))


def clearance(mesh: Mesh, positions: Particles, sphere: Sphere) -> Float[Array, "particles cloths"]:
    """Returns how far from the sphere's centre particles must be for their faces to clear it."""
    edges = positions[:, None] - positions[:, mesh.partners[mesh.rest < 2]]
    # No point of a triangle is further from its nearest corner than its longest edge over root 3.
    return jnp.sqrt((sphere.radius + THICKNESS) ** 2 + dot(edges, edges).max(axis=0) / 3)


def push_out(positions: Particles, sphere: Sphere, radius: Scalars, floor: float) -> Particles:
    """Returns the nearest positions above the floor and `radius` from the sphere's centre."""
    offset = positions - jnp.array(sphere.centre)[:, None, None]
    positions += offset * jnp.maximum(radius * inverse_length(offset) - 1, 0)
    return jnp.maximum(positions, jnp.array([-jnp.inf, floor + THICKNESS, -jnp.inf])[:, None, None])


def step(
    scene: Scene,
    wind: Wind | None,
    settings: Settings,
    positions: Particles,
    velocities: Particles,
    time: Scalars,
) -> tuple[Particles, Particles]:
    """Returns positions and velocities one time step later."""
    mesh, dt = scene.mesh, settings.time_step
    free = jnp.asarray(~scene.pinned, jnp.float32)[:, None]
    acceleration = jnp.array([0, -GRAVITY, 0])[:, None, None]
    if wind is not None:
        through_air = velocities - wind(positions, time)
        acceleration += air_force(mesh, positions, through_air) / settings.mass
    velocities = free * (velocities + dt * acceleration) * (1 - settings.damping)

    # Masses are equal, so two free particles share a correction, and one beside a pin takes it all.
    shares = free / jnp.maximum(free + free[mesh.partners], 1)
    stiffness = stiffness_per_iteration(settings.stiffness, settings.iterations)
    radius = None if scene.sphere is None else clearance(mesh, positions, scene.sphere)
    unroll = jax.default_backend() != "cpu"  # A loop costs a GPU more than a round does.

    def collide(x: Particles) -> Particles:
        if scene.sphere is None or radius is None:
            return x
        return push_out(x, scene.sphere, radius, scene.floor)

    def solve_round(x: Particles, constraints: tuple[ArrayLike, ...]) -> tuple[Particles, None]:
        partner, rest, share = map(jnp.asarray, constraints)
        other = jnp.take(x, partner, axis=1, mode="clip")
        return x + project_distance(x, other, rest, share * stiffness), None

    def iterate(number: Array, state: tuple[Particles, Particles]) -> tuple[Particles, Particles]:
        before, pushed = state
        x, _ = jax.lax.scan(solve_round, before, (mesh.partners, mesh.rest, shares), unroll=unroll)
        clear, active = collide(x), number < settings.iterations
        return jnp.where(active, clear, before), pushed + active * (clear - x)

    start = (positions + dt * velocities, jnp.zeros_like(positions))
    moved, pushed = jax.lax.fori_loop(0, settings.iterations.max(), iterate, start)
    moved = collide(moved + friction(moved - positions, pushed, scene.friction))
    return moved, (moved - positions) / dt


@functools.partial(jax.jit, static_argnames=("scene", "steps", "wind"))
def simulate(
    scene: Scene, settings: Settings, steps: int, wind: Wind | None = None
) -> Float[Array, "cloths steps 3 particles"]:
    """Returns where the particles are at the start of each step, released from rest."""

    def advance(
        state: tuple[Particles, Particles], number: Array
    ) -> tuple[tuple[Array, Array], Array]:
        return step(scene, wind, settings, *state, number * settings.time_step), state[0]

    positions = jnp.repeat(jnp.asarray(scene.start, jnp.float32)[..., None], len(settings.mass), -1)
    _, path = jax.lax.scan(advance, (positions, jnp.zeros_like(positions)), jnp.arange(steps))
    return jnp.moveaxis(path, -1, 0)
