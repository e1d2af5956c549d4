"""Woven cloth as a grid of threads, stepped explicitly. Gravity and the cloth's side are 1.

Each thread is a chain of stiff springs. Each cell resists shear through the difference of its
diagonals, which leaves it free to fold, so the mesh does not lock. Bending is the energy of an
orthotropic plate, and has nothing to do with either.

The particles of all the cloths of a batch lie in one line, with x, y and z in separate arrays, and
a neighbour is a fixed offset away. A CPU steps that four times as fast as a grid.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from vidjax.base import compiling
from vidjax.cloth.scenes import Scene

# The tension that would double a thread's length. Hung by a hem, a swatch grows by 0.03%.
STRETCH = 1500.0
TICK = 0.02  # The air's force and the damping are renewed once a tick.
CLEARANCE = 0.005  # between particles and what they lie on, so that their faces clear it too
_CONTACTS_A_TICK = 5
_VISCOSITY = 0.25  # in steps: how far ahead the elastic forces look, which damps the fastest waves
_REPULSION = 1500.0  # between two parts of a cloth, for each unit by which they are too close

Line = Float[Array, " particles"]


class Material(NamedTuple):
    bending_length: float  # the geometric mean of the warp's and the weft's
    warp_over_weft: float = 1.0  # the ratio of their bending lengths
    twist: float = 1.0  # the rigidity against twisting, over that of an isotropic plate
    shear: float = 8.0  # the modulus, at small angles
    jamming: float = 12.0  # Sheared far, threads press on each other with this times shear^5.
    damping: float = 0.5  # the rate at which the swatch's parts come to move together
    air: float = 0.5  # the air's pressure on a face that moves at unit speed
    drag: float = 0.05  # the rate at which all motion slows

    @property
    def rigidities(self) -> tuple[float, float, float]:
        """Returns those of the warp, of the weft and against twisting."""
        mean, ratio = self.bending_length**3, self.warp_over_weft**1.5
        return mean * ratio, mean / ratio, mean * self.twist


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Xyz:
    """A vector for each particle."""

    x: Line
    y: Line
    z: Line

    def __iter__(self) -> Iterator[Line]:
        return iter((self.x, self.y, self.z))

    def __add__(self, other: "Xyz") -> "Xyz":
        return jax.tree.map(jnp.add, self, other)

    def __sub__(self, other: "Xyz") -> "Xyz":
        return jax.tree.map(jnp.subtract, self, other)

    def __mul__(self, factor: Any) -> "Xyz":
        return Xyz(self.x * factor, self.y * factor, self.z * factor)

    def dot(self, other: "Xyz") -> Line:
        return self.x * other.x + self.y * other.y + self.z * other.z

    def cross(self, other: "Xyz") -> "Xyz":
        (a, b, c), (d, e, f) = self, other
        return Xyz(b * f - c * e, c * d - a * f, a * e - b * d)

    def inverse_length(self) -> Line:
        return jax.lax.rsqrt(self.dot(self) + 1e-18)


class Weave(NamedTuple):
    """The stiffness of the link, cell or hinge at each particle, and 0 where there is none."""

    weft: Line  # to the next particle across
    warp: Line  # to the next one down
    shear: Line
    jamming: Line
    weft_bending: Line
    warp_bending: Line
    twist: Line


class Surroundings(NamedTuple):
    """What acts on each particle from outside."""

    inverse_mass: Line  # 0 where it is pinned
    damping: Line
    air: Line
    drag: Line
    ball_radius: Line  # of a ball at the origin
    floor: Line
    friction: Line


@dataclasses.dataclass(frozen=True)
class Grid:
    """The shape of each cloth, and the way to a particle's neighbours."""

    rows: int
    columns: int
    spacing: float

    @property
    def reach(self) -> int:
        return self.columns + 1

    def near(self, values: Any, down: int = 0, across: int = 0) -> Any:
        """Returns each particle's neighbour. The line loses `reach` particles at either end."""
        offset = down * self.columns + across
        return jax.tree.map(lambda a: a[self.reach + offset : len(a) - self.reach + offset], values)

    def padded(self, values: Any, times: int = 2) -> Any:
        """Returns the line with room to take neighbours so many times."""
        return jax.tree.map(lambda a: jnp.pad(a, times * self.reach), values)

    def by_cloth(self, values: Line) -> Float[Array, "cloths particles"]:
        return values.reshape(-1, self.rows * self.columns)


def elastic_force(grid: Grid, weave: Weave, padded: Xyz) -> Xyz:
    """Returns the force on each particle, given the padded positions."""
    near = grid.near
    here, right, below = near(padded), near(padded, 0, 1), near(padded, 1, 0)
    opposite = near(padded, 1, 1)

    # Each tension is over its link's length, so that it multiplies the link itself.
    weft = weave.weft * (1 - grid.spacing * (right - here).inverse_length())
    warp = weave.warp * (1 - grid.spacing * (below - here).inverse_length())
    falling, rising = ((a - b).dot(a - b) for a, b in [(opposite, here), (below, right)])
    sine = (falling - rising) / (falling + rising + 1e-12)  # of the angle of shear
    shear = sine * (weave.shear + weave.jamming * sine**4)

    weft_moment = (right + near(padded, 0, -1) - here * 2) * weave.weft_bending
    warp_moment = (below + near(padded, -1, 0) - here * 2) * weave.warp_bending
    torsion = (opposite + here - right - below) * weave.twist

    def link(down: int, across: int) -> Xyz:
        return near(near(padded, down, across)) - near(here)

    threads = link(0, 1) * near(weft) + link(0, -1) * near(weft, 0, -1)
    threads += link(1, 0) * near(warp) + link(-1, 0) * near(warp, -1, 0)
    diagonals = link(1, 1) * near(shear) + link(-1, -1) * near(shear, -1, -1)
    diagonals -= link(1, -1) * near(shear, 0, -1) + link(-1, 1) * near(shear, -1, 0)
    bending = near(weft_moment) * 2 - near(weft_moment, 0, 1) - near(weft_moment, 0, -1)
    bending += near(warp_moment) * 2 - near(warp_moment, 1, 0) - near(warp_moment, -1, 0)
    bending += near(torsion, 0, -1) + near(torsion, -1, 0) - near(torsion) - near(torsion, -1, -1)
    return threads + diagonals + bending


def outside_acceleration(grid: Grid, weave: Weave, around: Surroundings, x: Xyz, v: Xyz) -> Xyz:
    """Returns what gravity, the air and the damping do to each particle."""
    near, padded = grid.near, grid.padded(x, 1)

    def tangent(links: Line, down: int, across: int) -> Xyz:
        ahead = (near(padded, down, across) - x) * (near(links) > 0)
        return ahead + (x - near(padded, -down, -across)) * (near(links, -down, -across) > 0)

    def mean(values: Line) -> Line:
        return jnp.repeat(grid.by_cloth(values).mean(axis=1), grid.rows * grid.columns)

    normal = tangent(weave.weft, 0, 1).cross(tangent(weave.warp, 1, 0))
    normal *= normal.inverse_length()
    pressure = around.air * normal.dot(v) * jnp.sqrt(v.dot(v))
    slowing = normal * pressure + (v - jax.tree.map(mean, v)) * around.damping + v * around.drag
    return Xyz(-slowing.x, -slowing.y - 1, -slowing.z)


def repulsion(grid: Grid, x: Xyz) -> Xyz:
    """Returns the acceleration that keeps distant parts of a cloth a cell apart."""
    row, column = np.divmod(np.arange(grid.rows * grid.columns), grid.columns)
    are_distant = np.hypot(row - row[:, None], column - column[:, None]) > 2
    apart = jax.tree.map(lambda a: grid.by_cloth(a)[:, :, None] - grid.by_cloth(a)[:, None], x)
    overlap = jnp.maximum(grid.spacing * apart.inverse_length() - 1, 0) * are_distant
    return jax.tree.map(lambda a: _REPULSION * (a * overlap).sum(axis=2).ravel(), apart)


def contact(around: Surroundings, before: Xyz, after: Xyz) -> Xyz:
    """Returns the correction that keeps a move clear of the ball and the floor, with friction."""
    pushed = after * jnp.maximum(around.ball_radius * after.inverse_length() - 1, 0)
    pushed = Xyz(pushed.x, pushed.y + jnp.maximum(around.floor - after.y, 0), pushed.z)
    inverse_depth, travel = pushed.inverse_length(), after - before
    normal = pushed * inverse_depth
    sliding = travel - normal * travel.dot(normal)
    held = jnp.minimum(around.friction * sliding.inverse_length() / inverse_depth, 1)
    return pushed - sliding * jnp.where(inverse_depth < 1e8, held, 0)


@functools.partial(
    jax.jit,
    static_argnames=("grid", "records", "self_collision"),
    compiler_options=compiling.WIDE_VECTORS,
)
def _integrate(
    grid: Grid,
    weave: Weave,
    around: Surroundings,
    start: Xyz,
    records: int,
    ticks_a_record: int,
    steps_a_contact: int,
    self_collision: bool,
) -> Xyz:
    """Returns the positions at the start of each record, released from rest."""
    weave, is_free = grid.padded(weave, 1), around.inverse_mass > 0
    dt = TICK / (_CONTACTS_A_TICK * steps_a_contact)

    def inner(padded: Xyz) -> Xyz:
        return grid.near(grid.near(padded))

    def step(outside: Xyz, _: int, state: tuple[Xyz, Xyz]) -> tuple[Xyz, Xyz]:
        x, v = state
        faster = v + (elastic_force(grid, weave, x) * around.inverse_mass + outside) * dt
        return x + grid.padded(faster + (faster - v) * _VISCOSITY) * dt, faster

    def tick(_: int, state: tuple[Xyz, Xyz]) -> tuple[Xyz, Xyz]:
        outside = outside_acceleration(grid, weave, around, inner(state[0]), state[1])
        outside *= is_free

        def move_and_collide(_: int, state: tuple[Xyz, Xyz]) -> tuple[Xyz, Xyz]:
            held = outside
            if self_collision:
                # A spring's force that is held from the start of a move would feed the motion.
                ahead = inner(state[0]) + state[1] * (TICK / _CONTACTS_A_TICK)
                held += repulsion(grid, ahead) * is_free
            x, v = jax.lax.fori_loop(0, steps_a_contact, functools.partial(step, held), state)
            correction = contact(around, inner(state[0]), inner(x))
            return x + grid.padded(correction), v + correction * (_CONTACTS_A_TICK / TICK)

        return jax.lax.fori_loop(0, _CONTACTS_A_TICK, move_and_collide, state)

    def record(state: tuple[Xyz, Xyz], _: None) -> tuple[tuple[Xyz, Xyz], Xyz]:
        return jax.lax.fori_loop(0, ticks_a_record, tick, state), inner(state[0])

    return jax.lax.scan(record, (grid.padded(start), start * 0), length=records)[1]


def longest_step(material: Material, spacing: float) -> float:
    """Returns the longest stable time step, from the frequency of the grid's fastest wave."""
    warp, weft, twist = material.rigidities
    # Sheared flat, the warp and the weft would pull the same way.
    in_plane = 8 * STRETCH / spacing**2
    bending = 16 * (warp + weft + 2 * twist) / spacing**4
    return 1.9 / math.sqrt((1 + 2 * _VISCOSITY) * (in_plane + bending))


def simulate(
    materials: Sequence[Material],
    scenes: Sequence[Scene],
    times: Float[np.ndarray, " records"],
    self_collision: bool = False,
) -> Float[np.ndarray, "cloths records 3 particles"]:
    """Returns each cloth's particles at `times`, which start at 0 and are whole ticks apart."""
    side = scenes[0].mesh.side
    grid = Grid(side, side, 1 / (side - 1))
    weaves = [_weave(grid, material) for material in materials]
    arounds = [_surroundings(grid, *pair) for pair in zip(materials, scenes, strict=True)]
    lines = list(zip(weaves, arounds, (Xyz(*scene.start) for scene in scenes), strict=True))
    weave, around, start = jax.tree.map(lambda *parts: np.concatenate(parts, dtype="f4"), *lines)
    longest = min(longest_step(material, grid.spacing) for material in materials)
    steps_a_contact = math.ceil(TICK / _CONTACTS_A_TICK / longest)
    ticks_a_record = round(times[1] / TICK)
    path = _integrate(
        grid, weave, around, start, len(times), ticks_a_record, steps_a_contact, self_collision
    )
    return np.stack(list(path), 1).reshape(len(times), 3, len(scenes), -1).transpose(2, 0, 1, 3)


def _shares(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns, along a thread, the share of a cell at each particle, link and hinge."""
    place = np.arange(count)
    is_inner = (place > 0) & (place < count - 1)
    return np.where(is_inner, 1, 0.5), place < count - 1, is_inner


def _weave(grid: Grid, material: Material) -> Weave:
    (rows, links_down, hinges_down) = _shares(grid.rows)
    (columns, links_across, hinges_across) = _shares(grid.columns)
    warp, weft, twist = np.array(material.rigidities) / grid.spacing**2
    cells = np.outer(links_down, links_across).ravel()
    return Weave(
        weft=STRETCH * np.outer(rows, links_across).ravel(),
        warp=STRETCH * np.outer(links_down, columns).ravel(),
        shear=material.shear / 2 * cells,
        jamming=material.jamming / 2 * cells,
        weft_bending=weft * np.outer(rows, hinges_across).ravel(),
        warp_bending=warp * np.outer(hinges_down, columns).ravel(),
        twist=2 * twist * cells,
    )


def _surroundings(grid: Grid, material: Material, scene: Scene) -> Surroundings:
    mass = grid.spacing**2 * np.outer(_shares(grid.rows)[0], _shares(grid.columns)[0]).ravel()
    radius = 0 if scene.sphere is None else scene.sphere.radius + CLEARANCE
    uniform = (material.damping, material.air, material.drag, radius, scene.floor + CLEARANCE)
    return Surroundings(
        ~scene.pinned / mass, *(np.full_like(mass, value) for value in (*uniform, scene.friction))
    )
