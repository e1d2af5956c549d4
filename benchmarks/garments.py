"""How well garments are found: python -m benchmarks.garments PART DATA WORKDIR

DATA is the folder of CCTV, or for the parts on falls, the folder of GMDCSA24 clips.
"""

import argparse
import hashlib
from collections.abc import Callable
from pathlib import Path

import av
import cv2
import numpy as np
from ml_collections import ConfigDict
from PIL import Image

from benchmarks import shop, whole_runs
from vidjax.apps.garments import coco, journal, watch
from vidjax.apps.garments.detector import Detector, People, load_detr
from vidjax.base import storage
from vidjax.config import loading
from vidjax.video import write_video
from vidjax.video.container import packets
from vidjax.video.footage import Footage, Picture

SEEDS = {"tune": [*range(13), *range(14, 24), 26, 29, *range(32, 49)], "test": range(102, 111)}
SUBJECTS = {"falls-tune": "12", "falls": "34"}  # of GMDCSA24, each filmed in a room of their own


def _upper_halves(people: People) -> People:
    halves = people.copy()
    halves[:, 3] = (people[:, 1] + people[:, 3]) / 2
    return halves


def _upright_only(people: People) -> People:
    widths, heights = (people[:, 2:4] - people[:, :2]).T
    return people[heights > 1.2 * widths]


# What becomes of DETR's answers: nothing, or the faults of a worse detector.
FAULTS: list[Callable[[People], People]] = [np.asarray, _upright_only, _upper_halves]


def remembering(config: ConfigDict, folder: Path) -> Detector:
    """Returns DETR with its answers kept, since both methods ask it about the same frames."""
    people = config.people
    detect = load_detr(people.weights, people.size, people.threshold)

    def ask(frame: Picture) -> People:
        name = hashlib.sha256(frame.tobytes()).hexdigest()
        path = folder / f"{people.size}-{people.threshold}" / name
        if not path.exists():
            with storage.atomic(path) as scratch, scratch.open("wb") as file:
                np.save(file, detect(frame))
        return np.load(path)

    return ask


def watched(video: Path, detect: Detector, config: ConfigDict) -> list[watch.Record]:
    records: list[watch.Record] = []
    retracted: set[int] = set()
    watch.records(
        Footage(video), detect, config, lambda record, _: records.append(record), retracted.add
    )
    return [journal.without(record, retracted) for record in records]


def synthetic(episodes: list[tuple[Path, Path]], detect: Detector, config: ConfigDict) -> str:
    pairs = []
    for video, file in episodes:
        truth = coco.read_truth(file, shop.SECONDS * shop.RATE)
        pairs += [(record, truth[record["frame"]]) for record in watched(video, detect, config)]
    return "{precision:.3f} | {recall:.3f} | {mean_iou:.3f}".format(**coco.score(pairs))


def real(data: Path, folder: Path, detect: Detector, config: ConfigDict) -> str:
    """Returns each video's share of frames with a detection, and the foreground's F-measure."""
    front = folder / "shop-front.mp4"
    if not front.exists():
        stills = sorted(data.glob("shop-front/input/*.jpg"))
        write_video(front, (np.asarray(Image.open(still)) for still in stills), 25, compression=1)
    shares = [
        np.mean([bool(record["garments"]) for record in watched(video, detect, config)])
        for video in (data / "one-by-one-person-detection.mp4", front)
    ]
    shared = total = 0
    files = sorted(data.glob("shop-front/groundtruth/*.png"))
    for file, (view, _, finding) in zip(
        files, watch.findings(Footage(front), detect, config), strict=True
    ):
        if view.frame.start >= config.background.warm_up:
            marks = np.asarray(Image.open(file).convert("L"))
            found = cv2.resize(finding.foreground.view(np.uint8), marks.shape[::-1]) > 0
            found &= marks != 170  # unknown
            shared += np.sum(found & (marks == 255))
            total += np.sum(found) + np.sum(marks == 255)
    return f"{shares[0]:.1%} | {shares[1]:.1%} | {2 * shared / total:.2f}"


def falls(data: Path, subjects: str, detect: Detector, config: ConfigDict) -> str:
    """Returns the number of clips, and their garments, all false, with each faulty detector."""
    videos = [
        video
        for video in sorted(data.glob(f"videos/*/s[{subjects}]_*.mp4"))
        if Footage(video).duration > config.background.warm_up
    ]

    def garments(video: Path, fault: Callable[[People], People]) -> int:
        records = watched(video, lambda frame: fault(detect(frame)), config)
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
    parser.add_argument("--methods", nargs="+", default=list(watch.METHODS))
    args = parser.parse_args()
    if args.part == "speed":  # In this episode someone always moves, so DETR never rests.
        for repeats in (3, 150):
            print(f"| {speed(shop.make(args.data, 104, args.workdir)[0], repeats)} |", flush=True)
        return
    detect = remembering(loading.load("garments", kind="garment"), args.workdir / "people")
    episodes = [shop.make(args.data, seed, args.workdir) for seed in SEEDS.get(args.part, ())]
    for method in args.methods:
        config = loading.load("garments", {"method": method}, kind="garment")
        if args.part in SEEDS:
            row = synthetic(episodes, detect, config)
        elif args.part in SUBJECTS:
            row = falls(args.data, SUBJECTS[args.part], detect, config)
        else:
            row = real(args.data, args.workdir, detect, config)
        print(f"| {method} | {row} |", flush=True)


if __name__ == "__main__":
    main()
