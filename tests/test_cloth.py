import dataclasses
import functools
import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from vidjax import read_video
from vidjax.cloth import camera, raster
from vidjax.cloth.paper import grid, scenes
from vidjax.cloth.paper.film import Film
from vidjax.cloth.paper.grid import Parameters
from vidjax.cloth.solvers import forces, pbd

CORNERS = [
    Parameters(*values)
    for values in itertools.product((0.1, 1.0), (10.0, 40.0), (0.001, 0.01), (0.01, 0.05), (5, 50))
]


@functools.cache
def corners(scene):
    """Returns the motion at every corner of the paper's grid, as [cloths, steps, 3, particles]."""
    return np.array(Film(scene_name=scene, mesh=16).simulate(CORNERS))


def simulate(scene, cloths, steps):
    settings = pbd.Settings(*map(jnp.array, zip(*map(dataclasses.astuple, cloths), strict=True)))
    return np.asarray(pbd.simulate(scene, settings, steps, scene.wind))


def mean_stretch(motion, side):
    positions = motion.reshape(-1, 3, side, side)
    return np.linalg.norm(np.diff(positions, axis=2), axis=1).mean()


@pytest.mark.parametrize("name", scenes.SCENES)
def test_no_grid_corner_blows_up_and_pins_stay_put(name):
    scene, motion = Film(scene_name=name, mesh=16).scene(), corners(name)
    assert np.abs(motion).max() < 6 * scene.mesh.length  # also false for NaN
    assert (motion[..., scene.pinned] == scene.start[:, scene.pinned].astype(np.float32)).all()
    assert scene.pinned.any() == (name != "collision")


@pytest.mark.parametrize("damping", [0.0, 0.01])
def test_free_fall_follows_the_closed_form(damping):
    scene = dataclasses.replace(scenes.make_scene("collision", 8, 0), sphere=None)
    heights = simulate(scene, [Parameters(0.5, damping=damping, time_step=0.02)], 50)[0, :, 1].mean(
        -1
    )
    n, kept = np.arange(50), 1 - damping
    steps = kept / damping * (n - kept * (1 - kept**n) / damping) if damping else n * (n + 1) / 2
    np.testing.assert_allclose(heights[0] - heights, 9.81 * 0.02**2 * steps, atol=2e-3)


def test_stiffer_cloth_stretches_less_whatever_the_iteration_count():
    cloths = [
        Parameters(k, damping=0.02, time_step=0.04, iterations=n)
        for n in (5, 50)
        for k in grid.CLASSES
    ]
    motion = simulate(scenes.make_scene("freefall", 12, 0), cloths, 400)
    few, many = np.reshape([mean_stretch(m[-50:], 12) - 1 for m in motion], (2, 5))
    assert (np.diff(few) < 0).all() and (np.diff(many) < 0).all()
    np.testing.assert_allclose(few[:3], many[:3], rtol=0.15)


def test_every_constraint_is_solved_once_and_no_round_shares_a_particle():
    mesh = scenes.square(9)
    pairs = [(a, b) for partners in mesh.partners for a, b in enumerate(partners) if a < b]
    assert len(pairs) == len(set(pairs)) == 2 * 9 * 8 + 2 * 8 * 8 + 2 * 9 * 7
    for partners, rest in zip(mesh.partners, mesh.rest, strict=True):
        assert (partners[partners] == np.arange(81)).all()
        distance = 8 * np.linalg.norm(mesh.uv - mesh.uv[partners], axis=1)
        np.testing.assert_allclose(distance[distance > 0], rest, rtol=1e-6)


def test_nothing_passes_through_the_sphere_or_the_floor():
    scene, motion = Film(scene_name="collision", mesh=16).scene(), corners("collision")[:, ::3]
    faces = (
        motion[..., scene.mesh.triangles] - np.array(scene.sphere.centre, np.float32)[:, None, None]
    )
    for weights in [(1, 0, 0), (0, 0.5, 0.5), (0.5, 0.5, 0), (0.5, 0, 0.5), (1 / 3,) * 3]:
        assert np.linalg.norm(faces @ np.float32(weights), axis=2).min() > scene.sphere.radius
    assert motion[:, :, 1].min() > 0
    # Friction holds every cloth on top.
    assert (motion[:, -1, 1].max(-1) > scene.sphere.centre[1] + 0.9 * scene.sphere.radius).all()


def test_friction_sticks_below_its_limit_and_slips_above():
    pushed = jnp.array([0.0, 1, 0])
    np.testing.assert_allclose(
        forces.friction(jnp.array([0.5, 0.2, 0]), pushed), [-0.5, 0, 0], atol=1e-6
    )
    np.testing.assert_allclose(
        forces.friction(jnp.array([3.0, 0, 0]), pushed), [-forces.FRICTION, 0, 0], atol=1e-6
    )


def test_a_face_feels_drag_against_its_motion_and_lift_across_it():
    velocity, pressure = jnp.array([10.0, 0, 0]), 0.5 * forces.AIR_DENSITY * 100
    force = functools.partial(forces.face_force, velocity=velocity)
    np.testing.assert_allclose(
        force(jnp.array([2.0, 0, 0])), [-2 * pressure * forces.DRAG, 0, 0], atol=1e-4
    )
    np.testing.assert_allclose(force(jnp.array([0.0, 1, 0])), 0, atol=1e-4)
    wing = jnp.array([-0.6, 0.8, 0])  # its leading edge is raised
    np.testing.assert_allclose(
        force(wing), pressure * np.array([-0.6 * forces.DRAG, 0.48 * forces.LIFT, 0]), rtol=1e-5
    )
    np.testing.assert_allclose(force(-wing), force(wing))


@pytest.mark.parametrize("name", scenes.SCENES)
def test_mass_matters_only_in_wind(name):
    light, heavy = (
        corners(name)[CORNERS.index(Parameters(0.1, m, 0.01, 0.05, 5))] for m in (10, 40)
    )
    if name == "aerodynamic":
        assert light[-200:, 1].mean() > heavy[-200:, 1].mean() + 1
    else:
        np.testing.assert_array_equal(light, heavy)


@pytest.mark.parametrize("name", scenes.SCENES)
def test_the_cloth_stays_in_view(name):
    for motion in corners(name):
        seen_from = scenes.backdrop(Film(scene_name=name, mesh=16).scene(), motion, 64).camera
        column, row, nearness = camera.project(seen_from, motion.swapaxes(0, 1).reshape(3, -1), 64)
        assert min(column.min(), row.min(), nearness.min()) > 0
        assert 63 > max(column.max(), row.max()) > 40


def test_the_nearest_triangle_wins_at_any_size():
    random = np.random.RandomState(0)
    triangles = np.float32([*random.uniform(-20, 70, (2, 40, 3)), random.uniform(1, 2, (40, 3))])
    numbers = np.float32(np.arange(40))[None, :, None].repeat(3, -1)
    found, depth = raster.rasterize(triangles, numbers, lambda n: jnp.round(n).astype(int), 50)
    row, column = np.indices((50, 50)).reshape(2, -1)
    system = np.stack([triangles[0], triangles[1], np.ones((40, 3))], axis=1)
    weights = np.linalg.solve(system, np.stack([column, row, np.ones(2500)])[None])
    nearness = np.where(weights.min(1) >= 0, np.einsum("tc,tcp->tp", triangles[2], weights), 0)
    assert np.mean(np.abs(depth.ravel() - nearness.max(0)) < 1e-3) > 0.98
    assert np.mean((found == nearness.argmax(0).reshape(50, 50))[depth > 0]) > 0.98


def test_even_the_most_stretched_cloth_has_no_holes_and_is_shaded():
    film = Film(scene_name="freefall", mesh=16, size=224, frames=16)
    motion = corners("freefall")[CORNERS.index(Parameters(0.1, 10, 0.01, 0.05, 5))]
    for frame in list(film.render(Parameters(0.5), motion))[4:]:
        cloth = (frame != frame[0, 0]).any(-1)
        assert cloth.sum() > 2000
        assert (ndimage.binary_fill_holes(cloth, np.ones((3, 3))) == cloth).all()
        assert len(np.unique(frame[cloth], axis=0)) > 300


def test_the_sphere_hides_cloth_behind_it():
    film = Film(scene_name="collision", mesh=8, size=64, steps=1, frames=1)
    centre, (u, v) = np.array(film.scene().sphere.centre)[:, None], film.scene().mesh.uv.T - 0.5

    def colour_at_centre(depth):
        sheet = (centre + np.stack([6 * u, 6 * v, depth + 0 * u]))[None].astype(np.float32)
        column, row, _ = camera.project(scenes.backdrop(film.scene(), sheet, 64).camera, centre, 64)
        return next(film.render(Parameters(0.5), sheet))[int(row[0]), int(column[0])].argmax()

    assert (colour_at_centre(3), colour_at_centre(-3)) == (0, 2)  # red cloth, blue ball


def test_simulate_writes_one_video(cli, tmp_path):
    flags = [
        "--scene",
        "aerodynamic",
        "--mesh",
        8,
        "--size",
        32,
        "--frames",
        20,
        "--out",
        tmp_path / "a.mp4",
    ]
    assert cli("simulate", *flags, "--stiffness", 0.5)[0] == 0
    clip = read_video(tmp_path / "a.mp4")
    np.testing.assert_allclose(clip.times, np.arange(20) / 32)
    assert np.abs(clip.frames[-1].astype(int) - clip.frames[0]).max() > 20
    status, _, message = cli("simulate", *flags, "--stiffness", 5)
    assert status == 1 and "stiffness must be from 0.01 to 1" in message
