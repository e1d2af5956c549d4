"""Falls over time, leaving one person out: python -m benchmarks.falls FALLS WORKDIR

FALLS holds clips of GMDCSA24, and a segments.csv with the columns file, start, end, label and
subject. Each person is tested once, and the scores are pooled over all the recordings.

The baseline never looks at the video. It gives, from start to end, the answer that lasts longest
among the training examples.
"""

import argparse
import collections
import dataclasses
from pathlib import Path
from typing import Any

import vidjax
from vidjax.cli import printing
from vidjax.data import folds
from vidjax.data.builder import load_builder
from vidjax.data.examples import Dataset
from vidjax.evaluation.timelines import recordings, scores
from vidjax.evaluation.timelines.scores import Recording
from vidjax.evaluation.timelines.segments import Segment
from vidjax.runs.ensemble import Ensemble
from vidjax.video.footage import Footage

ONE_FALL = tuple(
    f"{name}=Fall" for name in ("Falling (BW)", "Falling (FW)", "Falling (SW)", "Fall (FW)")
)
SETTINGS: dict[str, dict[str, Any]] = {
    "published": {},
    "falls": {"data.rename": ONE_FALL, "data.classes": ("Fall",), "data.background": "Other"},
}


def constant(found: Recording, dataset: Dataset) -> Recording:
    """Returns a recording with the baseline's segments in place of the run's."""
    seconds: dict[tuple[str, ...], float] = collections.defaultdict(float)
    for example in dataset.split("train"):
        end = example.end or Footage(Path(example.path)).duration
        seconds[example.labels] += end - example.start
    segments = [
        Segment(start=0, end=found.truth.duration, label=label, confidence=1)
        for label in max(seconds, key=seconds.__getitem__)
    ]
    return dataclasses.replace(found, track=dataclasses.replace(found.track, segments=segments))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("falls")
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--config", default="folder:small")
    args = parser.parse_args()
    for name, keys in SETTINGS.items():
        keys = keys | {"data.path": args.falls, "data.leave_one_group_out": True}
        config = vidjax.load_config(args.config, keys)
        people = folds.group_names(load_builder("folder").listing(config.data))
        predicted, baseline = [], []
        for fold in range(len(people)):
            config.data.fold = fold
            run = vidjax.train(config, args.workdir / f"{name}-{fold}")
            dataset = run.folder.read_dataset()
            found, _ = recordings.of_test_split(Ensemble([run]), dataset)
            predicted += found
            baseline += [constant(recording, dataset) for recording in found]
        recordings.draw(args.workdir / f"{name}.png", predicted)
        for title, found in {args.config: predicted, "baseline": baseline}.items():
            print(f"{name}, {title}, {len(found)} recordings")
            print(printing.over_time(scores.score(found)), end="\n\n")


if __name__ == "__main__":
    main()
