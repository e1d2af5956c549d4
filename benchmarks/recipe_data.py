"""The data sets on which the `folder` recipe is chosen and scored, some made from real clips."""

import csv
import operator
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
from jaxtyping import UInt8

from benchmarks.training import write_table
from vidjax.video import read_video, write_video

Frames = UInt8[np.ndarray, "frames height width 3"]

BALL_SPORTS = ("BaseballPitch", "Basketball", "BasketballDunk")
LAST_TEST_GROUP = 7  # of UCF101's split 1
RATE = 25
WIDE = 480  # pixels, of which Weizmann's take the last 180
STILL_SECONDS, ACTION_SECONDS = 28, 2


def reverses(data: Path, folder: Path) -> str:
    """UCF101's ball sports, forwards and backwards, in split 1. Both are encoded alike."""
    rows = []
    for video in sorted(data.glob("ucf101/UCF-101/*/*.avi")):
        if video.parent.name in BALL_SPORTS:
            number = int(video.stem.split("_")[2][1:])
            split = "test" if number <= LAST_TEST_GROUP else "train"
            for label, step in [("forwards", 1), ("backwards", -1)]:
                made = _changed(video, folder / label, operator.itemgetter(slice(None, None, step)))
                rows.append((made, label, split, f"{video.parent.name} {number}"))
    return write_table(folder / "labels.csv", rows)


def far_side(data: Path, folder: Path) -> Path:
    """Weizmann's clips at the right edge of a black frame, outside its centre square."""

    def widened(frames: Frames) -> Frames:
        return np.pad(frames, [(0, 0), (0, 0), (WIDE - frames.shape[2], 0), (0, 0)])

    for video in sorted(data.glob("weizmann/*/*.avi")):
        _changed(video, folder / video.parent.name, widened)
    return folder


def short_actions(data: Path, folder: Path) -> Path:
    """Up to two seconds of each Weizmann clip, somewhere in half a minute of the empty scene."""
    videos = sorted(data.glob("weizmann/*/*.avi"))
    # Each person stands in another place, so the median of their pictures shows nobody.
    first_frames = [read_video(video, 1).frames[0] for video in videos]
    empty = np.median(first_frames, axis=0).astype(np.uint8)
    pauses = np.random.default_rng(0).integers(STILL_SECONDS * RATE, size=len(videos))
    for video, before in zip(videos, pauses.tolist(), strict=True):

        def hidden(frames: Frames, before: int = before) -> Iterator[np.ndarray]:
            yield from [empty] * before
            yield from frames[: ACTION_SECONDS * RATE]
            yield from [empty] * (STILL_SECONDS * RATE - before)

        _changed(video, folder / video.parent.name, hidden)
    return folder


def falls(data: Path, folder: Path) -> str:
    """The falls' segments as falling, sitting, standing or walking, grouped by person."""
    names = {"Fall": "falling", "Sitt": "sitting", "Stan": "standing", "Walk": "walking"}
    with (data / "falls" / "segments.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["label"][:4] in names]
    lines = ["path,start,end,label,subject"]
    for row in rows:
        fields = data / "falls" / row["file"], row["start"], row["end"], names[row["label"][:4]]
        lines.append(",".join(map(str, [*fields, row["subject"]])))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "labels.csv").write_text("\n".join(lines))
    return str(folder / "labels.csv")


def without_each_person(clips: Path, folder: Path) -> list[str]:
    """Returns tables of Weizmann's clips, each with one person as its test split."""
    people = {file: file.stem.split("_")[0] for file in sorted(clips.glob("*/*.*"))}
    return [
        write_table(
            folder / f"without-{held_out}.csv",
            [
                (file, file.parent.name, "test" if person == held_out else "train", person)
                for file, person in people.items()
            ],
        )
        for held_out in sorted(set(people.values()))
    ]


def _changed(video: Path, folder: Path, change: Callable[..., Iterable[np.ndarray]]) -> Path:
    path = folder / f"{video.stem}.mp4"
    if not path.exists():
        frames = read_video(video).frames
        even_width = frames.shape[2] // 2 * 2
        write_video(path, change(frames[:, :, :even_width]), RATE)
    return path
