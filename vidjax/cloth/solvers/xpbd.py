"""Extended Position-Based Dynamics (Macklin et al., 2016) for a batch of cloths, in SI units.

Masses, forces and stiffnesses are all divided by the cloth's mass per square metre. Up is +y.
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from vidjax.cloth.solvers.forces import GRAVITY, face_force, friction
from vidjax.cloth.vectors import Scalars, cross, inverse_length, length, unit

TICKS_PER_SECOND = 240  # The air's force is renewed, and the positions recorded, once a tick.
AREAL_DENSITY = 0.3  # kg/m², which only the air can tell
SHEAR = 0.15  # a diagonal spring's stiffness, as a share of a thread's
CLEARANCE = 0.012  # between particles and a ball, in metres, so that their faces clear it too
# Constraints that share particles are solved all at once, and would overshoot without this. It
# slows the iterations, and leaves their result as it is.
_CROWDING = 1.5

Grid = Float[Array, "3 rows columns cloths"]
PerCloth = Float[Array, " cloths"]


class Cloths(NamedTuple):
    """Each cloth's material and surroundings."""

    stretch: PerCloth  # m²/s²: the tension that would double its length
    bending: PerCloth  # m⁴/s²: the flexural rigidity
    damping: PerCloth  # 1/s
    start: Grid
    pinned: Bool[Array, "rows columns cloths"]
    wind: Float[Array, "3 cloths"]  # m/s
    gust_phase: PerCloth
    ball_radius: PerCloth | None = None  # of a ball at the origin


class Stencil(NamedTuple):
    """A kind of constraint: a weighted sum of neighbours, which should have the length `rest`."""

    taps: tuple[tuple[int, int, int], ...]  # row, column, weight
    rest: float  # in particle spacings. At 0, each of x, y and z is a constraint of its own.
    share: float  # of the stretch stiffness, or at rest 0 of the bending stiffness

    def gather(self, x: Array) -> Array:
        return sum(weight * part for weight, part in self._windows(x))  # type: ignore[return-value]

    def scatter(self, pull: Grid) -> Grid:
        """Returns the transpose of `gather`: what each particle gets of the constraints' pulls."""
        down, across = self.reach
        # Padded once and then cut, since a pad for each tap is four times as slow on a CPU.
        padded = jnp.pad(pull, [(0, 0), (down, down), (across, across), (0, 0)])
        mirrored = tuple((down - row, across - column, w) for row, column, w in self.taps)
        return self._replace(taps=mirrored).gather(padded)

    def inverse_mass(self, of_particles: Scalars) -> Scalars:
        return sum(w**2 * part for w, part in self._windows(of_particles))  # type: ignore[return-value]

    @property
    def reach(self) -> tuple[int, int]:
        return max(tap[0] for tap in self.taps), max(tap[1] for tap in self.taps)

    def _windows(self, x: Array) -> list[tuple[int, Array]]:
        rows, columns = (
            size - reach for size, reach in zip(x.shape[-3:-1], self.reach, strict=True)
        )
        return [(w, x[..., r : r + rows, c : c + columns, :]) for r, c, w in self.taps]


# The diagonals bear part of a pull, so the threads get a little less than the whole stiffness.
_THREAD = (1 + SHEAR) / (1 + 2 * SHEAR)
STENCILS = (
    Stencil(((0, 0, -1), (0, 1, 1)), 1, _THREAD),
    Stencil(((0, 0, -1), (1, 0, 1)), 1, _THREAD),
    Stencil(((0, 0, -1), (1, 1, 1)), math.sqrt(2), _THREAD * SHEAR),
    Stencil(((0, 1, -1), (1, 0, 1)), math.sqrt(2), _THREAD * SHEAR),
    # A plate's energy: half its rigidity times x_uu² + x_vv² + 2 x_uv².
    Stencil(((0, 0, 1), (0, 1, -2), (0, 2, 1)), 0, 1),
    Stencil(((0, 0, 1), (1, 0, -2), (2, 0, 1)), 0, 1),
    Stencil(((0, 0, 1), (0, 1, -1), (1, 0, -1), (1, 1, 1)), 0, 2),
)


Solving = tuple[Grid, tuple[Array, ...], Grid]  # predicted positions, tensions, their acceleration


class State(NamedTuple):
    positions: Grid
    velocities: Grid
    tensions: tuple[Array, ...]  # for each stencil; the paper's -λ / Δt²
    elastic: Grid  # the acceleration that the tensions cause


def update_tension(
    tension: Scalars, error: Scalars, stiffness: Scalars, inverse_mass: Scalars, dt: float
) -> Scalars:
    """Returns a constraint's force after one iteration: the paper's equation 18, over -Δt²."""
    resistance = 1 + _CROWDING * stiffness * inverse_mass * dt**2
    return tension + (stiffness * error - tension) / resistance


def longest_step(stretch: float, bending: float, spacing: float) -> float:
    """Returns the longest time step at which solving all constraints at once is stable."""
    return 0.55 * spacing / math.sqrt(stretch + 16 * bending / spacing**2)


def air_acceleration(cloths: Cloths, x: Grid, velocities: Grid, time: Scalars) -> Grid:
    down, across = jnp.gradient(x, axis=(1, 2))
    east, up, north = cloths.wind[:, None, None]
    phase = 7 * x[0] + 3 * x[1] + 2 * x[2] - 14 * time + cloths.gust_phase
    swerve = 0.3 * jnp.sin(phase) + 0.15 * jnp.sin(3 * time + 5 * cloths.gust_phase)
    wind = jnp.stack([east - swerve * north, up + 0 * swerve, north + swerve * east])
    return face_force(unit(cross(down, across)), velocities - wind) / AREAL_DENSITY


def collide(x: Grid, travel: Grid, radius: PerCloth) -> Grid:
    """Returns a step's travel, kept outside the ball and slowed by its friction."""
    pushed = (x + travel) * jnp.maximum((radius + CLEARANCE) * inverse_length(x + travel) - 1, 0)
    return travel + pushed + friction(travel + pushed, pushed)


def step(
    cloths: Cloths, spacing: float, dt: float, iterations: int, state: State, outside: Grid
) -> State:
    """Returns the state one time step later, given the acceleration by gravity and the air.

    The iterations start from the last step's tensions. So the stiffness is exact after any number
    of them, where starting from zero would leave a stiff cloth too soft.
    """
    x, velocities, tensions, elastic = state
    shape = cloths.pinned.shape[:2]
    inverse_mass = ~cloths.pinned / (spacing**2 * _coverage(shape, (0, 0)))
    coasting = ~cloths.pinned * (velocities + dt * outside) / (1 + dt * cloths.damping)

    def iterate(_: int, solving: Solving) -> Solving:
        guess, tensions = solving[:2]
        updated, force = [], jnp.zeros_like(x)
        for stencil, tension in zip(STENCILS, tensions, strict=True):
            span = stencil.gather(guess)
            modulus = cloths.stretch if stencil.rest else cloths.bending / spacing**2
            stiffness = modulus * stencil.share * _coverage(shape, stencil.reach)
            error = length(span) - stencil.rest * spacing if stencil.rest else span
            tension = update_tension(
                tension, error, stiffness, stencil.inverse_mass(inverse_mass), dt
            )
            force -= stencil.scatter(tension * unit(span) if stencil.rest else tension)
            updated.append(tension)
        return predict(inverse_mass * force), tuple(updated), inverse_mass * force

    def predict(elastic: Grid) -> Grid:
        return x + dt * (coasting + dt * elastic)

    # Unrolled, XLA would compute the prediction anew for each tap, at three times the cost.
    _, tensions, elastic = jax.lax.fori_loop(
        0, iterations, iterate, (predict(elastic), tensions, elastic)
    )
    # Velocity comes from the travel itself: a difference of positions would be mostly rounding.
    travel = dt * (coasting + dt * elastic)
    if cloths.ball_radius is not None:
        travel = collide(x, travel, cloths.ball_radius)
    return State(x + travel, travel / dt, tensions, elastic)


@functools.partial(jax.jit, static_argnames=("spacing", "ticks"))
def simulate(
    cloths: Cloths, spacing: float, ticks: int, steps_per_tick: int, iterations: int
) -> Float[Array, "cloths ticks 3 particles"]:
    """Returns where the particles are at the start of each tick, released from rest."""
    advance = functools.partial(
        step, cloths, spacing, 1 / (TICKS_PER_SECOND * steps_per_tick), iterations
    )

    def tick(state: State, time: Scalars) -> tuple[State, Grid]:
        outside = air_acceleration(cloths, state.positions, state.velocities, time)
        outside = outside.at[1].add(-GRAVITY)
        after = jax.lax.fori_loop(0, steps_per_tick, lambda _, s: advance(s, outside), state)
        return after, state.positions

    zero = jnp.zeros_like(cloths.start)
    slack = tuple(stencil.gather(zero[0] if stencil.rest else zero) for stencil in STENCILS)
    start = State(cloths.start, zero, slack, zero)
    _, path = jax.lax.scan(tick, start, jnp.arange(ticks) / TICKS_PER_SECOND)
    return jnp.moveaxis(path, -1, 0).reshape(path.shape[-1], ticks, 3, -1)


def _coverage(
    shape: tuple[int, ...], reach: tuple[int, int]
) -> Float[np.ndarray, "rows columns 1"]:
    """Returns the cells' worth of cloth that each place of a stencil stands for: half on a hem."""
    down, across = (np.ones(size - far, np.float32) for size, far in zip(shape, reach, strict=True))
    for line, far in zip((down, across), reach, strict=True):
        line[[0, -1]] = 1 if far else 0.5
    return np.outer(down, across)[..., None]
