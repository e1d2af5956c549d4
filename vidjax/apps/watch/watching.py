"""`vidjax.watch`: its arguments, and the loop from a stream's windows to their labels."""

import contextlib
import logging
import math
import os
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vidjax.apps import arguments, cues
from vidjax.apps.arguments import PathLike
from vidjax.apps.watch import feed, journal
from vidjax.apps.watch.backlog import Backlog
from vidjax.apps.watch.events import Event, Labeller
from vidjax.base import signals
from vidjax.base.errors import UserError, check_type
from vidjax.data.examples import find_class
from vidjax.evaluation.timelines import tracks
from vidjax.evaluation.timelines.segments import UNKNOWN
from vidjax.features.extractor import Job
from vidjax.runs import novelty
from vidjax.runs.ensemble import Ensemble
from vidjax.runs.loading import load_run
from vidjax.runs.run import Run
from vidjax.video.streams import addresses
from vidjax.video.streams.connection import Connection
from vidjax.video.streams.stream import Given, Recording, Stream

log = logging.getLogger(__name__)

Line = dict[str, Any]


def watch(
    run: Run | PathLike,
    source: PathLike | Iterable[Any],
    out: PathLike | None = None,
    *,
    fps: float | None = None,
    live: bool = False,
    step: float | None = None,
    window: float | None = None,
    threshold: float | None = None,
    classes: Sequence[str] = (),
    categories: PathLike | None = None,
    spacing: float = 60,
    give_up: float | None = None,
    overwrite: bool = False,
) -> Generator[Line, None, None]:
    """Labels a video as it arrives. Closing the generator completes the files in `out`.

    Args:
        run: A run or its folder.
        source: A camera, an address, a pipe, a file, or "-" for standard input. Or any iterable
            of uint8 RGB frames [height, width, 3], or of pairs of seconds and such a frame.
        out: A folder for the events, the cues and the clips. Without it, nothing is written.
        fps: The rate of an iterable's frames, if they come without their times.
        live: Read an iterable on a thread, and drop frames rather than fall behind it. Otherwise
            it is asked for a frame only when the next label needs one.
        step: The seconds from one label to the next; by default 1.
        window: The seconds of video that the run sees at once. By default it is chosen from the
            run, as `threshold` is.
        threshold: With less confidence, the label is unknown. For tags, a tag applies from here.
        classes: Save a clip in `out` round each event of these classes.
        categories: A table of class,category, for advertising cues.
        spacing: The least seconds between cues.
        give_up: The seconds for which to try to connect again after a break; by default for ever.
        overwrite: Replace the first set of files in `out`, and do not write another beside it.

    Yields:
        For each window, what `Run.predict` gives, with a smoothed `label`. Each also has the `time`
        at the window's end, the number of frames `dropped` so far and the events that have just
        `ended`, and with `categories` the new `cues`.
    """
    step, window, threshold, spacing = arguments.of_labelling(step, window, threshold, spacing)
    check_type("classes", classes, list, tuple)
    check_type("live", live, bool)
    check_type("overwrite", overwrite, bool)
    if out is not None:
        out = arguments.path("out", out)
    elif classes:
        raise UserError("--classes chooses the events whose clips go in --out, so give that too.")
    if categories is not None:
        categories = arguments.path("categories", categories)
    if isinstance(run, str) and addresses.may_hold_secret(run):
        raise UserError("There is no such run. The run comes first, and then the source.")

    stream = _stream_of(source, fps, live, give_up)
    ensemble = Ensemble([load_run(run)])  # type: ignore[arg-type]
    tracks.check(ensemble, threshold)
    layout = feed.Layout.of(ensemble.runs[0], stream.period, step, window)
    labeller = Labeller(ensemble, layout.step, layout.window, threshold)
    chosen = {find_class(str(name), [*ensemble.classes, UNKNOWN], "--classes") for name in classes}
    by_class = cues.read_categories(categories, ensemble.classes) if categories else None
    watcher = _Watcher(ensemble, stream, layout, labeller, by_class, spacing)

    def lines() -> Generator[Line, None, None]:
        with contextlib.ExitStack() as stack:
            written = None
            if out is not None:
                inputs = [categories] if categories else []
                inputs += [Path(stream.name)] if isinstance(stream, Recording) else []
                opened = journal.opened(out, chosen, by_class is not None, inputs, overwrite)
                written = stack.enter_context(opened)
            yield from watcher.lines(written, with_stills=bool(chosen))

    return lines()


def _stream_of(source: Any, fps: float | None, live: bool, give_up: float | None) -> Stream:
    if give_up is not None:
        give_up = arguments.number("give-up", give_up, 0)
    if not isinstance(source, str | os.PathLike):
        check_type("source", source, str, os.PathLike, Iterable)
        if fps is not None:
            fps = arguments.number("fps", fps, 1e-6)
        return Given(source, fps, live)
    if fps is not None or live:
        raise UserError("fps and live describe an iterable of frames. This source has its own.")
    address = addresses.parse(source)
    if address.kind == "file":
        return Recording(Path(address.target))
    return Connection(address, math.inf if give_up is None else give_up)


class _Watcher:
    def __init__(
        self,
        ensemble: Ensemble,
        stream: Stream,
        layout: feed.Layout,
        labeller: Labeller,
        categories: dict[str, str] | None,
        spacing: float,
    ):
        self._run, self._task = ensemble.runs[0], tracks.task_of(ensemble)
        self._stream, self._layout, self._labeller = stream, layout, labeller
        self._categories, self._spacing = categories, spacing
        self._backlog = Backlog(stream)
        self._known: dict[Any, Any] = {}  # the features of the latest window's frames
        self._cut_short: list[Event] = []  # by a break, and not yet reported
        self._latest_cue = -math.inf
        self._part: int | None = None  # of the stream, in the latest window

    @property
    def _dropped(self) -> int:
        return self._backlog.dropped + self._stream.skipped

    def lines(self, written: journal.Journal | None, with_stills: bool) -> Iterable[Line]:
        stream, has_labelled = self._stream, False
        windows = feed.cut(stream, self._run, self._layout, with_stills)
        if isinstance(stream, Connection) or stream.pace.is_live:
            self._compile()
            log.info("Watching %s.", stream.name)
            windows = self._backlog.of(windows)
        with contextlib.ExitStack() as stack:
            stack.callback(windows.close)
            if written is not None:
                stack.callback(lambda: written.finish(self._labeller.forget()))
            for window in windows:
                with signals.deferred():  # Ctrl-C must not leave an event half written.
                    line = self._line(window, written)
                if line is not None:
                    has_labelled = True
                    yield line
        if not has_labelled:
            log.warning("The video ended before it was long enough for a label.")

    def _compile(self) -> None:
        """Runs the model once before the stream is opened, so that the first label is not late."""
        size, layout = self._run.spec.input_size, self._layout
        frames = np.zeros((layout.count, size, size, 3), np.uint8)
        times = np.arange(layout.count) * layout.interval
        self._run.predict_job(Job(None, frames, times), {})

    def _line(self, window: feed.Window, written: journal.Journal | None) -> Line | None:
        labeller = self._labeller
        if window.job is None or window.part != self._part:
            cut_short = labeller.forget()
            if written is not None:
                written.cut_short(window.stills if window.job is None else [], cut_short)
            self._cut_short += cut_short
            self._known.clear()
            self._part = window.part
        if window.job is None:
            return None

        predictions = self._run.predict_job(window.job, self._known)
        labels, ended = labeller.add(window.job.tag, predictions)
        line = {"time": round(window.time, 3), **novelty.described(self._run.task, predictions, 0)}
        line["label"] = "; ".join(sorted(labels))
        if self._task == "tags":
            line["tags"] = sorted(set(labels).intersection(self._run.classes))
        line["dropped"] = self._dropped
        line["ended"] = [event.segment for event in [*self._cut_short, *ended]]
        self._cut_short = []
        if self._categories is not None:
            segments = (event.segment for event in ended)
            placed = cues.place(segments, self._categories, self._spacing, self._latest_cue)
            self._latest_cue = placed[-1]["time"] if placed else self._latest_cue
            line["cues"] = placed
        if written is not None:
            written.add(window.stills, labeller.events, ended, line.get("cues", ()))
            written.forget_before(window.time - self._layout.window)
        return line
