"""A task that only the direction of motion decides: python -m benchmarks.direction WORKDIR

Each scene is a textured patch crossing a textured background, and is filmed once in each of the
four directions. Left and right have the very same frames, as have up and down.
"""

import argparse
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from benchmarks.training import train
from vidjax.video import write_video

SIZE, FRAMES, SCENES = 80, 16, 100


def texture(random: np.random.Generator, side: int) -> UInt8[np.ndarray, "side side 3"]:
    colour, cells = random.integers(40, 216, 3), random.integers(2, 9)
    coarse = np.uint8(colour + random.integers(-40, 40, (cells, cells, 3)))
    return np.asarray(Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC))


def make(folder: Path) -> None:
    for scene in range(SCENES):
        random = np.random.default_rng(scene)
        side, travel = random.integers(14, 26), random.integers(20, 50)
        background, patch = texture(random, SIZE), texture(random, int(side))
        top, first = random.integers(SIZE - side), random.integers(SIZE - side - travel)
        frames = np.repeat(background[None], FRAMES, axis=0)
        for frame, left in zip(
            frames, np.linspace(first, first + travel, FRAMES, dtype=int), strict=True
        ):
            frame[top : top + side, left : left + side] = patch
        down = frames.swapaxes(1, 2)
        for name, video in dict(right=frames, left=frames[::-1], down=down, up=down[::-1]).items():
            write_video(folder / name / f"{name}_g{scene:03d}.mp4", video, 16)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("configs", nargs="*", default=["ucf101_conv3d:small", "ucf101_lrcn:small"])
    args = parser.parse_args()
    make(videos := args.workdir.absolute() / "videos")
    # A mirrored clip would belong to another class.
    keys = {"data.builder": "folder", "data.path": str(videos), "augment.flip": False}
    for spec in args.configs:
        run = train(spec, keys | {"train.epochs": 15}, args.workdir)
        low, high = run["test"]["accuracy_interval"]
        print(f"| {spec} | {run['test']['accuracy']:.1%} ({low:.1%} to {high:.1%}) |", flush=True)


if __name__ == "__main__":
    main()
