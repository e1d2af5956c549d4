"""`predict` and `match` with the bundled run, on videos as people film them."""

import dataclasses
import json
import math
import shutil

import media
import numpy as np
import pytest
import swatches
from PIL import Image

import vidjax
from vidjax.apps import restage
from vidjax.apps.fabric import estimates
from vidjax.apps.fabric.run import LIMP, in_centimetres
from vidjax.cloth import blender
from vidjax.cloth.fabric import clips, materials, setups, studio, takes
from vidjax.runs import bundled
from vidjax.runs.run import Run

# Bending lengths in sides: 1.2 and 3 cm at 30 cm, and one that is all but a board.
SOFT, STIFF, BOARD = 0.04, 0.1, 0.4


@pytest.fixture(scope="module")
def run():
    return vidjax.load_run("fabric")


@pytest.fixture(scope="module")
def fall():
    """Returns a function that gives the frames of a swatch from its release on."""
    one = studio.Studio()
    drawn = dataclasses.replace(takes.draw(3, "test", 0, "ball"), elevation=25, distance=1.2)
    scenes = {"ball": setups.Ball(offset=(0.02, 0), turn=20), "curtain": setups.Curtain()}
    wanted = [("ball", SOFT), ("ball", STIFF), ("ball", BOARD), ("curtain", SOFT)]
    chosen = [
        dataclasses.replace(
            drawn, material=materials.Material(length), setup=scenes[scene], azimuth=20
        )
        for scene, length in wanted
    ]
    simulated = dict(zip(wanted, zip(chosen, one.simulate(chosen), strict=True), strict=True))

    def frames(length=SOFT, size=0.3, fps=30, scene="ball"):
        take, motion = simulated[scene, length]
        times = np.arange(0, 9.1, 1 / (fps * clips.time_unit(size)))
        return np.stack(list(one.render(take, studio.at(motion, times))))[..., :3]

    return frames


def value(prediction):
    return prediction["estimate"]["value"]


def test_predict_gives_each_video_its_own_length_in_centimetres(fall, run, cli, tmp_path):
    folder = tmp_path / "swatches"
    for name, length in {"a": SOFT, "b": STIFF}.items():
        media.encode(folder / f"{name}.mp4", fall(length), rate=30)
    media.still(folder / "c.jpg", seed=0)
    status, found, _ = cli("predict", "fabric", folder, "--size", "30cm", "--weight", 200)
    assert status == 0 and found == run.predict(sorted(folder.iterdir()), size=0.3, weight=200)
    assert found[0] == run.predict(folder / "a.mp4", size=0.3, weight=200)

    for one, path in zip(found[:2], sorted(folder.iterdir()), strict=False):
        in_sides = Run.predict(run, clips.read(path, 0.3), fps=1)["estimate"]
        expected = 30 * np.array([in_sides["value"], *in_sides["interval"]])
        expected[1] = min(expected[1], 0.8) if in_sides["value"] < LIMP else expected[1]
        assert [value(one), *one["estimate"]["interval"]] == pytest.approx(expected, rel=0.01)
        assert (one["release"], one["estimate"]["unit"]) == (0, "cm")
        rigidity = 0.2 * 9.81 * (value(one) / 100) ** 3
        assert one["bending_stiffness"]["value"] == pytest.approx(rigidity)
    assert (value(found[2]), found[2]["estimate"]["cause"]) == (None, "still")
    assert found[2]["bending_stiffness"]["value"] is None


@pytest.mark.parametrize(("size", "fps"), [(0.2, 24), (0.5, 30), (0.3, 120)])
def test_the_length_grows_with_the_swatch_at_any_frame_rate(fall, run, size, fps):
    reference = value(run.predict(fall(STIFF), 30, size=0.3))
    found = value(run.predict(fall(STIFF, size, fps), fps, size=size))
    assert found == pytest.approx(reference * size / 0.3, rel=0.1)


@pytest.mark.parametrize(("in_sides", "low"), [(0.035, 0.8), (0.06, 2.25)])
def test_a_large_swatch_that_is_limp_may_be_of_the_softest_fabric(in_sides, low):
    found = in_centimetres({"value": in_sides, "interval": [0.75 * in_sides, 0.1]}, size=0.5)
    assert found["interval"] == pytest.approx([low, 5])


@pytest.mark.parametrize(("scene", "shape"), [("ball", (2.2, 1.3)), ("curtain", (1.4, 2.4))])
def test_the_release_is_found_in_a_long_shaky_video(fall, run, scene, shape):
    clean = fall(scene=scene)
    found = run.predict(swatches.as_filmed(clean, 30, 2.5, shape=shape, shake=0.03), 30, size=0.3)
    assert found["release"] == pytest.approx(2.5, abs=0.05)
    assert value(found) == pytest.approx(value(run.predict(clean, 30, size=0.3)), rel=0.15)


def test_a_rotated_file_and_a_stretch_of_one_read_as_the_frames_do(fall, run, tmp_path):
    frames = np.concatenate([swatches.as_filmed(fall(one), 30, 1, 0.5) for one in (SOFT, STIFF)])
    path = media.encode(
        tmp_path / "drop.MOV",
        np.rot90(frames, axes=(1, 2)),
        rate=30,
        options={"preset": "ultrafast"},
        prepare=lambda file, stream: stream.set_display_rotation(-90),
    )
    half = len(frames) / 60
    stretches = [vidjax.Example(path=path, end=half), vidjax.Example(path=path, start=half)]
    soft, stiff = run.predict(stretches, size=0.3)
    assert (soft["release"], stiff["release"]) == pytest.approx((1, half + 1), abs=0.05)
    clean = map(value, run.predict([fall(SOFT), fall(STIFF)], 30, size=0.3))
    assert [value(soft), value(stiff)] == pytest.approx(list(clean), rel=0.15)


def test_what_is_no_drop_of_fabric_gets_a_reason_and_no_number(fall, run):
    frames, random = fall(), np.random.RandomState(0)
    grainy = np.clip(frames[:1] + random.normal(0, 3, frames.shape), 0, 255).astype(np.uint8)
    cases = {
        "still": (frames[[0] * 48], 30, {"still"}),
        "grainy": (grainy, 30, {"still", "no_drop"}),
        "noise": (random.randint(0, 255, frames.shape, np.uint8), 30, {"no_drop"}),
        "cut off": (frames[:24], 30, {"short"}),
        "cut off later": (swatches.as_filmed(frames[:24], 30, 2, 0), 30, {"short", "unfamiliar"}),
        "jerky": (frames[::3], 10, {"frame_rate"}),
        "slow motion": (fall(fps=120), 30, {"no_drop", "unfamiliar"}),
        "backwards": (frames[::-1], 30, {"short", "no_drop", "unfamiliar"}),
        "upside down": (frames[:, ::-1], 30, {"unfamiliar"}),
        "an arm": (swatches.as_filmed(frames[[0] * 60], 30, 1), 30, {"no_drop", "unfamiliar"}),
        "a board": (fall(BOARD), 30, {"too_stiff"}),
    }
    for name, (video, fps, causes) in cases.items():
        estimate = run.predict(video, fps, size=0.3)["estimate"]
        assert (estimate["value"], estimate["interval"]) == (None, None), name
        assert estimate["cause"] in causes and estimate["reason"].endswith("."), name


def test_frames_with_no_rate_get_no_number(fall, run, tmp_path):
    for number, frame in enumerate(fall()):
        Image.fromarray(frame).save(tmp_path / f"{number:03d}.jpg")
    assert run.predict(tmp_path, size=0.3)["estimate"]["cause"] == "frame_rate"
    with pytest.raises(vidjax.UserError, match="fps="):
        run.predict(fall(), size=0.3)


def test_real_videos_of_other_things_get_no_number(run, real_data):
    others = [*sorted(real_data.glob("ucf101/*/*/*.avi"))[::25], real_data / "cloth/flag.avi"]
    others += sorted(real_data.glob("weizmann/*/daria*"))
    assert [value(one) for one in run.predict(others, size=0.3)] == [None] * 15


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "such as --size 0.3"),
        (["--size=30"], "Did you mean 0.3?"),
        (["--size=300"], "Did you mean 0.3?"),
        (["--size=0.1"], "from 0.2 to 0.5, not 0.1"),
        (["--size=0,3", "--weight=0.15"], "Did you mean 150?"),
        (["--size=0.3", "--weight=nan"], "--weight"),
    ],
)
def test_an_implausible_swatch_is_refused_before_any_work(cli, tmp_path, flags, message):
    for command in (["predict"], ["match", "--out", tmp_path / "out"]):
        status, _, said = cli(*command, "fabric", tmp_path / "absent.mp4", *flags)
        assert status == 1 and message in said and not (tmp_path / "out").exists()


def test_the_name_means_the_bundled_run_unless_a_run_is_there(trained, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    video = media.colour_video(tmp_path / "fabric/red.mp4", "red", seed=0)
    assert vidjax.load_run("fabric").path == bundled.FOLDERS["fabric"]
    assert "cannot be scored" in cli("evaluate", "fabric", "--data", "fabric")[2]
    assert "Name it alone" in cli("predict", "fabric", trained, video, "--size=0.3")[2]

    shutil.copytree(trained, tmp_path / "fabric", dirs_exist_ok=True)
    status, (found,), said = cli("predict", "fabric", video)
    assert (status, found["label"]) == (0, "red") and "Using your run ./fabric" in said
    assert "are for the run `fabric`" in cli("predict", "fabric", video, "--size=0.3")[2]


def answer(length, factor=1.3):
    return {"estimate": estimates.bending_length(length, (length / factor, length * factor))}


def refusal(cause):
    return {"estimate": estimates.refused(estimates.Refusal(cause, "Because."))}


def half_width(found):
    low, high = found["estimate"]["interval"]
    return math.log(high / low) / 2


def test_the_bundled_run_says_why_it_cannot_be_evaluated(cli):
    status, _, message = cli("evaluate", "fabric")
    assert status == 1 and "keeps no list of its videos" in message


def test_combining_narrows_only_the_error_that_videos_do_not_share(run):
    one, shared = math.log(1.3), estimates.SHARED_ERROR
    two = run.combine([answer(2), answer(2.2), refusal("still")], weight=100)
    assert value(two) == pytest.approx(math.sqrt(2 * 2.2))
    assert half_width(two) == pytest.approx(one * math.sqrt(shared + (1 - shared) / 2))
    assert two["bending_stiffness"]["value"] == pytest.approx(0.981 * (value(two) / 100) ** 3)
    many = run.combine([answer(2 + number / 1e3) for number in range(100)])
    assert half_width(many) == pytest.approx(one * math.sqrt(shared), rel=0.01)
    assert half_width(run.combine([answer(2)] * 5)) == pytest.approx(one)  # Copies add nothing.
    with_vague = run.combine([answer(2), answer(3, factor=3)])
    assert half_width(with_vague) <= one + 1e-9 and 2 - 1e-9 <= value(with_vague) < 2.2


def test_combined_intervals_hold_the_truth_nine_times_in_ten(run):
    random, shared = np.random.RandomState(0), estimates.SHARED_ERROR
    inside = []
    for _ in range(1000):
        deviations = random.uniform(0.1, 0.3, 4)
        errors = shared**0.5 * random.normal() + (1 - shared) ** 0.5 * random.normal(size=4)
        each = map(answer, 2 * np.exp(deviations * errors), np.exp(1.645 * deviations))
        low, high = run.combine(list(each))["estimate"]["interval"]
        inside.append(low < 2 < high)
    assert np.mean(inside) == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize(
    ("each", "cause"),
    [
        ([answer(1), answer(3)], "disagreement"),
        ([answer(5), refusal("too_stiff")], "too_stiff"),
        ([refusal("short"), refusal("still")], "short"),
    ],
)
def test_videos_that_do_not_tell_one_story_are_not_combined(run, each, cause):
    estimate = run.combine(each)["estimate"]
    assert (estimate["value"], estimate["cause"]) == (None, cause)


@pytest.mark.parametrize("scene", ["ball", "curtain"])
def test_match_writes_the_swatch_beside_its_simulation(fall, cli, tmp_path, monkeypatch, scene):
    monkeypatch.setattr(restage, "POSES", 4)
    monkeypatch.setattr(restage, "CAMERAS", 2)
    frames, out = fall(size=0.4, scene=scene), tmp_path / "out"
    videos = [
        media.encode(tmp_path / "a.mp4", frames, rate=30),
        media.encode(tmp_path / "b.mp4", frames[:, :, ::-1], rate=30),
    ]
    flags = ["--size=0.4", "--weight=120"]
    status, found, _ = cli("match", "fabric", *videos, *flags, "--out", out)
    files = found.pop("files")
    assert status == 0 and found == cli("predict", "fabric", *videos, *flags, "--combine")[1]
    assert half_width(found) < max(map(half_width, found["videos"]))

    material = media.document(out / "material.json")
    assert (material["estimate"], material["simulated"]["scene"]) == (found["estimate"], scene)
    settings = blender.cloth_settings(value(found) / 100, 0.4, 0.12)
    assert media.document(out / "blender.json") == json.loads(json.dumps(settings.to_json()))
    assert (out / "blender_swatch.py").read_text(encoding="utf-8") == blender.script(settings)
    start = media.document(out / "cloth.gltf")["accessors"][0]
    assert 0.4 < math.dist(start["max"], start["min"]) < 0.85  # the diagonal of its bounds
    left, right = np.split(vidjax.read_video(files["video"]).frames[::4, :384:8, ::8], 2, axis=2)
    assert np.vdot(restage.activity(left), restage.activity(right)) > 0.5

    # Without an answer, nothing of the earlier one is left to be mistaken for it.
    still = media.encode(tmp_path / "still.mp4", frames[[0] * 60], rate=30)
    status, found, _ = cli("match", "fabric", still, *flags, "--out", out)
    assert (status, value(found)) == (0, None)
    assert [file.name for file in out.glob("[!.]*")] == ["material.json"]


def test_simulated_swatches_are_measured_within_their_intervals(run, cli, tmp_path):
    truths, found = np.geomspace(0.8, 3.8, 10), []
    flags = ["--fabric", "--scene=ball", "--size=128", "--out", tmp_path / "drop.mp4"]
    for seed, truth in enumerate(truths):
        assert cli("simulate", *flags, f"--stiffness={truth}", f"--seed={seed}")[0] == 0
        estimate = run.predict(tmp_path / "drop.mp4", size=0.3)["estimate"]
        # A refusal counts as a miss.
        found.append([estimate["value"] or np.inf, *(estimate["interval"] or (0, 0))])
    values, lows, highs = np.transpose(found)
    assert np.sum((lows < truths) & (truths < highs)) >= 7
    assert np.median(np.abs(np.log(values / truths))) < math.log(1.5)
    assert "a bending length in cm" in cli("simulate", *flags, "--stiffness=50")[2]
