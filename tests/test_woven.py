"""The solver of woven fabric, against closed forms and Peirce's cantilever test."""

import dataclasses

import numpy as np
import pytest

from vidjax.cloth.fabric import materials, setups, takes
from vidjax.cloth.fabric.studio import TIMES, Studio
from vidjax.cloth.mesh import square
from vidjax.cloth.scenes import Scene
from vidjax.cloth.solvers import woven
from vidjax.cloth.solvers.woven import Material

SETTLED = np.array([0, 8.0])


def cantilever_readings(cloths, side, overhangs, along_weft=False):
    """Returns the bending lengths that Peirce's formula gives, for so many rows over an edge."""
    mesh = square(side)
    across, along = mesh.uv.T[::-1] if along_weft else mesh.uv.T
    flat = np.stack([mesh.uv[:, 0], 0 * along, mesh.uv[:, 1]])
    scenes = [Scene(mesh, flat, along < 1 - (rows - 0.5) / (side - 1)) for rows in overhangs]
    damped = [cloth._replace(drag=3.0, air=0.0) for cloth in cloths]
    tips = woven.simulate(damped, scenes, SETTLED)[:, -1, :, np.argmax(along - abs(across - 0.5))]
    # The table's edge lies midway between the last two rows that are held.
    lengths = (np.array(overhangs) + 0.5) / (side - 1)
    angles = np.arctan2(-tips[:, 1], tips[:, 0 if along_weft else 2] - (1 - lengths))
    return lengths * (np.cos(angles / 2) / (8 * np.tan(angles))) ** (1 / 3)


@pytest.mark.parametrize("spacing", [0.004, 0.002])
def test_a_cantilever_reads_the_bending_length_of_every_real_fabric(spacing):
    side = round(0.088 / spacing) + 1
    lengths = np.geomspace(*materials.BENDING_LENGTHS, 4)
    # At twice its bending length, a strip droops by Peirce's 41.5 degrees.
    overhangs = np.round(2 * lengths / spacing - 0.5)
    readings = cantilever_readings(
        [Material(length / 0.088) for length in lengths], side, overhangs
    )
    np.testing.assert_allclose(0.088 * readings, lengths, rtol=0.05)


def test_warp_and_weft_bend_apart_and_whatever_the_shear():
    cloths = [Material(0.25, 1.5, shear=shear) for shear in (0.2, 2, 20, 150)]
    warp = cantilever_readings(cloths, 23, [13] * 4)
    weft = cantilever_readings(cloths, 23, [8] * 4, along_weft=True)
    np.testing.assert_allclose(warp, 0.25 * 1.5**0.5, rtol=0.03)
    np.testing.assert_allclose(weft, 0.25 / 1.5**0.5, rtol=0.03)


@pytest.fixture(scope="module")
def dropped():
    """Returns swatches from the softest to the stiffest, and their motion on one ball."""
    lengths = np.geomspace(materials.SOFTEST, materials.STIFFEST, 8)
    take = dataclasses.replace(takes.draw(0, "train", 0), setup=setups.Ball(0.15, stand=1))
    batch = [dataclasses.replace(take, material=Material(length)) for length in lengths]
    return np.array(Studio().simulate(batch))


def test_a_swatch_falls_freely_and_then_rests_on_the_ball(dropped):
    fallen = dropped[:, 0, 1].mean(axis=-1) - dropped[:, 3, 1].mean(axis=-1)
    np.testing.assert_allclose(fallen, 0.3**2 / 2, rtol=0.04)
    assert np.linalg.norm(dropped, axis=2).min() > 0.15
    np.testing.assert_allclose(dropped[:, -1, 1].max(axis=-1), 0.155, atol=0.015)


def test_threads_stretch_by_under_a_hundredth(dropped):
    for axis in (-1, -2):
        links = np.diff(dropped.reshape(8, -1, 3, 25, 25), axis=axis)
        assert np.linalg.norm(links, axis=2).sum(axis=axis).max() < 1.01


def test_the_mesh_does_not_lock_so_only_bending_holds_a_swatch_up(dropped):
    heights = dropped[:, -20:, 1].mean(axis=(1, 2))
    # Cloth that hung straight down from the ball would have a mean height of about -0.15.
    assert heights[:4].max() < -0.14
    assert (np.diff(heights[3:]) > 0).all() and heights[-1] > -0.03


@pytest.mark.parametrize("pins", [setups.WHOLE_EDGE, 2, 5])
def test_a_curtain_starts_unstretched_and_gathered(pins):
    scene = setups.Curtain(pins, pleats=4, gather=0.8).scene(square(25))
    hem = scene.start[:, :25]
    assert np.linalg.norm(np.diff(hem), axis=0).sum() == pytest.approx(1, abs=0.01)
    assert np.ptp(hem[0]) == pytest.approx(0.8, abs=0.01)
    assert scene.pinned.sum() == (pins or 25)


def test_self_collision_keeps_folds_apart():
    mesh = square(9)
    u, v = mesh.uv.T
    # Folded in two, with its lower half held flat.
    folded = np.stack([u, 0.4 * np.maximum(v - 0.5, 0), 0.5 - np.abs(v - 0.5)])
    scene, cloth = Scene(mesh, folded, v <= 0.5), Material(0.02, drag=2.0)
    apart, through = (
        woven.simulate([cloth], [scene], np.array([0, 3.0]), collides)[0, -1, 1].min()
        for collides in (True, False)
    )
    assert through < -0.3 and apart > -0.1


def test_a_soft_swatch_that_touches_itself_comes_to_rest_on_the_ball():
    cloth = Material(0.036, twist=1.9, shear=1.0, jamming=25, damping=0.33, air=0.15)
    scene = takes.draw(0, "validation", 3, "ball").setup.scene(square(25))
    *_, before, last = woven.simulate([cloth], [scene], TIMES, self_collision=True)[0]
    assert last[1].max() > scene.sphere.radius and np.abs(last - before).mean() < 0.005
