import itertools
import tracemalloc
from types import SimpleNamespace

import av
import media
import numpy as np
import pytest
from media import document, table
from scipy import ndimage

import vidjax
from vidjax.apps import cues
from vidjax.apps.annotate import annotate
from vidjax.cli.main import main
from vidjax.data.sampler import Sampler
from vidjax.evaluation.timelines import segments, smoothing, tracks, tuning, windows
from vidjax.evaluation.timelines.smoothing import Steps
from vidjax.features.extractor import Extractor
from vidjax.runs.ensemble import Ensemble
from vidjax.tasks import Classification
from vidjax.video.edit import write_edit
from vidjax.video.footage import Footage
from vidjax.video.shots import Shot, find_shots

PARTS = [("red", 4), ("blue", 3), ("green", 3.5)]


def spans(found):
    return [(segment["start"], segment["end"], segment["label"]) for segment in found]


def labels(found):
    return [segment["label"] for segment in found]


def slide(run, footage, step, window, shots=None):
    shots = shots or [Shot(0, footage.duration)]
    edges = windows.step_edges(shots, step)
    return windows.slide(run, footage, shots, edges, window, run.span)["probabilities"]


def assert_finds(found, events, within):
    assert labels(found) == [label for label, _ in events]
    ends = list(itertools.accumulate(seconds for _, seconds in events))
    assert [segment["end"] for segment in found] == pytest.approx(ends, abs=within)


@pytest.fixture(scope="module")
def two_second_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two-seconds")
    for place, colour in enumerate(media.COLOURS):
        for n in range(8):
            path = folder / "clips" / colour / f"{colour}{n}.mp4"
            media.colour_video(path, colour, 100 * place + n, frames=50)
    assert main(media.train_command(folder / "clips", folder / "run")) == 0
    return folder / "run"


@pytest.fixture
def label_events(tmp_path, monkeypatch):
    """Labels (class, seconds) events with a made-up run, which sees each frame's true class.

    It gives a window of one class the probability `confidence`, as it did its validation examples.
    """

    def label(
        events,
        *,
        span,
        confidence=0.9,
        classes="abcd",
        cuts=(),
        stride=0,
        whole_clips=False,
        **settings,
    ):
        answers = np.full((len(classes), len(classes)), (1 - confidence) / (len(classes) - 1))
        np.fill_diagonal(answers, confidence)
        rows = [["correct", *(f"p({name})" for name in classes)], *([1, *row] for row in answers)]
        validation = tmp_path / "validation.csv"
        validation.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
        folder = SimpleNamespace(path=tmp_path, validation=validation)
        run = SimpleNamespace(classes=classes, span=span, sampler=Sampler(8, stride), folder=folder)
        run.task = Classification(classes, Classification.Settings())
        run.spec = SimpleNamespace(frames_a_piece=8 if whole_clips else 1)
        ends = np.cumsum([seconds for _, seconds in events])
        truth = np.array([classes.index(name) for name, _ in events])

        def predict(run, footage, moments):
            label.moments = moments
            rows = [answers[truth[ends.searchsorted(m)]].mean(axis=0) for m in moments]
            return {"probabilities": np.array(rows)}

        monkeypatch.setattr(windows, "predict", predict)
        shots = [Shot(*limits) for limits in itertools.pairwise([0, *cuts, ends[-1]])]
        return tracks.label(Ensemble([run]), SimpleNamespace(period=0.04), shots, **settings)

    return label


def test_annotate_labels_draws_and_keeps_the_sound(trained, cli, tmp_path):
    video = media.joined(tmp_path / "in.mp4", PARTS, tone=4, size=(120, 200))
    (tmp_path / "ads.csv").write_text("Class;Category\nRED;=cars\nblue;ink\ngreen;tea\n")
    flags = ["--categories", tmp_path / "ads.csv", "--spacing", 5]
    _, found, _ = cli("annotate", trained, video, "--out", out := tmp_path / "out", *flags)
    assert spans(found["segments"]) == [(0, 4, "red"), (4, 7, "blue"), (7, 10.5, "green")]
    assert document(out / "segments.json")["segments"] == found["segments"]
    assert [row["label"] for row in table(out / "segments.csv")] == ["red", "blue", "green"]
    assert "\n\n00:00:07.000 --> 00:00:10.500\ngreen (" in (out / "segments.vtt").read_text()
    assert (found["step"], found["window"]) == (0.1, pytest.approx(0.075, abs=0.02))
    steps = table(out / "probabilities.csv")
    assert [float(row["end"]) for row in steps] == pytest.approx(np.arange(1, 106) / 10)
    reds = [float(row["p(red)"]) for row in steps[:40]]
    assert np.mean(reds) == pytest.approx(found["segments"][0]["confidence"], abs=1e-5)
    placed = [(row["time"], row["category"]) for row in table(out / "cues.csv")]
    assert placed == [("4.0", "'=cars"), ("10.5", "tea")]

    before, after = vidjax.read_video(video), vidjax.read_video(out / "annotated.mp4")
    np.testing.assert_allclose(after.times, before.times, atol=1e-3)
    change = np.abs(after.frames.astype(int) - before.frames)
    assert change[:, :50, :130].mean() > 20 and change[:, 70:].mean() < 3
    times, loud = media.loudness(out / "annotated.mp4")
    assert times[loud > 0.1][[0, -1]] == pytest.approx([4, 10.5], abs=0.06)


def test_each_sampled_frame_meets_the_backbone_once(trained, tmp_path, monkeypatch):
    seen, batches = [], Extractor._batches

    def counted(self, pieces):
        return batches(self, (seen.extend(media.numbers(p.clip.frames)) or p for p in pieces))

    monkeypatch.setattr(Extractor, "_batches", counted)
    footage = Footage(media.encode(tmp_path / "a.mp4", media.numbered(100, 32, 32), rate=10))
    run = vidjax.load_run(trained)
    assert run.span == pytest.approx(0.2, abs=0.05)
    assert slide(run, footage, step=1, window=4).shape == (10, 3)
    assert seen == list(range(5, 100, 10))
    seen.clear()
    slide(run, footage, step=1, window=0.2)  # finer than the video's frames
    assert len(seen) == len(set(seen)) <= 30


def test_a_window_never_crosses_a_cut(trained, tmp_path):
    footage = Footage(media.joined(tmp_path / "a.mp4", PARTS))
    found = slide(vidjax.load_run(trained), footage, step=1, window=8, shots=find_shots(footage))
    np.testing.assert_allclose(found, found[[0, 5, 9]].repeat([4, 3, 3], axis=0), atol=1e-3)
    assert found[[0, 5, 9]].argmax(axis=1).tolist() == [2, 0, 1]


def test_a_window_as_long_as_the_video_gives_what_predict_does(trained, tmp_path):
    video, run = media.colour_video(tmp_path / "a.mp4", "red", 1, 25), vidjax.load_run(trained)
    (row,) = slide(run, Footage(video), step=1, window=1.5)
    assert row == pytest.approx(list(run.predict(video)["probabilities"].values()), abs=1e-6)


def test_memory_does_not_grow_with_length(trained, tmp_path):
    def peak(seconds):
        footage = Footage(media.joined(tmp_path / "a.mp4", [("red", seconds)], rate=4))
        tracemalloc.start()
        slide(run, footage, step=1, window=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    run = vidjax.load_run(trained)
    run.extractor.batch_size = lambda frame: 8
    _, short, long = peak(40), peak(40), peak(400)
    assert long - short < 0.25 * 360 * 4 * 32 * 32 * 3  # what the further frames would take


def test_short_events_without_cuts_are_kept(two_second_run, tmp_path):
    events = [("red", 2), ("blue", 2), ("green", 1), ("red", 6), ("blue", 1), ("green", 2)]
    colours = [media.COLOURS[name] for name, seconds in events for _ in range(25 * seconds)]
    faded = ndimage.uniform_filter1d(np.array(colours, float), 9, axis=0)
    # Steady noise, as in the training clips, hides the changes from the shot detector.
    noise = np.random.RandomState(0).randint(-35, 35, (len(faded), 4, 4, 3))
    frames = faded[:, None, None] + noise.repeat(8, 1).repeat(8, 2)
    video = media.encode(tmp_path / "a.mp4", frames.astype(np.uint8))
    assert len(find_shots(Footage(video))) == 1
    assert_finds(annotate(two_second_run, video)["segments"], events, within=0.35)


@pytest.mark.parametrize("span", [0.5, 2, 30])
@pytest.mark.parametrize("length", [0.5, 1, 20])
def test_events_of_half_a_training_clip_or_more_are_kept(label_events, span, length):
    events = [(name, length * span) for name in "abacdb"]
    assert_finds(label_events(events, span=span).segments, events, within=span / 6)


@pytest.mark.parametrize("step", [None, 0.1, 0.04])
def test_a_finer_step_gives_the_same_segments_from_the_same_frames(label_events, step):
    events = [("a", 9.3), ("b", 0.4), ("a", 8.7), ("c", 4), ("a", 9)]
    label_events(events, span=8)
    usual = np.array(label_events.moments)
    found = label_events(events, span=8, step=step).segments
    assert_finds(found, [("a", 18.4), ("c", 4), ("a", 9)], within=0.6)
    np.testing.assert_array_equal(label_events.moments, usual)


@pytest.mark.parametrize("stride", [0, 3])
def test_windows_keep_the_pace_of_the_training_clips(label_events, stride):
    label_events([("a", 60)], span=8, stride=stride)
    assert np.unique(np.concatenate(label_events.moments)) == pytest.approx(np.arange(0.5, 60))


@pytest.mark.parametrize(
    ("classes", "confidence"), [("ab", 0.52), ("ab", 0.999), ("abcdefghij", 0.15)]
)
def test_a_run_that_is_too_shy_or_too_sure_finds_the_same_events(label_events, classes, confidence):
    events = [("a", 5), ("b", 2), ("a", 5), ("b", 0.15), ("a", 5)]
    found = label_events(events, span=2, classes=classes, confidence=confidence).segments
    assert_finds(found, [("a", 5), ("b", 2), ("a", 10.15)], within=0.3)


@pytest.mark.parametrize("step", [None, 0.25])
def test_a_run_of_stills_drops_a_stray_second_but_not_a_short_shot(label_events, step):
    events = [("a", 4), ("b", 1), ("a", 4), ("c", 2), ("a", 4.3), ("d", 0.9), ("a", 3)]
    track = label_events(events, span=0, cuts=[15.3, 16.2], step=step)
    assert_finds(track.segments, [("a", 9), *events[3:]], within=0.001)
    assert track.window == 0 and {len(moments) for moments in label_events.moments} == {1}


def test_a_backbone_that_reads_whole_clips_gets_full_ones_once_a_second(label_events):
    events = [("a", 5), ("b", 2), ("c", 5)]
    assert_finds(label_events(events, span=2, whole_clips=True).segments, events, within=0.01)
    assert np.shape(label_events.moments) == (12, 8)


def test_unfamiliar_footage_is_unknown_however_sure_the_run_is(trained, tmp_path, monkeypatch):
    predict = windows.predict

    def with_novelty(run, footage, moments):
        times = np.array([window.mean() for window in moments])
        strange = (abs(times - 5.5) < 1.5) | (abs(times - 2.05) < 0.1)  # and a flicker
        return predict(run, footage, moments) | {"novelty": np.where(strange, 1.2, 1.03)}

    monkeypatch.setattr(windows, "predict", with_novelty)
    found = annotate(trained, media.joined(tmp_path / "a.mp4", PARTS), window=2, step=0.25)
    assert spans(found["segments"]) == [(0, 4, "red"), (4, 7, "unknown"), (7, 10.5, "green")]


def test_tags_overlap_keep_their_own_thresholds_and_drop_a_flicker():
    first, second = [0.9] * 6 + [0.1] * 6, [0.1, 0.4, 0.1, 0.1] + [0.4] * 8
    found = smoothing.of_tags(
        np.column_stack([first, second]),
        "ab",
        Steps(np.arange(13)),
        thresholds=np.array([0.5, 0.3]),
        shortest=1.5,
        unfamiliar=np.arange(12) >= 10,
    )
    assert spans(found) == [(0, 6, "a"), (4, 10, "b"), (10, 12, "unknown")]


def test_a_number_gets_a_segment_for_each_level_that_lasts():
    estimate = np.array([10, 11, 9, 10, 90, 10, 10, 30, 31, 29, 30, 30], float)
    found = smoothing.of_number(
        estimate,
        estimate - 5,
        estimate + 5,
        Steps(np.arange(13)),
        shortest=2,
        unfamiliar=np.arange(12) == 11,
    )
    assert spans(found) == [(0, 7, "10"), (7, 11, "30"), (11, 12, "unknown")]
    assert (found[1]["value"], found[1]["interval"]) == (30, [25, 35])


def test_a_cut_takes_the_place_of_the_nearest_edge():
    shots = [Shot(0, 2.3), Shot(2.3, 2.9), Shot(2.9, 3.4), Shot(3.4, 5.01)]
    assert windows.step_edges(shots, 1).tolist() == [0, 1, 2.3, 2.9, 3.4, 4, 5.01]
    assert windows.step_edges([Shot(0, 0.1)], 1).tolist() == [0, 0.1]


def test_smoothing_drops_a_stray_step_and_says_unknown():
    a, b, unsure = [0.98, 0.01, 0.01], [0.01, 0.98, 0.01], [0.36, 0.34, 0.3]
    steps = np.array([a] * 3 + [b] + [a] * 3 + [b] * 3 + [unsure] * 9)
    edges = np.append(np.arange(0, 38, 2), 37.5)
    found = smoothing.of_classes(steps, "abc", Steps(edges), threshold=0.5, change_cost=3.2)
    assert spans(found) == [(0, 14, "a"), (14, 20, "b"), (20, 37.5, "unknown")]
    assert [segment["confidence"] for segment in found] == pytest.approx([5.89 / 7, 0.98, 0.36])
    found = smoothing.of_classes(
        steps[-9:], "abc", Steps(np.arange(10)), threshold=0, change_cost=3.2
    )
    assert spans(found) == [(0, 9, "a")]


def test_many_short_and_clear_events_do_not_become_one_unknown():
    steps = np.tile(np.eye(4) * 0.7 + 0.075, (3, 1))
    found = smoothing.of_classes(steps, "abcd", Steps(np.arange(13)), threshold=0.45, change_cost=1)
    assert labels(found) == list("abcd" * 3)


def test_a_label_likelier_than_all_others_together_is_never_unknown():
    for num_classes in (2, 3, 101):
        assert tuning.default_threshold(tuning.Clarity(1, 3), num_classes) <= 0.5
    assert tuning.default_threshold(tuning.Clarity(0.7, 1), 10) == pytest.approx(0.3)


def test_a_run_needs_no_validation_results_but_damaged_ones_are_named(tmp_path):
    validation = tmp_path / "validation.csv"
    run = SimpleNamespace(classes=["a", "b"], folder=SimpleNamespace(validation=validation))
    assumed = tuning.measure_clarity([run])
    assert assumed.confidence == 0.9
    validation.write_text("correct,p(a),p(b)\n0,0.6,0.4\n")
    assert tuning.measure_clarity([run]) == assumed
    validation.write_text("correct,p(a),p(b)\n0,0.6,0.4\n1,0.2,0.8\n")
    clarity = tuning.measure_clarity([run])
    assert (clarity.confidence, clarity.margin) == pytest.approx((0.8, np.log(4)))
    for text in ["correct,p(a),p(b)\n1,0.2", "correct,p(a),p(b)\n1,nan,1", "a;b\n1;2"]:
        validation.write_text(text)
        with pytest.raises(vidjax.UserError, match=r"validation\.csv is damaged"):
            tuning.measure_clarity([run])


def test_the_library_takes_runs_and_paths_and_writes_nothing(trained, tmp_path, monkeypatch):
    video = media.joined(tmp_path / "in.mp4", PARTS)
    monkeypatch.chdir(tmp_path)
    loaded = vidjax.load_run(trained)
    for run in (loaded, str(trained), [loaded, trained]):
        found = annotate(run, "in.mp4", step=np.int64(1))
        assert spans(found["segments"]) == [(0, 4, "red"), (4, 7, "blue"), (7, 10.5, "green")]
        assert found["step"] == 1 and "files" not in found
    assert list(tmp_path.iterdir()) == [video]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("video", np.zeros((2, 8, 8, 3))),
        ("out", True),
        ("out", ""),
        ("step", "1"),
        ("window", 0),
        ("threshold", True),
        ("categories", {"red": "cars"}),
        ("spacing", None),
        ("overwrite", "no"),
    ],
)
def test_a_wrong_argument_is_named(name, value):
    with pytest.raises(vidjax.UserError, match=f"{name} must be"):
        annotate(**{"run": "run", "video": "in.mp4", name: value})


@pytest.mark.parametrize(
    ("run", "message"), [(None, "not NoneType"), ([3], "not int"), ([], "at least one run")]
)
def test_what_is_no_run_is_refused(run, message):
    with pytest.raises(vidjax.UserError, match=message):
        annotate(run, "in.mp4")


def test_stale_cues_go_and_a_corrected_table_stays(trained, cli, tmp_path):
    video = media.joined(tmp_path / "in.mp4", [("red", 1)])
    (tmp_path / "ads.csv").write_text("class,category\nred,cars\n")
    out = tmp_path / "out"
    annotate(trained, video, out, categories=tmp_path / "ads.csv")
    assert (out / "cues.csv").exists()
    annotate(trained, video, out)
    assert not (out / "cues.csv").exists()

    (out / "segments.csv").write_text("corrected")
    status, _, message = cli("annotate", trained, video, "--out", out)
    assert status == 1 and "segments.csv has been changed" in message
    assert (out / "segments.csv").read_text() == "corrected"
    assert cli("annotate", trained, video, "--out", out, "--overwrite")[0] == 0
    assert labels(table(out / "segments.csv")) == ["red"]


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
