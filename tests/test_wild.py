import base64
import collections
import dataclasses
import itertools
import shutil

import jax
import media
import numpy as np
import pytest
from media import document, table

import vidjax
from vidjax.apps import restage, wild_cloth
from vidjax.cli.main import main
from vidjax.cloth import textures
from vidjax.cloth.paper.film import Film
from vidjax.cloth.paper.grid import Parameters
from vidjax.cloth.wild import takes
from vidjax.cloth.wild.shoot import Shoot
from vidjax.data.builder import load_builder
from vidjax.tasks.number import Number

SHOOT = Shoot(mesh=8, size=48, duration=0.5)
TINY = [f"--config.{setting}" for setting in media.TINY_WILD]


@pytest.fixture(scope="module")
def wild(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("runs") / "wild"
    assert main(["train", "--config=cloth_wild:small", "--workdir", str(workdir), *TINY]) == 0
    return workdir


def test_each_split_has_patterns_backgrounds_and_solvers_of_its_own():
    drawn = [[takes.draw(0, split, n) for n in range(300)] for split in takes.RESERVED]
    real = Shoot(16, 96, 1.5)
    for values in (
        lambda take: (take.pattern, take.background),
        lambda take: [real.steps_per_tick(take.solver)],
    ):
        used = [{value for take in split for value in values(take)} for split in drawn]
        assert all(a.isdisjoint(b) for a, b in itertools.combinations(used, 2))
    assert {take.pattern for split in drawn for take in split} == set(textures.FAMILIES)


def test_the_benchmark_has_its_ranges_and_nothing_else_tells_the_stiffness():
    listing = load_builder("cloth_wild").listing(vidjax.load_config("cloth_wild:small").data)
    counts = collections.Counter((e.split, e.label) for e in listing.examples)
    assert {counts["test", label] for label in listing.classes} == {120}
    columns = {
        name: np.array([e.parameters[name] for e in listing.examples])
        for name in listing.examples[0].parameters
    }
    ranges = dict(azimuth=(-60, 60), elevation=(0, 30), distance=(0.75, 1.25), frame_rate=(24, 60))
    for name, (low, high) in (ranges | dict(stiffness=(30, 7290))).items():
        assert (columns[name].min(), columns[name].max()) == pytest.approx(
            (low, high), rel=0.01, abs=0.1
        )
    assert columns["wind"].max() / columns["wind"].min() == pytest.approx(3, rel=0.01)
    stiffness = columns.pop("stiffness")
    bands = [listing.classes.index(example.label) for example in listing.examples]
    task = Number.of(listing.classes, Number.Settings(), **listing.task_settings)
    assert [task.encode(example).argmax() // 8 for example in listing.examples] == bands
    for values in columns.values():
        assert abs(np.corrcoef(np.log(stiffness), values)[0, 1]) < 0.04


@pytest.mark.parametrize("scene", ["freefall", "collision", "aerodynamic"])
def test_the_longest_step_strains_cloth_as_a_short_one_does(scene):
    """A solver near its limit chatters, which would give the class away."""

    def strains(solver):
        batch = [
            dataclasses.replace(takes.draw(1, "train", n), stiffness=k, scene=scene, solver=solver)
            for n, k in enumerate([takes.STIFFEST] * 16 + [takes.SOFTEST] * 16)
        ]
        motions = Shoot(16, 96, 1.0).simulate(batch)
        if scene == "collision":
            assert min(np.linalg.norm(motion, axis=1).min() for motion in motions) > 0.16
        threads = (np.diff(motion.reshape(-1, 3, 16, 16), axis=2) for motion in motions)
        each = [np.abs(15 * np.linalg.norm(thread, axis=1) - 1).mean() for thread in threads]
        return np.reshape(each, (2, 16)).mean(axis=1)

    coarse = strains(takes.Solver(1, 1))
    np.testing.assert_allclose(coarse, strains(takes.Solver(2, 1)), rtol=0.1)
    assert coarse[0] < 0.005 and coarse[1] < 0.25


def test_a_take_gives_the_same_file_and_its_own_frame_rate_and_noise(tmp_path):
    take = dataclasses.replace(takes.draw(0, "test", 3), frame_rate=50, noise=0.0, compression=10)
    (motion,) = SHOOT.simulate([take])
    for name, noise in [("a", 0.0), ("b", 0.0), ("noisy", 5.0)]:
        SHOOT.write(dataclasses.replace(take, noise=noise), motion, tmp_path / f"{name}.mp4")
    assert (tmp_path / "a.mp4").read_bytes() == (tmp_path / "b.mp4").read_bytes()
    clean, noisy = (vidjax.read_video(tmp_path / f"{name}.mp4") for name in ("a", "noisy"))
    np.testing.assert_allclose(clean.times, np.arange(25) / 50)
    drawn = np.array(list(SHOOT.render(take, motion)))[..., :3]
    np.testing.assert_allclose(clean.frames.mean((0, 1, 2)), drawn.mean((0, 1, 2)), atol=2)
    assert 4 < (noisy.frames.astype(float) - clean.frames).std() < 12


def test_a_run_estimates_stiffness_the_same_in_every_command(wild, cli, tmp_path):
    scores, rows = document(wild / "metrics.json"), table(wild / "predictions.csv")
    inside = [float(r["low"]) <= float(r["stiffness"]) <= float(r["high"]) for r in rows]
    assert scores["test"]["estimate"]["coverage"] == pytest.approx(np.mean(inside))
    assert "Inside the 90% interval" in (wild / "report.html").read_text()

    moved = shutil.copytree(wild, tmp_path / "moved")
    (found,) = cli("predict", moved, rows[0]["path"])[1]
    assert found["label"] == rows[0]["predicted"]
    assert [found["estimate"]["value"], *found["estimate"]["interval"]] == pytest.approx(
        [float(rows[0][column]) for column in ("estimate", "low", "high")], rel=1e-4
    )
    assert cli("evaluate", moved)[1]["estimate"] == pytest.approx(scores["test"]["estimate"])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.backbone=resnet18", "does not go with"),
        ("model.head=mean", "does not go with"),
        ("augment.views=1", "augment.views would have no effect"),
        ("data.folds=3", "simulates its own videos"),
        ("data.test_videos=0", "data.test_videos must be from 5"),
        ("data.duration=0", "lasts 0.1 to 30 s"),
        ("train.optimizer=lion", "muon"),
    ],
)
def test_settings_that_cannot_work_are_refused(cli, setting, message):
    status, _, said = cli("train", "--config=cloth_wild:small", *TINY, f"--config.{setting}")
    assert status == 1 and message in said


@pytest.fixture
def few_candidates(monkeypatch):
    monkeypatch.setattr(restage, "POSES", 8)
    monkeypatch.setattr(restage, "CAMERAS", 2)


@pytest.mark.parametrize("number", [0, 1, 2])
def test_restaging_finds_the_scene(few_candidates, number):
    scene = ["freefall", "collision", "aerodynamic"][number]
    take = dataclasses.replace(takes.draw(0, "train", number), scene=scene, frame_rate=30)
    (motion,) = SHOOT.simulate([take])
    frames = np.array(list(SHOOT.render(take, motion)))
    found, _ = wild_cloth.best_take(SHOOT, take.stiffness, frames, np.arange(len(frames)) / 30)
    assert (found.scene, found.stiffness) == (scene, take.stiffness)


def test_match_writes_the_material_the_video_and_the_mesh(wild, cli, few_candidates, tmp_path):
    row = min(table(wild / "validation.csv"), key=lambda row: float(row["novelty"]))
    status, found, _ = cli("match", wild, row["path"], "--out", tmp_path / "out")
    assert (status, found["doubt"]) == (0, None)
    assert "not that of fabric" in found["note"]
    assert "not that of fabric" in cli("match", wild, row["path"], "--size=0.3", "--out=o")[2]
    assert found["interval"][0] < found["stiffness"] < found["interval"][1]
    assert found["stiffness"] == pytest.approx(float(row["estimate"]), rel=1e-4)
    material = document(tmp_path / "out/material.json")["simulated"]
    assert material["stretch_per_unit_mass"] == {"value": found["stiffness"], "unit": "m²/s²"}

    both = vidjax.read_video(tmp_path / "out/side_by_side.mp4").frames[:, :384].astype(float)
    assert both.shape == (15, 384, 768, 3)
    assert np.abs(both[0, :, :384] - vidjax.read_video(row["path"], size=384).frames[0]).mean() < 4
    assert np.abs(both[-1, :, 384:] - both[0, :, 384:]).mean() > 1

    mesh = document(tmp_path / "out/cloth.gltf")
    content = base64.b64decode(mesh["buffers"][0]["uri"].partition(",")[2])

    def points(attributes):
        view = mesh["bufferViews"][mesh["accessors"][attributes["POSITION"]]["bufferView"]]
        return np.frombuffer(content, "<f4", 8 * 8 * 3, view["byteOffset"]).reshape(8, 8, 3)

    (primitive,) = mesh["meshes"][0]["primitives"]
    start, moves = points(primitive["attributes"]), list(map(points, primitive["targets"]))
    assert np.linalg.norm(np.diff(start, axis=0), axis=2).sum(0) == pytest.approx(1, abs=0.02)
    assert len(moves) == 15 and not moves[0].any() and np.abs(moves[-1]).max() > 0.05


@pytest.mark.parametrize("kind", ["still scene", "photo", "short", "noise"])
def test_match_gives_no_number_for_what_is_not_like_its_cloth(
    wild, cli, few_candidates, tmp_path, kind
):
    cloth = vidjax.read_video(table(wild / "validation.csv")[0]["path"]).frames
    random = np.random.RandomState(0)
    grainy = np.clip(cloth[:1] + random.normal(0, 3, (20, *cloth.shape[1:])), 0, 255)
    frames, cause = {
        "still scene": (grainy, "Nothing moves"),
        "photo": (cloth[:1], "Nothing moves"),
        "short": (cloth[::4], "too short"),
        "noise": (random.randint(0, 255, grainy.shape), "unlike the videos"),
    }[kind]
    video = media.encode(tmp_path / "video.mp4", frames.astype(np.uint8))
    status, found, _ = cli("match", wild, video, "--out", tmp_path / "out")
    assert (status, found["label"], found["stiffness"]) == (0, "unknown", None)
    assert cause in found["doubt"] and found["interval"] == [30, 7290]
    assert len(list((tmp_path / "out").glob("[!.]*"))) == 3


def test_match_refuses_before_any_work(wild, trained, cli, tmp_path):
    video = shutil.copy(table(wild / "validation.csv")[0]["path"], tmp_path / "side_by_side.mp4")
    for run, source, out, message in [
        (trained, video, tmp_path / "out", "does not estimate stiffness"),
        (wild, video, tmp_path, "would be overwritten"),
        (wild, video, video / "out", "Cannot write"),
        (wild, tmp_path / "absent.mp4", tmp_path / "out", "does not exist"),
    ]:
        status, _, said = cli("match", run, source, "--out", out)
        assert status == 1 and message in said


def test_simulate_makes_a_wild_video_of_a_given_stiffness(cli, tmp_path):
    flags = ["--wild", "--scene=freefall", "--mesh=8", "--size=48", "--out", tmp_path / "a.mp4"]
    _, made, _ = cli("simulate", *flags, "--stiffness=300")
    clip = vidjax.read_video(tmp_path / "a.mp4")
    assert (made["label"], len(clip.frames)) == ("normal", np.ceil(1.5 * made["frame_rate"]))
    assert "from 30 to 7290" in cli("simulate", *flags, "--stiffness=0.5")[2]
    assert "leave out --time-step" in cli("simulate", *flags, "--stiffness=50", "--time-step=1")[2]


def test_the_batches_and_loops_of_a_gpu_film_the_same(monkeypatch):
    take, film = (
        takes.draw(0, "train", 1),
        Film(scene_name="collision", mesh=8, size=32, steps=20, frames=5),
    )

    def frames():
        wild = SHOOT.render(take, SHOOT.simulate([take])[0])
        paper = film.render(Parameters(0.5), film.simulate([Parameters(0.5)])[0])
        return [np.array(list(video), float) for video in (wild, paper)]

    expected = frames()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    jax.clear_caches()
    try:
        for got, wanted in zip(frames(), expected, strict=True):
            assert np.abs(got - wanted).mean() < 0.5
    finally:
        jax.clear_caches()
