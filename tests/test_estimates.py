import jax
import numpy as np
import optax
import pytest
from flax import nnx

from vidjax.data.batches import Batch, Frames
from vidjax.data.quantity import Quantity
from vidjax.models.heads import HeadSettings
from vidjax.models.heads.volumes import Conv3D
from vidjax.models.pixels import maps
from vidjax.models.pixels.motion import MotionNetwork
from vidjax.runs.calibration import Calibration
from vidjax.training.objectives import binned_cross_entropy

SPEED = Quantity("speed", "px/s", 8, 32)


def sliding(random, speeds, rates, frames=6):
    """Returns squares of random colours that slide across backgrounds of random colours."""
    times = np.arange(frames) / np.asarray(rates, np.float32)[:, None]
    left = 2 + np.asarray(speeds)[:, None] * times
    cover = np.clip(3.5 - np.abs(np.arange(32) - 3 - left[..., None]), 0, 1)
    cover = cover[:, :, None, :, None] * (np.abs(np.arange(32) - 16) < 5)[:, None, None]
    behind = random.uniform(0, 80, (len(times), 1, 1, 1, 3))
    pixels = behind + cover * random.uniform(60, 170, behind.shape)
    return Frames(pixels.astype(np.uint8), times.astype(np.float32))


def test_motion_maps_give_the_direction_and_ignore_the_colours():
    clip, mask = sliding(np.random.RandomState(0), [16], [16]), np.ones((1, 6), bool)
    seen = np.asarray(maps.motion_maps(clip, mask))
    inverted = maps.motion_maps(clip._replace(pixels=255 - clip.pixels[..., ::-1]), mask)
    np.testing.assert_allclose(inverted, seen, atol=1e-4)
    assert seen[0].sum() < -50 and abs(seen[1].sum()) < 1
    slower = maps.motion_maps(clip._replace(times=2 * clip.times), mask)
    np.testing.assert_allclose(slower[0], seen[0] / 2, atol=1e-5)


def test_a_mirrored_map_is_the_map_of_the_mirrored_clip():
    clip, mask = sliding(np.random.RandomState(0), [16] * 8, [16] * 8), np.ones((8, 6), bool)
    clip = clip._replace(pixels=clip.pixels[:, :, 10:18, :12])  # too small to be shifted
    plain, mirrored = (
        np.asarray(maps.motion_maps(clip._replace(pixels=clip.pixels[:, :, :, ::step]), mask))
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


def test_the_network_reads_speed_from_timestamps_and_ignores_padding():
    """Every clip moves as far in a frame, so only the times tell how fast."""
    random = np.random.RandomState(0)

    def batch(count):
        speeds = SPEED.value(random.rand(count))
        return Batch(
            sliding(random, speeds, speeds), np.ones((count, 6), bool), SPEED.bin(speeds, 2)
        )

    model = MotionNetwork(HeadSettings(3, 16, 10, dropout=0, width=8, hidden=32), nnx.Rngs(0))
    optimizer = optax.adam(5e-3)

    @jax.jit
    def step(model, state, batch):
        slope, totals = jax.grad(binned_cross_entropy, has_aux=True)(model, batch, None)
        updates, state = optimizer.update(slope, state)
        return optax.apply_updates(model, updates), state, totals

    state, scores = optimizer.init(model), []
    for _ in range(250):
        model, state, (_, right, count) = step(model, state, batch(16))
        scores.append(right / count)
    assert np.mean(scores[-20:]) > 0.85

    short = jax.tree.map(lambda x: x[:, :5], batch(2).inputs)
    padded = jax.tree.map(lambda x: np.concatenate([x, x[:, ::-1] + 9], axis=1), short)
    apply = jax.jit(lambda model, x, mask: (model(x, mask), model.embed(x, mask)))
    for got, wanted in zip(
        apply(model, padded, np.arange(10) < np.full((2, 1), 5)),
        apply(model, short, np.ones((2, 5), bool)),
        strict=True,
    ):
        np.testing.assert_allclose(got, wanted, atol=1e-4)


def test_calibration_widens_the_intervals_of_an_overconfident_model(tmp_path):
    random = np.random.RandomState(0)

    def clips(count):
        truth, deviation = random.uniform(0.3, 0.7, count), random.uniform(0.02, 0.04, count)
        guess = truth + 2 * deviation * random.normal(size=count)
        gaps = ((np.arange(80) + 0.5) / 80 - guess[:, None]) / deviation[:, None]
        return random.normal(size=(count, 2)) * [10, 1], jax.nn.softmax(-0.5 * gaps**2), truth

    Calibration.fit(clips(500)[0], *clips(2000)).save(tmp_path / "calibration")
    calibration = Calibration.load(tmp_path / "calibration")
    assert calibration.reach == pytest.approx(2 * 1.645, rel=0.06)
    embeddings, bins, truth = clips(4000)
    found, truth = calibration.apply(SPEED, np.asarray(bins), embeddings), SPEED.value(truth)
    assert np.mean((found.low < truth) & (truth < found.high)) == pytest.approx(0.9, abs=0.02)
    assert np.mean(found.novelty > 1) == pytest.approx(0.01, abs=0.007)
    along, across = calibration.apply(SPEED, np.asarray(bins[:2]), 8 * np.eye(2)).novelty
    assert along < 1 < across
