"""Stretches, videos in memory, and the one path from frames to a model's input."""

from fractions import Fraction

import av
import numpy as np
import pytest
from av.video.reformatter import Interpolation
from hypothesis import given, settings
from hypothesis import strategies as st
from media import encode, numbered, numbers, still
from PIL import ExifTags, Image

from vidjax import read_video
from vidjax.base import cache
from vidjax.base.errors import UnreadableFileError, UserError
from vidjax.data.examples import Example
from vidjax.data.sampler import Sampler
from vidjax.video import Encoded, container, indexing, resize
from vidjax.video.footage import Footage


@pytest.fixture
def counting(tmp_path):
    return encode(tmp_path / "a.mp4", numbered(100), options={"g": "20"})


def textured(count=30):
    cells = np.random.RandomState(0).randint(0, 255, (count, 12, 20, 3), np.uint8)
    return cells.repeat(4, 1).repeat(4, 2)


def test_sampling_works_within_a_stretch(counting):
    clip = read_video(counting, 5, start=1, end=2)
    assert numbers(clip.frames) == [27, 32, 37, 42, 47]
    np.testing.assert_allclose(clip.times, np.array([27, 32, 37, 42, 47]) / 25)
    assert numbers(read_video(counting, start=1.01, end=1.2).frames) == [26, 27, 28, 29]
    assert numbers(read_video(counting, 3, start=2, stride=4).frames) == [50, 54, 58]
    assert numbers(read_video(counting, 2, start=2, end=3, stride=4, offset=1).frames) == [70, 74]
    assert numbers(read_video(counting, start=3, duration=0.1).frames) == [75, 76, 77]
    assert numbers(read_video(counting, start=3.9, end=60).frames) == [98, 99]


def test_a_stretch_shows_the_frame_that_is_held_on_screen(tmp_path):
    video = encode(tmp_path / "a.mkv", numbered(30), pts=[*range(20), *range(250, 260)])
    assert numbers(read_video(video, 4, start=3, end=5).frames) == [19]
    assert numbers(read_video(video, 4, end=4).frames) == [12, 19, 19, 19]


def test_a_stretch_outside_the_video_is_refused(counting):
    with pytest.raises(UnreadableFileError, match=r"a\.mp4: lasts 4\.00 s"):
        read_video(counting, start=4)
    with pytest.raises(UnreadableFileError, match="ends at 50 s"):
        Sampler(4).read(counting, 16, end=50)


@pytest.mark.parametrize(
    "wrong",
    [
        {"num_frames": "8"},
        {"num_frames": 2.5},
        {"size": (224, 224)},
        {"stride": 0},
        {"start": "0:01"},
        {"start": -1},
        {"start": 2, "end": 1},
        {"end": float("nan")},
        {"crop": 2},
        {"path": None},
        {"path": b"content"},
    ],
)
def test_a_wrong_argument_is_a_user_error(counting, wrong):
    with pytest.raises(UserError, match=next(iter(wrong))):
        read_video(**{"path": counting} | wrong)


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.h264", "a.png"])
def test_bytes_in_memory_read_as_their_file_does(tmp_path, name):
    path = tmp_path / name
    still(path, 0) if name == "a.png" else encode(path, textured())
    from_file, from_memory = read_video(path, 4), read_video(Encoded(name, path.read_bytes()), 4)
    np.testing.assert_array_equal(from_memory.frames, from_file.frames)
    np.testing.assert_array_equal(from_memory.times, from_file.times)
    with pytest.raises(UnreadableFileError, match=name):
        read_video(Encoded(name, b"not a picture"))


@pytest.mark.parametrize("sampler", [Sampler(5), Sampler(4, 3, offset=0.5, crop=0.2)])
@pytest.mark.parametrize("size", [16, 100])
def test_a_file_its_array_and_its_footage_give_the_same_pixels(tmp_path, sampler, size):
    def sideways_and_wide(_, stream):
        stream.set_display_rotation(90)
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    video = encode(tmp_path / "a.mp4", textured(), prepare=sideways_and_wide)
    from_file = sampler.read(video, size, start=0.4)
    from_array = sampler.take(read_video(video).frames[10:], 25, size)
    np.testing.assert_array_equal(from_array.frames, from_file.frames)
    np.testing.assert_allclose(from_array.times, from_file.times, atol=1e-9)
    converted = [sampler.convert(f, size) for f, _ in Footage(video).at(from_file.times + 0.4)]
    np.testing.assert_array_equal(converted, from_file.frames)


def test_direct_scaling_is_one_call_of_swscale(tmp_path):
    video = encode(tmp_path / "a.mp4", textured(1))
    flags = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
    with av.open(video) as file:
        scaled = next(file.decode()).reformat(40, 24, "rgb24", interpolation=flags).to_ndarray()
    stored = Sampler.of(Sampler(1, direct_scaling=True).settings)
    np.testing.assert_array_equal(stored.read(video, 24).frames[0], scaled[:, 8:32])
    assert stored.key != Sampler(1).key


@pytest.mark.parametrize("side", [700, 1001, 1080])
def test_the_resize_does_not_alias(side):
    stripes = np.broadcast_to(np.uint8(np.arange(side) % 2 * 255)[:, None], (side, side, 3))
    np.testing.assert_allclose(resize.square(stripes, 64), 127.5, atol=13)


def test_an_example_is_its_stretch_of_an_unchanged_file(counting):
    digest = cache.file_digest(counting)
    example = Example("a", str(counting), "x", digest=digest, start=2, end=3)
    clip = Sampler(5).read_example(example, 32)
    np.testing.assert_allclose(clip.times, np.array([2, 7, 12, 17, 22]) / 25)
    assert Sampler(5).span(example) == pytest.approx(1)
    encode(counting, numbered(99))
    with pytest.raises(UnreadableFileError, match="has changed"):
        Sampler(5).read_example(example, 32)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    shape=st.tuples(st.integers(1, 110), st.integers(1, 110)),
    degrees=st.sampled_from([0, 90, 180, 270]),
    mirror=st.booleans(),
    crop=st.floats(0, 1),
    colours=st.sampled_from([(2, 0), (1, 1), (1, 2)]),
)
def test_converting_only_the_square_changes_no_pixel(
    tmp_path_factory, shape, degrees, mirror, crop, colours
):
    def prepare(_, stream):
        stream.set_display_rotation(degrees, hflip=mirror)
        stream.codec_context.colorspace, stream.codec_context.color_range = colours

    noise = np.random.RandomState(0).randint(0, 255, (1, 2 * shape[0], 2 * shape[1], 3), np.uint8)
    video = encode(tmp_path_factory.mktemp("square") / "a.mp4", noise, prepare=prepare)
    side = 2 * min(shape)
    expected = resize.square(read_video(video).frames[0], side, resize.Framing(crop))
    np.testing.assert_array_equal(read_video(video, size=side, crop=crop).frames[0], expected)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.h264"])
def test_a_late_stretch_is_found_without_reading_up_to_it(tmp_path, monkeypatch, name):
    video = encode(tmp_path / name, numbered(1500), options={"g": "50", "preset": "veryfast"})
    index, demuxed, real = indexing.scan(video), [], container.packets
    monkeypatch.setattr(indexing, "scan", lambda _: index)
    monkeypatch.setattr(container, "packets", lambda *a: (demuxed.append(1) or p for p in real(*a)))
    clip = read_video(video, 5, start=50, end=51)
    assert numbers(clip.frames) == [1252, 1257, 1262, 1267, 1272]
    assert len(demuxed) < 200 or name == "a.h264"  # A bare stream has no stamps to seek by.


@pytest.mark.parametrize("shape", [(48, 160), (160, 48)])
def test_the_whole_frame_keeps_what_lies_at_its_far_side(tmp_path, shape):
    frames = np.zeros((3, *shape, 3), np.uint8)
    frames[:, -40:, -40:] = 255
    video = encode(tmp_path / "a.mp4", frames)
    whole, centre = Sampler(2, whole=True), Sampler(2)
    assert whole.read(video, 32).frames[:, -4:, -4:].min() > 240
    assert centre.read(video, 32).frames.max() < 15
    decoded = read_video(video).frames
    np.testing.assert_array_equal(whole.take(decoded, 25, 32).frames, whole.read(video, 32).frames)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.sampled_from(["bilinear", "bicubic"]), st.integers(1, 127), st.integers(1, 700))
def test_frames_are_scaled_as_pillow_scales_them(name, height, width):
    noise = np.random.default_rng(0).integers(0, 255, (height, width, 3), np.uint8)
    how = Image.Resampling[name.upper()]
    expected = Image.fromarray(noise).resize((32, height), how).resize((32, 32), how)  # rows first
    scaled = Sampler(1, whole=True, interpolation=name).resize(noise, 32)  # in up to three strips
    np.testing.assert_allclose(scaled, np.asarray(expected, int), atol=1)
    assert np.mean(scaled != expected) < 0.05


@pytest.mark.parametrize("name", ["a.mp4", "a.jpg"])
@pytest.mark.parametrize("whole", [False, True])
def test_a_large_frame_gives_the_pixels_of_its_array_but_for_rounding(tmp_path, name, whole):
    coarse = np.random.RandomState(0).randint(40, 215, (54, 96, 3), np.uint8)
    image = Image.fromarray(coarse).resize((2048, 1152), Image.Resampling.BICUBIC)
    if name == "a.jpg":
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = 6
        image.save(tmp_path / name, exif=exif)
    else:
        encode(
            tmp_path / name, [np.asarray(image)], prepare=lambda _, s: s.set_display_rotation(90)
        )
    sampler = Sampler(1, whole=whole, crop=0.25, interpolation="bicubic")
    from_file = sampler.read(tmp_path / name, 96)
    from_array = sampler.take(read_video(tmp_path / name).frames, 25, 96)
    assert from_file.source_size == from_array.source_size == (1152, 2048)
    difference = np.abs(from_file.frames.astype(int) - from_array.frames)
    assert difference.max() <= 3 and difference.mean() < 0.5
