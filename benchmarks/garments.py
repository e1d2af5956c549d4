"""How well garments are found: python -m benchmarks.garments PART DATA WORKDIR

DATA is the folder of CCTV, or for the parts on falls, the folder of GMDCSA24 clips. With
--office, the episodes of `tune` and `test` also have a bag, a box and another thing each.
"""

import argparse
import collections
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from ml_collections import ConfigDict
from PIL import Image

from benchmarks import shop, whole_runs
from vidjax.apps.garments import coco, geometry, journal, settings, watch
from vidjax.apps.garments.detector import Detector, People, load_detr
from vidjax.apps.garments.words import Words, load_words
from vidjax.base import storage
from vidjax.config import loading
from vidjax.video import write_video
from vidjax.video.container import packets
from vidjax.video.footage import Footage, Picture

SEEDS = {"tune": [*range(13), *range(14, 24), 26, 29, *range(32, 49)], "test": shop.TEST_SEEDS}
SUBJECTS = {"falls-tune": "12", "falls": "34"}  # of GMDCSA24, each filmed in a room of their own
METHODS: dict[str, dict[str, Any]] = {
    "tracked": {},
    "without-words": {"words.check": False},
    "paper": {"method": "paper"},
}


class Method(NamedTuple):
    """What `watch` needs beside the footage."""

    detect: Detector
    config: ConfigDict
    words: Words | None

    @classmethod
    def named(cls, name: str, workdir: Path) -> "Method":
        config = loading.load("garments", METHODS[name], kind="garment")
        words = load_words(config.words) if settings.uses_words(config) else None
        return cls(remembering(config, workdir / "people"), config, words)


def _upper_halves(people: People) -> People:
    halves = people.copy()
    halves[:, 3] = (people[:, 1] + people[:, 3]) / 2
    return halves


def _upright_only(people: People) -> People:
    widths, heights = (people[:, 2:4] - people[:, :2]).T
    return people[heights > 1.2 * widths]


def _nobody(people: People) -> People:
    return people[:0]


# What becomes of DETR's answers: nothing, or the faults of a worse detector.
FAULTS: list[Callable[[People], People]] = [np.asarray, _upright_only, _upper_halves, _nobody]


def remembering(config: ConfigDict, folder: Path) -> Detector:
    """Returns DETR with its answers kept, since all methods ask it about the same frames."""
    people = config.people
    detector = functools.cache(lambda: load_detr(people.weights, people.size, people.threshold))

    def ask(frame: Picture) -> People:
        name = hashlib.sha256(frame.tobytes()).hexdigest()
        path = folder / f"{people.size}-{people.threshold}" / name
        if not path.exists():
            with storage.atomic(path) as scratch, scratch.open("wb") as file:
                np.save(file, detector()(frame))
        return np.load(path)

    return ask


def watched(video: Path, method: Method) -> list[watch.Record]:
    records: list[watch.Record] = []
    retracted: set[int] = set()
    detect, config, words = method
    watch.records(
        Footage(video), detect, config, lambda one, _: records.append(one), retracted.add, words
    )
    return [journal.without(record, retracted) for record in records]


def people_in(records: list[watch.Record]) -> int:
    return len({one["id"] for record in records for one in record["people"] if one["sure"]})


def synthetic(episodes: list[tuple[Path, Path]], method: Method) -> str:
    """Returns precision, recall and mean IoU, and how much of any clutter passed for garments."""
    pairs = []
    taken: collections.Counter[str] = collections.Counter()
    for video, file in episodes:
        truth = coco.read_truth(file, shop.SECONDS * shop.RATE)
        records = watched(video, method)
        pairs += [(record, truth[record["frame"]]) for record in records]
        taken.update(_clutter_taken(records, storage.read_json(file).get("clutter", [])))
    row = "{precision:.3f} | {recall:.3f} | {mean_iou:.3f}".format(**coco.score(pairs))
    return f"{row} | {', '.join(f'{kind} {taken[kind]}' for kind in shop.CLUTTER)}"


def _clutter_taken(records: list[watch.Record], clutter: list[dict[str, Any]]) -> list[str]:
    """Returns the kinds of the things that were boxed as garments for a second or more."""
    frames: collections.Counter[str] = collections.Counter()
    for thing in clutter:
        left, top, width, height = thing["bbox"]
        found = np.array([seen["box"] for seen in records[thing["image_id"]]["garments"]])
        ious = geometry.iou(found, np.array([left, top, left + width, top + height]))
        frames[thing["kind"]] += bool(np.any(ious >= coco.THRESHOLD))
    return [kind for kind, count in frames.items() if count >= shop.RATE]


def real(data: Path, folder: Path, method: Method) -> str:
    """Returns each video's share of frames with a detection, and the foreground's F-measure."""
    front = folder / "shop-front.mp4"
    if not front.exists():
        stills = sorted(data.glob("shop-front/input/*.jpg"))
        write_video(front, (np.asarray(Image.open(still)) for still in stills), 25, compression=1)
    shares = [
        np.mean([bool(record["garments"]) for record in watched(video, method)])
        for video in (data / "one-by-one-person-detection.mp4", front)
    ]
    shared = total = 0
    files = sorted(data.glob("shop-front/groundtruth/*.png"))
    for file, (view, _, finding) in zip(
        files, watch.findings(Footage(front), *method), strict=True
    ):
        if view.frame.start >= method.config.background.warm_up:
            marks = np.asarray(Image.open(file).convert("L"))
            found = cv2.resize(finding.foreground.view(np.uint8), marks.shape[::-1]) > 0
            found &= marks != 170  # unknown
            shared += np.sum(found & (marks == 255))
            total += np.sum(found) + np.sum(marks == 255)
    return f"{shares[0]:.1%} | {shares[1]:.1%} | {2 * shared / total:.2f}"


def falls(data: Path, subjects: str, method: Method) -> str:
    """Returns the number of clips, and their garments, all false, with each faulty detector."""
    videos = [
        video
        for video in sorted(data.glob(f"videos/*/s[{subjects}]_*.mp4"))
        if Footage(video).duration > method.config.background.warm_up
    ]

    def garments(video: Path, fault: Callable[[People], People]) -> int:
        records = watched(video, method._replace(detect=lambda frame: fault(method.detect(frame))))
        return len({seen["id"] for record in records for seen in record["garments"]})

    counts = [sum(garments(video, fault) for video in videos) for fault in FAULTS]
    return " | ".join(map(str, [len(videos), *counts]))


def speed(episode: Path, repeats: int) -> str:
    """Times the whole command on an episode played so many times in a row."""
    looped, offset = episode.with_name("looped.mp4"), 0
    with av.open(str(looped), "w") as out:
        for _ in range(repeats):
            with av.open(str(episode)) as file:
                source = file.streams.video[0]
                stream = out.streams[0] if out.streams else out.add_stream_from_template(source)
                for packet in packets(file, source):
                    packet.pts = packet.dts = (packet.pts or 0) + offset
                    packet.stream = stream
                    out.mux(packet)
                offset += source.duration or 0
    seconds, peak = whole_runs.measured("garments", looped, "--out", looped.with_suffix(""))
    length = repeats * shop.SECONDS
    return f"{length} s | {length / seconds:.2f} | {peak / 1e9:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=[*SEEDS, *SUBJECTS, "real", "speed"])
    parser.add_argument("data", type=Path)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--office", type=Path, help="the folder of Office-Caltech10")
    args = parser.parse_args()
    if args.part == "speed":  # In this episode someone always moves, so DETR never rests.
        for repeats in (3, 150):
            print(f"| {speed(shop.make(args.data, 104, args.workdir)[0], repeats)} |", flush=True)
        return
    seeds = SEEDS.get(args.part, ())
    episodes = [shop.make(args.data, seed, args.workdir, args.office) for seed in seeds]
    for name in args.methods:
        method = Method.named(name, args.workdir)
        if args.part in SEEDS:
            row = synthetic(episodes, method)
        elif args.part in SUBJECTS:
            row = falls(args.data, SUBJECTS[args.part], method)
        else:
            row = real(args.data, args.workdir, method)
        print(f"| {name} | {row} |", flush=True)


if __name__ == "__main__":
    main()
