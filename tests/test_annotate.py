import tracemalloc

import av
import media
import numpy as np
import pytest
from media import document, table

import vidjax
from vidjax.apps import cues, segments, windows
from vidjax.features.extractor import Extractor
from vidjax.video.edit import write_edit
from vidjax.video.footage import Footage
from vidjax.video.shots import Shot, find_shots

PARTS = [("red", 4), ("blue", 3), ("green", 3.5)]


def spans(found):
    return [(segment["start"], segment["end"], segment["label"]) for segment in found]


def slide(run, footage, **times):
    return windows.slide(run, footage, [Shot(0, footage.duration)], **times)


def test_annotate_labels_draws_and_keeps_the_sound(trained, cli, tmp_path):
    video = media.joined(tmp_path / "in.mp4", PARTS, tone=4, size=(120, 200))
    (tmp_path / "ads.csv").write_text("Class;Category\nRED;=cars\nblue;ink\ngreen;tea\n")
    flags = ["--categories", tmp_path / "ads.csv", "--spacing", 5]
    _, found, _ = cli("annotate", trained, video, "--out", out := tmp_path / "out", *flags)
    assert spans(found["segments"]) == [(0, 4, "red"), (4, 7, "blue"), (7, 10.5, "green")]
    assert document(out / "segments.json")["segments"] == found["segments"]
    assert [row["label"] for row in table(out / "segments.csv")] == ["red", "blue", "green"]
    assert "\n\n00:00:07.000 --> 00:00:10.500\ngreen (" in (out / "segments.vtt").read_text()
    placed = [(row["time"], row["category"]) for row in table(out / "cues.csv")]
    assert placed == [("4.0", "'=cars"), ("10.5", "tea")]

    before, after = vidjax.read_video(video), vidjax.read_video(out / "annotated.mp4")
    np.testing.assert_allclose(after.times, before.times, atol=1e-3)
    change = np.abs(after.frames.astype(int) - before.frames)
    assert change[:, :50, :130].mean() > 20 and change[:, 70:].mean() < 3
    times, loud = media.loudness(out / "annotated.mp4")
    assert times[loud > 0.1][[0, -1]] == pytest.approx([4, 10.5], abs=0.06)


def test_each_sampled_frame_meets_the_backbone_once(trained, tmp_path, monkeypatch):
    seen, stream = [], Extractor.stream

    def counted(self, jobs):
        return stream(self, (seen.extend(media.numbers(job.frames)) or job for job in jobs))

    monkeypatch.setattr(Extractor, "stream", counted)
    footage = Footage(media.encode(tmp_path / "a.mp4", media.numbered(100, 32, 32), rate=10))
    run = vidjax.load_run(trained)
    assert run.span == pytest.approx(0.2, abs=0.05)
    assert slide(run, footage, step=1, span=4).shape == (10, 3)
    assert seen == list(range(5, 100, 10))
    seen.clear()
    slide(run, footage, step=1, span=0.2)  # finer than the video's frames
    assert len(seen) == len(set(seen)) <= 30


def test_a_window_never_crosses_a_cut(trained, tmp_path):
    footage = Footage(media.joined(tmp_path / "a.mp4", PARTS))
    found = windows.slide(vidjax.load_run(trained), footage, find_shots(footage), step=1, span=8)
    np.testing.assert_allclose(found, found[[0, 5, 9]].repeat([4, 3, 4], axis=0), atol=1e-3)
    assert found[[0, 5, 9]].argmax(axis=1).tolist() == [2, 0, 1]


def test_a_window_as_long_as_the_video_gives_what_predict_does(trained, tmp_path):
    video, run = media.colour_video(tmp_path / "a.mp4", "red", 1, 25), vidjax.load_run(trained)
    (row,) = slide(run, Footage(video), step=1, span=1.5)
    assert row == pytest.approx(list(run.predict(video)["probabilities"].values()), abs=1e-6)


def test_memory_does_not_grow_with_length(trained, tmp_path):
    def peak(seconds):
        footage = Footage(media.joined(tmp_path / "a.mp4", [("red", seconds)], rate=4))
        tracemalloc.start()
        slide(run, footage, step=1, span=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    run = vidjax.load_run(trained)
    run.extractor.batch_size = lambda frame: 8
    _, short, long = peak(40), peak(40), peak(400)
    assert long - short < 0.25 * 360 * 4 * 32 * 32 * 3  # what the further frames would take


def test_smoothing_drops_a_stray_step_and_says_unknown():
    a, b, unsure = [0.98, 0.01, 0.01], [0.01, 0.98, 0.01], [0.36, 0.34, 0.3]
    steps = np.array([a] * 3 + [b] + [a] * 3 + [b] * 3 + [unsure] * 9)
    found = segments.smoothed(steps, "abc", 2, 37.5, 0.5)
    assert spans(found) == [(0, 14, "a"), (14, 20, "b"), (20, 37.5, "unknown")]
    assert [segment["confidence"] for segment in found] == pytest.approx([5.89 / 7, 0.98, 0.36])
    assert spans(segments.smoothed(steps[-9:], "abc", 1, 9, 0)) == [(0, 9, "a")]


def test_a_label_stays_text_in_subtitles(tmp_path):
    segment = dict(start=3599.9996, end=3661.5, label="<b>\n\nx --> y", confidence=0.5)
    segments.write_vtt(tmp_path / "a.vtt", [[segment]])
    cue = "01:00:00.000 --> 01:01:01.500\n&lt;b&gt; x --&gt; y (50%)"
    assert (tmp_path / "a.vtt").read_text() == f"WEBVTT\n\n{cue}\n"


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("class,category\nred,a\npink,b\n", "line 3: there is no class 'pink'"),
        ("class,category\nred,a\nRed,b\n", "line 3: red already has another category"),
        ("class,category\n#1 hit,a\n", "line 2: there is no class '#1 hit'"),
        ("red,a\n", "needs a header that names its columns: class,category"),
    ],
)
def test_a_faulty_table_of_categories_is_named(tmp_path, rows, message):
    (tmp_path / "ads.csv").write_text(rows)
    with pytest.raises(vidjax.UserError, match=message):
        cues.read_categories(tmp_path / "ads.csv", ["red"])


@pytest.mark.parametrize("command", ["annotate", "explain"])
def test_mistakes_are_refused_before_any_work(trained, cli, tmp_path, monkeypatch, command):
    monkeypatch.delattr(Extractor, "stream")
    name = "annotated.mp4" if command == "annotate" else "explain.mp4"
    video = media.joined(tmp_path / name, PARTS)
    for words, message in [
        ([trained, video, "--out", video / "below"], "Cannot write in"),
        ([trained, video, "--out", tmp_path], "would be overwritten"),
        ([tmp_path, video, "--out", tmp_path / "out"], "not a run folder"),
    ]:
        status, _, printed = cli(command, *words)
        assert status == 1 and message in printed
    flag = "--step=nan" if command == "annotate" else "--label=pink"
    assert flag.split("=")[0] in cli(command, trained, video, "--out", tmp_path / "out", flag)[2]


def test_footage_has_the_frames_and_times_of_read_video(real_data):
    for row in table(real_data / "video-forms" / "expected.tsv", "\t"):
        if "error" not in row.values():
            path = real_data / "video-forms" / row["file"]
            clip = vidjax.read_video(path, size=16)
            frames = list(Footage(path).frames())
            np.testing.assert_array_equal([f.rgb(16) for f in frames], clip.frames, path.name)
            ends = np.array([frame.end for frame in frames[:-1]])
            np.testing.assert_allclose(np.diff(ends), np.diff(clip.times)[1:], atol=1e-6)


def test_an_edit_cuts_sound_with_picture_and_pads_odd_sizes(tmp_path):
    footage = Footage(media.joined(tmp_path / "a.mp4", PARTS, tone=8))
    kept = (f for f in footage.frames() if f.start < 0.95 or f.start > 6.95)
    write_edit(tmp_path / "b.mp4", footage, ((f, f.rgb(None)[:31, :29]) for f in kept))
    times, loud = media.loudness(tmp_path / "b.mp4")
    assert times[loud > 0.1][[0, -1]] == pytest.approx([2, 4.5], abs=0.06)
    with av.open(str(tmp_path / "b.mp4")) as file:
        assert [stream.codec_context.name for stream in file.streams] == ["h264", "aac"]
    assert vidjax.read_video(tmp_path / "b.mp4").frames.shape == (45, 32, 30, 3)
