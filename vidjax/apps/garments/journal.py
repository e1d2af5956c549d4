"""What has been found so far, kept on disk as it is found."""

import collections
import dataclasses
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from vidjax.apps.garments.pictures import Cutout, Pictures, Thumbnail
from vidjax.apps.garments.tracks import Track
from vidjax.apps.garments.watch import Record
from vidjax.base import signals, storage
from vidjax.base.outputs import Writer
from vidjax.video.picture import write_still

FRAMES, TABLE = "frames.jsonl", "garments.csv"
THUMBNAIL, ALL_THUMBNAILS = "thumbnails/{:05d}.jpg", "thumbnails/" + 5 * "[0-9]" + ".jpg"
_FRAMES_EVERY, _TABLE_EVERY = 1.0, 10.0  # seconds of video
_MINIATURE = (64, 64)  # Hours of video can have thousands of garments, all kept in memory.
_BACKDROP = np.uint8(240)


@dataclasses.dataclass
class Garment:
    id: int
    start: float
    end: float = 0
    kind: str | None = None  # None without words
    colours: Sequence[str] = ()
    attention: float = 0  # seconds for which it was in view with a customer near
    customers: set[int] = dataclasses.field(default_factory=set)
    staff: set[int] = dataclasses.field(default_factory=set)
    pictured: int = 0  # the worth of the view that the thumbnail shows
    miniature: Thumbnail | None = None

    @property
    def facts(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "kind": self.kind,
            "colours": list(self.colours),
            "start": self.start,
            "end": self.end,
            "attention": round(self.attention, 2),
            "customers": len(self.customers),
            "staff": len(self.staff),
        }


class Journal:
    """Writes one video's frames, table and thumbnails, under names that start with `prefix`."""

    def __init__(self, writer: Writer, prefix: str, video: Path, pictures: Pictures):
        self.video, self.folder = video, writer.folder / prefix
        self.garments: dict[int, Garment] = {}
        self.end = 0.0
        self.passed_over: dict[str, float] = collections.defaultdict(float)  # seconds, by name
        self._lead_as_customer: collections.Counter[int] = collections.Counter()  # in frames
        self._writer, self._prefix, self._pictures = writer, prefix, pictures
        self._unwritten: list[Record] = []
        self._retracted: set[int] = set()
        self._table_time = 0.0

    def add(self, record: Record, tracks: Mapping[int, Track]) -> None:
        self._unwritten.append(record)
        self.end = record["end"]
        for other in record["others"]:
            self.passed_over[other["looks_like"]] += record["end"] - record["time"]
        for person in record["people"]:
            if person["sure"]:
                self._lead_as_customer[person["id"]] += -1 if person["staff"] else 1
        for seen in record["garments"]:
            garment = self.garments.setdefault(seen["id"], Garment(seen["id"], record["time"]))
            garment.end = record["end"]
            if seen["customers"]:
                garment.attention += record["end"] - record["time"]
            garment.customers.update(seen["customers"])
            garment.staff.update(seen["staff"])
            track = tracks[garment.id]
            garment.kind = track.verdict.kind if track.verdict else None
            if track.cutout is not None and track.pictured > garment.pictured:
                garment.colours, garment.pictured = track.colours, track.pictured
                self._write_thumbnail(garment, track.cutout)
        if self.end - self._unwritten[0]["time"] >= _FRAMES_EVERY:
            self._write_frames()
        if self.end - self._table_time > _TABLE_EVERY:
            self._write_table()

    @property
    def customers(self) -> int:
        """Counts the people who have been in view, and for most of that time not as staff."""
        return sum(lead > 0 for lead in self._lead_as_customer.values())

    def retract(self, number: int) -> None:
        """Takes back a garment that has proved to be a person."""
        self._retracted.add(number)
        del self.garments[number]
        (self.folder / THUMBNAIL.format(number)).unlink(missing_ok=True)
        self._write_table()

    def close(self) -> None:
        self._write_frames()
        self._write_table()
        if self._retracted:
            lines = (_line(without(record, self._retracted)) for record in self.records())
            self._writer.write(self._prefix + FRAMES, _write_lines, lines)

    def records(self) -> Iterator[Record]:
        with (self.folder / FRAMES).open(encoding="utf-8") as lines:
            yield from map(json.loads, lines)

    def facts(self, boxes: bool = False) -> list[dict[str, Any]]:
        """Returns the table's rows, and if asked, each garment's box in every frame."""
        rows = [garment.facts | {"video": str(self.video)} for garment in self.garments.values()]
        if not boxes:
            return rows
        by_garment = collections.defaultdict(list)
        for record in self.records():
            for seen in record["garments"]:
                by_garment[seen["id"]].append({"time": record["time"], "box": seen["box"]})
        return [row | {"boxes": by_garment[row["id"]]} for row in rows]

    def _write_frames(self) -> None:
        with signals.deferred():  # Or Ctrl-C could have lines written twice.
            self._writer.append(self._prefix + FRAMES, "".join(map(_line, self._unwritten)))
            self._unwritten.clear()

    def _write_table(self) -> None:
        self._writer.write(self._prefix + TABLE, write_table, self.facts())
        self._table_time = self.end

    def _write_thumbnail(self, garment: Garment, cutout: Cutout) -> None:
        thumbnail = self._pictures.thumbnail(cutout)
        garment.miniature = cv2.resize(thumbnail, _MINIATURE, interpolation=cv2.INTER_AREA)
        pixels = np.where(thumbnail[..., 3:] > 0, thumbnail[..., :3], _BACKDROP)
        self._writer.write(self._prefix + THUMBNAIL.format(garment.id), write_still, pixels)


def write_table(path: Path, garments: Sequence[Mapping[str, Any]]) -> None:
    header = [*Garment(0, 0).facts, "video"]
    rows = [{**garment, "colours": " ".join(garment["colours"])} for garment in garments]
    storage.write_csv(path, [header, *([row[key] for key in header] for row in rows)])


def without(record: Record, numbers: Collection[int]) -> Record:
    """Returns the record less the garments with those numbers."""
    kept = [seen for seen in record["garments"] if seen["id"] not in numbers]
    return {**record, "garments": kept}


def _line(record: Record) -> str:
    return json.dumps(record) + "\n"


def _write_lines(path: Path, lines: Iterator[str]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(lines)
