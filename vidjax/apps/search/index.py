"""An embedding for every window of a video, kept in the cache.

The frozen features behind them are kept too, so that runs on one backbone share the slow part.
"""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy
from jaxtyping import Float

from vidjax.apps.search.ranking import Windows
from vidjax.base import cache, parallel, progress, tensors
from vidjax.data.batches import Features
from vidjax.evaluation.timelines import windows as windows_lib
from vidjax.features import extractor, windows
from vidjax.features.store import is_whole
from vidjax.features.windows import Moments
from vidjax.runs.run import Run
from vidjax.video import source
from vidjax.video.footage import Footage
from vidjax.video.shots import Shot, find_shots

Embeddings = Float[np.ndarray, "windows width"]

# Part of the cache's key: raise it when the same video would be cut into other windows.
VERSION = 1

_LONGEST_WINDOW = 4.0  # seconds, by default
_WINDOW_OF_STILLS = 2.0  # so that a run of stills looks at a frame a second
_FINEST = 1e-6  # seconds between frames, so that even the shortest shot fills its window
_WINDOWS_AN_ENTRY = 256  # of features. A search that is stopped loses at most so many.


class Index:
    def __init__(self, run: Run, window: float | None = None):
        """`window` is in seconds. By default it is chosen from the run."""
        self._run, self._window = run, window
        spec = run.spec
        key = cache.key(VERSION, extractor.VERSION, spec.frozen_key, run.sampler.key)
        self._folder = cache.root() / "features" / f"{spec.frozen_key[0]}-{key}"
        self._head = spec.architecture.settings, spec.architecture.keys["head"], _digest(run)

    def read(self, video: Path) -> tuple[Windows, Embeddings]:
        """Returns a video's windows and their embeddings. Only the first time decodes it."""
        digest = source.digest(video)
        entry = self._entry(digest, self._window, self._run.span, self._head)
        if not is_whole(entry):
            tensors.write(entry, self._compute(Footage(video), digest))
        stored = safetensors.numpy.load_file(entry)
        return Windows(stored["spans"], stored["shots"]), stored["embeddings"]

    def _compute(self, footage: Footage, digest: str) -> dict[str, np.ndarray]:
        run = self._run
        span = windows_lib.trained_span(run, footage.period)
        window = self._window or _default_window(run, span)
        count = run.sampler.num_frames if span else 1
        spans, starts_of_shots, moments = [], [], []
        for shot in self._shots(footage, digest):
            for start, end in _half_overlapping(shot, window):
                spans.append((start, end))
                starts_of_shots.append(shot.start)
                middle = (start + end) / 2
                moments.append(windows_lib.moments_in(shot, middle, window, count, _FINEST))
        # Frames and feature maps would take more room than the videos, so only vectors are kept.
        are_vectors = not (run.spec.architecture.trained_stages or run.spec.grid)
        if are_vectors:
            features = self._cached_features(footage, digest, moments)
        else:
            features = self._features(footage, moments)
        return {
            "spans": np.round(spans, 3),
            "shots": np.array(starts_of_shots),
            "embeddings": np.asarray(run.apply(features).embedding, np.float32),
        }

    def _shots(self, footage: Footage, digest: str) -> list[Shot]:
        entry = self._entry(digest, "shots")
        if not is_whole(entry):
            tensors.write(entry, {"shots": np.array(find_shots(footage))})
        return [Shot(*ends) for ends in safetensors.numpy.load_file(entry)["shots"].tolist()]

    def _cached_features(
        self, footage: Footage, digest: str, moments: Sequence[Moments]
    ) -> Iterator[Features]:
        blocks = {
            self._entry(digest, np.array(block).tolist()): block
            for block in parallel.chunks(moments, _WINDOWS_AN_ENTRY)
        }
        missing = {entry: block for entry, block in blocks.items() if not is_whole(entry)}
        computed = self._features(footage, list(itertools.chain(*missing.values())))
        for entry, block in blocks.items():
            if entry in missing:
                rows = zip(*itertools.islice(computed, len(block)), strict=True)
                tensors.write(entry, dict(zip(Features._fields, map(np.stack, rows), strict=True)))
            stored = safetensors.numpy.load_file(entry)
            yield from map(Features, *(stored[field] for field in Features._fields))

    def _features(self, footage: Footage, moments: Sequence[Moments]) -> Iterator[Features]:
        run = self._run
        jobs = windows.jobs(footage.frames(), moments, run.sampler, run.spec.input_size)
        results = run.extractor.stream(jobs)
        for _, features in progress.bar(results, footage.path.name, "window", total=len(moments)):
            yield features

    def _entry(self, *parts: object) -> Path:
        return self._folder / f"{cache.key(*parts)}.safetensors"


def _default_window(run: Run, span: float) -> float:
    """A run with a stride or a duration has seen one pace only, and so keeps its own span."""
    if not span:
        return _WINDOW_OF_STILLS
    return span if run.sampler.stride or run.sampler.duration else min(span, _LONGEST_WINDOW)


def _half_overlapping(shot: Shot, window: float) -> list[tuple[float, float]]:
    """Returns spans that cover a shot. One that is hardly longer than a window is one span."""
    steps = round((shot.end - shot.start - window) / (window / 2))
    if steps <= 0:
        return [(shot.start, shot.end)]
    starts = np.linspace(shot.start, shot.end - window, steps + 1)
    return [(start, start + window) for start in starts]


def _digest(run: Run) -> str:
    """Returns a name for the arrays between a run's frozen features and its embedding."""
    content = hashlib.sha256()
    for _, array in sorted(run.spec.checkpointed(run.model).items()):
        content.update(np.asarray(array).tobytes())
    return content.hexdigest()
