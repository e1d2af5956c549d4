import contextlib
import itertools
import json
import logging
import os
import re
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from pathlib import Path

import live
import media
import numpy as np
import pytest
from live import PASSWORD, RATE, TOKEN
from media import table

import vidjax
from vidjax.apps.watch import backlog, journal
from vidjax.apps.watch.clips import Camera
from vidjax.apps.watch.events import Event, Labeller
from vidjax.apps.watch.feed import Span
from vidjax.cli.main import main
from vidjax.features.extractor import Extractor
from vidjax.runs.ensemble import Ensemble
from vidjax.runs.run import Run
from vidjax.video.streams.stream import Given

pytestmark = pytest.mark.usefixtures("without_proxy")
needs_posix = pytest.mark.skipif(os.name != "posix", reason="It needs mkfifo or POSIX signals")

PARTS = [("red", 3), ("blue", 4), ("green", 3)]
LABELS = ["red"] * 3 + ["blue"] * 4 + ["green"] * 3


@pytest.fixture(scope="module")
def run(trained):
    return vidjax.load_run(trained)


def watch(run, source, out=None, **options):
    return vidjax.watch(run, source, out, **{"window": 1} | options)


def labels(lines):
    return [line["label"] for line in lines]


def spans(rows):
    return [(float(row["start"]), float(row["end"]), row["label"]) for row in rows]


def colours_in(clip):
    frames = vidjax.read_video(clip).frames
    names = [["red", "green", "blue"][n] for n in frames.mean(axis=(1, 2)).argmax(axis=1)]
    return [(name, round(len(list(own)) / 15)) for name, own in itertools.groupby(names)]


def slowed(monkeypatch, seconds):
    predict_job = Run.predict_job
    monkeypatch.setattr(Run, "predict_job", lambda *a: time.sleep(seconds) or predict_job(*a))


def test_a_label_comes_each_second_before_any_later_frame_is_asked_for(run):
    asked, lines = [], []
    counted = (asked.append(frame) or frame for frame in live.frames(*PARTS))
    for line in watch(run, counted, fps=RATE):
        lines.append(line)
        assert len(asked) <= line["time"] * RATE
    assert [line["time"] for line in lines] == list(range(1, 11)) and labels(lines) == LABELS
    assert spans(event for line in lines for event in line["ended"]) == [
        (0, 3, "red"),
        (3, 7, "blue"),
    ]


@needs_posix
def test_every_kind_of_source_gives_the_windows_of_annotate(run, tmp_path):
    video = tmp_path / "video.ts"
    video.write_bytes(live.encoded(("red", 6)))
    vidjax.annotate(run, video, tmp_path / "out", step=1, window=1)
    rows = table(tmp_path / "out/probabilities.csv")
    expected = [[float(row[f"p({name})"]) for name in run.classes] for row in rows]
    pictures = vidjax.read_video(video).frames
    os.mkfifo(tmp_path / "pipe")
    with live.running(lambda _: (tmp_path / "pipe").write_bytes(video.read_bytes())):
        for lines in [
            watch(run, video),
            watch(run, tmp_path / "pipe"),
            watch(run, pictures, fps=RATE),
            watch(run, zip(100 + np.arange(150) / RATE, pictures, strict=True)),
        ]:
            found = [list(line["probabilities"].values()) for line in lines]
            np.testing.assert_allclose(found, expected, atol=1e-5)


def test_overlapping_windows_compute_a_frame_once(run, monkeypatch):
    computed, cut = [], Extractor._cut

    def counting(*arguments):
        pieces = cut(*arguments)
        computed.append(len(pieces[1]))
        return pieces

    monkeypatch.setattr(Extractor, "_cut", counting)
    lines = list(watch(run, live.frames(("red", 8)), fps=RATE, window=4))
    assert [line["time"] for line in lines] == [3, 4, 5, 6, 7, 8] and computed == [3, 1, 1, 1, 1, 1]


def test_no_window_reaches_across_a_cut(run):
    frames = live.frames(("red", 2.48), ("blue", 2.28), ("green", 2.2))
    lines = list(watch(run, frames, fps=RATE))
    assert [line["time"] for line in lines] == [1, 2, 2.375, 3.5, 4.5, 5.75, 6.75]
    assert labels(lines) == ["red"] * 3 + ["blue"] * 2 + ["green"] * 2
    ended = spans(event for line in lines for event in line["ended"])
    assert ended == [(0, 2.5, "red"), (2.5, 4.75, "blue")]


@pytest.mark.parametrize(("repeats", "fps"), [(1, 1), (1, 3), (12, 25)])
def test_the_frames_of_a_slow_camera_are_not_cuts(run, repeats, fps):
    frames = np.repeat(list(live.frames(("red", 2))), repeats, axis=0)[: 6 * fps]
    assert [line["time"] for line in watch(run, frames, fps=fps)] == [1, 2, 3, 4, 5, 6]


def test_a_narrow_lead_changes_the_label_only_if_it_lasts(run):
    labeller = Labeller(Ensemble([run]), step=1, window=1, threshold=0)
    blue, wavering = [0.9, 0.05, 0.05], [0.47, 0.01, 0.52]
    rows = [blue, blue, wavering, blue, *[wavering] * 8]
    found = [
        labeller.add(Span(n, n + 1, 0), {"probabilities": np.array([row])})[0]
        for n, row in enumerate(rows)
    ]
    assert found[:5] == [["blue"]] * 5 and found[-1] == ["red"]


def test_unfamiliar_video_is_unknown_and_a_zero_shot_run_works(run, worded):
    frames = live.frames(("red", 2), ((215, 215, 40), 4))
    assert labels(watch(run, frames, fps=RATE))[::5] == ["red", "unknown"]
    lines = list(vidjax.watch(worded, live.frames(("red", 4)), fps=RATE, threshold=0))
    assert len(lines) == 3 and set(labels(lines)) <= set(worded.classes)


def test_events_clips_and_cues_are_written_and_earlier_ones_stay(run, tmp_path):
    out, ads = tmp_path / "out", tmp_path / "ads.csv"
    ads.write_text("class,category\nRed,=roses\nblue,jeans\ngreen,tea\n")

    def watched(parts, **options):
        return list(watch(run, live.frames(*parts), out, fps=RATE, **options))

    parts = [*PARTS, ("blue", 15), ("red", 1)]
    lines = watched(parts, classes=["BLUE"], categories=ads, spacing=5)
    cues = [(line["time"], cue["time"], cue["category"]) for line in lines for cue in line["cues"]]
    assert cues == [(4, 3, "=roses"), (11, 10, "tea"), (26, 25, "jeans")]
    assert [row["category"] for row in table(out / "cues.csv")] == ["'=roses", "tea", "jeans"]
    events = table(out / "events.csv")
    assert spans(events)[2:] == [(7, 10, "green"), (10, 25, "blue"), (25, 26, "red")]
    clips = [row["clip"] for row in events]
    assert clips == ["", "clips/00001-blue.mp4", "", "clips/00002-blue.mp4", ""]
    assert colours_in(out / clips[1]) == [("red", 2), ("blue", 4), ("green", 2)]
    assert colours_in(out / clips[3]) == [("green", 2), ("blue", 10)]

    watched([("green", 2)], classes=["green"])
    assert table(out / "events.csv") == events and (out / clips[1]).exists()
    assert [row["clip"] for row in table(out / "events-2.csv")] == ["clips-2/00001-green.mp4"]
    watched([("red", 2)], overwrite=True)
    assert spans(table(out / "events.csv")) == [(0, 2, "red")] and not (out / "clips").exists()


def test_a_break_ends_events_and_clips_and_places_no_cue(run, tmp_path):
    (tmp_path / "ads.csv").write_text("class,category\nred,roses\n")
    frames = [*live.frames(("red", 2)), *live.frames(("red", 1), size=(48, 96))]
    frames += live.frames(("red", 2))
    times = np.arange(125) / RATE + 6 * (np.arange(125) >= 75)
    options = dict(classes=["red"], categories=tmp_path / "ads.csv")
    lines = list(watch(run, zip(times, frames, strict=True), tmp_path / "out", **options))
    assert [line["time"] for line in lines] == [1, 2, 3, 10, 11]
    assert spans(lines[3]["ended"]) == [(0, 3, "red")] and not lines[3]["cues"]
    events = table(tmp_path / "out/events.csv")
    assert spans(events) == [(0, 3, "red"), (9, 11, "red")]
    lengths = [colours_in(tmp_path / "out" / row["clip"]) for row in events]
    assert lengths == [[("red", 3)], [("red", 2)]]


def test_any_label_gives_a_safe_name(tmp_path):
    names = ["../../up", "CON", "a/b\\c:d*?", "=1+1", "...", "跑步", "𠜎" * 300, "a\nb"]
    camera = Camera()
    camera.film(next(Given([np.zeros((33, 1400, 3), np.uint8)], 1, False).frames()))
    events = [Event(name, 0, 1, windows=1) for name in names]
    with journal.opened(tmp_path / "out", names, False, [], False) as written:
        written.add(camera.take(), events, [])
        written.finish(events)
    clips = [row["clip"] for row in table(tmp_path / "out/events.csv")]
    assert all(re.fullmatch(r"clips/\d{5}-[\w-]+\.mp4", clip) for clip in clips)
    assert sorted(tmp_path.rglob("*.mp4")) == [tmp_path / "out" / clip for clip in clips]
    assert vidjax.read_video(tmp_path / "out" / clips[0]).frames.shape == (1, 30, 1280, 3)


def test_memory_does_not_grow(run, tmp_path):
    frames = live.frames(("red", 30), ("blue", 3), ("red", 300))
    lines = watch(run, itertools.islice(frames, 0, None, 5), tmp_path, fps=5, classes=["red"])
    with contextlib.closing(lines):
        list(itertools.islice(lines, 50))
        tracemalloc.start()
        try:
            used = [tracemalloc.get_traced_memory()[0] for _ in itertools.islice(lines, 200)]
        finally:
            tracemalloc.stop()
    # The stills alone would take 4 kB a second, and the windows 12 kB.
    assert min(used[-50:]) - min(used[50:100]) < 100_000


@needs_posix
def test_a_fast_pipe_loses_no_window_to_a_slow_model(run, tmp_path, monkeypatch):
    slowed(monkeypatch, 0.2)
    monkeypatch.setattr(backlog, "_MOST_SECONDS", 0.3)
    os.mkfifo(tmp_path / "pipe")
    with live.running(lambda _: (tmp_path / "pipe").write_bytes(live.encoded(("red", 1.2)))):
        lines = list(watch(run, tmp_path / "pipe", step=0.1, window=0.4))
    assert [line["time"] for line in lines] == pytest.approx(np.arange(3, 13) / 10)
    assert lines[-1]["dropped"] == 0


@needs_posix
def test_a_live_pipe_drops_what_a_slow_model_cannot_take(run, tmp_path, monkeypatch):
    def write(_):
        with live.writing(tmp_path / "pipe") as file:
            sending = live.send(file, live.frames(("red", 10)))
            list(itertools.islice(sending, 5 * RATE))  # sent while the model was loading
            list(live.paced(sending))

    slowed(monkeypatch, 0.5)
    os.mkfifo(tmp_path / "pipe")
    with live.running(write):
        lines = list(watch(run, tmp_path / "pipe", step=0.2, window=0.2))
    assert lines[-1]["time"] == 10 and len(lines) < 40
    assert lines[-1]["dropped"] == 10 * RATE - 5 * len(lines)


def test_live_frames_are_dropped_while_nobody_takes_the_labels(run, monkeypatch):
    monkeypatch.setattr(backlog, "_MOST_SECONDS", 0.3)
    has_begun, has_ended = threading.Event(), threading.Event()

    def camera():
        yield from live.frames(("red", 0.2))
        has_begun.wait(30)
        yield from live.frames(("red", 2))
        has_ended.set()
        raise OSError("unplugged")

    lines = watch(run, camera(), fps=RATE, live=True, step=0.2, window=0.2)
    assert next(lines)["dropped"] == 0
    has_begun.set()
    assert has_ended.wait(30)
    line = next(lines)
    assert line["time"] >= 1.8 and line["dropped"] == pytest.approx((line["time"] - 0.4) * RATE)
    with pytest.raises(OSError, match="unplugged"):
        list(lines)


def test_an_endless_http_stream_is_live_even_if_its_reader_never_has_to_wait(run, monkeypatch):
    slowed(monkeypatch, 1)
    with live.http_server(({}, [live.encoded(("red", 2))])) as address:
        lines = watch(run, address, step=0.2, window=0.2)
        last = next(line for line in lines if line["time"] == 2)
        lines.close()
    assert last["dropped"] >= 25


def test_the_command_prints_lines_and_keeps_secrets_out_of_everything(trained, tmp_path, capfd):
    answers = [({}, [live.encoded(part)]) for part in PARTS[:2]]
    flags = ["--window=1", "--give-up=3", "--out", str(tmp_path), "--classes=red"]
    with live.http_server(*answers) as address:
        assert main(["watch", str(trained), address, *flags]) == 1
        assert main(["watch", address, str(trained)]) == 1
        with pytest.raises(SystemExit):
            main(["watch", str(trained), "-", address])
    out, err = capfd.readouterr()
    assert re.findall(r"^ +0:\S+  (\w+) \d+%$", out, re.MULTILINE) == LABELS[:7]
    assert "Connecting again" in err and "not back within 3 s" in err
    saved = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    everything = b"".join([out.encode(), err.encode(), *saved])
    assert len(saved) == 3 and PASSWORD.encode() not in everything
    assert TOKEN.encode() not in everything


def test_rtsp_is_followed_through_a_restart_of_its_server(run, tmp_path, caplog, capfd):
    caplog.set_level(logging.INFO)
    server = live.RtspServer(tmp_path)
    with contextlib.closing(watch(run, server.address, window=0.4, step=0.4, give_up=60)) as lines:
        with server.showing("red"):
            before = list(itertools.islice(lines, 2))
            with pytest.raises(vidjax.UserError, match=r"rtsp://127\.0\.0\.1:\d+: .*401"):
                next(watch(run, server.address.replace(live.USER, "stranger")))
        with server.showing("blue", size=(48, 64)):
            after = next(line for line in lines if line["label"] != "red")
    assert labels(before) == ["red", "red"] and after["label"] == "blue"
    assert after["time"] > before[-1]["time"] and labels(after["ended"]) == ["red"]
    said = caplog.text + "".join(capfd.readouterr())
    assert "is back" in said and PASSWORD not in said


@needs_posix
@pytest.mark.parametrize(("ending", "status"), [("ctrl-c", 130), ("closed output", 141)])
def test_stopping_leaves_events_and_clips_whole(trained, tmp_path, ending, status):
    words = ["watch", trained, "-", "--json", "--window=1", "--out", tmp_path, "--classes=blue"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "vidjax", *words], bufsize=0, **pipes) as process:
        try:
            process.stdin.write(live.encoded(("red", 3), ("blue", 2.5)))
            lines = [json.loads(process.stdout.readline()) for _ in range(5)]
            if ending == "ctrl-c":
                process.send_signal(signal.SIGINT)
            else:
                process.stdout.close()
                process.stdin.write(live.encoded(("blue", 1)))
            assert process.wait(60) == status
            assert b"Traceback" not in process.stderr.read()
        finally:
            process.kill()
    assert labels(lines) == LABELS[:5] and lines[0]["probabilities"].keys() == media.COLOURS.keys()
    red, blue = table(tmp_path / "events.csv")
    assert spans([red, blue]) == [(0, 3, "red"), (3, 5 + (ending != "ctrl-c"), "blue")]
    assert [name for name, _ in colours_in(tmp_path / blue["clip"])] == ["red", "blue"]
    assert not list(tmp_path.rglob("*partial*"))


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("missing.mp4", {}, "'missing.mp4' is not a file or a pipe"),
        (7, {}, "source must be of type"),
        ([np.zeros((8, 8, 3), np.uint8)], {}, "as fps="),
        ([np.zeros((8, 8, 3))], {"fps": 25}, "must be uint8 RGB"),
        ([(np.nan, np.zeros((8, 8, 3), np.uint8))], {}, "time must be"),
        ([], {"fps": 0}, "fps must be at least"),
        ([], {"step": 0}, "--step must be at least"),
        ([], {"classes": ["red"]}, "so give that too"),
        ([], {"classes": ["pink"], "out": "out"}, "there is no class 'pink'"),
    ],
)
def test_mistakes_are_named(run, source, options, message):
    with pytest.raises(vidjax.UserError, match=message):
        list(vidjax.watch(run, source, **options))


def test_the_python_of_its_page_runs(trained, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[1] / "docs/watch.md").read_text()
    monkeypatch.chdir(tmp_path)
    media.colour_video(tmp_path / "new.mp4", "red", seed=999, frames=75)
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block.replace('"runs/mine"', repr(str(trained))), {})
    assert capsys.readouterr().out.count(" red\n") == 6
