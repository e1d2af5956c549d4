"""How well splits keep relatives together: python -m benchmarks.twins CLIPS WORKDIR

The clips are cut up or copied in several ways, and saved in their class folders under names that
tell nothing. With `--scale`, the search for relatives is timed on synthetic descriptors instead.
"""

import argparse
import collections
import dataclasses
import logging
import re
import time
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np
from PIL import Image

import vidjax
from vidjax.base import cache
from vidjax.data import descriptors, twins
from vidjax.data.checking import checked_dataset
from vidjax.data.examples import Dataset, Example, Listing
from vidjax.video import find_media, read_video

SEEDS, STRIDE, MOST_STILLS, SHORTER_SIDE = range(5), 25, 8, 120
Frames = np.ndarray


def overlapping(frames: Frames) -> list[Frames]:
    quarter = len(frames) // 4
    return [frames[start * quarter : (start + 2) * quarter] for start in range(3)]


def altered(frames: Frames) -> list[Frames]:
    """Returns the clip, a copy of half the size, and a copy that is cropped and brightened."""
    rows, columns = frames.shape[1] // 20, frames.shape[2] // 20
    cropped = frames[:, rows:-rows, columns:-columns]
    return [frames, resized(frames, SHORTER_SIDE // 2), (cropped * 1.15).clip(0, 255)]


def stills(frames: Frames) -> list[Frames]:
    return [frame[None] for frame in frames[::STRIDE][:MOST_STILLS]]


RELATIVES: dict[str, Callable[[Frames], list[Frames]]] = {
    "adjacent thirds": lambda frames: np.array_split(frames, 3),
    "overlapping halves": overlapping,
    "fifths with gaps": lambda frames: np.array_split(frames, 5)[::2],
    "altered copies": altered,
    "stills, in order": stills,
    "stills, shuffled": stills,
}


def resized(frames: Frames, shorter_side: int) -> Frames:
    height, width = frames.shape[1:3]
    size = [round(side * shorter_side / min(height, width)) for side in (width, height)]
    return np.array([Image.fromarray(frame).resize(size, Image.Resampling.BOX) for frame in frames])


def write(path: Path, frames: Frames) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width = (side - side % 2 for side in frames.shape[1:3])
    frames = np.ascontiguousarray(frames[:, :height, :width], np.uint8)
    if path.suffix == ".jpg":
        Image.fromarray(frames[0]).save(path)
        return
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 25, {"preset": "ultrafast", "crf": "26"})
        stream.height, stream.width, stream.thread_count = height, width, 1
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        file.mux(stream.encode(None))


def cut_up(clips: list[Path], workdir: Path) -> dict[str, dict[Path, Path]]:
    """Writes each kind of relative, and returns the clip that each file came from."""
    sources: dict[str, dict[Path, Path]] = collections.defaultdict(dict)
    for clip in clips:
        frames = resized(read_video(clip).frames, SHORTER_SIDE)
        for kind, make in RELATIVES.items():
            for piece in make(frames):
                number = len(sources[kind])
                name = str(number) if kind == "stills, in order" else cache.key(kind, number)
                suffix = ".jpg" if make is stills else ".mp4"
                path = workdir / kind / clip.parent.name / f"{name}{suffix}"
                if not path.exists():
                    write(path, piece)
                sources[kind][path] = clip
    return sources


def build(sources: dict[Path, Path], seed: int, tolerance: int, given: bool) -> Dataset:
    """Splits the files. A given split tests on a random fifth of them."""
    in_test = np.random.RandomState(seed).rand(len(sources)) < 0.2
    examples = [
        Example(str(path), str(path), path.parent.name, split="test" if given and tested else "")
        for path, tested in zip(sources, in_test, strict=True)
    ]
    data = vidjax.load_config("folder", {"data.near_duplicates": tolerance, "seed": seed}).data
    return checked_dataset(Listing(examples), data)


def leaks(sources: dict[Path, Path], tolerance: int, given: bool = False) -> tuple[float, float]:
    """Returns the shares of clips in several splits, and of test files with a relative in train."""
    torn, leaked = [], []
    for seed in SEEDS:
        dataset = build(sources, seed, tolerance, given)
        sides = collections.defaultdict(set)
        for example in dataset.examples:
            sides[sources[Path(example.path)]].add(example.split)
        torn += [len(splits) > 1 for splits in sides.values()]
        leaked += ["train" in sides[sources[Path(e.path)]] for e in dataset.split("test")]
    return float(np.mean(torn)), float(np.mean(leaked))


def measure_splits(clips: list[Path], workdir: Path) -> None:
    default = vidjax.load_config("folder").data.near_duplicates
    print(
        f"| from {len(clips)} clips | files | torn, matching off | torn | tested on a training "
        "clip | the same, given a random split |\n| --- | --- | --- | --- | --- | --- |"
    )
    for kind, sources in cut_up(clips, workdir).items():
        shares = [leaks(sources, 0)[0], *leaks(sources, default), leaks(sources, default, True)[1]]
        print(f"| {kind} | {len(sources)} | {' | '.join(f'{share:.1%}' for share in shares)} |")


def synthetic(count: int, spread: float) -> tuple[list[Example], descriptors.Descriptors]:
    """Returns takes of four pieces. A small `spread` makes all takes alike, as one camera does."""
    random = np.random.default_rng(0)
    shape = (1 + descriptors.FRAMES, descriptors.WIDTH)

    def draw(rows: int) -> np.ndarray:
        return random.standard_normal((rows, *shape), np.float32)

    takes = draw(1) + spread * draw(count // 4)
    pieces = takes.repeat(4, axis=0) + 0.4 * spread * draw(count)
    pieces /= np.linalg.norm(pieces, axis=-1, keepdims=True)
    example = Example("", "clip.mp4", "")
    examples = [
        dataclasses.replace(example, id=str(n), digest=str(n), label=str(n // 4 % 10))
        for n in range(count)
    ]
    return examples, pieces.astype(np.float16)


def measure_scale(counts: list[int]) -> None:
    default = vidjax.load_config("folder").data.near_duplicates
    print("| files | scenes | CPU seconds | takes torn |\n| --- | --- | --- | --- |")
    for scenes, spread in (("all different", 10), ("one camera", 0.2)):
        for count in counts:
            examples, described = synthetic(count, spread)
            start = time.process_time()
            likely = twins.find(examples, described, default).likely
            seconds = time.process_time() - start
            takes = np.array(list(likely.values())).reshape(-1, 4)
            torn = (takes != takes[:, :1]).any(axis=1).mean()
            print(f"| {count:,} | {scenes} | {seconds:.1f} | {torn:.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, nargs="?", help="videos in class folders")
    parser.add_argument("workdir", type=Path, nargs="?", help="a folder for these clips' pieces")
    parser.add_argument("--only", default="", help="a regular expression for the clips' names")
    parser.add_argument("--scale", type=int, nargs="+", help="numbers of files, multiples of 4")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    if args.scale:
        measure_scale(args.scale)
    elif args.workdir:
        clips = [clip for clip in find_media(args.clips) if re.search(args.only, clip.name)]
        measure_splits(clips, args.workdir)
    else:
        parser.error("give CLIPS and WORKDIR, or --scale")


if __name__ == "__main__":
    main()
