"""BORIS: a project, or its events exported as a table, aggregated or not.

An observation may play several videos in turn, and its times then run on from one to the next.
"""

import collections
import dataclasses
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from vidjax.base.errors import UserError
from vidjax.data import sheets, tables
from vidjax.data.examples import LeftOut
from vidjax.data.formats import label_table, lengths, table_header, times
from vidjax.data.formats.group_columns import Column
from vidjax.data.formats.label_file import LabelFile
from vidjax.data.formats.rows import Row, Table
from vidjax.data.sheets import Sheet
from vidjax.data.tables import Header

_COLUMNS: tables.Columns = {
    "media": ["mediafilename", "mediafilepath", "mediafile"],
    "behavior": ["behavior"],
    "observation": ["observationid"],
    "subject": ["subject"],
    "status": ["status", "behaviortype"],
    "time": ["time", "starts"],
    "stop": ["stops"],
    "source": ["source"],
    "durations": ["mediadurations"],
    "total": ["totallength", "totalduration"],
    "offset": ["timeoffsets"],
}
_NOBODY = "No focal subject"
_ROUNDING = 1.0  # seconds


@dataclasses.dataclass(frozen=True)
class _Event:
    line: int
    subject: str
    behavior: str
    start: float
    end: float  # A point event ends where it starts.
    number: int = 0  # of its row in the sheet


@dataclasses.dataclass
class _Observation:
    name: str
    videos: dict[str, float | None]  # of the first player, in turn, with any known lengths
    offset: float = 0.0  # that BORIS added to every time
    total: float | None = None  # length of the videos, where the file may not name them all
    events: list[_Event] = dataclasses.field(default_factory=list)


def read(file: LabelFile) -> Table | None:
    if isinstance(file.json, dict) and {"observations", "behaviors_conf"} <= file.json.keys():
        return _table(file, list(_in_project(file)), "a BORIS project")[0]
    header = file.header(_is_export)
    if header is None:
        return None
    # The rows above the header name the videos, and are no misplaced events.
    titles = {sheets.column_key(cells[0]): cells[1] for _, cells in header.titles if len(cells) > 1}
    sheet = dataclasses.replace(header, titles=[(line, [""]) for line, _ in header.titles]).sheet(
        _COLUMNS
    )
    table_header.check_named_columns(file, sheet.names)
    sheet = file.with_meanings(sheet)
    if "label" in sheet.keys and file.choice.gives("label"):
        sheet.places["behavior"] = sheet.keys.index("label")
    table, numbers = _table(file, _in_export(sheet, header, titles), "a BORIS export")
    return label_table.with_context(table, sheet.only(numbers), sheet.places.values())


def _is_export(keys: set[str]) -> bool:
    has_times = {"starts", "stops"} <= keys or (
        "time" in keys and keys & {"status", "behaviortype"}
    )
    has_videos = keys.intersection(_COLUMNS["media"]) or "source" in keys
    is_boris = keys & {"observationid", "behavioralcategory", "behaviortype", "status"}
    return bool("behavior" in keys and has_times and has_videos and is_boris)


def _in_project(file: LabelFile) -> Iterator[_Observation]:
    behaviors = file.json["behaviors_conf"].values()
    states = {behavior["code"] for behavior in behaviors if "state" in behavior["type"].casefold()}
    line = 0
    for name, about in file.json["observations"].items():
        videos = about["file"].get("1", []) if isinstance(about.get("file"), dict) else []
        known: dict[str, Any] = about.get("media_info", {}).get("length", {})
        offset = float(about.get("time offset", 0))
        observation = _Observation(name, {video: known.get(video) for video in videos}, offset)
        moments = []
        for time, subject, behavior, modifiers, *_ in about["events"]:
            line += 1
            event = _Event(line, subject, behavior, float(time), float(time))
            moments.append((event, modifiers, "" if behavior in states else "POINT"))
        if videos:
            observation.events = _paired(file.origin, moments)
        yield observation


def _in_export(sheet: Sheet, header: Header, titles: dict[str, str]) -> list[_Observation]:
    cells = {kind: sheet.column(place) for kind, place in sheet.places.items()}
    modifiers = [sheet.cells[p] for p, key in enumerate(header.keys) if key.startswith("modifier")]
    observations: dict[str, _Observation] = {}
    moments = collections.defaultdict(list)
    for number, line in enumerate(sheet.lines):
        row = collections.defaultdict(str, {kind: column[number] for kind, column in cells.items()})
        name, where = row["observation"] or titles.get("observationid", ""), sheet.where(line)
        if name not in observations:
            offset = _number(row["offset"] or titles.get("timeoffsets", "")) or 0.0
            total = None if row["source"] else _number(row["total"])
            observations[name] = _Observation(name, _playlist(row), offset, total)
        if row["media"] not in ("", "NA") and not _playlist(row):
            observations[name].videos.setdefault(row["media"])
        start = _time(row["time"], where)
        end = _time(row["stop"], where) if row["stop"] not in ("", "NA") else start
        if end < start:
            raise UserError(f"{where}: the segment ends at {end:g} s, not after its start.")
        event = _Event(line, row["subject"], row["behavior"], start, end, number)
        status = "POINT" if "stop" in cells else row["status"].upper()
        moments[name].append((event, "|".join(column[number] for column in modifiers), status))
    for name, observation in observations.items():
        observation.events = _paired(sheet.origin, moments[name])
    return list(observations.values())


def _playlist(row: dict[str, str]) -> dict[str, float | None]:
    """Returns the videos in a cell such as "player #1:a.mp4;b.mp4|player #2:c.mp4"."""
    match = re.match(r"player #\d+: ?([^|]+)", row["source"], re.IGNORECASE)
    videos = match[1].split(";") if match else []
    durations = [*row["durations"].partition("|")[0].split(";"), *[""] * len(videos)]
    return {video.strip(): _number(text) for video, text in zip(videos, durations, strict=False)}


def _number(text: str) -> float | None:
    is_number = re.fullmatch(r"-?\d+([.,]\d+)?", text.strip())
    return float(text.replace(",", ".")) if is_number else None


def _time(text: str, where: str) -> float:
    return -times.seconds(text[1:], where) if text.startswith("-") else times.seconds(text, where)


def _paired(origin: sheets.Origin, moments: Sequence[tuple[_Event, str, str]]) -> list[_Event]:
    """Joins the start of each state with its stop. A project does not say which is which."""
    events = []
    running: dict[tuple[str, str, str], _Event] = {}
    for event, modifiers, status in sorted(moments, key=lambda moment: moment[0].start):
        state = event.subject, event.behavior, modifiers
        if status == "POINT":
            events.append(event)
        elif state in running and status != "START":
            events.append(dataclasses.replace(running.pop(state), end=event.start))
        elif state not in running and status != "STOP":
            running[state] = event
        else:
            fault = "stops without having started" if status == "STOP" else "starts twice"
            raise UserError(f"{origin.where(event.line)}: {event.behavior} {fault}.")
    for event in running.values():
        raise UserError(
            f"{origin.where(event.line)}: {event.behavior} starts at {event.start:g} s and never "
            "stops. BORIS can mend that, with Fix unpaired events."
        )
    return sorted(events, key=lambda event: event.line)


def _table(
    file: LabelFile, observations: Sequence[_Observation], kind: str
) -> tuple[Table, list[int]]:
    """Returns the table, and for each of its rows the number of the sheet's row."""
    rows, events, names, left_out = [], [], [], []
    for observation in observations:
        if not observation.videos:
            left_out.append(
                LeftOut(str(file.origin), f"the observation {observation.name} has no video")
            )
            continue
        places = _places_in_time(file, observation)
        for event in observation.events:
            if event.end == event.start:
                reason = f"{event.behavior} is a point event, which has no length"
                left_out.append(LeftOut(file.origin.where(event.line), reason))
                continue
            for video, (begins, ends) in places.items():
                start, end = max(event.start, begins), min(event.end, ends)
                if end > start:
                    span = round(start - begins, 6), round(end - begins, 6)
                    rows.append(Row(event.line, video, event.behavior, span=span))
                    events.append(event)
                    names.append(observation.name)
    if not rows:
        raise UserError(
            f"{file.origin} has no state events in videos. Point events have no length."
        )
    # A subject may be one animal, or a role such as "mother" that every video has.
    subjects = ["" if e.subject == _NOBODY else e.subject.casefold() for e in events]
    columns = [Column("animal", "Subject", subjects), Column("session", "Observation id", names)]
    ignored = set(map(sheets.column_key, file.choice.named("")))
    columns = [c for c in columns if sheets.column_key(c.name) not in ignored and any(c.values)]
    table = Table(
        file.origin, rows, kind, group_columns=columns, left_out=left_out, is_one_of_many=True
    )
    return table, [event.number for event in events]


def _places_in_time(file: LabelFile, observation: _Observation) -> dict[str, tuple[float, float]]:
    """Returns when each video begins and ends, on the observation's clock."""
    videos = [video.replace("\\", "/") for video in observation.videos]
    search = file.search(videos)
    durations = list(observation.videos.values())
    if len(videos) > 1 or observation.total:
        for number, video in enumerate(videos):
            durations[number] = durations[number] or next(
                map(lengths.stated_duration, search(video)), None
            )
    if observation.total:
        rest = observation.total - sum(filter(None, durations))
        if durations.count(None) == 1:
            durations[durations.index(None)] = rest
        elif None not in durations and rest > _ROUNDING * len(videos):
            raise UserError(
                f"{file.origin}: the observation {observation.name} lasts {rest:.0f} s longer than "
                "the videos that it names, so its times cannot be placed. Give the BORIS project."
            )
    places, begins = {}, observation.offset
    for video, duration in zip(videos[:-1], durations, strict=False):
        if duration is None:
            raise UserError(
                f"{file.origin}: the observation {observation.name} plays several videos in turn, "
                f"and the length of {video} is needed to place its times. That video was not found."
            )
        places[video] = begins, begins + duration
        begins += duration
    return places | {videos[-1]: (begins, math.inf)}
