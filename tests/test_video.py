import contextlib
import csv
import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from media import QUADRANTS, encode, numbered, numbers, quadrant_frames, quadrants
from PIL import Image

from vidjax import read_video
from vidjax.base import parallel
from vidjax.base.errors import UnreadableFileError, UserError
from vidjax.video import (
    decode,
    find_media,
    indexing,
    packets,
    picture,
    sample,
    write_video,
)


def assert_upright(frame, expected=QUADRANTS, tolerance=8):
    np.testing.assert_allclose(quadrants(frame), expected, atol=tolerance)


def test_real_files_read_as_ffmpeg_reads_them(real_data):
    folder = real_data / "video-forms"
    rows = list(csv.DictReader((folder / "expected.tsv").read_text().splitlines(), delimiter="\t"))
    assert len(rows) > 30
    for row in rows:
        if row["frames"] == "error":
            with pytest.raises(UnreadableFileError, match=row["file"]):
                read_video(folder / row["file"])
            continue
        first = read_video(folder / row["file"], 1, stride=1)
        assert first.total_frames == int(row["frames"]), row
        height, width = first.frames.shape[1:3]
        assert width / height == pytest.approx(float(row["upright_aspect"]), abs=0.003), row
        if "hdr" in row["file"]:  # The table's colours are without tone mapping.
            continue
        halves = np.array_split(first.frames[0], 2)
        means = [part.mean((0, 1)) for half in halves for part in np.array_split(half, 2, axis=1)]
        expected = [list(bytes.fromhex(rgb)) for rgb in row["first_frame_quadrants_rgb"].split()]
        np.testing.assert_allclose(means, expected, atol=5, err_msg=row["file"])


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirror", [False, True])
def test_rotation_and_mirroring_are_applied(tmp_path, degrees, mirror):
    path = encode(
        tmp_path / "a.mp4",
        quadrant_frames(),
        prepare=lambda _, s: s.set_display_rotation(degrees, hflip=mirror),
    )
    expected = np.rot90(QUADRANTS, degrees // 90)[:, :: -1 if mirror else 1]
    clip = read_video(path)
    assert clip.frames.shape[1:3] == ((64, 48) if degrees % 180 else (48, 64))
    assert_upright(clip.frames[0], expected)
    assert_upright(read_video(path, size=32).frames[0], expected)


def test_pixels_are_made_square(tmp_path):
    def wide(_, stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    assert read_video(encode(tmp_path / "a.mp4", quadrant_frames(), prepare=wide)).frames.shape == (
        3,
        48,
        128,
        3,
    )


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "size"),
    [
        ("ten.mp4", "libx264", "yuv420p10le", (48, 64)),
        ("twelve.mkv", "ffv1", "yuv444p12le", (48, 64)),
        ("odd.webm", "libvpx-vp9", "yuv420p", (47, 63)),
        ("12:30 %d ビデオ.AVI", "mjpeg", "yuvj420p", (48, 64)),
        ("raw.h264", "libx264", "yuv420p", (48, 64)),
        ("a.gif", "gif", "rgb8", (48, 64)),
    ],
)
def test_forms_of_video(tmp_path, name, codec, pixels, size):
    clip = read_video(encode(tmp_path / name, quadrant_frames(5, *size), codec, pixels))
    assert clip.frames.shape == (5, *size, 3)
    np.testing.assert_allclose(clip.times, np.arange(5) / 25, atol=1e-3)
    assert_upright(clip.frames[-1], tolerance=60 if codec == "gif" else 8)


def test_grey_video(tmp_path):
    path = encode(tmp_path / "a.mkv", [np.full((32, 32, 3), 90, np.uint8)], "ffv1", "gray")
    np.testing.assert_allclose(read_video(path).frames, 90, atol=1)


@pytest.mark.parametrize("color_range", [1, 2])
def test_colour_matrix_and_range_are_honoured(tmp_path, color_range):
    def bt709(_, stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = 1, color_range

    assert_upright(
        read_video(encode(tmp_path / "a.mp4", quadrant_frames(), prepare=bt709)).frames[0],
        tolerance=5,
    )


def test_variable_rate_is_sampled_by_time_from_the_first_frame(tmp_path):
    pts = [250 + t for t in [*range(50), *range(50, 200, 10)]]
    clip = read_video(encode(tmp_path / "a.mkv", numbered(len(pts)), pts=pts), 4)
    np.testing.assert_allclose(clip.times, [0.92, 2.8, 4.4, 6.4], atol=1e-3)
    assert numbers(clip.frames) == [23, 52, 56, 61]


def test_an_edit_list_hides_frames(tmp_path):
    path = encode(tmp_path / "a.mp4", numbered(20), pts=range(-5, 15))
    assert numbers(read_video(path).frames) == list(range(5, 20))
    assert numbers(read_video(path, 3).frames) == [7, 12, 17]


def test_joined_recordings_change_size_and_restart_their_clock(tmp_path):
    parts = [encode(tmp_path / f"{s}.ts", quadrant_frames(10, 3 * s, 4 * s)) for s in (16, 32)]
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    clip = read_video(joined)
    assert clip.frames.shape == (20, 48, 64, 3)
    np.testing.assert_allclose(clip.times, np.arange(20) / 25, atol=1e-3)
    assert_upright(clip.frames[-1])


def test_a_wrong_frame_count_and_a_latin1_tag_do_no_harm(tmp_path):
    path = encode(
        tmp_path / "a.avi",
        numbered(10),
        "mpeg4",
        prepare=lambda f, _: f.metadata.update(title="cafX"),
    )
    content = bytearray(path.read_bytes().replace(b"cafX", b"caf\xe9"))
    content[content.index(b"strh") + 40] = 99
    path.write_bytes(content)
    assert numbers(read_video(path, 5).frames) == [1, 3, 5, 7, 9]


def test_the_main_stream_is_read_not_a_preview(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as file:
        streams = [file.add_stream("mpeg4", 25, width=w, height=48) for w in (16, 64)]
        for stream in streams:
            frame = av.VideoFrame.from_ndarray(quadrant_frames(1, 48, stream.width)[0].copy())
            file.mux([*stream.encode(frame), *stream.encode(None)])
    assert read_video(tmp_path / "a.mkv").source_size == (64, 48)


@pytest.mark.parametrize("suffix", [".JPG", ".png", ".heic"])
def test_a_still_is_one_upright_frame(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(quadrant_frames()[0])).save(
        tmp_path / f"a{suffix}", exif=exif.tobytes()
    )
    clip = read_video(tmp_path / f"a{suffix}", 16)
    assert clip.frames.shape == (1, 48, 64, 3)
    assert_upright(clip.frames[0], tolerance=12)


def test_sixteen_bit_stills_are_scaled(tmp_path):
    Image.fromarray(np.full((8, 8), 90 * 257, np.uint16)).save(tmp_path / "a.png")
    assert (read_video(tmp_path / "a.png").frames == 90).all()


def test_size_scales_the_short_side_and_crops_the_centre(tmp_path):
    frame = np.zeros((64, 192, 3), np.uint8)
    frame[:, 64:128] = 255
    assert read_video(encode(tmp_path / "a.mp4", [frame]), size=32).frames[..., 1:-1, :].min() > 245


def noisy(count=60):
    return (
        np.random.RandomState(0)
        .randint(0, 255, (count, 16, 16, 3))
        .repeat(4, 1)
        .repeat(4, 2)
        .astype(np.uint8)
    )


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.mkv", "a.avi", "a.gif"])
@pytest.mark.parametrize("at_packet", [False, True])
def test_a_file_cut_short_is_never_taken_for_whole(tmp_path, name, at_packet):
    first = {"movflags": "faststart"} if name == "a.mp4" else {}
    path = encode(tmp_path / name, noisy(), *["gif", "rgb8"] * (name == "a.gif"), container=first)
    with av.open(path) as file:
        position = [packet.pos for packet in file.demux()][40]
    path.write_bytes(path.read_bytes()[: position + (0 if at_packet else 100)])
    with pytest.raises(UnreadableFileError, match=f"{name}.*cut short"):
        read_video(path, 2, stride=1)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.avi", "mpeg4"), ("a.webm", "libvpx-vp9"), ("a.ts", "libx264")],
)
def test_damage_between_the_sampled_frames_is_found(tmp_path, name, codec):
    content = bytearray((path := encode(tmp_path / name, noisy(), codec)).read_bytes())
    content[len(content) // 2 : len(content) // 2 + 6000] = bytes(6000)
    path.write_bytes(content)
    with pytest.raises(UnreadableFileError, match="damaged"):
        read_video(path, 2, stride=1)


def test_files_without_video_are_named_with_the_cause(tmp_path):
    with av.open(tmp_path / "sound.mp4", "w") as file:
        stream = file.add_stream("aac", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        file.mux([*stream.encode(silence), *stream.encode(None)])
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "notes.txt").write_text("a line of text\n" * 200)
    Image.fromarray(noisy(1)[0]).save(cut := tmp_path / "cut.jpg")
    cut.write_bytes(cut.read_bytes()[:1000])
    causes = {
        "sound.mp4": "only audio",
        "empty.mp4": "empty",
        "notes.txt": "not a video",
        "cut.jpg": "damaged",
        "no.mp4": "not exist",
    }
    for name, cause in causes.items():
        with pytest.raises(UnreadableFileError, match=f"{name}.*{cause}"):
            read_video(tmp_path / name)


def test_limits_are_refused_before_decoding(tmp_path, monkeypatch):
    (tmp_path / "huge.y4m").write_bytes(b"YUV4MPEG2 W16000 H9000 F25:1 C420\n")
    with pytest.raises(UnreadableFileError, match="16000x9000, over the limit"):
        read_video(tmp_path / "huge.y4m")
    (tmp_path / "huge.pgm").write_bytes(b"P5 30000 30000 255 ")
    with pytest.raises(UnreadableFileError, match=f"{picture.MAX_STILL_PIXELS:,}"):
        read_video(tmp_path / "huge.pgm")
    monkeypatch.setattr(decode, "MAX_CLIP_BYTES", 10_000)
    with pytest.raises(UserError, match="fewer or smaller frames"):
        read_video(encode(tmp_path / "a.mp4", numbered(10)))


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"x264-params": "keyint=30:bframes=3:open-gop=1:scenecut=0"}),
        ("a.mkv", "libx265", {"x265-params": "keyint=30:log-level=none"}),
        ("a.ts", "mpeg2video", {"bf": "2"}),
        ("a.avi", "libx264", {"g": "30"}),
        ("b.avi", "mpeg4", {"bf": "2"}),
        ("a.webm", "libvpx", {"g": "30"}),
    ],
)
def test_skipping_through_a_long_video_gives_the_same_frames(
    tmp_path, monkeypatch, name, codec, options
):
    path = encode(tmp_path / name, numbered(600), codec, options=options)
    whole = read_video(path, 7, thorough=True)
    decoded, real = [], packets.decode_packets
    monkeypatch.setattr(packets, "WHOLE_DECODE_PIXELS", 0)
    monkeypatch.setattr(
        packets, "decode_packets", lambda *a: (decoded.append(f[0]) or f for f in real(*a))
    )
    skipped = read_video(path, 7)
    assert numbers(skipped.frames) == numbers(whole.frames) == [42, 128, 214, 300, 385, 471, 557]
    np.testing.assert_allclose(skipped.times, np.array(numbers(whole.frames)) / 25, atol=2e-3)
    assert len(decoded) < 250


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"x264-params": "keyint=40:bframes=3:b-adapt=0:scenecut=0"}),
        ("a.mkv", "libx264", {"x264-params": "keyint=40:bframes=3:b-adapt=0:open-gop=1"}),
        ("a.mp4", "libx265", {"x265-params": "keyint=40:log-level=none"}),
        ("b.mp4", "libx265", {"x265-params": "keyint=40:temporal-layers=3:log-level=none"}),
    ],
)
@pytest.mark.parametrize("cores", [1, 3])
def test_only_what_the_sampled_frames_refer_to_is_decoded(
    tmp_path, monkeypatch, name, codec, options, cores
):
    path = encode(tmp_path / name, numbered(200), codec, options=options)
    everything = read_video(path, size=32).frames
    decoded, real = [], packets.decode_packets
    monkeypatch.setattr(parallel, "cores", lambda: cores)
    monkeypatch.setattr(decode, "_PIXELS_A_THREAD", 1)
    monkeypatch.setattr(
        packets, "decode_packets", lambda *a: (decoded.append(f[0]) or f for f in real(*a))
    )
    for count in (3, 16, 70):
        decoded.clear()
        clip = read_video(path, count, 32)
        np.testing.assert_array_equal(
            clip.frames, everything[np.round(clip.times * 25).astype(int)]
        )
        if count == 3 or codec == "libx264":
            assert len(decoded) < (70 if count == 3 else 160)


def test_real_files_give_the_same_frames_however_few_are_decoded(real_data):
    for path in sorted((real_data / "video-forms").glob("*.[mM][pokO]*")):
        with contextlib.suppress(UnreadableFileError):
            index = indexing.scan(path)
            if index.is_regular and len(index.times) * index.pixels < 100_000_000:
                some, every = (read_video(path, 5, 32, thorough=t) for t in (False, True))
                np.testing.assert_array_equal(some.frames, every.frames, path.name)
                np.testing.assert_array_equal(some.times, every.times, path.name)


def test_a_small_video_is_opened_once(tmp_path, monkeypatch):
    path, opened, real = encode(tmp_path / "a.mp4", numbered(50)), [], av.open
    monkeypatch.setattr(av, "open", lambda *a, **k: opened.append(a) or real(*a, **k))
    assert numbers(read_video(path, 2).frames) == [12, 37]
    assert len(opened) == 1


def test_memory_does_not_hold_the_frames_passed_over(tmp_path):
    path = encode(tmp_path / "a.mp4", numbered(3000, 64, 64), options={"preset": "ultrafast"})
    tracemalloc.start()
    clip = read_video(path, 16)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < clip.frames.nbytes + 200 * 3000  # a frame is 12,288 bytes


def test_the_papers_stride_reads_one_and_skips_two(tmp_path):
    path = encode(tmp_path / "a.mp4", numbered(20))
    assert numbers(read_video(path, 5, stride=3).frames) == [0, 3, 6, 9, 12]
    assert numbers(read_video(path, 50, stride=3).frames) == list(range(0, 20, 3))


@given(st.integers(1, 2000), st.integers(1, 400), st.sampled_from([1, 23.976, 25, 29.97, 60]))
def test_spread_frames_are_distinct_and_even(total, count, rate):
    chosen = sample.spread(np.round(np.arange(total) / rate, 3), count)
    assert len(set(chosen)) == len(chosen) == min(total, count)
    middles = (np.arange(len(chosen)) + 0.5) * total / len(chosen)
    # At 60 frames a second, timestamps in milliseconds are 17 apart, not 16.7.
    assert np.abs(chosen + 0.5 - middles).max() <= 0.7


@given(st.lists(st.floats(0.01, 3), min_size=2, max_size=200), st.integers(1, 50))
def test_spread_frames_are_those_on_screen(gaps, count):
    times = np.cumsum(gaps)
    chosen = sample.spread(times, count)
    if len(times) > count:
        moments = times[0] + (np.arange(count) + 0.5) / count * (sample.end_time(times) - times[0])
        assert (times[chosen] <= moments + 0.0021).all()
        assert (np.append(times, np.inf)[chosen + 1] > moments).all()
    else:
        assert chosen.tolist() == list(range(len(times)))


def test_written_video_reads_back_and_repeats_exactly(tmp_path):
    for name in ("a.mp4", "b.mp4"):
        write_video(tmp_path / name, quadrant_frames(8), 32)
    assert (tmp_path / "a.mp4").read_bytes() == (tmp_path / "b.mp4").read_bytes()
    clip = read_video(tmp_path / "a.mp4")
    np.testing.assert_allclose(clip.times, np.arange(8) / 32)
    assert_upright(clip.frames[3], tolerance=4)


def test_finding_media_follows_links_but_not_circles(tmp_path):
    (tmp_path / "data" / "a").mkdir(parents=True)
    (tmp_path / "elsewhere").mkdir()
    for name in ["data/a/x.MP4", "data/a/._x.MP4", "data/a/Thumbs.db", "elsewhere/y.jpg"]:
        (tmp_path / name).touch()
    (tmp_path / "data" / "b").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data" / "a" / "loop").symlink_to(tmp_path / "data")
    assert find_media(tmp_path / "data") == [tmp_path / "data/a/x.MP4", tmp_path / "data/b/y.jpg"]


def test_a_duration_cuts_the_video_before_sampling(tmp_path):
    video = encode(tmp_path / "a.mp4", numbered(100))
    clip = read_video(video, 5, duration=1.0)
    assert (list(numbers(clip.frames)), clip.total_frames) == ([2, 7, 12, 17, 22], 100)
    assert len(read_video(video, duration=1.0).frames) == 25
    assert len(read_video(video, duration=1e-6).frames) == 1
