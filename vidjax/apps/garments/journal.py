"""What has been found so far, kept on disk as it is found."""

import collections
import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from vidjax.apps.garments.tracks import Track
from vidjax.apps.garments.watch import Record
from vidjax.base import storage
from vidjax.video.picture import write_still

THUMBNAIL = "thumbnails/{:05d}.jpg"
_SAVE_EVERY = 10.0  # seconds of video


@dataclasses.dataclass
class Garment:
    id: int
    start: float
    end: float = 0
    colours: Sequence[str] = ()
    attention: float = 0  # seconds for which it was in view with a customer near
    customers: set[int] = dataclasses.field(default_factory=set)
    staff: set[int] = dataclasses.field(default_factory=set)
    pictured: int = 0

    @property
    def facts(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "colours": list(self.colours),
            "start": self.start,
            "end": self.end,
            "attention": round(self.attention, 2),
            "customers": len(self.customers),
            "staff": len(self.staff),
        }


class Journal:
    """Writes a line for each frame at once, and the table of garments every few seconds."""

    def __init__(self, lines: TextIO, table: Path, video: Path):
        self._lines, self._table, self._video, self._saved = lines, table, video, 0.0
        self.garments: dict[int, Garment] = {}
        self.end = 0.0

    def add(self, record: Record, tracks: Mapping[int, Track]) -> None:
        print(json.dumps(record), file=self._lines, flush=True)
        self.end = record["end"]
        for seen in record["garments"]:
            garment = self.garments.setdefault(seen["id"], Garment(seen["id"], record["time"]))
            garment.end = record["end"]
            garment.attention += bool(seen["customers"]) * (record["end"] - record["time"])
            garment.customers.update(seen["customers"])
            garment.staff.update(seen["staff"])
            if (
                track := tracks[garment.id]
            ).pictured > garment.pictured and track.thumbnail is not None:
                garment.colours, garment.pictured = track.colours, track.pictured
                write_still(self._table.parent / THUMBNAIL.format(garment.id), track.thumbnail)
        if self.end - self._saved > _SAVE_EVERY:
            self.save()

    def save(self) -> None:
        write_table(self._table, self.facts())
        self._saved = self.end

    def facts(self) -> list[dict[str, Any]]:
        return [g.facts | {"video": str(self._video)} for g in self.garments.values()]


def write_table(path: Path, garments: Sequence[Mapping[str, Any]]) -> None:
    header = [*Garment(0, 0).facts, "video"]
    rows = [{**garment, "colours": " ".join(garment["colours"])} for garment in garments]
    storage.write_csv(path, [header, *([row[key] for key in header] for row in rows)])


def read(path: Path) -> Iterator[Record]:
    with path.open(encoding="utf-8") as lines:
        yield from map(json.loads, lines)


def boxes_by_garment(path: Path) -> dict[int, list[dict[str, Any]]]:
    boxes = collections.defaultdict(list)
    for record in read(path):
        for seen in record["garments"]:
            boxes[seen["id"]].append({"time": record["time"], "box": seen["box"]})
    return boxes
