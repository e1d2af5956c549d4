"""Tags, a number and wrong labels, with known truth: python -m benchmarks.tasks UCF101 WORKDIR

All the data is made from the clips in the folder UCF101. Whatever is made from one of UCF101's
numbered groups stays in one group, so no source clip is on two sides of a split.
"""

import argparse
import collections
import csv
import math
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from benchmarks.training import train
from vidjax.base import parallel, storage
from vidjax.tasks import measures
from vidjax.video import write_video
from vidjax.video.footage import Footage

WIDTH, HEIGHT, FRAMES, RATE = 320, 240, 8, 4
MOST_TILT, TILTS_A_CLIP = 30, 2  # degrees, to either side
SWAPPED, REVIEWED, SEEDS = 0.1, 0.15, 5

Frames = UInt8[np.ndarray, "frames height width 3"]
Made = Iterator[tuple[Frames, str]]  # videos with their labels
Maker = Callable[[Sequence[Path], np.random.Generator], Made]


def frames_of(clip: Path) -> Frames:
    footage = Footage(clip)
    moments = (np.arange(FRAMES) + 0.5) / FRAMES * footage.duration
    pictures = [frame.rgb(None) for frame, repeats in footage.at(moments) for _ in range(repeats)]
    return np.array([Image.fromarray(picture).resize((WIDTH, HEIGHT)) for picture in pictures])


def joined(clips: Sequence[Path], random: np.random.Generator) -> Made:
    """Each clip begins one video. In two of three, a clip of another class follows it."""
    frames = {clip: frames_of(clip) for clip in clips}
    for clip in clips:
        others = [other for other in clips if other.parent != clip.parent]
        other = others[random.integers(len(others))]
        parts = [clip, other if random.random() < 2 / 3 else clip]
        tags = dict.fromkeys(part.parent.name for part in parts)
        yield np.concatenate([frames[part] for part in parts]), "; ".join(tags)


def tilted(clips: Sequence[Path], random: np.random.Generator) -> Made:
    """Every video is the same middle square, which stays full, so no corner gives the tilt away."""
    limit = math.radians(MOST_TILT)
    side = 2 * int(HEIGHT / (math.cos(limit) + math.sin(limit)) / 2)
    left, top = (WIDTH - side) // 2, (HEIGHT - side) // 2
    for clip in clips:
        pictures = list(map(Image.fromarray, frames_of(clip)))
        for angle in random.uniform(-MOST_TILT, MOST_TILT, TILTS_A_CLIP).round(1):
            turned = np.array([one.rotate(angle, Image.Resampling.BICUBIC) for one in pictures])
            yield turned[:, top : top + side, left : left + side], str(angle)


def write_data(clips: Sequence[Path], maker: Maker, folder: Path) -> Path:
    """Returns the table of the videos that a maker gives for each group."""
    table = folder / "labels.csv"
    if table.exists():
        return table
    groups = collections.defaultdict(list)
    for clip in clips:
        groups[int(re.findall(r"_g(\d+)", clip.stem)[0])].append(clip)

    def write_group(group: int) -> list[tuple[str, str, int]]:
        rows = []
        for number, (video, label) in enumerate(maker(groups[group], np.random.default_rng(group))):
            rows.append((f"{group}-{number}.mp4", label, group))
            write_video(folder / rows[-1][0], video, RATE)
        return rows

    rows = [row for own in parallel.thread_map(write_group, groups) for row in own]
    storage.write_csv(table, [("path", "label", "group"), *rows])
    return table


def swaps_found(clips: Sequence[Path], spec: str, seed: int, workdir: Path) -> tuple[int, int]:
    """Returns how many swapped training labels lead the list of doubts, and how many there are."""
    random = np.random.default_rng(seed)
    labels = {str(clip): clip.parent.name for clip in clips}
    classes = set(labels.values())
    swapped = random.choice(list(labels), round(SWAPPED * len(labels)), replace=False).tolist()
    for path in swapped:
        labels[path] = str(random.choice(sorted(classes - {labels[path]})))
    table = workdir / f"swapped-{seed}.csv"
    storage.write_csv(table, [("path", "label"), *labels.items()])
    run = train(spec, {"data.path": str(table)}, workdir)
    with Path(run["run"], "mislabelled.csv").open(newline="", encoding="utf-8") as file:
        is_swapped = [row["path"] in swapped for row in csv.DictReader(file)]
    return sum(is_swapped[: int(REVIEWED * len(is_swapped))]), sum(is_swapped)


MADE = {"joined": ("tags", joined), "tilt": ("number", tilted)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ucf101", type=Path)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--config", default="folder:small")
    parser.add_argument("--only", nargs="+", choices=[*MADE, "swaps"], default=[*MADE, "swaps"])
    args = parser.parse_args()
    clips, workdir = sorted(args.ucf101.absolute().rglob("*.avi")), args.workdir.absolute()

    for name in [name for name in MADE if name in args.only]:
        task, maker = MADE[name]
        keys = {"data.path": str(write_data(clips, maker, workdir / name)), "data.task": task}
        run = train(args.config, keys, workdir)
        test, measure = run["test"], measures.of(run["test"])
        score = f"{measure.text(test[measure.key])} ({measure.interval_text(test)})"
        baselines = " | ".join(map(measure.text, run["baselines"].values()))
        print(f"| {name} | {test['count']} | {score} | {baselines} |", test.get("estimate", ""))
    if "swaps" in args.only:
        counts = [swaps_found(clips, args.config, seed, workdir) for seed in range(SEEDS)]
        found, total = np.sum(counts, axis=0)
        print(f"swaps in the top {REVIEWED:.0%}: {found} of {total}; by seed {counts}")


if __name__ == "__main__":
    main()
