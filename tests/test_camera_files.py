"""Files as cameras write them: interlaced, HDR, deep, torn, or with a faulty clock."""

import av
import cv2
import media
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from media import encode, numbered, numbers
from PIL import Image

from vidjax import read_video
from vidjax.base.errors import UnreadableFileError
from vidjax.video import clock, packets
from vidjax.video.edit import write_edit
from vidjax.video.footage import Footage
from vidjax.video.shots import find_shots

IN_ORDER, REORDERED = {"bf": "0", "g": "25"}, {"x264-params": "keyint=25:b-adapt=0:scenecut=0"}


def encode_frames(path, frames, codec, options=None, **settings):
    """Writes frames that are already in their stored format."""
    with av.open(path, "w") as file:
        stream = media.add_video(file, codec, 25, options)
        stream.width, stream.height = frames[0].width, frames[0].height
        stream.pix_fmt = frames[0].format.name
        for name, value in settings.items():
            setattr(stream.codec_context, name, value)
        for frame in [*frames, None]:
            file.mux(stream.encode(frame))
    return path


def restamped(video, path, seconds):
    """Copies a video, with `seconds(packet)` added to each packet's stamps."""
    with av.open(video) as source, av.open(path, "w") as file:
        streams = {s.index: file.add_stream_from_template(s) for s in source.streams}
        for packet in source.demux():
            if packet.size:
                shift = round(seconds(packet) / packet.time_base)
                packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                packet.stream = streams[packet.stream.index]
                file.mux(packet)
    return path


def mended(times, reorder_depth=0, may_jump=False, sound=()):
    times = np.array(times, float)
    keyframes = np.arange(len(times)) == 0
    stamps = clock.Stamps(times, keyframes, 0.04, reorder_depth, may_jump, lambda: np.array(sound))
    result = clock.mend(stamps).times
    return result - result.min()


# Interlacing


def moving_bar(step):
    frame = np.zeros((48, 256, 3), np.uint8)
    frame[:, 6 * step : 6 * step + 12] = 255
    return frame


def test_interlaced_video_shows_one_moment_however_it_is_read(tmp_path, monkeypatch):
    woven = [moving_bar(2 * number) for number in range(20)]
    for number, frame in enumerate(woven):
        frame[::2] = moving_bar(2 * number + 1)[::2]
    options = {"x264-params": "bff=1:keyint=5", "crf": "5"}
    video = encode(tmp_path / "a.mts", woven, options=options)
    frames = read_video(video).frames
    first_fields = [moving_bar(2 * number) for number in range(20)]
    assert np.abs(np.int16(woven) - first_fields).mean() > 5
    assert np.abs(np.int16(frames) - first_fields).mean(axis=(1, 2, 3)).max() < 1
    np.testing.assert_array_equal([frame.rgb() for frame in Footage(video).frames()], frames)
    monkeypatch.setattr(packets, "WHOLE_DECODE_PIXELS", 0)
    np.testing.assert_array_equal(read_video(video, stride=5).frames, frames[::5])
    assert read_video(video, 2, 1, direct_scaling=True).frames.shape == (2, 1, 1, 3)


# Clocks


@pytest.mark.parametrize("name", ["a.ts", "a.mkv", "a.mp4"])
@pytest.mark.parametrize("options", [IN_ORDER, REORDERED])
@pytest.mark.parametrize("after", [0, 1, 50, 99])
def test_a_clock_that_starts_late_or_jumps_is_mended(tmp_path, name, options, after):
    pts = [number + 25 * 3600 * (number >= after) for number in range(100)]
    video = encode(tmp_path / name, numbered(100), pts=pts, options=options)
    clip = read_video(video, 4)
    assert numbers(clip.frames) == [12, 37, 62, 87]
    assert (clip.duration, Footage(video).duration) == pytest.approx((4, 4), abs=1e-3)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(0, 99), st.integers(1, 3), st.sampled_from([-9000, -30, 9000]), st.booleans())
def test_stray_stamps_return_to_their_place(first, count, error, may_jump):
    true = np.arange(100) / 25
    stamps = true + error * ((first <= np.arange(100)) & (np.arange(100) < first + count))
    np.testing.assert_allclose(mended(stamps, may_jump=may_jump), true, atol=1e-6)


@pytest.mark.parametrize("error", [2, 9000])
def test_frames_that_a_muxer_crowded_after_a_stray_stamp_are_spread_again(error):
    true = np.arange(100) / 25
    crowded = np.maximum(true, (true[30] + error + np.arange(100) / 90_000) * (true >= true[30]))
    np.testing.assert_allclose(mended(crowded), true, atol=0.04)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.dictionaries(st.integers(1, 59), st.integers(1, 25 * 200), max_size=12))
def test_a_screen_recording_keeps_its_held_frames(tmp_path_factory, holds):
    pts = np.cumsum([holds.get(number, 1) for number in range(60)])
    path = tmp_path_factory.mktemp("screen") / "a.mkv"
    clip = read_video(encode(path, numbered(60), pts=pts.tolist(), options=REORDERED))
    np.testing.assert_allclose(clip.times, (pts - pts[0]) / 25, atol=1e-3)


def test_a_long_gap_is_kept_under_sound_and_in_a_time_lapse():
    held = np.append(np.arange(50) / 25, 900 + np.arange(50) / 25)
    np.testing.assert_allclose(mended(held, may_jump=True, sound=np.arange(902)), held)
    np.testing.assert_allclose(mended(np.arange(20) * 600, may_jump=True), np.arange(20) * 600)


@pytest.mark.parametrize("shifts", [(0, 0), (0, 5000), (5000, 0)])
def test_sound_stays_in_step_in_joined_recordings(tmp_path, shifts):
    part = media.joined(tmp_path / "part.mp4", [("red", 2)], tone=1)
    parts = [restamped(part, tmp_path / "a.ts", lambda _, s=s: s + 1).read_bytes() for s in shifts]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    footage = Footage(tmp_path / "joined.ts")
    write_edit(tmp_path / "out.mp4", footage, ((frame, frame.rgb()) for frame in footage.frames()))
    times, loudness = media.loudness(tmp_path / "out.mp4")
    assert footage.duration == pytest.approx(4)
    assert times[1:][np.diff(loudness > 0.1)][:3] == pytest.approx([1, 2, 3], abs=0.08)


# Torn files


def noise(count):
    cells = np.random.RandomState(0).randint(0, 255, (count, 16, 16, 3), np.uint8)
    return cells.repeat(4, 1).repeat(4, 2)


def torn(video, packet):
    with av.open(video) as file:
        last = [packet for packet in file.demux() if packet.size][packet]
    video.write_bytes(video.read_bytes()[: last.pos + last.size // 2])
    return video


@pytest.mark.parametrize(
    ("name", "muxer", "packet"),
    [
        ("a.mp4", {"movflags": "faststart"}, 59),
        ("a.mkv", {}, 59),
        ("a.avi", {}, 59),
        ("a.flv", {}, 59),
        # These never say how long they are, so the torn frame is their last wherever it is.
        ("a.mp4", {"movflags": "frag_keyframe+empty_moov"}, 30),
        ("a.mkv", {"live": "1"}, 30),
        ("a.ts", {}, 30),
        ("a.h264", {}, 30),
    ],
)
def test_the_frames_before_a_torn_one_are_read_with_a_note(tmp_path, caplog, name, muxer, packet):
    video = encode(tmp_path / name, noise(60), options=IN_ORDER, container=muxer)
    whole = read_video(video).frames
    assert not caplog.text
    np.testing.assert_array_equal(read_video(torn(video, packet)).frames, whole[:packet])
    assert len(list(Footage(video).frames())) == packet
    assert caplog.text.count(f"{name}: its end is torn off") == 1


@pytest.mark.parametrize(("name", "codec"), [("a.flv", "libx264"), ("a.wmv", "wmv2")])
def test_flv_and_wmv_that_lost_much_are_refused(tmp_path, name, codec):
    with pytest.raises(UnreadableFileError, match="cut short"):
        read_video(torn(encode(tmp_path / name, noise(60), codec), 30))


def test_frames_lost_from_a_stream_are_noted_and_the_rest_keep_their_times(tmp_path, caplog):
    pts = [*range(40), *range(45, 100)]
    clip = read_video(encode(tmp_path / "a.ts", numbered(95), pts=pts))
    np.testing.assert_allclose(clip.times, np.array(pts) / 25, atol=1e-6)
    assert "a.ts: lacks 5 of its frames" in caplog.text


# HDR


@pytest.mark.parametrize(
    ("transfer", "signals"),
    [  # 18% grey, diffuse white, BT.709's red at 40% of it and a highlight, as in ITU-R BT.2408
        (16, [(0.380,) * 3, (0.580,) * 3, (0.444, 0.258, 0.168), (0.7,) * 3]),
        (18, [(0.378,) * 3, (0.750,) * 3, (0.501, 0.200, 0.110), (0.9,) * 3]),
    ],
)
def test_hdr_is_tone_mapped(tmp_path, transfer, signals):
    patches = np.uint16(np.array([signals]) * 65535).repeat(16, 0).repeat(16, 1)
    frame = av.VideoFrame.from_ndarray(patches, format="rgb48le").reformat(format="gbrp10le")
    frame.color_trc, frame.color_primaries = transfer, 9
    video = encode_frames(
        tmp_path / "a.mkv", [frame], "ffv1", color_trc=transfer, color_primaries=9
    )
    grey, white, red, highlight = read_video(video).frames[0, 8, 8::16].astype(int)
    np.testing.assert_allclose([grey, white], [[108] * 3, [241] * 3], atol=4)
    assert red[0] == pytest.approx(174, abs=6) and red[1:].max() < 30
    assert white.max() + 8 < highlight.min() < 255


# Deep pictures


def disc(level=1):
    rows, columns = np.mgrid[:48, :64]
    return level * (np.hypot(rows - 24, columns - 32) < 12)


@pytest.mark.parametrize(("form", "floor"), [("gray16le", 7900), ("gray12le", 900)])
def test_a_deep_video_has_one_scale_whichever_frames_are_read(tmp_path, form, floor):
    pictures = [np.uint16(floor + disc(20 * (number + 1))) for number in range(10)]
    pictures[3][0, 0] = 4095  # a faulty pixel
    frames = [av.VideoFrame.from_ndarray(picture, format=form) for picture in pictures]
    video = encode_frames(tmp_path / "a.mkv", frames, "ffv1", {"g": "1"})
    whole = read_video(video).frames
    np.testing.assert_allclose(whole[:, 24, 32, 0], np.arange(1, 11) * 25.5, atol=2)
    assert whole[:, 40, 2].max() == 0
    np.testing.assert_array_equal(read_video(video, end=0.08).frames, whole[:2])
    np.testing.assert_array_equal([frame.rgb() for frame in Footage(video).frames()], whole)


@pytest.mark.parametrize(
    ("name", "values", "levels"),
    [
        ("thermal.png", np.uint16(7900 + disc(200)), (0, 255)),
        ("twelve-bit.tif", np.uint16(160 + disc(3040)), (10, 200)),
        ("full.png", np.uint16(257 * (10 + disc(190))), (10, 200)),
        ("colour.png", np.uint16(np.dstack([160 + disc(3040)] * 3)), (10, 200)),
        ("colour.ppm", np.uint16(np.dstack([160 + disc(3040)] * 3)), (10, 200)),
        ("colour.tif", np.uint16(np.dstack([7900 + disc(200)] * 3)), (0, 255)),
        ("signed.tif", np.int16(disc(50) - 1000), (0, 255)),
        ("unit.tif", np.float32(0.25 + disc(0.5)), (64, 192)),
        ("bytes.tif", np.float32(10 + disc(190)), (10, 200)),
        ("kelvin.tif", np.float32(293.5 + disc(16)), (0, 255)),
        ("depth.tif", np.float32(np.where(np.eye(48, 64), np.nan, 2 + disc(3))), (0, 255)),
        ("floats.tif", np.float32(np.dstack([0.25 + disc(0.5)] * 3)), (64, 192)),
    ],
)
def test_deep_stills_are_visible(tmp_path, name, values, levels):
    cv2.imwrite(tmp_path / name, values, [cv2.IMWRITE_TIFF_COMPRESSION, 1] * ("tif" in name))
    frame = read_video(tmp_path / name).frames[0]
    assert (frame[40, 2, 0], frame[24, 32, 0]) == levels


# Stills


@pytest.mark.parametrize("shape", [(8000, 1), (1, 8000), (200_000, 2), (1, 1)])
@pytest.mark.parametrize("direct_scaling", [False, True])
def test_a_very_thin_still_gives_a_frame(tmp_path, shape, direct_scaling):
    Image.new("RGB", shape, (200, 10, 10)).save(tmp_path / "a.png")
    frames = read_video(tmp_path / "a.png", size=224, direct_scaling=direct_scaling).frames
    np.testing.assert_allclose(frames, np.broadcast_to([200, 10, 10], (1, 224, 224, 3)), atol=2)


@pytest.mark.parametrize(("ink", "paper"), [(0, 255), (255, 0)])
def test_a_drawing_on_a_transparent_ground_can_be_seen(tmp_path, ink, paper):
    drawing = np.uint8(np.dstack([np.full((48, 64, 3), ink), disc(255)]))
    Image.fromarray(drawing).save(tmp_path / "a.png")
    encode_frames(tmp_path / "a.mov", [av.VideoFrame.from_ndarray(drawing, format="rgba")], "png")
    for name in ("a.png", "a.mov"):
        frame = read_video(tmp_path / name).frames[0]
        assert (frame[24, 32, 0], frame[0, 0, 0]) == (ink, paper)


# Shots


@pytest.mark.parametrize("flash", [[100], [255, 255], [150, 80, 30], [90] * 5])
def test_a_flash_is_no_cut_and_hides_none(tmp_path, flash):
    scenes = noise(2) // 2
    frames = np.int16([scenes[number // 50] for number in range(100)])
    for first in (20, 40):
        frames[first : first + len(flash)] += np.int16(flash)[:, None, None, None]
    video = encode(tmp_path / "a.mp4", np.uint8(frames.clip(0, 255)))
    np.testing.assert_allclose(find_shots(Footage(video)), [(0, 2), (2, 4)])
