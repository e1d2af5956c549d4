"""A trained model, ready to apply."""

import dataclasses
import functools
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, UInt8

from vidjax.base import parallel
from vidjax.base.errors import UnreadableFileError, UserError, check_type
from vidjax.data.batches import Features, collate
from vidjax.data.examples import Dataset, Example
from vidjax.data.sampler import Sampler
from vidjax.features import windows
from vidjax.features.extractor import Extractor, Job
from vidjax.features.store import FeatureStore
from vidjax.models import arrays
from vidjax.models.heads.base import Outputs
from vidjax.models.spec import ModelSpec
from vidjax.models.video_model import VideoModel
from vidjax.runs import display, novelty
from vidjax.runs.folder import RunFolder
from vidjax.tasks.base import Calibration, Predictions, Task
from vidjax.video import Clip
from vidjax.video.clips import find_inputs
from vidjax.video.footage import Frame

Frames = UInt8[np.ndarray, "frames height width 3"]
Source = str | os.PathLike[str] | Frames | Example
Prediction = dict[str, Any]  # "path", "label", "probabilities", and what the task adds

_CLIPS_AT_ONCE = 8
_USUAL_FPS = 30  # for frames without a rate, where it only decides how many of them are taken


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A run folder's model. Nothing here changes the folder."""

    folder: RunFolder
    config: dict[str, Any]
    spec: ModelSpec
    model: VideoModel
    task: Task
    sampler: Sampler
    calibration: Calibration
    span: float | None  # the seconds of a training clip, 0 for stills, or None if not recorded

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def _repr_html_(self) -> str:
        return display.summary(self.folder, self.config, self.classes, self.task.measure)

    @property
    def path(self) -> Path:
        return self.folder.path

    @property
    def classes(self) -> list[str]:
        return self.task.classes

    @property
    def metrics(self) -> dict[str, Any]:
        """Returns metrics.json."""
        return self.folder.read(self.folder.metrics)

    def predict(self, source: Source | Sequence[Source], fps: float | None = None) -> Any:
        """Returns the label and the class probabilities; for a list, a list of them.

        A source is a video, a still, a folder of frames, an Example, or uint8 RGB frames
        [T, H, W, 3] of any size. Those come with `fps`, which only a run that reads time needs.
        """
        sources = listed(source)
        found = list(map(self.describe, sources, map(_raising, self.outputs(sources, fps))))
        return found if sources is source else found[0]

    def clips_in(self, folder: Path) -> list[Path]:
        """Returns the videos, stills and folders of frames at or below a folder.

        A run that was trained on stills takes every picture for a still.
        """
        pictures = "stills" if self.span == 0 else self.config["data"]["pictures"]
        return find_inputs(folder, pictures)

    def embed(
        self, source: Source | Sequence[Source], fps: float | None = None
    ) -> Float[np.ndarray, "*sources width"]:
        """Returns what the model's last layer reads, for the same sources as `predict`."""
        sources = listed(source)
        found = [_raising(outputs).embedding[0] for outputs in self.outputs(sources, fps)]
        return np.array(found if sources is source else found[0], np.float32)

    def slide(
        self,
        frames: Iterable[UInt8[np.ndarray, "height width 3"]],
        fps: float,
        step: float = 1.0,
        window: float | None = None,
    ) -> Iterator[Prediction]:
        """Yields a prediction for a window every `step` seconds, over any number of frames.

        Each has the window's `start` and `end`. By default a window is as long as a training clip.
        """
        self.check_labels_windows()
        window = self.span if window is None else window
        if window is None:
            raise UserError(f"{self.path} does not record how long its clips were: give a window.")
        for name, value in {"fps": fps, "step": step, "window": window or 1}.items():
            check_type(name, value, int, float)
            if not 0 < value < np.inf:
                raise UserError(f"{name} must be above 0, not {value}.")
        timed = (self._frame(picture, number, fps) for number, picture in enumerate(frames))
        moments = windows.every(step, window, self.sampler.num_frames)
        for middles, predictions in self.predict_windows(timed, moments):
            start = float(middles.mean() - window / 2)
            times = {"start": round(start, 6), "end": round(start + window, 6)}
            yield times | novelty.described(self.task, predictions, 0)

    def predict_windows(
        self, frames: Iterable[Frame], moments: Iterable[windows.Moments]
    ) -> Iterator[tuple[windows.Moments, Predictions]]:
        """Yields each window's moments and predictions. Windows share what they can."""
        jobs = windows.jobs(frames, moments, self.sampler, self.spec.input_size)
        for window, features in self.extractor.stream(jobs):
            yield window, self.predictions(self._apply([[features]], 1))

    def predict_job(self, job: Job, known: dict[Any, Any]) -> Predictions:
        """Answers for one window at once. `known` is as in `Extractor.stream`."""
        ((_, features),) = self.extractor.stream([job], known)
        return self.predictions(self._apply([[features]], 1))

    def check_reads_files(self, job: str) -> None:
        """Raises for a kind of run whose model needs more done to a video than sampling it."""

    def check_labels_windows(self) -> None:
        if not self.task.labels_windows:
            raise UserError(
                f"{self.path} answers for a whole clip from its start, and cannot label the parts "
                "of a video. Use `vidjax match` or `vidjax predict`."
            )

    def outputs(
        self, sources: Iterable[Source], fps: float | None = None
    ) -> Iterator[Outputs | UnreadableFileError]:
        """Yields the model's outputs for each source in order, or why it cannot be read."""

        def read(source: Source) -> list[Job[None]] | UnreadableFileError:
            try:
                return [self._job(view, source, fps) for view in self.views]
            except UnreadableFileError as error:
                return error

        def jobs() -> Iterator[Job[None]]:
            for result in parallel.thread_map(read, sources):
                failures.append(None if isinstance(result, list) else result)
                yield from result if isinstance(result, list) else ()

        failures: list[UnreadableFileError | None] = []  # of the sources not yet answered for
        features = (features for _, features in self.extractor.stream(jobs()))
        for views in parallel.chunks(features, len(self.views)):
            while (failure := failures.pop(0)) is not None:
                yield failure
            yield self._apply([[view] for view in views], 1)
        yield from filter(None, failures)

    def describe(self, source: Source, outputs: Outputs) -> Prediction:
        described = novelty.described(self.task, self.predictions(outputs), 0)
        return {"path": path_of(source), **described}

    def predictions(self, outputs: Outputs) -> Predictions:
        predictions = self.task.predict(outputs, self.calibration)
        return novelty.scored(predictions, outputs, self.calibration)

    def score(self, examples: Sequence[Example]) -> Predictions:
        """Predicts for examples that have their digests, through the feature cache."""
        return self.predictions(self.cached_outputs(examples))

    def cached_outputs(self, examples: Sequence[Example]) -> Outputs:
        for store in self.stores:
            store.fill(examples)
        return self._apply([map(store.load, examples) for store in self.stores], _CLIPS_AT_ONCE)

    def apply(self, clips: Iterable[Features]) -> Outputs:
        """Returns the model's outputs for what its frozen part gave for some clips."""
        return self._apply([clips], _CLIPS_AT_ONCE)

    def calibrated(self, dataset: Dataset) -> "Run":
        """Returns this run with a calibration that is fitted anew, without the test split."""
        calibration: Calibration = {}
        if not self.task.scores_novelty:
            origin = np.asarray(self.model.scaled(np.float32(0)))
            calibration = novelty.calibrate(self.cached_outputs, dataset, origin)
        if self.config["test"]["calibrate"] or self.task.needs_calibration:
            calibration |= self.task.calibrate(self.cached_outputs, dataset)
        run = dataclasses.replace(self, calibration=calibration)
        vars(run).update(extractor=self.extractor, _trainable=self._trainable)  # compiled already
        return run

    @functools.cached_property
    def extractor(self) -> Extractor:
        return Extractor(self.spec)

    @property
    def views(self) -> list[Sampler]:
        return self.sampler.views(self.config["test"]["clips"], self.config["test"]["crops"])

    @property
    def stores(self) -> list[FeatureStore]:
        return [FeatureStore(self.extractor, view) for view in self.views]

    def clip_of(self, view: Sampler, source: Source, fps: float | None = None) -> Clip:
        """Returns the frames that the model sees of a source, in one of the run's `views`."""
        size = self.spec.input_size
        if isinstance(source, Example):
            return view.read_example(source, size)
        if not isinstance(source, np.ndarray):
            return view.read(Path(source), size)
        if fps is None and (view.duration or self.model.backbone.uses_times):
            raise UserError(f"{self.path} reads time, so give the frames' rate as fps=.")
        return view.take(source, _USUAL_FPS if fps is None else fps, size)

    def merge_views(self, views: Outputs) -> Outputs:
        """Merges outputs whose first axis runs over the views of the same clips."""
        means = jax.tree.map(lambda part: part.mean(axis=0), views)
        return means._replace(logits=self.task.merge_views(views.logits))

    def _job(self, view: Sampler, source: Source, fps: float | None) -> Job[None]:
        clip = self.clip_of(view, source, fps)
        return Job(None, clip.frames, clip.times)

    def _frame(self, picture: np.ndarray, number: int, fps: float) -> Frame:
        def rgb(size: int, *_: Any) -> np.ndarray:
            return self.sampler.take(np.asarray(picture)[None], fps, size).frames[0]

        return Frame(number / fps, (number + 1) / fps, rgb)  # type: ignore[arg-type]

    def _apply(self, views: Sequence[Iterable[Features]], batch_size: int) -> Outputs:
        """Runs the trainable part on each view of some clips, and merges the views."""

        def apply_to_view(clips: Iterable[Features]) -> Outputs:
            parts = []
            for chunk in parallel.chunks(clips, batch_size):
                longest = max(len(features.mask) for features in chunk)
                frames = self.spec.frames_for(longest, self.sampler.num_frames)
                row_spec = self.spec.feature_spec(frames)
                outputs = jax.device_get(self._trainable(collate(chunk, batch_size, row_spec)))
                parts.append(jax.tree.map(operator.itemgetter(slice(len(chunk))), outputs))
            return jax.tree.map(lambda *rows: np.concatenate(rows), *parts)

        stacked = jax.tree.map(lambda *each: np.stack(each), *map(apply_to_view, views))
        return self.merge_views(stacked)

    @functools.cached_property
    def _trainable(self) -> Any:
        """Returns the compiled trainable part, with its arrays on the device."""
        skeleton, everything = arrays.split(self.model)

        @jax.jit
        def apply(fitted: arrays.Arrays, features: Features) -> Outputs:
            return skeleton.fill(everything | fitted).trainable(features)._replace(hidden=())

        return functools.partial(apply, jax.device_put(self.spec.checkpointed(self.model)))


def listed(source: Any) -> Sequence[Source]:
    sources = source if isinstance(source, list | tuple) else [source]
    for one in sources:
        check_type("A video", one, str, os.PathLike, np.ndarray, Example)
    return sources


def path_of(source: Source) -> str | None:
    return None if isinstance(source, np.ndarray) else str(getattr(source, "path", source))


def _raising(outputs: Outputs | UnreadableFileError) -> Outputs:
    if isinstance(outputs, UnreadableFileError):
        raise outputs
    return outputs
