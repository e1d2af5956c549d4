"""Small videos and data sets, made for the tests."""

import csv
import json
import os
import subprocess
import sys
from fractions import Fraction

import av
import jax
import numpy as np
import pytest
from PIL import Image

import vidjax

COLOURS = {"blue": (40, 60, 200), "green": (40, 190, 60), "red": (200, 50, 40)}
QUADRANTS = np.array([[(220, 30, 30), (30, 200, 30)], [(30, 30, 220), (230, 230, 40)]], np.uint8)
TINY_WILD = """data.mesh=8 data.size=48 data.duration=0.5 data.num_frames=8 data.train_videos=80
data.validation_videos=20 data.test_videos=10 model.frame_size=32 model.width=4 model.hidden=8
train.epochs=3 train.batch_size=16""".split()


def add_video(file, codec, rate, options=None):
    """With AVX-512, x264's macroblock tree reads unset memory, so equal frames give other bytes."""
    repeatable = {"mbtree": "0"} if codec == "libx264" else {}
    return file.add_stream(codec, rate, repeatable | (options or {}))


def encode(
    path,
    frames,
    codec="libx264",
    pixels="yuv420p",
    rate=25,
    pts=None,
    options=None,
    prepare=None,
    container=None,
):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path.absolute()), "w", options=container or {}) as file:
        stream = add_video(file, codec, rate, options)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = pixels
        if prepare:
            prepare(file, stream)
        for number, rgb in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), format="rgb24")
            context = stream.codec_context
            if context.colorspace == 1:
                frame = frame.reformat(
                    format=pixels, dst_colorspace="ITU709", dst_color_range=context.color_range
                )
            frame.pts, frame.time_base = number if pts is None else pts[number], Fraction(1, rate)
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path


def numbered(count, height=32, width=64):
    """Returns frames that spell their number in 16 black or white columns."""
    bits = (np.arange(count)[:, None] >> np.arange(16)) & 1
    rows = np.repeat(bits * 255, width // 16, axis=1).astype(np.uint8)
    return np.broadcast_to(rows[:, None, :, None], (count, height, width, 3))


def numbers(frames):
    columns = frames.reshape(len(frames), frames.shape[1], 16, -1).mean(axis=(1, 3))
    return ((columns > 127) << np.arange(16)).sum(axis=1).tolist()


def quadrant_frames(count=3, height=48, width=64):
    rows, columns = np.arange(height) * 2 // height, np.arange(width) * 2 // width
    return [QUADRANTS[rows][:, columns]] * count


def quadrants(frame):
    height, width = frame.shape[:2]
    return frame[[height // 4, 3 * height // 4]][:, [width // 4, 3 * width // 4]].astype(int)


def colour_video(path, colour, seed, frames=6):
    noise = (
        np.random.RandomState(seed).randint(-35, 35, (frames, 4, 4, 3)).repeat(8, 1).repeat(8, 2)
    )
    return encode(path, (np.array(COLOURS[colour]) + noise).astype(np.uint8))


def colour_videos(folder, each=10):
    for c, colour in enumerate(COLOURS):
        for n in range(each):
            # Some are shorter than the four frames sampled, and so get padded.
            colour_video(folder / colour / f"{colour}{n}.mp4", colour, 100 * c + n, 3 + n % 4)
    return folder


def fade(path, order, seed, frames=4):
    """Writes a texture that brightens or darkens. Both orders have the same kinds of frames."""
    random = np.random.RandomState(seed)
    texture = random.randint(0, 70, (1, 4, 4, 3)).repeat(8, 1).repeat(8, 2)
    levels = np.linspace(0, 150, frames)[:: {"brightens": 1, "darkens": -1}[order]]
    return encode(path, np.uint8(texture + levels[:, None, None, None] + random.randint(30)))


def fade_videos(folder, each=20):
    for number, order in enumerate(["brightens", "darkens"] * each):
        fade(folder / order / f"{number}.mp4", order, number)
    return folder


def still(path, seed, change=0):
    cells = np.random.RandomState(seed).randint(0, 220, (10, 10, 3), np.uint8)
    picture = np.asarray(Image.fromarray(cells).resize((160, 160)))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.roll(picture, change, axis=1) + np.uint8(10 * change)).save(path)


def joined(path, parts, rate=10, tone=None, size=(32, 32)):
    """Writes (colour, seconds) parts end to end. A sound starts at the second `tone`."""
    colours = [COLOURS.get(c, c) for c, seconds in parts for _ in range(round(seconds * rate))]
    frames = [np.full((*size, 3), colour, np.uint8) for colour in colours]

    def add_sound(file, video):
        stream = file.add_stream("aac", 22050, layout="mono")
        time = np.arange(22050 * len(frames) // rate) / 22050
        wave = np.float32(0.5 * np.sin(2 * np.pi * 440 * time) * (time >= tone))
        block = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
        block.rate, block.pts = 22050, 0
        file.mux([*stream.encode(block), *stream.encode(None)])

    return encode(path, frames, rate=rate, prepare=None if tone is None else add_sound)


def loudness(path):
    """Returns the time and the loudness of each block of a video's sound."""
    with av.open(str(path)) as file:
        return np.array([(f.time, f.to_ndarray().std()) for f in file.decode(audio=0)]).T


def keys(data, **changes):
    return {
        "data.path": data,
        "data.num_frames": 4,
        "model.backbone": "tiny",
        "model.weights": "random",
        "model.head": "mean",
        "train.epochs": 6,
        "train.batch_size": 8,
        "train.learning_rate": 0.02,
    } | {key.replace("__", "."): value for key, value in changes.items()}


def config(data="", **changes):
    return vidjax.load_config("folder", keys(data, **changes))


def settings(data, **changes):
    return [f"--config.{key}={value}" for key, value in keys(data, **changes).items()]


def train_command(data, workdir=None, **changes):
    place = ["--workdir", str(workdir)] if workdir else []
    return ["train", "--config", "folder", *place, *settings(data, **changes)]


def start(words, before="", **environment):
    """Starts vidjax in a process of its own, after the Python code in `before`."""
    code = f"{before}\nimport sys\nfrom vidjax.cli.main import main\nsys.exit(main())"
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, words)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def print_imported(*modules):
    """Returns code that prints, as its process ends, which of these it has imported."""
    return f"import atexit, sys; atexit.register(lambda: print({set(modules)} & set(sys.modules)))"


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == status, err
    return out, err


def table(path, delimiter=","):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def document(path):
    return json.loads(path.read_text())


def assert_close(found, expected, tolerance=1e-5):
    """Compares two JSON documents. Processors and devices agree only to rounding."""
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    assert jax.tree.leaves(found) == pytest.approx(jax.tree.leaves(expected), abs=tolerance)


def losses(run):
    return np.array([[float(v) for v in row.values()] for row in table(run / "history.csv")])
