"""Zero-shot runs and search on real data: python -m benchmarks.words JOB DATA WORKDIR

actions  names UCF101's classes, on each side of its first split.
search   finds UCF101's classes in long videos that are joined from its test clips.
cricket  labels stills in the folders batting, bowling, fielding and others.
"""

import argparse
import collections
import random
from pathlib import Path

import numpy as np

import vidjax
from benchmarks import joined, whole_runs
from vidjax.apps.zeroshot.classes import in_words
from vidjax.data import layouts
from vidjax.data.examples import Example
from vidjax.video import find_media

CLIPS_A_CLASS, LONG_VIDEOS, LONGEST_CLIP = 4, 4, 6.0
# The scenes that count as right for each folder of stills.
SCENES_OF = {
    "batting": {"batting"},
    "bowling": {"bowling"},
    "fielding": {"boundary"},
    "others": {"close-up", "crowd"},
}


def actions(data: Path, workdir: Path, args: argparse.Namespace) -> None:
    run = vidjax.zeroshot(data, workdir / "actions", overrides=args.overrides)
    examples = layouts.discover(data).examples
    for side in ("train", "test"):
        found = vidjax.evaluate(
            run,
            [
                Example(path=e.path, label=e.label, group=_group(e))
                for e in examples
                if e.split == side
            ],
        )
        low, high = found["accuracy_interval"]
        print(f"| {side} | {found['count']} | {found['accuracy']:.1%} ({low:.1%} to {high:.1%}) |")
        print(np.array(found["confusion"]))


def _group(example: Example) -> str:
    return Path(example.path).stem.rpartition("_")[0]


def search(data: Path, workdir: Path, args: argparse.Namespace) -> None:
    run = vidjax.load_run(
        args.run or vidjax.zeroshot(data, workdir / "actions", overrides=args.overrides)
    )
    by_class = collections.defaultdict(list)
    for example in layouts.discover(data).examples:
        by_class[example.split, example.label].append(example)
    classes = sorted({label for _, label in by_class})
    clips = [clip for name in classes for clip in by_class["test", name][:CLIPS_A_CLASS]]
    random.Random(0).shuffle(clips)
    folder, truth = workdir / "videos", {}
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(LONG_VIDEOS):
        own, video = clips[number::LONG_VIDEOS], folder / f"{number}.mp4"
        truth[str(video)] = own, joined.join([e.path for e in own], video, (320, 240), LONGEST_CLIP)

    def share_found(name: str, **query: str) -> float:
        """Several moments of one clip count once, so repeats cost as much as mistakes."""
        hits = set()
        for moment in vidjax.search(run, folder, top=CLIPS_A_CLASS, **query)["moments"]:  # type: ignore[arg-type]
            own, ends = truth[moment["path"]]
            hits.add(own[np.searchsorted(ends, moment["time"])].path)
        return sum(clip.path in hits for clip in clips if clip.label == name) / CLIPS_A_CLASS

    command = ["search", run.path, folder, "--out", workdir / "found", "--text"]
    first, _ = whole_runs.measured(*command, "someone shoots an arrow")
    second, _ = whole_runs.measured(*command, "a baby on the floor")
    by_text = [share_found(name, text=in_words(name)) for name in classes]
    by_example = [share_found(name, like=by_class["train", name][0].path) for name in classes]
    seconds = sum(ends[-1] for _, ends in truth.values())
    print(f"{len(clips)} clips, {seconds:.0f} s. First search {first:.1f} s, second {second:.1f} s")
    print(f"| --text | {np.mean(by_text):.2f} |", dict(zip(classes, by_text, strict=True)))
    print(f"| --like | {np.mean(by_example):.2f} |", dict(zip(classes, by_example, strict=True)))


def cricket(data: Path, workdir: Path, args: argparse.Namespace) -> None:
    run = vidjax.zeroshot(
        workdir=workdir / "cricket", config="cricket_zeroshot", overrides=args.overrides
    )
    stills = find_media(data)
    labels = [found["label"] for found in run.predict(stills)]
    counts = collections.Counter(zip((s.parent.name.lower() for s in stills), labels, strict=True))
    print("| folder |", " | ".join(run.classes), "|")
    for folder in SCENES_OF:
        print(f"| {folder} |", " | ".join(str(counts[folder, c]) for c in run.classes), "|")
    right = sum(count for (folder, label), count in counts.items() if label in SCENES_OF[folder])
    print(f"{right} of {len(stills)} are right.")


def main() -> None:
    jobs = {job.__name__: job for job in (actions, search, cricket)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("job", choices=jobs)
    parser.add_argument("data", type=Path)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--run", help="search with this run, and not with a zero-shot one")
    parser.add_argument("--set", nargs="*", default=[], metavar="KEY=VALUE", help="of the recipe")
    args = parser.parse_args()
    args.overrides = dict(setting.split("=", 1) for setting in args.set)
    jobs[args.job](args.data.absolute(), args.workdir.absolute(), args)


if __name__ == "__main__":
    main()
