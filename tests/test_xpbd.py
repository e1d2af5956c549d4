import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_bvp

from vidjax.cloth.solvers import xpbd
from vidjax.cloth.solvers.forces import GRAVITY
from vidjax.cloth.wild import takes

ROWS, COLUMNS, SPACING = 21, 5, 0.05
# Steps in a tick, and iterations in a step. The first has the longest step that is allowed.
SOLVERS = [(15, 1), (15, 4), (40, 1)]
MATERIALS = takes.SOFTEST * 3.0 ** np.arange(6)


def strips(stretch, bending, direction, pinned_rows, damping):
    down, across = SPACING * np.indices((ROWS, COLUMNS))
    start = np.stack([across, direction[0] * down, direction[1] * down])
    each = np.ones(len(MATERIALS))
    pinned = np.broadcast_to(np.arange(ROWS)[:, None, None] < pinned_rows, (ROWS, COLUMNS, 6))
    return xpbd.Cloths(
        stretch * each,
        bending * each,
        damping * each,
        start[..., None] * each,
        pinned,
        jnp.zeros((3, 6)),
        0 * each,
    )


def tip(cloths, solver, seconds=4):
    """Returns the middle of each strip's free end, as [cloths, ticks, 3]."""
    path = xpbd.simulate(cloths, SPACING, 4 * xpbd.TICKS_PER_SECOND, *solver)
    return np.asarray(path)[:, : int(seconds * xpbd.TICKS_PER_SECOND), :, -3]


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_hanging_strip_stretches_as_the_closed_form_says(solver):
    hanging = strips(MATERIALS, takes.BENDING_PER_STRETCH * MATERIALS, (-1, 0), 1, damping=8)
    extension = -tip(hanging, solver)[:, -1, 1] - 1
    np.testing.assert_allclose(extension, GRAVITY / (2 * MATERIALS), rtol=0.03)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_strip_bounces_at_the_frequency_of_a_rod(solver):
    heights = tip(strips(MATERIALS, 0, (-1, 0), 1, damping=0), solver)[:, :, 1]
    for height, stretch in zip(heights[:4], MATERIALS, strict=False):
        spectrum = np.abs(np.fft.rfft(height - height.mean(), 24000))
        assert spectrum.argmax() / 100 == pytest.approx(np.sqrt(stretch) / 4, rel=0.03)


def elastica(weight):
    """Returns the droop of a cantilever of unit length, for weight = g L³ / B."""

    def slopes(s, y):
        return np.stack([y[1], -weight * (1 - s) * np.cos(y[0]), np.sin(y[0])])

    s = np.linspace(0, 1, 50)
    found = solve_bvp(slopes, lambda a, b: [a[0], b[1], a[2]], s, np.zeros((3, 50)))
    return found.y[2, -1]


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_cantilever_droops_as_the_closed_forms_say(solver):
    # The clamp lies midway between the last two rows that are held.
    length = (ROWS - 1 - 10.5) * SPACING
    weights = np.array([0.3, 0.5, 1, 2, 5, 10])
    bending = GRAVITY * length**3 / weights
    cantilevers = strips(2000, bending, (0, 1), 12, damping=8)
    steps = 2 * solver[0]
    assert 1 / (steps * xpbd.TICKS_PER_SECOND) < xpbd.longest_step(2000, bending[0], SPACING)
    droop = -tip(cantilevers, (steps, solver[1]))[:, -1, 1] / length
    np.testing.assert_allclose(droop[:2], weights[:2] / 8, rtol=0.03)
    np.testing.assert_allclose(droop, list(map(elastica, weights)), rtol=0.03)


def test_a_swing_is_the_same_whatever_the_solver():
    swinging = strips(MATERIALS, takes.BENDING_PER_STRETCH * MATERIALS, (0, 1), 2, damping=0.5)
    first, *others = (tip(swinging, solver, seconds=1) for solver in SOLVERS)
    between_materials = np.abs(np.diff(first, axis=0)).max(axis=(1, 2)).min()
    for other in others:
        assert np.abs(other - first).max() < min(0.01, between_materials / 4)
