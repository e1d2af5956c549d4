import functools

import jax
import models
import numpy as np
import optax
import pytest
from flax import nnx

from vidjax.data.batches import Batch, Clips, Features
from vidjax.data.examples import Dataset, Example
from vidjax.models.heads.base import Outputs
from vidjax.models.heads.volumes import Conv3D
from vidjax.models.scratch import maps
from vidjax.tasks.bands import Bands
from vidjax.training.step import TrainState, train_step

SPEED = Bands(["slow", "fast"], Bands.Settings(), "speed", "px/s", 8, 32)


def sliding(random, speeds, rates, frames=6):
    """Returns squares of random colours that slide across backgrounds of random colours."""
    times = np.arange(frames) / np.asarray(rates, np.float32)[:, None]
    left = 2 + np.asarray(speeds)[:, None] * times
    cover = np.clip(3.5 - np.abs(np.arange(32) - 3 - left[..., None]), 0, 1)
    cover = cover[:, :, None, :, None] * (np.abs(np.arange(32) - 16) < 5)[:, None, None]
    behind = random.uniform(0, 80, (len(times), 1, 1, 1, 3))
    pixels = behind + cover * random.uniform(60, 170, behind.shape)
    return Clips(pixels.astype(np.uint8), np.ones(times.shape, bool), times.astype(np.float32))


def test_motion_maps_give_the_direction_and_ignore_the_colours():
    clip = sliding(np.random.RandomState(0), [16], [16])
    seen = np.asarray(maps.motion_maps(clip))
    inverted = maps.motion_maps(clip._replace(frames=255 - clip.frames[..., ::-1]))
    np.testing.assert_allclose(inverted, seen, atol=1e-4)
    assert seen[0].sum() < -50 and abs(seen[1].sum()) < 1
    slower = maps.motion_maps(clip._replace(times=2 * clip.times))
    np.testing.assert_allclose(slower[0], seen[0] / 2, atol=1e-5)


def test_a_mirrored_map_is_the_map_of_the_mirrored_clip():
    clip = sliding(np.random.RandomState(0), [16] * 8, [16] * 8)
    clip = clip._replace(frames=clip.frames[:, :, 10:18, :12])  # too small to be shifted
    plain, mirrored = (
        np.asarray(maps.motion_maps(clip._replace(frames=clip.frames[:, :, :, ::step])))
        for step in (1, -1)
    )
    changed = np.asarray(maps.mirror_and_shift(jax.random.key(0), plain))
    is_plain, is_mirrored = (
        np.abs(changed - x).max((0, 2, 3, 4)) < 1e-4 for x in (plain, mirrored)
    )
    assert (is_plain != is_mirrored).all() and is_plain.any() and is_mirrored.any()


@pytest.mark.parametrize(("size", "stride"), [((3, 3), (2, 2)), ((1, 3), (1, 1)), ((3, 1), (1, 2))])
def test_the_stacked_convolution_is_a_3d_one(size, stride):
    layer, (span, side) = Conv3D(2, 4, size, stride, nnx.Rngs(0)), size
    x = np.random.RandomState(0).normal(size=(2, 5, 7, 6, 2)).astype(np.float32)
    expected = jax.lax.conv_general_dilated(
        x,
        layer.kernel[...].reshape(side, side, span, 2, 4).transpose(2, 0, 1, 3, 4),
        (stride[0], stride[1], stride[1]),
        [(n // 2, n // 2) for n in (span, side, side)],
        dimension_numbers=("NDHWC", "DHWIO", "NDHWC"),
    )
    np.testing.assert_allclose(layer(x), expected, atol=1e-5)


def test_the_network_reads_speed_from_timestamps():
    """Every clip moves as far in a frame, so only the times tell how fast."""
    random = np.random.RandomState(0)

    def batch(count):
        speeds = 8 * 4 ** random.rand(count)
        targets = np.array([SPEED.encode(Example(value=speed)) for speed in speeds])
        return Batch(Features(*sliding(random, speeds, speeds)), targets, np.ones(count))

    keys = dict(backbone="none", head="motion", frame_size=32, dropout=0, width=8, hidden=32)
    model = models.spec(num_frames=6, num_outputs=SPEED.num_outputs, **keys).build()
    optimizer = optax.adam(5e-3)
    state, scores = TrainState.create(model, model.trainable_names(), optimizer, seed=0), []
    step = jax.jit(functools.partial(train_step, task=SPEED, optimizer=optimizer))
    for _ in range(250):
        state, metrics = step(state, batch(16))
        scores.append(metrics["accuracy"] / metrics["count"])
    assert np.mean(scores[-20:]) > 0.85


def test_intervals_of_an_overconfident_model_hold_on_clips_that_calibration_never_saw():
    random = np.random.RandomState(0)
    task = Bands(list("abcdefghij"), Bands.Settings(), "speed", "px/s", 8, 32)
    splits = ["train"] * 500 + ["validation"] * 2000 + ["test"] * 4000
    truth, deviation = (random.uniform(*ends, len(splits)) for ends in [(0.3, 0.7), (0.02, 0.04)])
    guess = truth + 2 * deviation * random.normal(size=len(splits))
    logits = -0.5 * (((np.arange(80) + 0.5) / 80 - guess[:, None]) / deviation[:, None]) ** 2
    summaries = random.normal(size=(len(splits), 2)) * [10, 1]
    examples = [
        Example(str(n), label="a", split=split, digest=str(n), value=8 * 4 ** truth[n])
        for n, split in enumerate(splits)
    ]
    dataset, asked = Dataset(task.classes, examples, [], []), set()

    def outputs_of(examples):
        asked.update(example.split for example in examples)
        rows = [int(example.id) for example in examples]
        return Outputs(logits[rows], None, summary=summaries[rows])

    calibration = task.calibrate(outputs_of, dataset)
    assert asked == {"train", "validation"}
    assert calibration["conformal_quantile"] == pytest.approx(2 * 1.645, rel=0.06)
    test = dataset.split("test")
    scores = task.metrics(task.predict(outputs_of(test), calibration), test)["estimate"]
    assert scores["coverage"] == pytest.approx(0.9, abs=0.02)
    assert scores["unfamiliar"] == pytest.approx(0.01, abs=0.007)
    strange = Outputs(logits[:2], None, summary=8 * np.eye(2))
    along, across = task.predict(strange, calibration)["novelty"]
    assert along < 1 < across
