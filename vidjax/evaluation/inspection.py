"""Checking a data set before training on it."""

import collections
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from ml_collections import ConfigDict

from vidjax import classical  # noqa: F401  (registers itself)
from vidjax.base import (
    parallel,
    progress,
)
from vidjax.base.errors import UnreadableFileError, UserError
from vidjax.data import splits
from vidjax.data.builder import load_builder
from vidjax.data.examples import Example, LeftOut
from vidjax.data.sampler import Sampler
from vidjax.data.survey import with_digest
from vidjax.evaluation import pages
from vidjax.features.pixels import input_size
from vidjax.video import Clip, sample

SHEET_ROWS, SHEET_FRAMES = 20, 8


def inspect(config: ConfigDict, sheet: Path) -> dict[str, Any]:
    """Decodes every frame of every file, draws the contact sheet, and returns the findings."""
    data = config.data
    listing = load_builder(data.builder).listing(data)
    size, sampler = input_size(config.model.backbone, config.model.frame_size), Sampler.of(data)

    def read(example: Example) -> tuple[Example, Clip] | LeftOut:
        try:
            # Frames of one pixel: only the facts about the clip are kept.
            return with_digest(example), sampler.read(example.path, 1, thorough=True)
        except UnreadableFileError as error:
            return LeftOut(error.path, error.cause)

    reading = parallel.thread_map(read, listing.examples)
    results = list(progress.bar(reading, "Decoding", "file", total=len(listing.examples)))
    pairs = [result for result in results if isinstance(result, tuple)]
    unreadable = [result for result in results if isinstance(result, LeftOut)]
    if not pairs:
        raise UserError(f"None of the {len(results)} files can be read. The first: {unreadable[0]}")
    readable = [example for example, _ in pairs]
    videos = [(e, clip) for e, clip in pairs if not e.is_still]

    try:
        examples, leaks = splits.split(readable, data, listing.leaky)
        problem = None
    except UserError as error:
        examples, leaks, problem = readable, [], str(error)
    counts: dict[str, dict[str, int]] = {name: collections.Counter() for name in listing.classes}
    for example in examples:
        counts[example.label][example.split or "unsplit"] += 1
    copies = collections.defaultdict(list)
    for example in readable:
        copies[example.digest].append(example.path)
    durations = [clip.duration for _, clip in videos]
    shown = _one_class_after_another(readable)[:SHEET_ROWS]
    _draw_sheet(shown, sampler, size, sheet)
    return {
        "count": len(readable),
        "stills": len(readable) - len(videos),
        "groups": len(set(splits.join_groups(readable))),
        "classes": counts,
        "split_problem": problem,
        "durations": {
            f.__name__: float(f(durations)) for f in (np.min, np.median, np.max) if videos
        },
        "sizes": dict(
            collections.Counter(
                "{}x{}".format(*clip.source_size) for _, clip in pairs
            ).most_common()
        ),
        "unreadable": list(map(dataclasses.asdict, unreadable)),
        "duplicates": [paths for paths in copies.values() if len(paths) > 1],
        "short": [
            {"path": e.path, "frames": clip.total_frames}
            for e, clip in videos
            if len(clip.frames) < data.num_frames
        ],
        "dropped": list(map(dataclasses.asdict, leaks + listing.ignored)),
        "contact_sheet": str(sheet),
        "contact_sheet_rows": [example.id for example in shown],
    }


def _one_class_after_another(examples: Sequence[Example]) -> list[Example]:
    turn: collections.Counter[str] = collections.Counter()
    turns = []
    for example in examples:
        turns.append(turn[example.label])
        turn[example.label] += 1
    return [examples[place] for place in np.argsort(turns, kind="stable")]


def _draw_sheet(examples: Sequence[Example], sampler: Sampler, size: int, path: Path) -> None:
    """Draws frames exactly as the backbone gets them: a row for each video, or a grid of stills."""
    strips = []
    for example in examples:
        frames = sampler.read(example.path, size).frames
        strips.append(frames[np.unique(sample.evenly(len(frames), SHEET_FRAMES))])
    longest = max(map(len, strips))
    columns = max(1, SHEET_FRAMES // max(longest, 2))
    rows = -(-len(strips) // columns)
    figure = Figure(figsize=(11, rows * (11 / columns / longest + 0.3)), layout="constrained")
    for number, (example, strip) in enumerate(zip(examples, strips, strict=True), 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.imshow(np.concatenate(strip, axis=1))
        axes.set(xlim=(-0.5, longest * size - 0.5))
        axes.set_axis_off()
        title = f"{number}. {example.label}" + f": {example.id}" * (columns == 1)
        axes.set_title(title[: 130 // columns], loc="left", fontsize=9, parse_math=False)
    pages.save_figure(path, figure)
