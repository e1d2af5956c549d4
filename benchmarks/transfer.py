"""What adaptation gains, on stills and on video: python -m benchmarks.transfer DATA WORKDIR

DATA has `office/amazon` and `office/webcam` of Office-Caltech10, and UCF101's clips in `ucf101`.
Each row is scored on the part of its target that had no say in the method, and then on all of it.
"""

import argparse
import dataclasses
import hashlib
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import av
import cv2
import numpy as np

import vidjax
from benchmarks.training import train
from vidjax.base import storage
from vidjax.evaluation.probe import RunProbe
from vidjax.video import find_media, write_video

SMALL_SOURCE = 157  # pictures, as many as Office-Caltech10's smallest domain has
LAST_SOURCE_GROUP = 12  # of UCF101's 25
BRIGHTNESS, BLUR, COMPRESSION = 0.45, 2.0, 36  # a factor, sigma in pixels, and H.264's rate factor
EVERY = 8  # A degraded clip keeps one frame in so many.

Files = Sequence[Path]  # each in the folder of its class


@dataclasses.dataclass(frozen=True)
class Pair:
    source: Files
    target: Files


def is_held_back(file: Path) -> bool:
    """The method was developed on the other half of the stills, and on UCF101's first groups."""
    if file.suffix != ".jpg":
        return group_of(file) > LAST_SOURCE_GROUP
    return hashlib.sha256(file.read_bytes()).digest()[-1] % 2 == 1


def group_of(clip: Path) -> int:
    return int(re.findall(r"_g(\d+)", clip.name)[0])


def degraded(clip: Path, folder: Path) -> Path:
    """Returns a dark, blurred and compressed copy of a clip."""
    copy = folder / clip.parent.name / f"{clip.stem}.mp4"
    if not copy.exists():
        with av.open(str(clip)) as file:
            frames = [f.to_ndarray(format="rgb24") for f in list(file.decode(video=0))[::EVERY]]
        blurred = (cv2.GaussianBlur(frame, (0, 0), BLUR) for frame in frames)
        dark = (cv2.convertScaleAbs(frame, alpha=BRIGHTNESS) for frame in blurred)
        write_video(copy, dark, 25, COMPRESSION)
    return copy


def unbalanced(files: Files, random: np.random.Generator) -> Files:
    """Keeps all of one class, a tenth of another, and shares in between of the rest."""
    classes = random.permutation(sorted({file.parent.name for file in files}))
    shares = dict(zip(classes, np.geomspace(1, 0.1, len(classes)), strict=True))
    return [file for file in files if random.random() < shares[file.parent.name]]


def pairs(data: Path, workdir: Path) -> dict[str, Callable[[np.random.Generator], Pair]]:
    """Returns, for each row, a function that draws its source and its target."""
    amazon, webcam = (find_media(data / "office" / name) for name in ("amazon", "webcam"))
    clips = find_media(data / "ucf101")
    source_clips = [clip for clip in clips if not is_held_back(clip)]
    clean = [clip for clip in clips if is_held_back(clip)]

    def few(files: Files, random: np.random.Generator) -> Files:
        return [files[n] for n in np.sort(random.permutation(len(files))[:SMALL_SOURCE])]

    def dark() -> Files:
        return [degraded(clip, workdir / "degraded") for clip in clean]

    return {
        "amazon": lambda r: Pair(amazon, webcam),
        "webcam": lambda r: Pair(webcam, amazon),
        "small-amazon": lambda r: Pair(few(amazon, r), webcam),
        "small-webcam": lambda r: Pair(few(webcam, r), amazon),
        "video": lambda r: Pair(source_clips, dark()),
        "unbalanced": lambda r: Pair(few(webcam, r), unbalanced(amazon, r)),
        "unbalanced-video": lambda r: Pair(source_clips, unbalanced(dark(), r)),
        "no-shift": lambda r: Pair(source_clips, clean),
    }


def write_table(path: Path, files: Files) -> str:
    storage.write_csv(path, [("path", "label"), *((str(f), f.parent.name) for f in files)])
    return str(path)


def accuracies(folder: Path) -> list[list[float]]:
    """Returns those of the probe and the unadapted and adapted models: held back, then on all."""
    adapted = vidjax.load_run(folder)
    unadapted, dataset = vidjax.load_run(adapted.folder.unadapted), adapted.folder.read_dataset()
    probe = RunProbe.of(adapted, dataset)
    assert probe is not None
    scores = [probe.predict(dataset.target)]
    scores += [run.score(dataset.target)["probabilities"] for run in (unadapted, adapted)]
    labels = [adapted.classes.index(example.label) for example in dataset.target]
    right = np.argmax(scores, axis=2) == labels
    held_back = [is_held_back(Path(example.path)) for example in dataset.target]
    return [right[:, held_back].mean(axis=1), right.mean(axis=1)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("rows", nargs="*", help="by default, all")
    parser.add_argument("--config", default="sports_vgg13_mmd:small")
    parser.add_argument("--method", help="adapt.method, if not the config's own")
    parser.add_argument("--seeds", type=int, default=5)
    args = parser.parse_args()
    workdir = args.workdir.absolute()
    draws = pairs(args.data.absolute(), workdir)
    for name in args.rows or draws:
        found = []
        for seed in range(args.seeds):
            pair, tables = draws[name](np.random.default_rng(seed)), workdir / f"{name}-{seed}"
            keys = {
                "data.path": write_table(tables / "source.csv", pair.source),
                "adapt.target_path": write_table(tables / "target.csv", pair.target),
                "seed": seed,
                **({"adapt.method": args.method} if args.method else {}),
            }
            found.append(accuracies(train(args.config, keys, workdir)["run"]))
        percent = 100 * np.array(found)  # [seeds, held back or all, models]
        held_back, whole = (" | ".join(f"{x:.1f}" for x in part) for part in percent.mean(axis=0))
        gains = ", ".join(f"{gain:+.1f}" for gain in percent[:, 0, 2] - percent[:, 0, 1])
        print(f"| {name} | {held_back} | {gains} | {whole} |", flush=True)


if __name__ == "__main__":
    main()
