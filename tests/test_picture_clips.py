"""Clips that are kept as pictures: folders of frames, TIFF stacks and animations."""

import hashlib
import io
import random
import shutil
import tarfile

import cv2
import numpy as np
import pytest
from PIL import Image

from vidjax.base import cache
from vidjax.base.errors import UnreadableFileError
from vidjax.data import recordings, survey
from vidjax.data.examples import Example, most_frames
from vidjax.data.sampler import Sampler
from vidjax.video import Encoded, edit, read_video, source, stills
from vidjax.video.footage import Footage


def counting(count, size=(24, 32)):
    """Returns noise in which frame n has the value n at its top left."""
    frames = np.random.RandomState(0).randint(256, size=(count, *size, 3)).astype(np.uint8)
    frames[:, 0, 0] = np.arange(count)[:, None]
    return frames


def save(folder, frames, names=None):
    folder.mkdir(parents=True, exist_ok=True)
    for name, frame in zip(names or (f"{n}.png" for n in range(999)), frames, strict=False):
        Image.fromarray(frame).save(folder / name)
    return folder


def animate(path, frames, **options):
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, **options)
    return path


def numbers(path, **options):
    return read_video(path, **options).frames[:, 0, 0, 0].tolist()


@pytest.mark.parametrize("seed", range(12))
def test_frames_come_in_the_order_of_their_numbers_whatever_lies_among_them(tmp_path, seed):
    draw = random.Random(seed)
    count, first, step = draw.randint(3, 14), draw.choice([0, 1, 95]), draw.choice([1, 5])
    form = draw.choice(["{}", "img_{:05d}", "v1_c02-{}", "Frame ({})", "{}_rgb", "é{:02d}"])
    names = [form.format(first + n * step) + draw.choice([".png", ".BMP"]) for n in range(count)]
    folder = save(tmp_path / draw.choice(["a", "a.mp4", "a.jpg", "A0.1"]), counting(count), names)
    other = draw.choice(["flow_x_{:05d}.jpg", "y_{:05d}.jpg", "depth{}.png", "{}_mask.png"])
    litter = [*map(other.format, range(count)), "thumbnail.jpg", "._1.png"]
    save(folder, np.full((len(litter), 8, 8, 3), 200, np.uint8), litter)
    assert np.array_equal(read_video(folder).frames, counting(count))


@pytest.mark.parametrize(
    "names",
    [
        ["0.04.png", "0.2.png", "0.25.png", "1.0.png"],
        ["1.1.png", "1.2.png", "1.9.png", "1.10.png"],
        ["a.png", "B.png", "c.png", "d.png"],
    ],
)
def test_frames_may_be_named_by_their_times_or_by_letters(tmp_path, names):
    assert numbers(save(tmp_path, counting(4), names)) == [0, 1, 2, 3]


def test_a_clips_frames_may_lie_in_a_folder_such_as_rgb(tmp_path):
    save(tmp_path / "rgb", counting(3))
    save(tmp_path / "depth", counting(5))
    assert numbers(tmp_path) == [0, 1, 2]


@pytest.mark.parametrize("kind", ["folder", "a.tif", "a.png", "a.apng", "a.webp"])
def test_pictures_give_a_model_the_pixels_of_their_array(tmp_path, kind):
    frames, path = counting(12), tmp_path / kind
    if kind == "folder":
        save(path, frames)
    else:
        animate(path, frames, duration=40, lossless=True)
    for sampler in (Sampler(4), Sampler(3, stride=2), Sampler(16)):
        expected, clip = sampler.take(frames, 25, 16), sampler.read(path, 16)
        assert np.array_equal(clip.frames, expected.frames)
        assert np.allclose(clip.times, expected.times)
        assert (clip.total_frames, clip.duration) == (12, pytest.approx(0.48))
    assert numbers(path, start=0.2, end=0.32) == [5, 6, 7]
    assert np.array_equal([frame.rgb() for frame in Footage(path).frames()], frames)
    with source.open_bytes(path) as content:
        assert np.array_equal(read_video(Encoded(kind, content.read())).frames, frames)


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.gif", "a.avif"])
def test_an_animation_keeps_the_time_of_each_frame(tmp_path, name):
    path = animate(tmp_path / name, counting(4), duration=[100, 500, 100, 100])
    assert np.allclose(read_video(path).times, [0, 0.1, 0.6, 0.7])


def test_previews_within_a_file_are_no_frames(tmp_path):
    frames = counting(3)
    assert numbers(animate(tmp_path / "a.png", frames, default_image=True)) == [1, 2]
    pyramid = animate(tmp_path / "a.tif", [frames[0], frames[1, :12, :16]])
    stereo = animate(tmp_path / "a.jpg", frames, format="MPO")
    for path in (pyramid, stereo):
        assert read_video(path).total_frames == 1
        with pytest.raises(UnreadableFileError, match="is a still"):
            Footage(path)


@pytest.mark.parametrize(
    ("description", "seconds"),
    [
        ("ImageJ=1.54\nimages=4\nframes=4\nfinterval=0.5", 2),
        ("ImageJ=1.54\nimages=4\nslices=4\nfinterval=250\ntunit=ms", 1),
        ("ImageJ=1.54\nimages=4\nframes=4\nfps=8", 0.5),
        ('<OME><Pixels SizeC="3" SizeZ="1" SizeT="4" TimeIncrement="2"/></OME>', 8),
    ],
)
def test_a_stack_keeps_the_interval_that_it_states(tmp_path, description, seconds):
    path = animate(tmp_path / "a.tif", counting(4), description=description)
    assert read_video(path).duration == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ("ImageJ=1.54\nimages=4\nchannels=2\nframes=2", "take turns"),
        ('<OME><Pixels SizeC="1" SizeZ="2" SizeT="2"/></OME>', "take turns"),
        ("ImageJ=1.54\nimages=900\nframes=900", "fewer pages"),
    ],
)
def test_a_stack_whose_pages_are_not_its_moments_is_refused(tmp_path, description, cause):
    with pytest.raises(UnreadableFileError, match=cause):
        read_video(animate(tmp_path / "a.tif", counting(4), description=description))


@pytest.mark.parametrize("kind", ["folder", "stack", "big-endian", "floats", "colour"])
def test_deep_frames_share_one_scale(tmp_path, kind):
    ramp = np.tile(np.arange(32) * 4, (24, 1))
    frames = np.array([ramp + 30_000 + 100 * n for n in range(4)], np.uint16)
    path = tmp_path / "a.tif"
    if kind == "folder":
        path = save(tmp_path, frames)
    elif kind == "colour":
        cv2.imwritemulti(str(path), list(np.stack([frames] * 3, -1)))
    else:
        animate(path, frames.astype({"stack": "<u2", "big-endian": ">u2", "floats": "f4"}[kind]))
    expected = (frames - 30_000.0) / 424 * 256
    assert np.abs(read_video(path).frames[..., 1] - expected).max() <= 2
    assert np.abs(read_video(path, start=0.12).frames[..., 1] - expected[3]).max() <= 2


@pytest.mark.parametrize(
    "text", [b"10", b"\xef\xbb\xbf10.0\r\n", b"fps: 10,0", b"20/2 fps", "10".encode("utf-16")]
)
def test_a_file_in_or_above_a_folder_states_its_rate(tmp_path, text):
    folder = save(tmp_path / "walk/a", counting(5))
    before = source.digest(folder)
    (tmp_path / "fps.txt").write_bytes(text)
    assert read_video(folder).duration == pytest.approx(0.5)
    assert source.digest(folder) != before
    (folder / "fps.txt").write_text("5")
    with source.open_bytes(folder) as content:
        assert read_video(Encoded("a", content.read())).duration == pytest.approx(1)


def test_a_folder_that_is_no_clip_is_named_with_the_cause(tmp_path):
    with pytest.raises(UnreadableFileError, match="without frames"):
        read_video(tmp_path)
    save(tmp_path, counting(4), ["left1.png", "left2.png", "right1.png", "right2.png"])
    with pytest.raises(UnreadableFileError, match=r"several series.*left1\.png.*right1\.png"):
        read_video(tmp_path)
    folder = save(tmp_path / "a", counting(3))
    (folder / "fps.txt").write_text("fast")
    with pytest.raises(UnreadableFileError, match=r"fps\.txt, which must hold just a number"):
        read_video(folder)


def test_only_the_frames_taken_are_opened_but_the_survey_opens_all(tmp_path, monkeypatch):
    folder = save(tmp_path / "a", counting(60))
    (folder / "1.png").write_bytes((folder / "1.png").read_bytes()[:99])
    opened, real = [], stills.frame_values
    monkeypatch.setattr(stills, "frame_values", lambda s, i: opened.append(s) or real(s, i))
    assert numbers(folder, num_frames=2) == [15, 45]
    assert {path.name for path in opened} == {"0.png", "15.png", "45.png"}
    _, (left_out,) = survey.read_all([Example("a", str(folder), "x")], Sampler(2))
    assert left_out.path == str(folder)
    assert left_out.reason.startswith("has a frame, 1.png, that is damaged")


def test_a_folders_digest_follows_its_pictures_and_their_order_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_SETTLED_SECONDS", -1)
    folder = save(tmp_path / "a", counting(3))
    example = survey.with_digest(Example("a", str(folder), "x"))
    with source.open_bytes(folder) as file:
        content = file.read()
        file.seek(700)
        assert file.read(3000) == content[700:3700]
    assert hashlib.sha256(content).hexdigest() == example.digest
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        assert archive.extractfile("00000002.png").read() == (folder / "2.png").read_bytes()
    renamed = save(tmp_path / "b", counting(4), ["f08.png", "f09.png", "f10.png", "cover.png"])
    assert source.digest(renamed) == example.digest
    assert source.digest(save(tmp_path / "c", counting(3)[::-1])) != example.digest
    assert numbers(folder) == [0, 1, 2]
    shutil.copyfile(folder / "0.png", folder / "1.png")
    assert numbers(folder) == [0, 0, 2]
    assert not recordings.is_at_hand(example)
    with pytest.raises(UnreadableFileError, match="has changed"):
        recordings.recording(example)


def test_a_stack_counts_as_a_clip_once_it_is_read(tmp_path):
    paths = [animate(tmp_path / f"{count}.tif", counting(count)) for count in (1, 5)]
    read, _ = survey.read_all([Example(p.name, str(p), "x") for p in paths], Sampler(4))
    assert [example.is_still for example in read] == [True, False]
    assert most_frames(read[1:], 4) == 4
    assert Sampler(5).span(read[1]) == pytest.approx(0.2)


def test_a_video_can_be_written_from_a_folder(tmp_path):
    footage = Footage(save(tmp_path / "a", counting(5)))
    edit.write_edit(tmp_path / "a.mp4", footage, ((f, f.rgb()) for f in footage.frames()))
    assert read_video(tmp_path / "a.mp4").total_frames == 5
