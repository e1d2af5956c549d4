"""The settings exported to Blender, and the benchmark that is made there."""

import ast
import json
import math
import shutil

import numpy as np
import pytest

from benchmarks.fabric import exported, measure, score, takes
from benchmarks.fabric.launch import start_blender
from vidjax.base.errors import UserError
from vidjax.cloth import blender


@pytest.fixture(scope="module")
def run():
    if not shutil.which("blender"):
        pytest.skip("Blender is not installed")
    with start_blender() as run:
        yield run


def test_blender_gives_the_exported_bending_length_and_real_gravity(run):
    (row,) = exported.check(run, [(0.027, 0.3, 0.2)])
    assert row["ruler_cm"] == pytest.approx(2.7, rel=0.1)
    assert row["sheet_cm"] == pytest.approx(2.7, rel=0.1)
    assert row["free_fall"] == pytest.approx(9.81, rel=0.002)


def test_the_script_drapes_a_swatch_over_its_ball(run):
    text = blender.script(blender.cloth_settings(0.03, resolution=10))
    motion = run(("script", {"text": text, "frames": 7}))
    assert motion[0, ..., 2] == pytest.approx(0.09, abs=1e-4)
    assert motion[-1, 5, 5, 2] == pytest.approx(0.06, abs=0.012)
    assert motion[-1, 0, 0, 2] < 0


def test_the_script_and_the_json_hold_the_same_plain_numbers():
    settings = blender.cloth_settings(np.float32(0.02), np.float64(0.25), np.float32(0.1))
    assigned = {
        node.targets[0].id: ast.literal_eval(node.value)
        for node in ast.parse(blender.script(settings)).body
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "").isupper()
    }
    document = json.loads(json.dumps(settings.to_json()))
    assert assigned["CLOTH"] == document["cloth"]
    assert assigned["COLLISION"] == document["collision"]
    assert assigned["SIZE"] / assigned["QUADS_PER_SIDE"] == document["mesh"]["spacing_m"]
    assert document["cloth"]["mass"] / document["mesh"]["spacing_m"] ** 2 == pytest.approx(0.1)


@pytest.mark.parametrize(
    "wrong", [{"bending_length": math.nan}, {"size": 0}, {"weight": -1}, {"resolution": 2.5}]
)
def test_impossible_cloth_is_refused(wrong):
    with pytest.raises(UserError, match="must be"):
        blender.cloth_settings(**{"bending_length": 0.02} | wrong)


def test_a_strip_at_peirces_angle_overhangs_by_two_bending_lengths():
    cantilever = measure.Cantilever(blender.cloth_settings(0.02))
    angle = math.radians(42.9)
    strip = np.zeros((8, cantilever.overhang + 2, 3, 3))
    strip[:, -1] = 0, math.cos(angle), -math.sin(angle)
    assert cantilever.ruler_reading(strip) == pytest.approx(0.02, rel=0.002)
    strip[-1, -1, :, 2] -= 0.001
    with pytest.raises(RuntimeError, match="rest"):
        cantilever.ruler_reading(strip)


def test_the_splits_share_no_material_and_each_covers_the_range():
    lengths = [
        [takes.draw_material(split, "ball", number, 0.3).bending_length for number in range(16)]
        for split in ("validation", "calibration", "test")
    ]
    assert len(np.unique(lengths)) == 48
    assert (np.max(lengths, axis=1) / np.min(lengths, axis=1) > 4).all()


def test_a_refusal_is_counted_and_is_no_hit():
    estimates = [(1.1, [0.9, 1.3]), (2.4, [2.1, 2.8]), (3.0, [2.5, 3.5]), (None, None)]
    rows = [
        {
            "simulation": truth,
            "bending_length_cm": str(truth),
            "estimate": {"value": value, "interval": interval},
        }
        for truth, (value, interval) in enumerate(estimates, 1)
    ]
    figures = score.score(rows)
    assert figures["refused"] == 0.25
    assert figures["coverage"] == pytest.approx(2 / 3)
    assert figures["coverage_of_all"] == 0.5
    assert figures["median_error_factor"] == pytest.approx(1.1)
    assert figures["rank_correlation"] == pytest.approx(1)
    assert score.score(rows[3:])["refused"] == 1
