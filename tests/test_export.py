"""`vidjax export`: the file, the printed script, and the refusals."""

import dataclasses
import json
import re
import runpy
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import jax
import media
import models
import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import vidjax
from vidjax.apps.export import parts, script, writing
from vidjax.apps.fabric.run import FabricRun
from vidjax.base.errors import UserError
from vidjax.cloth.fabric import clips
from vidjax.data.sampler import Sampler
from vidjax.runs.run import Run
from vidjax.tasks import Classification
from vidjax.tasks.bands import Bands

FIXTURES = Path(__file__).parent / "fixtures"
AWKWARD_CLASSES = ['"""); raise SystemExit #', "{{ café }}\n'", "back\\slash"]


def texture(frames, height, width):
    coarse = np.random.default_rng(0).integers(0, 255, (frames, 9, 9, 3), np.uint8)
    return [np.asarray(Image.fromarray(frame).resize((width, height))) for frame in coarse]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A long video, a short one that is stored on its side, and a small still."""
    folder = tmp_path_factory.mktemp("files")
    Image.fromarray(texture(1, 20, 28)[0]).save(folder / "still.png")
    return [
        media.encode(folder / "long.mp4", texture(46, 136, 180), rate=5),
        media.encode(
            folder / "short 12:30.mp4",
            texture(3, 24, 50),
            prepare=lambda _, stream: stream.set_display_rotation(90),
        ),
        folder / "still.png",
    ]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    for version in ("4", "3-wild"):
        with tarfile.open(FIXTURES / f"format-{version}.tar.xz") as archive:
            archive.extractall(folder / version, filter="data")
    return folder


@pytest.fixture(scope="module")
def run(trained):
    return writing.in_float32(vidjax.load_run(trained))


@pytest.fixture(scope="module")
def exported(run, tmp_path_factory):
    """An export that takes long clips, of a run with awkward names for its classes."""
    task = Classification(AWKWARD_CLASSES, Classification.Settings())
    run = dataclasses.replace(run, task=task, sampler=Sampler(4, max_gap=1, whole=True))
    return run, vidjax.export(run, tmp_path_factory.mktemp("out") / 'it\'s "a".onnx')


def without_jax(text, files, folder, may_import=()):
    """Runs a script where none of vidjax, JAX and OpenCV can be imported."""
    (folder / "predict.py").write_text(text)
    blocked = dict.fromkeys({"jax", "vidjax", "cv2", "onnx", "scipy"} - set(may_import))
    code = f"import runpy, sys; sys.modules.update({blocked}); runpy.run_path('predict.py')"
    return subprocess.run(
        [sys.executable, "-c", code, *files], cwd=folder, capture_output=True, text=True
    )


def assert_script_agrees(run, found, files, folder):
    result = without_jax(found["script"], files, folder)
    assert (result.returncode, result.stderr) == (0, "")
    answers = list(map(json.loads, result.stdout.splitlines()))
    for answer, expected in zip(answers, run.predict(files), strict=True):
        assert answer.get("tags") == expected.get("tags")
        if run.classes:
            assert answer["label"] == expected["label"]
            assert answer["probabilities"] == pytest.approx(expected["probabilities"], abs=0.01)
        for key in ("value", "interval") if "estimate" in answer else ():
            assert answer["estimate"][key] == pytest.approx(expected["estimate"][key], rel=0.01)
        assert ("estimate" in answer) == ("estimate" in expected)


def test_the_script_gives_the_answers_of_predict_without_jax(exported, files, tmp_path):
    assert_script_agrees(*exported, files, tmp_path)


@pytest.mark.parametrize(
    ("name", "outputs"),
    [
        ("4/tags", ["probabilities", "thresholds"]),
        ("4/number", ["estimate", "interval"]),
        ("3-wild/run", ["probabilities", "estimate", "interval", "novelty"]),
    ],
)
def test_every_task_has_its_outputs_and_its_script(stored, files, tmp_path, name, outputs):
    run = vidjax.load_run(stored / name)
    found = vidjax.export(run, tmp_path / "model.onnx")
    assert list(found["outputs"]) == outputs
    assert list(found["inputs"]) == (["frames", "times"] if "wild" in name else ["frames"])
    assert_script_agrees(run, found, files, tmp_path)


def test_several_views_of_a_clip_are_merged_inside(run, files, tmp_path):
    config = run.config | {"test": {"clips": 2, "crops": 3}}
    run = dataclasses.replace(run, config=config, sampler=Sampler(4))
    found = vidjax.export(run, tmp_path / "model.onnx")
    assert found["inputs"]["frames"]["shape"] == ["clips", 6, "frames", 32, 32, 3]
    assert_script_agrees(run, found, files, tmp_path)


def test_the_script_of_fabric_cuts_the_clip_that_predict_does(run, tmp_path):
    task = Bands(["soft", "stiff"], Bands.Settings(), low=0.012, high=0.24)
    spec = models.spec(len(clips.MOMENTS), task.num_outputs, head="moments", frame_size=48)
    calibration = {"conformal_quantile": np.array(0.5), "centre": 0, "whitening": np.eye(16)}
    parts_of_run = spec, models.with_random_head(spec), task, Sampler(12), calibration
    run = FabricRun(run.folder, run.config, *parts_of_run, span=None)
    frames = np.repeat(texture(1, 96, 128), 60, axis=0)
    for number, frame in enumerate(frames):
        top = 10 + min(max(number - 9, 0) ** 2, 50)
        frame[top : top + 30, 40:80] = 255 - top
    video = media.encode(tmp_path / "drop.mp4", frames, rate=30)

    found = vidjax.export(run, tmp_path / "fabric.onnx", example=video)
    assert np.load(found["files"]["example"])["frames"].shape == (1, 12, 48, 48, 3)
    result = without_jax(found["script"], [video, "0.25", "0.3"], tmp_path, may_import=["cv2"])
    expected = Run.predict(run, clips.read(video, 0.25, 0.3), fps=1)["estimate"]
    estimate = json.loads(result.stdout)["estimate"]
    assert estimate["value"] == pytest.approx(25 * expected["value"], rel=1e-4)
    assert estimate["interval"] == pytest.approx(25 * np.array(expected["interval"]), rel=1e-4)


SAMPLERS = [
    Sampler(4, max_gap=1, whole=True, interpolation="bicubic"),
    Sampler(5, interpolation="bilinear"),
    Sampler(4, duration=3, whole=True),
    Sampler(4, stride=3),
    Sampler(4, direct_scaling=True),
    Sampler(4, direct_scaling=True, whole=True),
]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_script_takes_the_pixels_that_vidjax_does(
    exported, files, sampler, tmp_path, monkeypatch
):
    run, found = exported
    run = dataclasses.replace(run, sampler=sampler)
    text = script.of(run, Path(found["files"]["model"]), ["probabilities"])
    (tmp_path / "predict.py").write_text(text)
    monkeypatch.setattr(sys, "argv", ["predict.py"])
    read = runpy.run_path(str(tmp_path / "predict.py"))["read"]
    for file in files:
        (frames, times), expected = read(str(file)), sampler.read(file, 32)
        errors = np.abs(np.int16(frames) - expected.frames)  # from rounding
        assert errors.max() <= 2 and errors.mean() < 0.25
        np.testing.assert_allclose(times, expected.times, atol=1e-6)


def test_the_script_refuses_what_it_would_read_otherwise_than_vidjax(exported, tmp_path):
    Image.new("RGBA", (40, 40), (255, 0, 0, 9)).save(tmp_path / "clear.png")
    result = without_jax(exported[1]["script"], ["clear.png"], tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("clear.png: is 16-bit or transparent")
    first, second = map(Image.fromarray, texture(2, 40, 40))
    first.save(tmp_path / "pages.tif", save_all=True, append_images=[second])
    result = without_jax(exported[1]["script"], ["pages.tif"], tmp_path)
    assert result.stderr.startswith("pages.tif: has several pictures")


def test_the_file_says_what_it_takes_and_gives(exported):
    model = exported[1]["files"]["model"]
    onnx.checker.check_model(model, full_check=True)
    metadata = onnxruntime.InferenceSession(model).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == AWKWARD_CLASSES
    expected = {"size": 32, "num_frames": 4, "max_frames": 128, "max_gap": 1, "framing": "whole"}
    assert json.loads(metadata["preprocessing"]).items() >= expected.items()


def test_a_batch_has_any_size_and_too_many_frames_are_an_error(exported):
    run, found = exported
    session = onnxruntime.InferenceSession(found["files"]["model"])
    clips = np.random.default_rng(0).integers(0, 2, (7, 1, 1, 1, 3), np.uint8) * np.uint8(200)
    clips = np.broadcast_to(clips, (7, 3, 32, 32, 3))
    (probabilities,) = session.run(None, {"frames": clips})
    expected = [list(answer["probabilities"].values()) for answer in run.predict(list(clips))]
    np.testing.assert_allclose(probabilities, expected, atol=1e-4)
    with pytest.raises(Exception, match="A clip may have 1 to 128 frames"):
        session.run(None, {"frames": np.zeros((1, 129, 32, 32, 3), np.uint8)})
    with pytest.raises(Exception, match="A clip may have 1 to 128 frames"):
        session.run(None, {"frames": np.zeros((1, 0, 32, 32, 3), np.uint8)})


def test_the_command_saves_an_examples_inputs(run, files, cli, tmp_path):
    status, found, _ = cli("export", run.path, "--out", tmp_path / "m.onnx", "--example", files[0])
    assert status == 0 and found["files"]["example"] == str(tmp_path / "m.example.npz")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    ((probabilities,),) = session.run(["probabilities"], dict(np.load(tmp_path / "m.example.npz")))
    expected = list(run.predict(files[0])["probabilities"].values())
    assert probabilities == pytest.approx(expected, abs=1e-4)


def test_the_example_in_the_docs_runs(run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(run.path, "runs/mine")
    media.colour_video(tmp_path / "new.mp4", "red", seed=999)
    page = (Path(__file__).parents[1] / "docs/export.md").read_text(encoding="utf-8")
    (block,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(block, {})
    assert capsys.readouterr().out == "red\n"


def test_large_weights_go_in_a_file_beside_it(run, files, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(writing, "MAX_FILE_BYTES", 100)
        found = vidjax.export(run, tmp_path / "m.onnx")
    assert Path(found["files"]["weights"]).stat().st_size >= 3 * 3 * 3 * 16 * 4
    assert_script_agrees(run, found, files, tmp_path)
    assert "weights" not in vidjax.export(run, tmp_path / "m.onnx")["files"]
    assert not (tmp_path / "m.onnx.data").exists()


def test_a_failed_check_leaves_no_file_and_keeps_the_earlier_one(run, tmp_path, monkeypatch):
    vidjax.export(run, tmp_path / "earlier.onnx")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    hotter = {"temperature": run.calibration["temperature"] * 1.05}
    wrong = dataclasses.replace(run, calibration=hotter)
    convert = parts.converted
    monkeypatch.setattr(parts, "converted", lambda _: convert(wrong))
    for name in ("earlier.onnx", "new.onnx"):
        with pytest.raises(UserError, match="`probabilities` of ONNX Runtime differs from JAX's"):
            vidjax.export(run, tmp_path / name)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_task_that_needs_numpy_is_refused_by_name(run, tmp_path):
    class Sorted(Classification):
        def predict(self, outputs, calibration):
            return {"probabilities": np.sort(np.asarray(outputs.logits))}

    run = dataclasses.replace(run, task=Sorted(run.classes, Classification.Settings()))
    with pytest.raises(UserError, match="its task class does not convert"):
        vidjax.export(run, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_a_backbone_that_calls_python_is_refused_by_name(run, tmp_path, monkeypatch):
    def normalize(self, images):
        return jax.pure_callback(np.float32, jax.ShapeDtypeStruct(images.shape, "f"), images)

    monkeypatch.setattr(type(run.model.backbone), "normalize", normalize)
    with pytest.raises(UserError, match=r"its backbone tiny does not convert.*pure_callback"):
        vidjax.export(run, tmp_path / "m.onnx")


def test_mistakes_get_a_message_and_lose_nothing(run, cli, tmp_path, monkeypatch):
    (tmp_path / "mine.onnx").write_text("mine")
    (tmp_path / "bad.mp4").write_text("not a video")
    for flags, message in [
        (["--out", tmp_path / "mine.onnx"], "add --overwrite"),
        (["--out", tmp_path / "model.pt"], "ends in .onnx"),
        (["--out", tmp_path / "m.onnx", "--example", tmp_path / "bad.mp4"], "bad.mp4: is damaged"),
    ]:
        status, _, said = cli("export", run.path, *flags)
        assert status == 1 and message in said
    monkeypatch.setitem(sys.modules, "onnx_ir", None)
    assert "install '.[export]'" in cli("export", run.path, "--out", tmp_path / "m.onnx")[2]
    assert sorted(file.name for file in tmp_path.iterdir()) == ["bad.mp4", "mine.onnx"]
    assert (tmp_path / "mine.onnx").read_text() == "mine"
