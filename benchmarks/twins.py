"""How well a split keeps ungrouped frames together: python -m benchmarks.twins CLIPS WORKDIR"""

import argparse
from pathlib import Path

import numpy as np

from vidjax.config import loading
from vidjax.data.builder import load_builder
from vidjax.video import find_media, read_video
from vidjax.video.picture import write_still

SEEDS, STRIDE, MOST_FRAMES = range(5), 25, 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="videos in class folders")
    parser.add_argument("workdir", type=Path, help="an empty folder for their frames")
    args = parser.parse_args()
    sources: dict[str, Path] = {}
    for clip in find_media(args.clips):
        for frame in read_video(clip, MOST_FRAMES, stride=STRIDE).frames:
            sources[name := f"{clip.parent.name}/{len(sources)}.jpg"] = clip
            write_still(args.workdir / name, frame)

    builder, default = load_builder("folder"), loading.load("folder").data.near_duplicates
    print(f"| of {len(sources)} stills, `data.near_duplicates` | tested on a training clip |")
    for bits in (0, default):
        shares = []
        for seed in SEEDS:
            keys = {"data.path": str(args.workdir), "data.near_duplicates": bits, "seed": seed}
            data = loading.load("folder", keys).data
            dataset = builder.build(data, builder.listing(data))
            trained = {sources[example.id] for example in dataset.split("train")}
            shares.append(np.mean([sources[e.id] in trained for e in dataset.split("test")]))
        print(f"| {bits} | {np.mean(shares):.0%} |")


if __name__ == "__main__":
    main()
