"""`watch` on a 720p stream of unseen people: python -m benchmarks.watch WEIZMANN WORKDIR

A run is trained on four of Weizmann's people. Two others are for validation, and three for the
test. The clips of one split are stretched to 1280 x 720 and joined in random orders. A server on
the loopback address sends them at their own pace, and the command `vidjax watch` follows it.

A clip lasts under three seconds, so the share of the time that is labelled rightly depends much on
which time a label is taken to describe. All three readings are given.
"""

import argparse
import contextlib
import csv
import http.server
import itertools
import json
import os
import random
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

import vidjax
from benchmarks import training
from benchmarks.joined import RATE
from vidjax.base import storage
from vidjax.video import container, encode, indexing

SPLITS = {"validation": ("ira", "lena"), "test": ("lyova", "moshe", "shahar")}
WIDTH, HEIGHT = 1280, 720

Line = dict[str, Any]


def split_of(clip: Path) -> str:
    person = clip.stem.split("_")[0]
    return next((split for split, people in SPLITS.items() if person in people), "train")


def trained(clips: Sequence[Path], config: str, workdir: Path) -> Path:
    if not (workdir / "run" / "metrics.json").exists():
        rows = [(clip, clip.parent.name, split_of(clip), clip.stem.split("_")[0]) for clip in clips]
        table = training.write_table(workdir / "labels.csv", rows)
        vidjax.train(vidjax.load_config(config, {"data.path": table}), workdir / "run")
    return workdir / "run"


def enlarge(clip: Path, out: Path) -> None:
    """Encodes a clip as a camera would: with no frame out of order, and a key frame each second."""
    options = {"crf": "23", "preset": "superfast", "tune": "zerolatency", "g": str(RATE)}
    with encode.h264(out, RATE, **options) as (file, stream):
        stream.width, stream.height = WIDTH, HEIGHT
        for pixels in vidjax.read_video(clip).frames:
            large = np.asarray(cv2.resize(pixels, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC))
            file.mux(stream.encode(av.VideoFrame.from_ndarray(large.astype(np.uint8), "rgb24")))


def write_stream(clips: Sequence[Path], seconds: int, video: Path) -> None:
    """Joins the clips again and again, without encoding them anew, and writes the truth beside."""
    large = {clip: video.parent / "720p" / f"{clip.stem}.ts" for clip in clips}
    for clip, path in large.items():
        if not path.exists():
            enlarge(clip, path)
    chance = random.Random(0)
    laps = (chance.sample(clips, len(clips)) for _ in itertools.count())
    rows: list[Sequence[object]] = [["start", "end", "label"]]
    count = 0
    with av.open(str(video), "w") as file:
        for clip in itertools.chain.from_iterable(laps):
            first = count
            with container.open_video(large[clip]) as (source, stream):
                if not count:
                    joined = file.add_stream_from_template(stream)
                packets = container.packets(source, stream)
                for packet in itertools.islice(packets, seconds * RATE - count):
                    packet.stream, packet.time_base = joined, Fraction(1, RATE)
                    packet.pts, packet.dts, packet.duration = count, count, 1
                    file.mux(packet)
                    count += 1
            rows.append([first / RATE, count / RATE, clip.parent.name])
            if count == seconds * RATE:
                break
    storage.write_csv(video.with_suffix(".csv"), rows)


@contextlib.contextmanager
def serving(video: Path, started: list[float]) -> Iterator[str]:
    """Yields the address of a camera that starts when it is asked, and notes when that was."""
    edges = [0, *indexing.scan(video).positions[1:].tolist(), video.stat().st_size]

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            started.append(time.monotonic())
            self.send_response(200)
            self.end_headers()
            with video.open("rb") as file:
                for number, (start, end) in enumerate(itertools.pairwise(edges), 1):
                    time.sleep(max(started[0] + number / RATE - time.monotonic(), 0))
                    self.wfile.write(file.read(end - start))

        def log_message(self, *_: Any) -> None:
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def followed(run: Path, video: Path, flags: Sequence[str]) -> list[Line]:
    """Returns the command's lines, each with the seconds by which it was late, and the memory."""
    started: list[float] = []
    lines = []
    with serving(video, started) as address:
        # The end of the stream is a break like any other, which the command reports as it ends.
        words = ["watch", str(run), address, "--json", "--give-up=0", *flags]
        environment = os.environ | {"no_proxy": "127.0.0.1"}
        command = [sys.executable, "-m", "vidjax", *words]
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
            for text in process.stdout or ():
                line = json.loads(text)
                line["lag"] = time.monotonic() - started[0] - line["time"]
                asked = subprocess.run(["ps", "-orss=", f"-p{process.pid}"], capture_output=True)
                lines.append(line | {"bytes": 1024 * int(asked.stdout or 0)})
    return lines


def accuracies(lines: Sequence[Line], truth: Path, step: float) -> dict[str, float]:
    """Returns the share of the time labelled rightly. Time without a label counts as wrong."""
    with truth.open() as file:
        rows = list(csv.DictReader(file))
    ends = np.array([float(row["end"]) for row in rows])
    moments = (np.arange(round(ends[-1] * RATE)) + 0.5) / RATE
    true = np.array([row["label"] for row in rows])[np.searchsorted(ends, moments)]
    said = np.array([*(line["label"] for line in lines), ""])  # The last stands for no label.
    times = np.array([line["time"] for line in lines])
    printed_at = times + [line.get("lag", 0) for line in lines]

    closing = np.searchsorted(times, moments)
    is_covered = np.append(times, np.inf)[closing] - moments <= step
    last_frames = np.searchsorted(moments, times) - 1
    return {
        "of the step that a line ends": np.mean((said[closing] == true) & is_covered),
        "at the instant of a line's time": np.mean(said[:-1] == true[last_frames]),
        "held until the next line": np.mean(said[np.searchsorted(printed_at, moments) - 1] == true),
    }


def report_pace(lines: Sequence[Line], seconds: int) -> None:
    lags = [line["lag"] for line in lines]
    print(f"Lag: median {np.median(lags):.2f} s, at most {max(lags):.2f} s")
    print(f"Dropped: {lines[-1]['dropped']} of {seconds * RATE} frames")
    peaks = [
        max(line["bytes"] for line in own) / 1e6
        for _, own in itertools.groupby(lines, lambda line: (line["time"] - 1e-3) // 60)
    ]
    print("Memory in each minute, MB:", *(f"{peak:.0f}" for peak in peaks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("workdir", type=Path, help="what it already holds is used again")
    parser.add_argument("--config", default="folder:small")
    parser.add_argument("--split", choices=SPLITS, default="test")
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--step", type=float, default=1)
    parser.add_argument("--window", type=float)
    parser.add_argument("--unpaced", action="store_true", help="read the file, for accuracy alone")
    args = parser.parse_args()

    clips = sorted(args.clips.absolute().glob("*/*.avi"))
    run = trained(clips, args.config, args.workdir)
    video = args.workdir / f"{args.split}-{args.seconds}.ts"
    if not video.with_suffix(".csv").exists():
        write_stream([clip for clip in clips if split_of(clip) == args.split], args.seconds, video)

    settings = {name: getattr(args, name) for name in ("step", "window") if getattr(args, name)}
    if args.unpaced:
        lines = list(vidjax.watch(run, video, **settings))
    else:
        lines = followed(run, video, [f"--{name}={value}" for name, value in settings.items()])
    if not lines or lines[-1]["time"] < args.seconds - 2 * args.step:
        sys.exit("The command stopped before the stream did.")
    storage.write_json(args.workdir / f"lines-{args.split}.json", lines)

    unknown = np.mean([line["label"] == "unknown" for line in lines])
    print(f"{len(lines)} labels in {args.seconds} s, of which {unknown:.1%} are unknown")
    for reading, share in accuracies(lines, video.with_suffix(".csv"), args.step).items():
        print(f"Right, as the label {reading}: {share:.1%}")
    if not args.unpaced:
        report_pace(lines, args.seconds)


if __name__ == "__main__":
    main()
