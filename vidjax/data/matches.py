"""Long videos with a table of labelled segments, as a data set of stills."""

import contextlib
import itertools
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vidjax.base import cache, progress
from vidjax.base.errors import UserError
from vidjax.data import sheets
from vidjax.data.examples import Example, Listing, check_labels, composed
from vidjax.video import decode, is_media, picture
from vidjax.video.files import is_still
from vidjax.video.footage import Footage

COLUMNS = {
    "start": ["start", "starttime", "starts", "begin", "from"],
    "end": ["end", "endtime", "ends", "stop", "to"],
    "label": ["label", "class", "scene", "tag", "category"],
    "video": ["video", "videoname", "match", "file", "filename", "path"],
}
MOST_FRAMES = 8  # of a segment, which gives one for each second
LEAST_MATCHES = 3  # to split by match: one for each split
_SLACK = 0.5  # seconds past the video's end, since players round its length

Namer = Callable[[str, str], str]  # a label and where it stands, to its class


class Segment(NamedTuple):
    start: float
    end: float
    label: str
    where: str


def find_tables(path: Path) -> list[Path]:
    """Returns the tables of segments at a table, beside a video, or in a folder."""
    found = []
    for file in sorted(path.iterdir()) if path.is_dir() else [path, path.with_suffix(".csv")]:
        if file.suffix.lower() in (".csv", ".tsv") and file.is_file() and file.name[0] not in ".~":
            with contextlib.suppress(sheets.NotATableError):
                sheets.read(file, COLUMNS, optional=["video"])
                found.append(file)
    return list(dict.fromkeys(found))


def listing(tables: Sequence[Path], name: Namer) -> Listing:
    """Checks every table, then saves the segments' frames in the cache and lists them."""
    matches: dict[Path, list[Segment]] = {}
    for table in tables:
        for line, cells in sheets.read(table, COLUMNS, optional=["video"]):
            where = f"{table}, line {line}"
            if not cells["label"]:
                raise UserError(f"{where}: the label is empty.")
            start, end = (_seconds(cells[side], where) for side in ("start", "end"))
            video = _video(table, cells.get("video"), len(tables) == 1, where)
            matches.setdefault(video, []).append(
                Segment(start, end, name(cells["label"], where), where)
            )
    check_labels((s.label for segments in matches.values() for s in segments), tables[0].parent)
    footages = {video: Footage(video) for video in matches}
    for video, segments in matches.items():
        _check(sorted(segments), footages[video])
    by_match = len(matches) >= LEAST_MATCHES
    return Listing(
        [e for v, s in matches.items() for e in _stills(footages[v], sorted(s), by_match)]
    )


def _seconds(text: str, where: str) -> float:
    if not re.fullmatch(r"(\d+:){0,2}(\d+[.,]?\d*|\.\d+)([eE][+-]?\d\d?)?", text):
        raise UserError(f"{where}: {text!r} is not a time, such as 83.5, 1:23.5 or 0:01:23.")
    parts = reversed(text.replace(",", ".").split(":"))
    return sum(float(part) * 60**power for power, part in enumerate(parts))


def _video(table: Path, named: str | None, only_table: bool, where: str) -> Path:
    """Returns the video that a row names, or that has its table's name, or that is the only one."""
    wanted = table.parent / (named or table.stem).replace("\\", "/")
    beside = sorted(wanted.parent.iterdir()) if wanted.parent.is_dir() else []
    videos = [file for file in beside if is_media(file) and not is_still(file)]
    key = composed(wanted.name).casefold()
    found = [v for v in videos if key in (composed(n).casefold() for n in (v.name, v.stem))]
    found = found or videos * (named is None and only_table)
    if len(found) != 1:
        raise UserError(f"{where}: there must be exactly one video named {wanted}.")
    return found[0].resolve()


def _check(segments: Sequence[Segment], footage: Footage) -> None:
    for start, end, _, where in segments:
        if end <= start:
            raise UserError(f"{where}: the segment ends at {end:g} s, not after its start.")
        if start >= footage.duration or end > footage.duration + _SLACK:
            raise UserError(
                f"{where}: the segment ends at {end:g} s, but {footage.path.name} lasts "
                f"{footage.duration:.2f} s."
            )
    for first, second in itertools.pairwise(segments):
        if second.start < first.end:
            raise UserError(f"{second.where}: the segment overlaps that of {first.where}.")


def _stills(footage: Footage, segments: Sequence[Segment], by_match: bool) -> list[Example]:
    digest = cache.file_digest(footage.path)
    folder, examples = cache.root() / "stills" / cache.key(digest, decode.VERSION), {}
    for start, end, label, _ in segments:
        length = min(end, footage.duration) - start
        count = min(math.ceil(length), MOST_FRAMES)
        group = f"match {digest[:12]}" + ("" if by_match else f" from {start:g}")
        for time in (start + (np.arange(count) + 0.5) * length / count).tolist():
            name, file = f"{footage.path.name}@{time:.3f}", folder / f"{time:.3f}.jpg"
            examples[time] = Example(name, str(file), label, group)
    if times := [time for time, example in examples.items() if not Path(example.path).exists()]:
        frames = (f for f, repeats in footage.at(np.array(times)) for _ in range(repeats))
        for frame, time in zip(
            frames, progress.bar(times, footage.path.name, "frame"), strict=True
        ):
            picture.write_still(Path(examples[time].path), frame.rgb(None))
    return list(examples.values())
