"""Decoding, sampling and resizing beside other decoders: python -m benchmarks.decoding FOLDER

Every side takes the same frames at the same size, on one core and then on all. FOLDER gets the
videos and stills, which are kept for the next run.
"""

import argparse
import itertools
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np
from jaxtyping import UInt8
from PIL import Image

from benchmarks import worker
from benchmarks.decoding_cases import CASES, PEERS, SIZE, Case, after_set_up, timed
from benchmarks.race import Race
from vidjax.base import parallel
from vidjax.data.sampler import Sampler
from vidjax.video import container, encode, write_video

RATE = 25
SAMPLERS = {
    "folder": Sampler(16, whole=True, interpolation="bicubic", max_gap=1.0),
    "64": Sampler(64, whole=True, interpolation="bicubic"),
    "7": Sampler(7, whole=True, interpolation="bicubic"),
    "cloth": Sampler(320, stride=3, interpolation="bilinear"),
}


def scene(count: int, height: int, width: int) -> Iterator[UInt8[np.ndarray, "height width 3"]]:
    """Yields a slow zoom on a texture that has detail at every scale, as photographs do."""
    random = np.random.default_rng(0)
    texture: np.ndarray = np.full((2, 3, 3), 128, np.float32)
    for shrink in (64, 16, 4, 2):
        shape = (height // shrink, width // shrink)
        texture = cv2.resize(texture, shape[::-1], interpolation=cv2.INTER_CUBIC)
        texture = texture + 5 * shrink**0.5 * random.standard_normal(
            (*shape, 3 if shrink > 4 else 1)
        )
    pixels = texture.clip(0, 255).astype(np.uint8)
    for number in range(count):
        move = cv2.getRotationMatrix2D((0, 0), number / 20, 2 + number / 250)
        yield np.asarray(cv2.warpAffine(pixels, move, (width, height), None, 1, cv2.BORDER_REFLECT))


def film(path: Path, count: int, height: int, width: int, **options: str) -> None:
    with encode.h264(path, RATE, preset="superfast", **options) as (file, stream):
        stream.height, stream.width = height, width
        for pixels in scene(count, height, width):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels).reformat(format="yuv420p")))


def repeat(piece: Path, path: Path, times: int) -> None:
    """Writes a video so many times in a row, without encoding it again."""
    with av.open(piece) as read, av.open(path, "w") as written:
        stream = read.streams.video[0]
        copy = written.add_stream_from_template(stream)
        packets = list(container.packets(read, stream))
        for turn, packet in itertools.product(range(times), packets):
            again = av.Packet(bytes(packet))
            again.pts, again.dts = (t + turn * stream.duration for t in (packet.pts, packet.dts))
            again.time_base, again.duration = packet.time_base, packet.duration
            again.stream, again.is_keyframe = copy, packet.is_keyframe
            written.mux(again)


def make_inputs(folder: Path) -> None:
    """Writes H.264 with B-frames, as x264 and many cameras do, and without, as other cameras do."""
    if (folder / "photo.jpg").exists():
        return
    film(folder / "small.mp4", 10 * RATE, 240, 320)
    film(folder / "piece.mp4", 10 * RATE, 240, 320, g=str(2 * RATE))
    repeat(folder / "piece.mp4", folder / "hour.mp4", 360)
    film(folder / "camera.mp4", 10 * RATE, 240, 320, g=str(RATE), bf="0")
    film(folder / "piece.mp4", RATE, 2160, 3840, crf="28")
    for seconds in (3, 10, 120):
        repeat(folder / "piece.mp4", folder / f"4k-{seconds}.mp4", seconds)
    write_video(folder / "simulated.mp4", scene(960, SIZE, SIZE), RATE)
    Image.fromarray(next(scene(1, 480, 640))).save(folder / "still.jpg", quality=90)
    Image.fromarray(next(scene(1, 3024, 4032))).save(folder / "photo.jpg", quality=90)


def note_frames(folder: Path, case: Case) -> None:
    """Tells the peers which frames vidjax takes, and what the second of them looks like."""
    if not case.expected(folder).exists():
        clip = SAMPLERS[case.recipe].read(folder / case.file, SIZE)
        numbers = np.round(clip.times * RATE).astype(int)
        np.savez(case.expected(folder), numbers=numbers, second=clip.frames[:2][-1])


def decoding(names: str, folder: Path) -> worker.Setup:
    """Returns vidjax's side."""

    def task(case: Case) -> worker.Task:
        def read(_: int) -> int:
            # Under a new name, it is scanned anew, as another file would be.
            link = folder / f"{uuid.uuid4()}-{case.file}"
            link.symlink_to(case.file)
            clip = SAMPLERS[case.recipe].read(link, SIZE)
            link.unlink()
            return len(clip.frames)

        return lambda: sum(parallel.thread_map(read, range(case.count(parallel.cores()))))

    SAMPLERS["folder"].read(folder / "small.mp4", SIZE)  # loads what is imported late
    return {name: after_set_up(task(CASES[name])) for name in names.split(",")}, ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peers", required=True, help="the Python that has the other decoders")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--cores", nargs="+", type=int, default=sorted({1, parallel.cores()}))
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    make_inputs(args.folder)
    for name in args.cases:
        note_frames(args.folder, CASES[name])

    print(f"| frames/s | cores | vidjax | {' | '.join(PEERS)} | ratio to the fastest |")
    print("|" + " --- |" * (len(PEERS) + 4))
    race, usable = Race(args.peers, args.rounds, args.folder), sorted(os.sched_getaffinity(0))
    for cores in args.cores:
        os.sched_setaffinity(0, usable[-cores:])  # The sides inherit this.
        names = ",".join(args.cases)
        timings = race.run([(side, "decoding", names) for side in ("vidjax", "decoders")])
        for name in args.cases:
            ours = timings["vidjax", name].median
            theirs = [timings.get(("decoders", timed(name, peer))) for peer in PEERS]
            fastest = max(timing.median for timing in theirs if timing)
            rates = [f"{timing.median:.1f}" if timing else "" for timing in theirs]
            cells = [CASES[name].title, str(cores), f"{ours:.1f}", *rates]
            print(f"| {' | '.join(cells)} | **{ours / fastest:.2f}** |", flush=True)
    settings = json.loads(list(timings.values())[-1].settings)
    print("\nThe peers' settings, and how many levels their pixels are from vidjax's:")
    print(*(f"  {name}: {text}" for name, text in settings.items()), sep="\n")


if __name__ == "__main__":
    main()
