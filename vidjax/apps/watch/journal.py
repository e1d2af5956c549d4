"""What `watch --out` writes: the events, the cues, and a clip round each chosen event."""

import collections
import contextlib
import dataclasses
import itertools
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from vidjax.apps.cues import Cue
from vidjax.apps.watch import clips
from vidjax.apps.watch.clips import Still
from vidjax.apps.watch.events import Event
from vidjax.base import outputs, signals, storage

MARGIN = 2.0  # seconds of a clip before its event, and after it
LONGEST_CLIP = 12.0  # seconds

_EVENT_COLUMNS = ("start", "end", "label", "confidence", "noticed", "clip")
_MOST_WAITING_WRITES = 12  # If the disk is slower than that, the labels wait for it.
_LONGEST_NAME = 40  # characters of a label in a file's name, of up to four bytes each


class _Names(NamedTuple):
    events: str
    cues: str
    clips: str

    @classmethod
    def numbered(cls, number: int) -> "_Names":
        suffix = f"-{number}" if number > 1 else ""
        return cls(f"events{suffix}.csv", f"cues{suffix}.csv", f"clips{suffix}")


@contextlib.contextmanager
def opened(
    out: Path, chosen: Collection[str], has_cues: bool, inputs: Sequence[Path], overwrite: bool
) -> Iterator["Journal"]:
    """What was seen live cannot be made again, so an earlier journal stays, unless `overwrite`."""
    names = next(
        names
        for names in map(_Names.numbered, itertools.count(1))
        if overwrite or not any(os.path.lexists(out / name) for name in names)
    )
    with (
        outputs.claim(
            out,
            f"watch {names.events}",
            [names.events, names.cues] if has_cues else [names.events],
            patterns=[f"{names.clips}/[0-9]*.mp4"] if chosen else [],
            inputs=inputs,
            overwrite=overwrite,
            as_you_go=True,
        ) as writer,
        ThreadPoolExecutor(1) as thread,
    ):
        yield Journal(writer, thread, names, chosen, has_cues)


@dataclasses.dataclass
class _Clip:
    name: str
    start: float
    end: float


class Journal:
    """Writes on a thread of its own, so that encoding a clip holds up no label."""

    def __init__(
        self,
        writer: outputs.Writer,
        thread: ThreadPoolExecutor,
        names: _Names,
        chosen: Collection[str],
        has_cues: bool,
    ):
        self._writer, self._thread, self._names = writer, thread, names
        self._chosen, self._has_cues = chosen, has_cues
        self._has_begun = self._is_finishing = False
        self._writes: collections.deque[Future[Any]] = collections.deque()
        self._stills: collections.deque[Still] = collections.deque()
        self._filming: dict[Event, _Clip] = {}
        self._clip_names: dict[Event, str] = {}  # of the events that are going on
        self._clip_numbers = itertools.count(1)

    def add(
        self,
        stills: Sequence[Still],
        going_on: Sequence[Event],
        ended: Sequence[Event],
        cues: Sequence[Cue] = (),
    ) -> None:
        if not self._has_begun:  # A source that never opens leaves no files.
            self._has_begun = True
            self._append(self._names.events, _EVENT_COLUMNS)
            if self._has_cues:
                self._append(self._names.cues, list(Cue.__annotations__))
        self._stills.extend(stills)
        for event in going_on:
            if event.label in self._chosen and event not in self._clip_names:
                self._begin_clip(event)
        for event in ended:
            self._end(event)
        for cue in cues:
            self._append(self._names.cues, list(cue.values()))
        if self._stills:
            self._write_clips(until=self._stills[-1].time)
        self._collect_writes()

    def forget_before(self, time: float) -> None:
        """Lets go of the pictures that no clip needs, given that no event will start earlier."""
        needed = min([time - MARGIN, *(clip.start for clip in self._filming.values())])
        while len(self._stills) > 1 and self._stills[0].time < needed:
            self._stills.popleft()

    def cut_short(self, stills: Sequence[Still], ended: Sequence[Event]) -> None:
        """Writes all that there is, at a break or at the end."""
        if self._has_begun:
            self.add(stills, [], ended)
        self._write_clips(until=float("inf"))
        self._stills.clear()

    def finish(self, ended: Sequence[Event]) -> None:
        with signals.deferred():
            # This may be Python's own shutdown, in which a thread takes no more work.
            self._thread.shutdown()
            self._is_finishing = True
            self.cut_short([], ended)

    def _begin_clip(self, event: Event) -> None:
        # Only letters and digits are safe in a file's name everywhere.
        label = re.sub(r"[\W_]+", "-", event.label)[:_LONGEST_NAME].strip("-") or "event"
        name = f"{self._names.clips}/{next(self._clip_numbers):05d}-{label}.mp4"
        start = event.start - MARGIN
        self._filming[event] = _Clip(name, start, start + LONGEST_CLIP)
        self._clip_names[event] = name

    def _end(self, event: Event) -> None:
        if clip := self._filming.get(event):
            clip.end = min(clip.end, event.end + MARGIN)
        found = event.segment
        noticed = event.noticed.astimezone().isoformat(timespec="seconds")
        row = [found["start"], found["end"], event.label, round(found["confidence"], 6), noticed]
        self._append(self._names.events, [*row, self._clip_names.pop(event, "")])

    def _write_clips(self, until: float) -> None:
        for event, clip in list(self._filming.items()):
            if clip.end > until:
                continue
            del self._filming[event]
            stills = [still for still in self._stills if clip.start <= still.time < clip.end]
            # The stream may have brought no new picture in all that time.
            stills = stills or list(itertools.islice(self._stills, 1))
            self._submit(self._writer.write, clip.name, clips.write, stills)

    def _append(self, name: str, row: Sequence[object]) -> None:
        self._submit(self._writer.append, name, storage.csv_line(row))

    def _submit(self, write: Callable[..., object], *arguments: Any) -> None:
        if self._is_finishing:
            write(*arguments)
        else:
            self._writes.append(self._thread.submit(write, *arguments))

    def _collect_writes(self) -> None:
        """Raises the error of any write that has failed."""
        while self._writes and (self._writes[0].done() or len(self._writes) > _MOST_WAITING_WRITES):
            self._writes.popleft().result()
