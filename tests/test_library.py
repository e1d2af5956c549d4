"""vidjax from Python."""

import itertools
import runpy
import shutil
import sys
import weakref
from pathlib import Path

import jax
import media
import numpy as np
import pytest

import vidjax
from vidjax import Example
from vidjax.features.extractor import Extractor

EXAMPLES = Path(__file__).parents[1] / "examples"


def probabilities(prediction):
    return list(prediction["probabilities"].values())


def test_cached_features_and_the_whole_model_give_the_same_logits(ordered):
    examples = ordered.folder.read_dataset().split("test")
    frames = np.stack([ordered.sampler.read_example(e, 32).frames for e in examples])
    cached = jax.nn.log_softmax(ordered.cached_outputs(examples).logits)
    exported = jax.export.export(jax.jit(ordered.model))(
        jax.ShapeDtypeStruct(jax.export.symbolic_shape("clips, 4, 32, 32, 3"), np.uint8)
    )
    for model in (ordered.model, jax.export.deserialize(exported.serialize()).call):
        np.testing.assert_allclose(jax.nn.log_softmax(model(frames).logits), cached, atol=1e-4)
    assert np.ptp(cached) > 1


def test_a_file_an_array_and_a_record_give_the_same_prediction(ordered, cli, tmp_path):
    random = np.random.RandomState(0)
    for number, order in enumerate(["brightens", "darkens"] * 3):
        frames = random.randint(0, 255, (9, 12, 20, 3), np.uint8).repeat(6, 1).repeat(6, 2)
        media.encode(tmp_path / "data" / order / f"{number}.mp4", frames)
    flags = ["--config=folder", f"--config.data.path={tmp_path / 'data'}"]
    assert cli("build", *flags, "--out", tmp_path / "records")[0] == 0
    files = sorted(tmp_path.glob("data/*/*"))
    from_files = list(map(probabilities, ordered.predict(files)))
    arrays = [vidjax.read_video(file).frames for file in files]
    from_arrays = list(map(probabilities, ordered.predict(arrays, fps=25)))
    shutil.rmtree(tmp_path / "data")
    vidjax.evaluate(ordered, tmp_path / "records", tmp_path / "scored.csv")
    rows = sorted(media.table(tmp_path / "scored.csv"), key=lambda row: row["id"])
    from_records = [[float(row[f"p({name})"]) for name in ordered.classes] for row in rows]
    assert np.ptp(from_files, axis=0).min() > 0.01
    np.testing.assert_allclose(from_arrays, from_files, atol=1e-4)
    np.testing.assert_allclose(from_records, from_files, atol=1e-4)


def test_records_train_as_their_files_did(fades, ordered, cli, tmp_path, own_cache):
    source = shutil.copytree(fades, tmp_path / "data")
    cli("build", "--config=folder", f"--config.data.path={source}", "--out", tmp_path / "records")
    shutil.rmtree(source)
    shutil.rmtree(own_cache)
    config = media.config(tmp_path / "records", model__head="gru", model__hidden=8)
    run = vidjax.train(config, tmp_path / "run")
    np.testing.assert_allclose(media.losses(run.path), media.losses(ordered.path), atol=1e-4)


def test_two_stretches_of_a_file_have_their_own_features_and_one_split(tmp_path):
    examples = []
    for number in range(12):
        rising = vidjax.read_video(
            media.fade(tmp_path / "half.mp4", "brightens", number, 25)
        ).frames
        video = media.encode(tmp_path / f"{number}.mp4", np.concatenate([rising, rising[::-1]]))
        examples.append(Example(path=video, label="brightens", end=1))
        examples.append(Example(path=video, label="darkens", start=1))
    config = media.config(model__head="gru", model__hidden=8, train__epochs=12)
    run = vidjax.train(config, tmp_path / "run", examples=examples)
    stored = run.folder.read_dataset().examples
    assert len(stored) == 24 and len({(e.path, e.split) for e in stored}) == 12
    assert run.metrics["test"]["accuracy"] == 1
    assert [found["label"] for found in run.predict(examples[:2])] == ["brightens", "darkens"]
    assert vidjax.evaluate(run, examples)["count"] == run.metrics["test"]["count"]


def test_windows_over_endless_frames_hold_few_and_embed_each_once(ordered, fades, monkeypatch):
    rising = vidjax.read_video(fades / "brightens/0.mp4").frames
    resized, embedded, cut = [], [], Extractor._cut

    def count_and_cut(self, job, known):
        resized.append(weakref.ref(job.frames))
        pieces, new, known = cut(self, job, known)
        embedded.append(len(new))
        return pieces, new, known

    monkeypatch.setattr(Extractor, "_cut", count_and_cut)
    monkeypatch.setattr(Extractor, "batch_size", lambda *_: 4)
    windows = ordered.slide(itertools.cycle([*rising, *rising[::-1]]), fps=25, step=0.08)
    first = list(itertools.islice(windows, 1000))
    assert [window["label"] for window in first[::2]] == ["brightens", "darkens"] * 250
    assert (first[2]["start"], first[2]["end"]) == pytest.approx((0.16, 0.32))
    assert probabilities(first[0]) == pytest.approx(
        probabilities(ordered.predict(rising)), abs=1e-4
    )
    assert set(embedded[1:1000]) == {1, 2}  # 1 where the fade turns, and a frame repeats
    assert sum(frames() is not None for frames in resized) < 200


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: run.predict(3), "must be of type str or PathLike"),
        (lambda run: run.predict([None]), "not NoneType"),
        (lambda run: run.predict(np.zeros((4, 32, 32, 3))), "uint8"),
        (lambda run: run.embed(np.zeros((32, 32, 3), np.uint8)), r"\[frames, height"),
        (lambda run: run.predict("nowhere.mp4"), "does not exist"),
        (lambda run: next(run.slide([], fps="fast")), "fps must be"),
        (lambda run: vidjax.load_run(None), "must be of type"),
        (lambda run: vidjax.load_config(3), "must be of type"),
        (lambda run: vidjax.load_backbone(3), "must be of type"),
        (lambda run: vidjax.train("folder"), "ConfigDict"),
        (lambda run: vidjax.train(media.config(), examples=["a.mp4"]), "Example"),
        (lambda run: vidjax.train(media.config(), examples=[Example(path="a", label=1)]), "label"),
        (lambda run: vidjax.train(media.config(), examples=[Example("a", "b", "c")] * 2), "id 'a'"),
        (lambda run: vidjax.evaluate(run, [Example("a", "b", "c", start="0:01")]), "a number"),
        (lambda run: vidjax.evaluate(run, data=3), "must be of type"),
        (lambda run: vidjax.evaluate(run, checkpoint="last"), "best, all or the number"),
    ],
)
def test_a_wrong_argument_is_a_user_error(ordered, call, message):
    with pytest.raises(vidjax.UserError, match=message):
        call(ordered)


def test_unreadable_sources_keep_their_place_among_the_others(ordered, fades):
    good, bad = fades / "darkens/1.mp4", fades / "absent.mp4"
    results = ordered.outputs([bad, good, bad, bad, good, bad])
    assert [isinstance(result, Exception) for result in results] == [1, 0, 1, 1, 0, 1]


def test_the_library_leaves_its_process_alone_and_works_in_an_event_loop(colours, tmp_path):
    code = f"""
import asyncio, logging, signal, sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
import jax, media, tiny_backbone, vidjax, vidjax.base.memory
vidjax.base.memory.ctypes = signal.signal = None

async def cell():  # A notebook runs its cells in an event loop.
    config = media.config({str(colours)!r}, train__epochs=1)
    before = config.to_json()
    run = vidjax.train(config, {str(tmp_path / "run")!r})
    vidjax.evaluate(run.path)
    assert config.to_json() == before

asyncio.new_event_loop().run_until_complete(cell())
assert not logging.root.handlers and not logging.getLogger("vidjax").handlers
raise SystemExit(0)
"""
    out, _ = media.finish(media.start([], code))
    assert out == ""


def run_example(name, monkeypatch, capsys, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    capsys.readouterr()
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return capsys.readouterr().out


def test_the_example_scripts_run(fades, ordered, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("vidjax.tasks.LOSSES._entries", dict(vidjax.tasks.LOSSES))
    keys = media.keys("", model__head="gru", model__hidden=8)
    keys = [f"{key}={value}" for key, value in keys.items()]
    out = run_example("train_from_python.py", monkeypatch, capsys, fades, tmp_path / "a", *keys)
    assert "accuracy: 100.0%" in out and out.count("brightens") == 2 and "8 values" in out
    out = run_example("add_a_loss.py", monkeypatch, capsys, fades, tmp_path / "b", *keys)
    assert "brier: 100.0%" in out
    picture = tmp_path / "curve.png"
    out = run_example("evaluate_checkpoints.py", monkeypatch, capsys, ordered.path, picture)
    assert "Epoch 6: 100.0%" in out and picture.stat().st_size > 1000
