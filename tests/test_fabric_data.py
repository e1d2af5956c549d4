"""The videos of the fabric builder, the clip that is cut from them, and calibration on others."""

import dataclasses

import numpy as np
import pytest

import vidjax
from vidjax.cloth.fabric import clips, materials, measured, takes
from vidjax.cloth.fabric.studio import Studio
from vidjax.data.builder import load_builder
from vidjax.data.examples import Dataset, Example
from vidjax.models.heads.base import Outputs
from vidjax.runs.run import Run
from vidjax.tasks.number import Number

TINY = dict(mesh=9, size=48, cameras=1, train_videos=32, validation_videos=8, test_videos=8)
HEADER = "path,scene,size,bending_length_cm\n"


def test_views_of_a_swatch_share_a_group_and_only_the_material_tells_the_bending_length():
    config = vidjax.load_config("fabric:small", {"data.train_videos": "4200"})
    examples = load_builder("fabric").listing(config.data).examples
    assert len({(e.group, e.value, e.split) for e in examples}) == len(examples) / 6
    assert len({e.group for e in examples}) == len(examples) / 6

    drawn = [takes.draw(0, "train", number, "ball") for number in range(9000)]
    lengths = np.log([take.material.bending_length for take in drawn])
    assert np.exp(lengths.min()) < materials.BENDING_LENGTHS[0] / materials.SIDES[1] / 1.2
    assert np.exp(lengths.max()) > materials.BENDING_LENGTHS[1] / materials.SIDES[0] * 1.2
    others = [[*t.material[1:], t.setup.radius, t.setup.drop, t.elevation] for t in drawn]
    assert np.abs(np.corrcoef(lengths, np.transpose(others))[0, 1:]).max() < 0.06


@pytest.mark.parametrize(("height", "width", "scale"), [(128, 128, 1), (720, 400, 3)])
def test_the_clip_is_the_same_wherever_and_however_large_the_motion_is(height, width, scale):
    frames = np.random.RandomState(0).randint(100, 104, (12, height, width, 3), np.uint8)
    top, left = height - 70 * scale, 30 * scale
    for number, frame in enumerate(frames):
        row = top + 32 * scale * max(number - 4, 0) // 7
        frame[row : row + 8 * scale, left : left + 40 * scale] = (250, 20, 20)
    is_red = clips.cut(frames)[..., 0] > 180
    rows, columns = np.nonzero(is_red.any(axis=0))
    assert [rows.min(), rows.max(), columns.min(), columns.max()] == pytest.approx(
        [9, 59, 7, 56], abs=3
    )


def test_an_arm_and_a_shadow_do_not_widen_the_clip():
    alone = np.full((12, 128, 128, 3), (150, 140, 120), np.uint8)
    for number, frame in enumerate(alone):
        frame[30 : 40 + 3 * number, 60 - number : 70 + number] = (20, 60, 200)
    cluttered = alone.copy()
    for number, frame in enumerate(cluttered):
        frame[10:20, : 46 - 4 * number] = (240, 120, 60)
        frame[100:120, 80 : 90 + 3 * number] = (105, 98, 84)
    assert clips.moving_box(cluttered) == pytest.approx(clips.moving_box(alone), abs=6)


def test_a_run_is_calibrated_on_other_videos_which_never_train(tmp_path):
    studio, rows = Studio(TINY["mesh"], TINY["size"]), []
    filmed = [takes.draw(1, "test", number) for number in range(4)]
    for take, motion in zip(filmed, studio.simulate(filmed), strict=True):
        studio.film(take, motion, tmp_path / f"{take.name}.mp4", side=0.4)
        rows.append(f"{take.name}.mp4,{take.scene},0.4,{40 * take.material.bending_length}\n")
    rows[-1] = f"{filmed[-1].name}.mp4,ball,0.4,50\n"
    (tmp_path / "truth.csv").write_text(HEADER + "".join(rows))
    config = vidjax.load_config("fabric:small")
    config.data.update(TINY, calibration_path=str(tmp_path))
    config.model.update(frame_size=32, width=2, hidden=8)
    config.train.update(epochs=1, batch_size=8)
    run = vidjax.train(config, tmp_path / "run")

    assert len(run.folder.read_dataset().examples) == 48
    others = load_builder("fabric").calibration_examples(config.data)
    found = [one["estimate"] for one in Run.predict(run, others)]
    # With so few videos, each limit lies at the worst. The last has a far too high truth.
    assert max(one["novelty"] for one in found) <= 1.001
    assert found[-1]["interval"][1] == pytest.approx(materials.STIFFEST)
    assert run.calibration["conformal_quantile"] > 4


def test_intervals_hold_for_each_large_group():
    task = Number.of(list("abcde"), Number.Settings(), low=1, high=100)
    errors = np.concatenate([np.full(400, 0.01), np.linspace(0.2, 0.5, 25)])
    held_out = [
        Example(value=10 * np.exp(error), split="validation", group="hard" if error > 0.1 else "")
        for error in errors
    ]
    dataset = Dataset([], [Example(value=10, split="train")] * 9, [], []).validated_on(held_out)

    def outputs_of(examples):
        logits = np.tile(-np.abs(np.arange(40) - 19.5), (len(examples), 1))
        summary = np.random.RandomState(0).normal(size=(len(examples), 2))
        return Outputs(logits, summary, summary=summary)

    hard = task.predict(outputs_of(held_out[400:]), task.calibrate(outputs_of, dataset))
    assert np.mean(hard["high"] >= 10 * np.exp(errors[400:]) - 1e-6) == pytest.approx(0.96)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.mp4,ball,30,2\n", "line 2: size must be from 0.05 to 2, not 30"),
        ("a.mp4,ball,0.3,soft\n", "line 2: bending_length_cm must be a number"),
        ("b.mp4,ball,0.3,2\n", "line 2: .*b.mp4 is not a file"),
    ],
)
def test_a_mistake_in_the_table_of_truths_is_named(tmp_path, rows, message):
    (tmp_path / "a.mp4").touch()
    (tmp_path / "truth.csv").write_text(HEADER + rows)
    with pytest.raises(vidjax.UserError, match=message):
        measured.read(tmp_path)


def test_a_table_with_decimal_commas_reads_alike(tmp_path):
    (tmp_path / "a.mp4").touch()
    (tmp_path / "truth.csv").write_text("Path;Size;Bending length (cm)\na.mp4;0,3;1,5\n")
    (swatch,) = measured.read(tmp_path)
    assert dataclasses.astuple(swatch)[2:] == pytest.approx((0.3, 0.05, 0))
