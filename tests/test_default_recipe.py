"""What `folder` must see: order, the foreground, a short action and unfamiliar footage."""

import jax.numpy as jnp
import media
import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge

import vidjax
from vidjax.data.batches import Clips, Features
from vidjax.data.sampler import Sampler
from vidjax.models import foreground, look, ridge
from vidjax.models.heads.base import Outputs
from vidjax.models.heads.statistics import slope_over_time
from vidjax.runs.novelty import limit_for_a_new_group, scored
from vidjax.video import sample


def recipe(data, **changes):
    """Returns `folder` on the tiny backbone, which by itself knows nothing of places."""
    keys = dict(model__head="statistics", train__learning_rate=1e-3, train__epochs=2)
    return media.config(data, **keys | changes)


def crossing(seed, leftwards):
    """Returns a square that crosses the right end of a wide frame."""
    random = np.random.RandomState(seed)
    frames = np.full((8, 32, 128, 3), random.randint(100, size=3), np.uint8)
    top, left = random.randint(22), random.randint(82, 90)
    for number, frame in enumerate(frames):
        frame[top : top + 10, left + 4 * number :][:, :10] = 255
    return frames[::-1] if leftwards else frames


def flash(seed, colour):
    """Returns 40 s at two frames a second, of which one second has a colour."""
    random = np.random.RandomState(seed)
    frames = np.tile(random.randint(60, 120, (1, 4, 4, 3)).repeat(8, 1).repeat(8, 2), (80, 1, 1, 1))
    frames[random.randint(78) :][:2] = media.COLOURS[colour]
    return np.uint8(frames)


@pytest.fixture(scope="module")
def directions(tmp_path_factory):
    data = tmp_path_factory.mktemp("directions")
    for seed, name in enumerate(["right", "left"] * 15):
        media.encode(data / "clips" / name / f"{seed}.mp4", crossing(seed, name == "left"))
    return vidjax.train(recipe(data / "clips", data__near_duplicates=0), data / "run")


def test_left_is_told_from_right_at_the_far_side_of_a_wide_frame(directions):
    assert directions.metrics["test"]["accuracy"] == 1
    answers = directions.predict([crossing(99, leftwards) for leftwards in (True, False)])
    assert [answer["label"] for answer in answers] == ["left", "right"]


def test_unfamiliar_footage_is_flagged(directions, cli, tmp_path):
    stripes = np.zeros((8, 32, 32, 3), np.uint8)
    stripes[:, ::2] = 255
    known, strange = directions.predict([crossing(98, True), stripes])
    assert (known["unfamiliar"], strange["unfamiliar"]) == (False, True)
    assert known["novelty"] < 1 < strange["novelty"]
    _, (document,), _ = cli("predict", directions.path, media.encode(tmp_path / "a.mp4", stripes))
    assert document["unfamiliar"]


def test_a_remembered_clip_has_no_novelty():
    summaries = np.random.default_rng(0).normal(size=(50, 512)).astype(np.float32)
    familiar = summaries / np.linalg.norm(summaries, axis=1, keepdims=True)
    calibration = {"origin": 0, "familiar": familiar, "novelty_limit": 0.01}
    found = scored({}, Outputs(summaries, summaries, summary=summaries), calibration)
    assert found["novelty"].max() < 1e-4


@pytest.mark.parametrize("groups", [4, 6, 100])
def test_few_clips_of_a_new_group_are_flagged_however_few_groups_are_known(groups):
    random = np.random.default_rng(0)
    of_groups = random.normal(1, 0.1, (2000, groups + 1, 1))
    distances = of_groups + random.normal(0, 0.05, (2000, groups + 1, 4))
    flagged = [new > limit_for_a_new_group(np.ravel(known), groups) for *known, new in distances]
    assert 0.01 < np.mean(flagged) < 0.08


def test_explain_points_at_a_frame_of_the_whole_picture(directions, cli, tmp_path):
    video = media.encode(tmp_path / "a.mp4", crossing(97, False))
    status, document, _ = cli("explain", directions.path, video, "--out", tmp_path / "out")
    assert status == 0
    boxes = np.array([frame["box"] for frame in document["frames"] if frame["box"]])
    np.testing.assert_allclose(boxes[:, 2:] - boxes[:, :2], [[8, 2]] * len(boxes))


def test_a_short_action_in_a_long_clip_is_found(tmp_path):
    for seed, colour in enumerate(["red", "blue"] * 10):
        media.encode(tmp_path / "clips" / colour / f"{seed}.mp4", flash(seed, colour), rate=2)
    run = vidjax.train(recipe(tmp_path / "clips"), tmp_path / "run")
    assert run.metrics["test"]["accuracy"] == 1
    for seed, colour in enumerate(["red", "blue"] * 3, 50):
        assert run.predict(flash(seed, colour), fps=2)["label"] == colour


@pytest.mark.parametrize(("seconds", "count"), [(3, 4), (4, 4), (4.5, 8), (30, 32), (1000, 128)])
def test_a_long_clip_has_a_frame_in_every_gap_up_to_the_limit(seconds, count):
    times = np.arange(seconds * 10) / 10
    assert len(sample.choose(times, 4, None, max_gap=1)) == count


def test_a_long_file_and_its_array_give_the_same_frames(tmp_path):
    video = media.encode(tmp_path / "a.mp4", flash(0, "red"), rate=2)
    sampler = Sampler(4, max_gap=1)
    from_array = sampler.take(vidjax.read_video(video).frames, 2, 32)
    assert len(from_array.frames) == 40
    np.testing.assert_array_equal(sampler.read(video, 32).frames, from_array.frames)


def test_stills_train_without_motion(tmp_path):
    for seed, colour in enumerate(["red", "blue"] * 10):
        path = tmp_path / "stills" / colour / f"{seed * 7919 % 101}x.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.RandomState(seed).randint(0, 100, (32, 32, 3))
        media.Image.fromarray(np.uint8(noise + np.array(media.COLOURS[colour]) // 2)).save(path)
    run = vidjax.train(recipe(tmp_path / "stills"), tmp_path / "run")
    assert run.metrics["test"]["accuracy"] == 1


def test_held_out_predictions_are_those_of_models_fitted_without_the_group():
    random = np.random.default_rng(0)
    block, targets = random.normal(size=(12, 5)), random.normal(size=(12, 2))
    groups, weights = np.arange(12) % 4, random.uniform(0.5, 2, 12)
    kernel = block @ block.T + 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ridge, "PENALTIES", (0.3,))
        fit = ridge.fit([block], np.ones((1, 1)), targets, weights, list(map(str, groups)))

    def refitted(rows):
        model = KernelRidge(alpha=0.3, kernel="precomputed")
        return model.fit(kernel[rows][:, rows], targets[rows], weights[rows]).predict(
            kernel[:, rows]
        )

    for group in range(4):
        own = groups == group
        np.testing.assert_allclose(fit.held_out[own], refitted(~own)[own])
    np.testing.assert_allclose(block @ fit.coefficients[0] + fit.intercept, refitted(groups >= 0))


def test_the_slope_is_that_of_least_squares_over_the_real_frames():
    x = np.random.default_rng(0).normal(size=(1, 7, 3))
    slope = slope_over_time(jnp.asarray(x), jnp.arange(7)[None] < 5)
    np.testing.assert_allclose(slope[0], np.polyfit(np.arange(5) / 5, x[0, :5], 1)[0], atol=1e-5)


def test_the_foreground_follows_what_moves_and_ignores_padding():
    frames = np.zeros((1, 6, 64, 64, 3), np.uint8)
    for number in range(4):
        frames[0, number, 48:, 16 * number :][:, :16] = 255
    frames[0, 4:] = 200
    mask, times = np.arange(6)[None] < 4, np.zeros((1, 6))
    rows = np.broadcast_to(np.arange(4.0)[:, None, None], (1, 6, 4, 4, 1))

    def described(count):
        scene = Features(np.zeros((1, count, 1)), mask[:, :count], times[:, :count])
        clips = Clips(frames[:, :count], mask[:, :count], times[:, :count])
        return np.asarray(foreground.appended(scene, rows[:, :count], clips).values[0, :4])

    np.testing.assert_allclose(described(6), described(4), atol=1e-5)
    _, row, x, y, *_ = described(4).T
    assert row.min() > 2.7 and y.min() > 0.7 and (np.diff(x) > 0.2).all()


@pytest.mark.parametrize("degrees", [-25, 0, 10, 40])
def test_the_look_gives_the_direction_of_edges_and_the_colour(degrees):
    y, x = np.mgrid[:56, :56]
    angle = np.radians(degrees)
    stripes = 0.2 * np.sin(0.7 * (x * np.cos(angle) + y * np.sin(angle)))
    picture = stripes[..., None] + [0.3, 0.5, 0.7]
    measured = np.asarray(look.measured(picture, picture))
    assert measured.shape == (look.WIDTH,)
    assert np.degrees(np.arctan2(measured[8], measured[0])) / 2 == pytest.approx(degrees, abs=0.5)
    turns = 2 * angle * np.arange(1, 9)  # Every edge has the one direction.
    np.testing.assert_allclose(measured[:16], np.append(np.cos(turns), np.sin(turns)), atol=0.05)
    np.testing.assert_allclose(measured[16:19], [0.3, 0.5, 0.7], atol=0.01)
    assert not np.any(look.measured(0 * picture, 0 * picture))
