"""Addresses, clocks and connections, without a model."""

import contextlib
import io
import itertools
import logging
import os
import time
import traceback

import hypothesis
import live
import numpy as np
import pytest
from hypothesis import strategies as st
from live import PASSWORD, TOKEN
from PIL import Image

from vidjax import UserError
from vidjax.video.streams import addresses, connection
from vidjax.video.streams.connection import Connection
from vidjax.video.streams.stream import Given
from vidjax.video.streams.timing import Clock, Pace

pytestmark = pytest.mark.usefixtures("without_proxy")
needs_fifo = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="This system has no mkfifo")


def read(source, count=None, **options):
    with contextlib.closing(Connection(addresses.parse(source), **options).frames()) as frames:
        return list(itertools.islice(frames, count))


def colour_of(frame):
    return ["red", "green", "blue"][frame.rgb(8).mean(axis=(0, 1)).argmax()]


@pytest.fixture
def piped(tmp_path):
    """Reads bytes through a named pipe."""

    def through_pipe(content):
        os.mkfifo(tmp_path / "pipe")
        with live.running(lambda _: (tmp_path / "pipe").write_bytes(content)):
            return read(tmp_path / "pipe")

    return through_pipe


@pytest.mark.parametrize(
    "text",
    [
        "rtsp://admin:SECRET@127.0.0.1:554/main",
        " RTSP://admin:SE@CRET@127.0.0.1/main",
        "rtsp://127.0.0.1/user=admin&password=SECRET&channel=1",
        "https://127.0.0.1/live.m3u8?token=SECRET",
        "http://127.0.0.1/live?token=a@SECRET",
        "http://admin:SECRET/x@127.0.0.1/",
        "http://SECRET:123#x@127.0.0.1/",
        "http://admin:[SECRET@127.0.0.1/",
        "rtsp://admin:SECRET",
        "rtsp:/admin:SECRET@127.0.0.1/",
        "admin:SECRET@127.0.0.1/main",
        "rtmp://127.0.0.1/live/SECRET",
    ],
)
def test_no_form_of_an_address_shows_its_secret(text):
    try:
        shown = repr(addresses.parse(text))
    except UserError as error:
        shown = "".join(traceback.format_exception(error, limit=0))
    assert "CRET" not in shown


def test_cameras_have_their_names_on_each_system(tmp_path, monkeypatch):
    def opened(device, platform):
        address = addresses.camera(device, platform)
        return address.format, address.target

    assert opened("1", "linux") == ("v4l2", "/dev/video1")
    assert opened("1", "darwin") == ("avfoundation", "1:none")
    assert opened("USB Camera", "win32") == ("dshow", "video=USB Camera")
    with pytest.raises(UserError, match="name the camera"):
        opened("0", "win32")
    monkeypatch.chdir(tmp_path)
    assert addresses.parse("camera:USB Camera") == addresses.camera("USB Camera")
    (tmp_path / "0").write_bytes(b"x")
    assert addresses.parse("0").kind == "file"


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        ([7, 7.1, 7.2, 7.4], [0, 0.1, 0.2, 0.4]),
        ([7, 7.1, 9000, 9000.1], [0, 0.1, 0.2, 0.3]),
        ([7, 7.1, 0, 0.1], [0, 0.1, 0.2, 0.3]),
        ([7, 7.1, 9000, 7.3, 7.4], [0, 0.1, 0.2, 0.3, 0.4]),
        ([None, None, 5, 5, 5.1], [0, 0.1, 0.2, 0.3, 0.4]),
    ],
)
def test_the_clock_closes_jumps(stamps, expected):
    clock = Clock(0.1)
    assert [clock.place(stamp, 0) for stamp in stamps] == pytest.approx(expected)


def test_a_jump_counts_as_long_as_it_really_took():
    clock = Clock(0.1)
    assert [clock.place(*pair) for pair in [(7, 0), (9000, 30)]] == [0, 30]


@hypothesis.given(st.lists(st.none() | st.floats(-1e6, 1e6), max_size=30))
def test_time_always_goes_forward(stamps):
    clock = Clock(0.04)
    assert np.all(np.diff([clock.place(stamp, 0) for stamp in stamps]) > 0)


def test_a_frame_is_held_over_a_short_gap_and_a_long_one_is_a_break():
    times = [0, 0.04, 0.08, 1, 1.04, 6, 6.04]
    given = Given([(time, np.zeros((2, 2, 3), np.uint8)) for time in times], None, False)
    starts = [frame and round(frame.start, 2) for frame in given.frames()]
    assert starts == [0, 0.04, 0.08, 0.12, 1, 1.04, None, 6, 6.04]


MOMENTS = np.arange(500) / 25


def pace_of(sent, work=0.002):
    """Reads frames that are sent at these real times, each of which takes `work` to decode."""
    now = 0.0
    pace = Pace(None, lambda: now)
    was_live = False
    for moment, at in zip(MOMENTS, sent, strict=True):
        waited = max(at - now, 0)
        now += waited + work
        pace.note(moment, waited, 0.04)
        was_live |= pace.is_live
    return pace, was_live


@pytest.mark.parametrize(
    ("sent", "work"),
    [
        (MOMENTS * 0, 0.002),
        (MOMENTS * 0, 0.1),  # decoded more slowly than real time
        (MOMENTS / 2, 0.002),
        (MOMENTS / 3 + 5 * (MOMENTS > 10), 0.002),  # with a stall
    ],
)
def test_a_source_that_hurries_is_never_live(sent, work):
    pace, was_live = pace_of(sent, work)
    assert not was_live and pace.lateness(0) == 0


def test_a_live_source_is_known_behind_its_backlog():
    pace, _ = pace_of(np.maximum(MOMENTS - 12, 0))
    assert pace.lateness(MOMENTS[-1]) == pytest.approx(0, abs=0.01)
    assert pace.lateness(5) == pytest.approx(15, abs=0.1)


def test_what_comes_in_bursts_falls_due_as_in_a_player():
    pace, _ = pace_of(MOMENTS // 4 * 4)
    assert pace.is_live and pace.lateness(19) == pytest.approx(-2.8, abs=0.1)


@needs_fifo
def test_a_pipe_survives_a_change_of_size_and_a_jump_of_the_clock(piped):
    parts = [("red", (32, 32), 500), ("green", (48, 96), 0), ("blue", (32, 32), 9000)]
    frames = piped(b"".join(live.encoded((c, 1), size=s, start=at) for c, s, at in parts))
    assert [frame.start for frame in frames] == pytest.approx(np.arange(75) / 25)
    assert list(map(colour_of, frames)) == ["red"] * 25 + ["green"] * 25 + ["blue"] * 25
    assert [frames[n].rgb(None).shape[:2] for n in (0, 30, 60)] == [size for _, size, _ in parts]


@needs_fifo
@pytest.mark.parametrize(
    ("form", "codec"),
    [("h264", "libx264"), ("matroska", "libx264"), ("flv", "libx264"), ("nut", "rawvideo")],
)
def test_a_pipe_gives_every_frame_in_any_streaming_format(piped, form, codec):
    frames = piped(live.encoded(("red", 2), form=form, codec=codec))
    assert [frame.start for frame in frames] == pytest.approx(np.arange(50) / 25, abs=2e-3)


@needs_fifo
def test_a_damaged_stretch_of_a_pipe_is_passed_over(piped):
    content = live.encoded(("red", 2), ("blue", 2))
    middle = len(content) // 3
    frames = piped(content[:middle] + bytes(3000) + content[middle + 3000 : -100])
    assert colour_of(frames[-2]) == "blue" and frames[-1].start == pytest.approx(3.9, abs=0.1)


@needs_fifo
@pytest.mark.parametrize("content", [b"", b"some words\n" * 50])
def test_a_pipe_without_video_says_what_to_send(piped, content):
    with pytest.raises(UserError, match=r"gives no video.*-f mpegts"):
        piped(content)


def test_a_file_on_a_server_ends():
    content = live.encoded(("red", 1), form="matroska")
    with live.http_server(({"Content-Length": len(content)}, [content])) as address:
        assert len(read(address)) == 25


def test_http_connects_again_after_an_end_a_refusal_and_a_silence(monkeypatch, caplog, capfd):
    def falling_silent():
        yield live.encoded(("green", 1))
        time.sleep(5)

    monkeypatch.setattr(connection, "SILENCE", 1)
    caplog.set_level(logging.INFO)
    answers = [({}, [live.encoded((colour, 1))]) for colour in ("red", "blue")]
    with live.http_server(answers[0], 503, ({}, falling_silent()), answers[1]) as address:
        frames = read(address, 60)
    seen = [name for name, _ in itertools.groupby(frame and colour_of(frame) for frame in frames)]
    assert seen == ["red", None, "green", None, "blue"]
    assert np.all(np.diff([frame.start for frame in frames if frame]) > 0)
    said = caplog.text + capfd.readouterr().err
    assert said.count("Connecting again") == said.count("is back") == 2
    assert PASSWORD not in said and TOKEN not in said


def test_errors_name_the_cause_and_no_secret(caplog, capfd):
    def error_of(source, **options):
        with pytest.raises(UserError) as raised:
            read(source, **options)
        said = "".join(traceback.format_exception(raised.value)) + caplog.text
        assert PASSWORD not in said + capfd.readouterr().err and TOKEN not in said
        return str(raised.value)

    with live.http_server(({}, [b"<html></html>"]), ({}, [live.encoded(("red", 1))])) as address:
        assert "401" in error_of(address.replace(live.USER, "stranger"))
        assert "gives no video" in error_of(address)
        assert "was not back within 0.2 s" in error_of(address, give_up=0.2)


def test_a_camera_of_jpegs_is_timed_by_their_arrival():
    def part(picture):
        jpeg = io.BytesIO()
        Image.fromarray(picture).save(jpeg, "JPEG")
        head = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
        return head.encode() + jpeg.getvalue() + b"\r\n"

    headers = {"Content-Type": "multipart/x-mixed-replace; boundary=next"}
    parts = live.paced(map(part, live.frames(("red", 1), size=(160, 160))), 0.1)
    with live.http_server((headers, parts)) as address:
        frames = Connection(addresses.parse(address)).frames()
        *_, last = itertools.takewhile(bool, frames)
        frames.close()
    assert last.start > 1.5  # FFmpeg's own stamps end at 0.96 s.


@needs_fifo
def test_catching_up_skips_to_a_keyframe_that_is_new(tmp_path):
    def write(stopped):
        with live.writing(tmp_path / "pipe") as file:
            sending = live.send(file, live.frames(("red", 4), ("blue", 60)))
            list(itertools.islice(sending, 100))
            list(itertools.takewhile(lambda _: not stopped.is_set(), live.paced(sending)))

    os.mkfifo(tmp_path / "pipe")
    with live.running(write):
        stream = Connection(addresses.parse(tmp_path / "pipe"))
        with contextlib.closing(stream.frames()) as frames:
            next(frames)
            stream.catch_up()
            assert next(frames) is None
            after = next(frames)
    assert after.start == pytest.approx((stream.skipped + 1) / 25) and stream.skipped >= 9
